#[path = "../../../../../bridge/src/endpoints/amqp10/dialect.rs"]
mod dialect;
#[path = "../../../../../bridge/src/endpoints/amqp10/inbound.rs"]
mod inbound;
#[path = "../../../../../bridge/src/endpoints/amqp10/outbound.rs"]
mod outbound;
#[path = "../../../../../bridge/src/endpoints/amqp10/reader.rs"]
mod reader;
#[path = "../../../../../bridge/src/endpoints/amqp10/wire.rs"]
mod wire;

use std::sync::LazyLock;

use bytes::Bytes;
use crossdock_fuzz::{Arrivals, at_once};
use dialect::Dialect;
use fe2o3_amqp_types::performatives::{Close, Detach, End, Performative};
use fe2o3_amqp_types::sasl::{SaslMechanisms, SaslOutcome};
use tokio::runtime::{Builder, Runtime};
use wire::{Frame, Layer, Wire};

use crate::{Failure, MAX_MESSAGES, Parcel};

/// A wire makes a timer, though it never has to wait here.
static TIMERS: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

pub(crate) fn read(parts: &[&[u8]]) -> Vec<Parcel> {
    let (whole, mut dialect, mut payloads) = (parts.concat(), Dialect::Jms, Vec::new());
    let (frames, ending) = frames(parts);
    let (frames_of_whole, ending_of_whole) = self::frames(&[&whole]);
    assert_eq!((frames.len(), ending), (frames_of_whole.len(), ending_of_whole));
    for frame in frames {
        match frame.decode() {
            Ok((Performative::Open(open), _)) => dialect = Dialect::of(&open).unwrap_or(dialect),
            Ok((Performative::Transfer(_), payload)) => payloads.push(payload),
            Ok((
                Performative::Close(Close { error: Some(error) })
                | Performative::End(End { error: Some(error) })
                | Performative::Detach(Detach { error: Some(error), .. }),
                _,
            )) => _ = wire::encode(&error.condition),
            Ok(_) => {}
            Err(_) => _ = (frame.decode::<SaslMechanisms>(), frame.decode::<SaslOutcome>()),
        }
    }
    // So a mutation may change a message's length without mending its frame's.
    payloads.extend(whole.starts_with(b"\0\x53").then(|| Bytes::from(whole)));
    let parcels = payloads.iter().take(MAX_MESSAGES).map(|payload| inbound::parcel(payload, dialect));
    parcels.inspect(|parcel| _ = inbound::stable_id(parcel)).collect()
}

fn frames(parts: &[&[u8]]) -> (Vec<Frame>, Failure) {
    let _timers = TIMERS.enter();
    let socket = tokio::io::join(Arrivals::of(parts), tokio::io::sink());
    let (mut wire, mut frames) = (Wire::new(Box::new(socket)), Vec::new());
    wire.start(Layer::Amqp);
    loop {
        match at_once(wire.frame()) {
            Ok(frame) => frames.push(frame),
            Err(ending) => return (frames, ending),
        }
    }
}

pub(crate) fn write(parcel: &Parcel) {
    let dialect = [Dialect::Jms, Dialect::ActiveMqClassic, Dialect::RabbitMq][parcel.body.len() % 3];
    let payload = outbound::payload(parcel, dialect).expect("only a huge body is refused");
    for mut section in inbound::sections(&payload).expect("AMQP 1.0 is well-formed") {
        // Such a body may go out as it came.
        if !section.is_body() {
            section.value.value().expect("the section is well-formed");
        }
    }
}

fn outage(cause: impl ToString) -> Failure {
    Failure::Outage(cause.to_string())
}
