//! Opens a connection: the protocol headers, SASL (section 5.3) and `open`.
//!
//! Nothing is parsed while the engine is being asked, so a client that has not logged in can hold only one frame.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use crossdock_message::{Name, Table, Value};
use crossdock_session::{
    Answer, Command, Credentials, IfUnknown, Output, Reply, Request, RequestId, Secret, SessionId, Wire,
};

use crate::encoding::descriptor::*;
use crate::encoding::{Item, Malformed};
use crate::fault::{Condition, Fault};
use crate::frame;

const AMQP_HEADER: [u8; 8] = *b"AMQP\0\x01\0\0";
const SASL_HEADER: [u8; 8] = *b"AMQP\x03\x01\0\0";
/// What a client of this protocol begins with.
pub const HEADERS: [[u8; 8]; 2] = [SASL_HEADER, AMQP_HEADER];

const SOLE_CONNECTION: &str = "sole-connection-for-container";
const CAPABILITIES: [&str; 4] = ["ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS", SOLE_CONNECTION];
pub(crate) const CHANNEL_MAX: u16 = 2047;
/// A client is given up after twice this in silence (section 2.4.5).
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

const SASL_OK: u8 = 0;
const SASL_AUTH: u8 = 1;

/// What the greeting waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Greeting {
    FirstHeader,
    SaslInit,
    SaslResponse,
    Verdict,
    SecondHeader,
    Open {
        is_logged_in: bool,
    },
    /// A client that has skipped SASL is anonymous.
    AnonymousVerdict,
    Attached,
}

/// What the client's `open` says.
#[derive(Debug, Default)]
pub(crate) struct Terms {
    pub(crate) container_id: Name,
    /// It is the container's only connection, so that id is a JMS client id.
    pub(crate) is_sole: bool,
    pub(crate) max_frame: usize,
    pub(crate) idle_timeout: Option<Duration>,
}

impl Greeting {
    pub(crate) fn awaits_engine(self) -> bool {
        matches!(self, Self::Verdict | Self::AnonymousVerdict | Self::Attached)
    }

    pub(crate) fn awaits_header(self) -> bool {
        matches!(self, Self::FirstHeader | Self::SecondHeader)
    }

    /// Whether an error can be told in a `close`.
    pub(crate) fn is_past_sasl(self) -> bool {
        matches!(self, Self::Open { .. } | Self::AnonymousVerdict | Self::Attached)
    }

    /// Answers a wrong one with the one that is due, and finishes (section 2.2).
    pub(crate) fn handle_header(&mut self, input: &mut BytesMut, has_certificate: bool, out: &mut Output) {
        let Some(&header) = input.first_chunk() else { return };
        input.advance(AMQP_HEADER.len());
        let is_first = *self == Self::FirstHeader;
        let answer = if is_first && header != AMQP_HEADER { SASL_HEADER } else { AMQP_HEADER };
        out.wire.put(&answer);
        out.wire.end_frame();
        if header != answer {
            tracing::warn!(header = %header.escape_ascii(), "the client does not speak AMQP 1.0");
            out.finished = true;
        } else if header == SASL_HEADER {
            let mechanisms = has_certificate.then_some("EXTERNAL").into_iter().chain(["PLAIN", "ANONYMOUS"]);
            frame::put(&mut out.wire, 0, SASL_MECHANISMS, |put| _ = put.symbols(mechanisms));
            *self = Self::SaslInit;
        } else {
            *self = Self::Open { is_logged_in: !is_first };
        }
    }

    pub(crate) fn handle_sasl(
        &mut self,
        performative: Item<'_>,
        has_certificate: bool,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let [first, second] = performative.first()?;
        let credentials = match (*self, performative.descriptor) {
            (Self::SaslInit, Some(SASL_INIT)) => match (first.text()?.unwrap_or_default(), second.bytes()?) {
                ("PLAIN", None | Some([])) => {
                    frame::put(&mut out.wire, 0, SASL_CHALLENGE, |put| _ = put.binary(&[]));
                    *self = Self::SaslResponse;
                    return Ok(());
                }
                ("PLAIN", Some(response)) => plain(response)?,
                ("ANONYMOUS", _) => Credentials::Anonymous,
                ("EXTERNAL", _) if has_certificate => Credentials::Anonymous,
                (other, _) => {
                    return Err(Condition::UNAUTHORIZED.because(format_args!("the mechanism {other:?} is not offered")));
                }
            },
            (Self::SaslResponse, Some(SASL_RESPONSE)) => plain(first.bytes()?.unwrap_or_default())?,
            _ => return Err(Condition::ILLEGAL_STATE.because("the frame has no place in SASL here")),
        };
        ask(Command::LogIn(Box::new(credentials)), out);
        *self = Self::Verdict;
        Ok(())
    }

