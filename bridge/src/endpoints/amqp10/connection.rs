//! A logged-in connection with one session: the handshake, the session's counters, and attaching links.
//!
//! No frame is put on the wire that is larger than the broker allows, nor a transfer that its window has no room for.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use bytes::{Buf, Bytes};
use fe2o3_amqp_types::definitions::{self, AmqpError, Fields, LinkError, Role, SenderSettleMode};
use fe2o3_amqp_types::messaging::{DeliveryState, Source, Target};
use fe2o3_amqp_types::performatives::{
    Attach, Begin, Close, Detach, Disposition, End, Flow, Open, Performative, Transfer,
};
use fe2o3_amqp_types::sasl::{SaslCode, SaslInit, SaslMechanisms, SaslOutcome};
use serde_amqp::serde::Serialize;

use super::dialect::Dialect;
use super::outage;
use super::reader::{self, Reader};
use super::wire::{FRAME_HEADER_BYTES, IDLE_TIMEOUT, Layer, MAX_FRAME_BYTES, Wire, encode};
use crate::Failure;
use crate::address::Address;

/// The handle of the link that carries the bridge's messages.
pub(super) const LINK: u32 = 0;
/// Link credit is what bounds memory, so the session's window is left wide open.
const WINDOW: u32 = i32::MAX as u32;
const MIN_FRAME_BYTES: usize = 512;
const MAX_TRANSFER_BYTES: usize = 40;
const SESSION: u16 = 0;
const PROBE_SESSION: u16 = 1;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) enum Event {
    Attach(Box<Attach>),
    Flow(Flow),
    Transfer(Transfer, Bytes),
    Disposition(Disposition),
    /// Without an error, which would be a failure.
    Detach,
    /// The answer to [`Connection::probe`].
    Probed,
    /// Nothing for a link, but there may be room to send.
    Other,
}

/// A message on its way out, perhaps over several frames.
pub(super) struct Delivery {
    pub(super) id: u32,
    handle: u32,
    is_settled: bool,
    has_begun: bool,
    rest: Bytes,
}

pub(super) struct Connection {
    wire: Wire,
    pub(super) dialect: Dialect,
    /// Whether there is a second channel for [`Self::probe`].
    pub(super) can_probe: bool,
    max_frame_bytes: usize,
    remote_channel: u16,
    next_incoming_id: u32,
    next_outgoing_id: u32,
    next_delivery_id: u32,
    remote_window: u32,
}

impl Connection {
    pub(super) async fn open(address: &Address, client_id: Option<&str>) -> Result<Self, Failure> {
        let container = client_id.map_or_else(unique_name, str::to_owned);
        let Some(host) = address.virtual_host.as_deref().filter(|host| *host != "/") else {
            return Self::open_host(address, &container, &address.host).await;
        };
        // Only RabbitMQ wants the prefix, and a broker says what it is only after it has been told the host.
        let prefixed = match Self::open_host(address, &container, &format!("vhost:{host}")).await {
            Ok(connection) if connection.dialect == Dialect::RabbitMq => return Ok(connection),
            Ok(connection) => {
                connection.close().await;
                None
            }
            Err(failure) => Some(failure),
        };
        match (Self::open_host(address, &container, host).await, prefixed) {
            (Ok(connection), None) => Ok(connection),
            (Ok(connection), Some(_)) if connection.dialect != Dialect::RabbitMq => Ok(connection),
            // RabbitMQ has taken the bare name for its default virtual host.
            (_, Some(failure)) | (Err(failure), None) => Err(failure),
        }
    }

    async fn open_host(address: &Address, container: &str, hostname: &str) -> Result<Self, Failure> {
        let mut wire = Wire::new(address.dial().await.map_err(outage)?);
        log_in(&mut wire, address).await?;
        wire.start(Layer::Amqp);
        let open = Open {
            container_id: container.into(),
            hostname: Some(hostname.into()),
            max_frame_size: (MAX_FRAME_BYTES as u32).into(),
            channel_max: PROBE_SESSION.into(),
            idle_time_out: Some(IDLE_TIMEOUT.as_millis() as u32),
            outgoing_locales: None,
            incoming_locales: None,
            offered_capabilities: None,
            desired_capabilities: None,
            properties: Some(Fields::from_iter([("product".into(), "Crossdock bridge".into())])),
        };
        wire.put(Layer::Amqp, SESSION, &open, &[]);
        let open = match wire.frame().await?.decode()?.0 {
            Performative::Open(open) => open,
            other => return Err(unexpected(other)),
        };
        if let Some(millis @ 1..) = open.idle_time_out {
            wire.beat_within(Duration::from_millis(millis.into()));
        }
        wire.put(Layer::Amqp, SESSION, &begin(), &[]);
        let frame = wire.frame().await?;
        let begin = match frame.decode()?.0 {
            Performative::Begin(begin) => begin,
            other => return Err(unexpected(other)),
        };
        Ok(Self {
            wire,
            dialect: Dialect::of(&open)?,
            can_probe: open.channel_max.0 >= PROBE_SESSION,
            max_frame_bytes: (open.max_frame_size.0 as usize).clamp(MIN_FRAME_BYTES, MAX_FRAME_BYTES),
            remote_channel: frame.channel,
            next_incoming_id: begin.next_outgoing_id,
            next_outgoing_id: 0,
            next_delivery_id: 0,
            remote_window: begin.incoming_window,
        })
    }

