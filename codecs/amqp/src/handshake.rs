//! Opens a connection: the protocol header, the login, tuning and the virtual host.
//!
//! Nothing is parsed while the engine is being asked, so a client that has not logged in can hold only one small frame.

use std::time::{Duration, Instant};

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::{AMQPMethod, OpenOk, Start, StartOk, Tune, TuneOk};
use amq_protocol::types::{AMQPValue, FieldTable};
use bytes::{Buf, BytesMut};
use crossdock_message::Name;
use crossdock_session::{
    Answer, Command, Credentials, Heartbeat, IfUnknown, Output, Reply, Request, Secret, SessionId, Wire,
};

use crate::fault::{Code, Fault};
use crate::frame::put_method;
use crate::method::{self, MethodId, Origin};
use crate::peer::{Capabilities, Peer};
use crate::table::{self, Entries};

const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";

/// The client property that holds a JMS client id.
const CLIENT_ID: &str = "x-client-id";

const OFFER: Tune = Tune { channel_max: 2047, frame_max: 128 * 1024, heartbeat: 60 };
/// The specification's `frame-min-size`.
const SMALLEST_FRAME_MAX: u32 = 4096;

const CAPABILITIES: [&str; 9] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
];

/// What the handshake waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handshake {
    ProtocolHeader,
    StartOk,
    LoggedIn,
    TuneOk,
    Open,
    Attached,
}

impl Handshake {
    pub(crate) fn awaits_engine(self) -> bool {
        matches!(self, Self::LoggedIn | Self::Attached)
    }

    /// Answers a wrong header with ours, as soon as it differs, and finishes (section 4.2.2).
    pub(crate) fn handle_header(&mut self, input: &mut BytesMut, peer: &Peer, out: &mut Output) {
        let header = &input[..input.len().min(PROTOCOL_HEADER.len())];
        if header == PROTOCOL_HEADER {
            input.advance(PROTOCOL_HEADER.len());
            put(&mut out.wire, AMQPMethod::Start(start(peer)));
            *self = Self::StartOk;
        } else if !PROTOCOL_HEADER.starts_with(header) {
            let header = String::from_utf8_lossy(header);
            tracing::warn!(?header, "the client does not speak plain AMQP 0-9-1; check its port and its TLS setting");
            out.wire.put(PROTOCOL_HEADER);
            out.finished = true;
        }
    }

    pub(crate) fn handle_method(
        &mut self,
        now: Instant,
        payload: &[u8],
        peer: &mut Peer,
        heartbeat: &mut Heartbeat,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let (id, mut fields) = MethodId::split(payload)?;
        *self = match (*self, method::decode(payload)?.0) {
            (Self::StartOk, AMQPClass::Connection(AMQPMethod::StartOk(start_ok))) => {
                peer.capabilities = capabilities(&start_ok.client_properties);
                peer.client_id = client_id(&start_ok.client_properties)?;
                // They are only for show, so any that we cannot read keep nobody out.
                peer.client_properties = fields.long().and_then(table::decode).unwrap_or_default();
                ask(id, Command::LogIn(Box::new(credentials(&start_ok, peer)?)), out);
                Self::LoggedIn
            }
            (Self::TuneOk, AMQPClass::Connection(AMQPMethod::TuneOk(tune_ok))) => {
                tune(&tune_ok, peer)?;
                let timeout = (tune_ok.heartbeat > 0).then(|| Duration::from_secs(tune_ok.heartbeat.into()));
                *heartbeat = Heartbeat::new(now, timeout.map(|time| time / 2), timeout.map(|time| time * 2));
                Self::Open
            }
            (Self::Open, AMQPClass::Connection(AMQPMethod::Open(open))) => {
                let (virtual_host, client_id) = (open.virtual_host.as_str().into(), peer.client_id.take());
                let client_properties = std::mem::take(&mut peer.client_properties);
                ask(
                    id,
                    Command::Attach { virtual_host, if_unknown: IfUnknown::Refuse, client_id, client_properties },
                    out,
                );
                Self::Attached
            }
            _ => return Err(id.unexpected("while the connection is opening")),
        };
        Ok(())
    }

    /// True once the connection is open.
    pub(crate) fn handle_reply(&mut self, reply: Reply, wire: &mut Wire) -> Result<bool, Fault> {
        match (*self, reply) {
            (Self::LoggedIn, Reply::Failed(error)) => Err(Fault::from(error).during(MethodId::CONNECTION_START_OK)),
            (_, Reply::Failed(error)) => Err(Code::NotAllowed.because(error).during(MethodId::CONNECTION_OPEN)),
            (Self::LoggedIn, _) => {
                put(wire, AMQPMethod::Tune(OFFER));
                *self = Self::TuneOk;
                Ok(false)
            }
            _ => {
                put(wire, AMQPMethod::OpenOk(OpenOk {}));
                Ok(true)
            }
        }
    }
}