    pub(crate) fn handle_open(&mut self, performative: Item<'_>, out: &mut Output) -> Result<Terms, Fault> {
        let (Self::Open { is_logged_in }, Some(OPEN)) = (*self, performative.descriptor) else {
            return Err(Condition::ILLEGAL_STATE.because("the first frame must be `open`"));
        };
        let [container_id, hostname, max_frame, _, idle_timeout, _, _, _, desired, properties] =
            performative.first()?;
        let container_id = Name::from(container_id.text()?.ok_or(Malformed::Not("a container id"))?);
        let max_frame = max_frame.number()?.unwrap_or(u32::MAX);
        if max_frame < frame::MIN_MAX_BYTES {
            return Err(
                Condition::INVALID_FIELD.because(format_args!("max-frame-size is under {}", frame::MIN_MAX_BYTES))
            );
        }
        let idle_timeout = idle_timeout.number()?.filter(|millis| *millis > 0).map(Duration::from_millis);
        let is_sole = desired.has_symbol(SOLE_CONNECTION);
        // Most clients give the name that they have dialled. RabbitMQ's spelling leaves no doubt.
        let hostname = hostname.text()?.unwrap_or_default();
        let (virtual_host, if_unknown) = match hostname.strip_prefix("vhost:") {
            Some(name) => (name.into(), IfUnknown::Refuse),
            None => (hostname.into(), IfUnknown::TakeDefault),
        };
        // They are only for show, so any that we cannot read keep nobody out.
        let mut client_properties =
            if let Ok(Value::Table(table)) = properties.to_value() { table } else { Table::new() };
        client_properties.push("container-id", container_id.as_str());

        if !is_logged_in {
            ask(Command::LogIn(Box::new(Credentials::Anonymous)), out);
        }
        let client_id = is_sole.then(|| container_id.clone());
        ask(Command::Attach { virtual_host, if_unknown, client_id, client_properties }, out);
        *self = if is_logged_in { Self::Attached } else { Self::AnonymousVerdict };
        Ok(Terms { container_id, is_sole, max_frame: max_frame as usize, idle_timeout })
    }

    /// True once the connection is open.
    pub(crate) fn handle_reply(&mut self, reply: Reply, wire: &mut Wire) -> Result<bool, Fault> {
        if let Reply::Failed(error) = reply {
            let fault = Fault::from(error);
            // That is how a JMS client knows that its client id is in use.
            let taken =
                Fault { condition: Condition::INVALID_FIELD, invalid_field: Some("container-id"), ..fault.clone() };
            return Err(if fault.condition == Condition::RESOURCE_LOCKED { taken } else { fault });
        }
        match *self {
            Self::Verdict => {
                put_outcome(wire, SASL_OK);
                *self = Self::SecondHeader;
            }
            Self::AnonymousVerdict => *self = Self::Attached,
            _ => {
                put_open(wire, false);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Says what can be said of a failure before `close`.
    pub(crate) fn refuse(self, wire: &mut Wire) {
        if self.is_past_sasl() {
            put_open(wire, true);
        } else if !self.awaits_header() {
            put_outcome(wire, SASL_AUTH);
        }
    }
}

/// Makes a request for the connection itself.
pub(crate) fn ask(command: Command, out: &mut Output) {
    let (session, id) = (SessionId::CONNECTION, RequestId::default());
    out.requests.push(Request { session, id, answer: Answer::Always, command });
}

fn plain(response: &[u8]) -> Result<Credentials, Fault> {
    let (user, password) = Credentials::split_plain(response).ok_or(Malformed::Not("a user and a password"))?;
    let user = str::from_utf8(user).map_err(|_| Malformed::Not("UTF-8"))?.into();
    Ok(Credentials::Password { user, password: Secret(password.to_vec()) })
}

fn put_outcome(wire: &mut Wire, code: u8) {
    frame::put(wire, 0, SASL_OUTCOME, |put| _ = put.ubyte(code));
}

/// An error needs a `close`, and that an `open`. One that `is_in_vain` tells the client to wait for the error.
fn put_open(wire: &mut Wire, is_in_vain: bool) {
    frame::put(wire, 0, OPEN, |put| {
        put.string("crossdock").null().uint(frame::MAX_BYTES).ushort(CHANNEL_MAX);
        put.uint(IDLE_TIMEOUT.as_millis() as u32).nulls(2).symbols(CAPABILITIES).null();
        put.map(|put| {
            put.symbol("product").string("Crossdock").symbol("version").string(env!("CARGO_PKG_VERSION"));
            if is_in_vain {
                put.symbol("amqp:connection-establishment-failed").flag(true);
            }
        });
    });
}