    /// Gives the broker's answer. Credit that follows it is left for the caller to read.
    pub(super) async fn attach(&mut self, attach: Attach) -> Result<Box<Attach>, Failure> {
        if FRAME_HEADER_BYTES + encode(&attach).len() > self.max_frame_bytes {
            return Err(Failure::Unusable(
                "the names and the selector do not fit in one of the broker's frames".into(),
            ));
        }
        self.put(&attach);
        loop {
            // A refusal is an answer without the broker's terminus, and then a detach that says why.
            match self.event().await.map_err(blameless)? {
                Event::Attach(answer) if attach.role == Role::Sender && answer.target.is_some() => return Ok(answer),
                Event::Attach(answer) if attach.role == Role::Receiver && answer.source.is_some() => return Ok(answer),
                Event::Detach => return Err(outage("the broker refused the link")),
                _ => {}
            }
        }
    }

    /// Writes what has been put, until something happens. It can be cancelled.
    pub(super) async fn event(&mut self) -> Result<Event, Failure> {
        let Some(frame) = self.wire.turn().await? else { return Ok(Event::Other) };
        let (performative, payload) = frame.decode()?;
        let is_probe = frame.channel != self.remote_channel;
        Ok(match performative {
            Performative::Close(_) => return Err(unexpected(performative)),
            Performative::Begin(_) if is_probe => {
                self.wire.put(Layer::Amqp, PROBE_SESSION, &End { error: None }, &[]);
                Event::Other
            }
            Performative::End(_) if is_probe => Event::Probed,
            _ if is_probe => Event::Other,
            Performative::Attach(attach) => Event::Attach(Box::new(attach)),
            Performative::Flow(flow) => {
                let in_flight = self.next_outgoing_id.wrapping_sub(flow.next_incoming_id.unwrap_or(0));
                self.remote_window = flow.incoming_window.saturating_sub(in_flight);
                if flow.echo && flow.handle.is_none() {
                    self.put(&self.session_flow());
                }
                if flow.handle.is_some() { Event::Flow(flow) } else { Event::Other }
            }
            Performative::Transfer(transfer) => {
                self.next_incoming_id = self.next_incoming_id.wrapping_add(1);
                Event::Transfer(transfer, payload)
            }
            Performative::Disposition(disposition) => Event::Disposition(disposition),
            Performative::Detach(detach) if detach.error.is_none() => Event::Detach,
            other => return Err(unexpected(other)),
        })
    }

    pub(super) fn put(&mut self, performative: &impl Serialize) {
        self.wire.put(Layer::Amqp, SESSION, performative, &[]);
    }

    pub(super) fn flow(&self, handle: u32, delivery_count: u32, credit: u32) -> Flow {
        let (handle, delivery_count, link_credit) = (Some(handle.into()), Some(delivery_count), Some(credit));
        Flow { handle, delivery_count, link_credit, ..self.session_flow() }
    }

    fn session_flow(&self) -> Flow {
        Flow {
            next_incoming_id: Some(self.next_incoming_id),
            incoming_window: WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: WINDOW,
            handle: None,
            delivery_count: None,
            link_credit: None,
            available: None,
            drain: false,
            echo: false,
            properties: None,
        }
    }

    pub(super) fn settle(&mut self, role: Role, first: u32, last: u32, state: Option<DeliveryState>) {
        self.put(&Disposition { role, first, last: Some(last), settled: true, state, batchable: false });
    }

    /// Begins and ends a second session: a round trip that every broker answers, unlike a flow's `echo`.
    pub(super) fn probe(&mut self) {
        self.wire.put(Layer::Amqp, PROBE_SESSION, &begin(), &[]);
    }

    /// It must be wholly [transferred](Self::transfer) before the next is made.
    pub(super) fn delivery(&mut self, handle: u32, payload: Bytes, is_settled: bool) -> Delivery {
        let id = self.next_delivery_id;
        self.next_delivery_id = id.wrapping_add(1);
        Delivery { id, handle, is_settled, has_begun: false, rest: payload }
    }

    /// Puts as much of it as there is room for, and says whether that was all.
    pub(super) fn transfer(&mut self, delivery: &mut Delivery) -> bool {
        while self.remote_window > 0 && self.wire.unwritten() < MAX_FRAME_BYTES {
            let size = delivery.rest.len().min(self.max_frame_bytes - FRAME_HEADER_BYTES - MAX_TRANSFER_BYTES);
            let is_first = !std::mem::replace(&mut delivery.has_begun, true);
            let transfer = Transfer {
                handle: delivery.handle.into(),
                delivery_id: is_first.then_some(delivery.id),
                delivery_tag: is_first.then(|| delivery.id.to_be_bytes().to_vec().into()),
                message_format: is_first.then_some(0),
                settled: Some(delivery.is_settled),
                more: size < delivery.rest.len(),
                rcv_settle_mode: None,
                state: None,
                resume: false,
                aborted: false,
                batchable: false,
            };
            self.wire.put(Layer::Amqp, SESSION, &transfer, &delivery.rest[..size]);
            delivery.rest.advance(size);
            self.remote_window -= 1;
            self.next_outgoing_id = self.next_outgoing_id.wrapping_add(1);
            if !transfer.more {
                return true;
            }
        }
        false
    }

