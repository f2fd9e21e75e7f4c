//! An input is what a foreign broker sends to a bridge. It is tried as each protocol, whole and in its parts, and each
//! message in it is written for a target of each protocol.
//!
//! The bridge's parsers are private, and its crate needs TLS, QUIC and lapin. So their files are compiled here, and this
//! crate gives them the names that they import.

#![no_main]
#![allow(dead_code, reason = "only the parsers of the included files are used")]
#![allow(unreachable_patterns, reason = "`Value` is non-exhaustive only to another crate")]

extern crate self as crossdock_client;
extern crate self as lapin;

mod amqp091;
mod amqp10;
#[path = "../../../../../bridge/src/endpoint.rs"]
mod endpoint;
#[path = "../../../../../bridge/src/parcel.rs"]
mod parcel;
mod stomp;
#[path = "../../../../../client/src/value.rs"]
mod value;

use amq_protocol::protocol::BasicProperties;
use amq_protocol::{protocol, types};
use endpoint::{Failure, SourceOptions};
use parcel::Parcel;
use value::Value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parts: Vec<_> = crossdock_fuzz::parts(input).filter(|part| !part.is_empty()).collect();
    for parcel in [amqp10::read(&parts), amqp091::read(&parts), stomp::read(&parts)].iter().flatten() {
        amqp10::write(parcel);
        amqp091::write(parcel);
        stomp::write(parcel);
    }
});

/// Of each protocol. More would only slow an input down.
const MAX_MESSAGES: usize = 3;

type Result<T> = std::result::Result<T, Error>;

struct Error;

impl Error {
    fn invalid(_: std::fmt::Arguments<'_>) -> Self {
        Self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BodyKind {
    Bytes,
    Text,
}

mod address {
    use tokio::io::{AsyncRead, AsyncWrite};

    pub(crate) trait Socket: AsyncRead + AsyncWrite + Unpin {}

    impl<S: AsyncRead + AsyncWrite + Unpin> Socket for S {}
}

mod endpoints {
    pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
}

mod internal {
    pub(crate) fn value_of(value: &crossdock_message::Value) -> crate::Value {
        crate::Value::from_wire(value)
    }
}