/// Writes a method of class `connection`.
pub(crate) fn put(wire: &mut Wire, method: AMQPMethod) {
    put_method(wire, 0, AMQPClass::Connection(method));
}

/// Makes a request for the connection itself.
pub(crate) fn ask(method: MethodId, command: Command, out: &mut Output) {
    let id = Origin::Method(method).into();
    out.requests.push(Request { session: SessionId::CONNECTION, id, answer: Answer::Always, command });
}

fn start(peer: &Peer) -> Start {
    let mut capabilities = FieldTable::default();
    for name in CAPABILITIES {
        capabilities.insert(name.into(), AMQPValue::Boolean(true));
    }
    let mut server_properties = FieldTable::default();
    server_properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    for (name, text) in [("product", "Crossdock"), ("version", env!("CARGO_PKG_VERSION")), ("platform", "Rust")] {
        server_properties.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    let mechanisms = if peer.has_certificate { "PLAIN AMQPLAIN EXTERNAL" } else { "PLAIN AMQPLAIN" };
    let (mechanisms, locales) = (mechanisms.into(), "en_US".into());
    Start { version_major: 0, version_minor: 9, server_properties, mechanisms, locales }
}

fn capabilities(client_properties: &FieldTable) -> Capabilities {
    let has = |name: &str| match client_properties.inner().get("capabilities") {
        Some(AMQPValue::FieldTable(table)) => table.inner().get(name) == Some(&AMQPValue::Boolean(true)),
        _ => false,
    };
    Capabilities {
        authentication_failure_close: has("authentication_failure_close"),
        connection_blocked: has("connection.blocked"),
        consumer_cancel_notify: has("consumer_cancel_notify"),
        prefetch_is_for_channel: client_properties.inner().get("product")
            == Some(&AMQPValue::LongString("py-amqp".into())),
    }
}

fn client_id(client_properties: &FieldTable) -> Result<Option<Name>, Fault> {
    let id = match client_properties.inner().get(CLIENT_ID) {
        None | Some(AMQPValue::Void) => return Ok(None),
        Some(AMQPValue::LongString(id)) => str::from_utf8(id.as_bytes()).ok(),
        Some(_) => None,
    };
    let id = id.ok_or_else(|| Code::SyntaxError.because(format_args!("the property {CLIENT_ID} must be text")))?;
    Ok((!id.is_empty()).then(|| id.into()))
}

fn credentials(start_ok: &StartOk, peer: &Peer) -> Result<Credentials, Fault> {
    let (mechanism, response) = (start_ok.mechanism.as_str(), start_ok.response.as_bytes());
    let login = match mechanism {
        "PLAIN" => Credentials::split_plain(response),
        "AMQPLAIN" => amqplain(response),
        "EXTERNAL" if peer.has_certificate => return Ok(Credentials::Anonymous),
        _ => {
            let cause = format!("unknown authentication mechanism '{mechanism}'; use PLAIN or AMQPLAIN");
            return Err(Code::CommandInvalid.because(cause));
        }
    };
    login
        .and_then(|(user, password)| {
            Some(Credentials::Password { user: str::from_utf8(user).ok()?.into(), password: Secret(password.to_vec()) })
        })
        .ok_or_else(|| Code::SyntaxError.because(format_args!("the {mechanism} response holds no user and password")))
}

/// The inside of a field table.
fn amqplain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let field = |name: &[u8]| Entries::new(response).flatten().find(|entry| entry.name == name)?.value.as_string();
    field(b"LOGIN").zip(field(b"PASSWORD"))
}

/// A client that answers 0 has no limit of its own, and gets ours.
fn tune(tune_ok: &TuneOk, peer: &mut Peer) -> Result<(), Fault> {
    let agree = |name: &str, asked: u32, least: u32, most: u32| match asked {
        0 => Ok(most),
        _ if (least..=most).contains(&asked) => Ok(asked),
        _ => Err(Code::NotAllowed.because(format_args!("negotiated {name} = {asked} is not from {least} to {most}"))),
    };
    peer.frame_max = agree("frame_max", tune_ok.frame_max, SMALLEST_FRAME_MAX, OFFER.frame_max)? as usize;
    peer.channel_max = agree("channel_max", tune_ok.channel_max.into(), 1, OFFER.channel_max.into())? as u16;
    Ok(())
}