    /// Says goodbye if the broker still listens. Links are left to detach, which a durable subscription survives.
    pub(super) async fn close(mut self) {
        self.put(&Close { error: None });
        let answered = async {
            while let Ok(frame) = self.wire.frame().await
                && !matches!(frame.decode(), Ok((Performative::Close(_), _)))
            {}
        };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, answered).await;
    }
}

async fn log_in(wire: &mut Wire, address: &Address) -> Result<(), Failure> {
    wire.start(Layer::Sasl);
    let offered = wire.frame().await?.decode::<SaslMechanisms>()?.0.sasl_server_mechanisms.0;
    let offered: Vec<_> = offered.iter().map(|mechanism| mechanism.as_str()).collect();
    let (mechanism, response) = match &address.user {
        Some(user) => ("PLAIN", format!("\0{user}\0{}", address.password.as_deref().unwrap_or_default())),
        None if address.client_certificate.is_some() && offered.contains(&"EXTERNAL") => ("EXTERNAL", String::new()),
        None => ("ANONYMOUS", String::new()),
    };
    if !offered.contains(&mechanism) {
        return Err(Failure::Unusable(format!("the login needs SASL {mechanism}, and the broker offers {offered:?}")));
    }
    let (initial_response, hostname) = (Some(response.into_bytes().into()), Some(address.host.clone()));
    wire.put(Layer::Sasl, 0, &SaslInit { mechanism: mechanism.into(), initial_response, hostname }, &[]);
    match wire.frame().await?.decode::<SaslOutcome>()?.0.code {
        SaslCode::Ok => Ok(()),
        SaslCode::Auth => Err(outage(format!("the broker refused the {mechanism} login"))),
        _ => Err(outage(format!("the broker could not check the {mechanism} login"))),
    }
}

fn begin() -> Begin {
    Begin {
        remote_channel: None,
        next_outgoing_id: 0,
        incoming_window: WINDOW,
        outgoing_window: WINDOW,
        handle_max: Default::default(),
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    }
}

/// A link whose messages are unsettled until their receiver has given an outcome.
pub(super) fn link(name: String, handle: u32, role: Role, source: Source, target: Target) -> Attach {
    Attach {
        name,
        handle: handle.into(),
        initial_delivery_count: (role == Role::Sender).then_some(0),
        role,
        snd_settle_mode: SenderSettleMode::Unsettled,
        rcv_settle_mode: Default::default(),
        source: Some(Box::new(source)),
        target: Some(Box::new(target.into())),
        unsettled: None,
        incomplete_unsettled: false,
        max_message_size: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    }
}

pub(super) fn unique_name() -> String {
    format!("crossdock-bridge-{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// `Suspected` if a message could have caused it. The caller knows whether one was on its way.
fn unexpected(performative: Performative) -> Failure {
    let is_any =
        |error: &definitions::Error, conditions: &[definitions::ErrorCondition]| conditions.contains(&error.condition);
    let by_content = [AmqpError::DecodeError.into(), LinkError::MessageSizeExceeded.into()];
    let by_operator = [LinkError::DetachForced.into(), AmqpError::ResourceDeleted.into()];
    let (what, error, is_suspect) = match performative {
        Performative::Close(Close { error }) => {
            let is_suspect = error.as_ref().is_some_and(|error| is_any(error, &by_content));
            ("closed the connection", error, is_suspect)
        }
        Performative::End(End { error }) | Performative::Detach(Detach { error, .. }) => {
            let is_suspect = error.as_ref().is_some_and(|error| !is_any(error, &by_operator));
            ("ended the link", error, is_suspect)
        }
        _ => ("sent a frame out of turn", None, false),
    };
    let text = format!("the broker {what}{}", cause(error.as_ref()));
    if is_suspect { Failure::Suspected(text) } else { Failure::Outage(text) }
}

/// For a failure that came when no message was on its way to the broker.
pub(super) fn blameless(failure: Failure) -> Failure {
    if let Failure::Suspected(cause) = failure { Failure::Outage(cause) } else { failure }
}

/// The end of a sentence, safe for a log.
pub(super) fn cause(error: Option<&definitions::Error>) -> String {
    let Some(error) = error else { return String::new() };
    let condition = Reader(&encode(&error.condition)).value().map(|name| reader::text(&name)).unwrap_or_default();
    let description = error.description.as_deref().unwrap_or("no description");
    format!(": {description} ({condition})").replace(char::is_control, " ")
}
