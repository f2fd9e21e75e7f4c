//! Methods: their ids, and the decoding of those that are off the hot path.

use std::fmt;

use amq_protocol::protocol::{AMQPClass, parse_class};
use crossdock_message::Table;
use crossdock_session::RequestId;

use crate::fault::{Code, Fault};
use crate::reader::{Malformed, Reader};
use crate::table;

/// A class and a method in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MethodId(pub(crate) u16, pub(crate) u16);

impl MethodId {
    pub(crate) const NONE: Self = Self(0, 0);
    pub(crate) const CONNECTION_START_OK: Self = Self(10, 11);
    pub(crate) const CONNECTION_OPEN: Self = Self(10, 40);
    pub(crate) const CONNECTION_CLOSE: Self = Self(10, 50);
    pub(crate) const CONNECTION_CLOSE_OK: Self = Self(10, 51);
    pub(crate) const CONNECTION_UPDATE_SECRET: Self = Self(10, 70);
    pub(crate) const CHANNEL_OPEN: Self = Self(20, 10);
    pub(crate) const CHANNEL_CLOSE: Self = Self(20, 40);
    pub(crate) const CHANNEL_CLOSE_OK: Self = Self(20, 41);
    const EXCHANGE_DECLARE: Self = Self(40, 10);
    const EXCHANGE_BIND: Self = Self(40, 30);
    const EXCHANGE_UNBIND: Self = Self(40, 40);
    const QUEUE_DECLARE: Self = Self(50, 10);
    const QUEUE_BIND: Self = Self(50, 20);
    const QUEUE_UNBIND: Self = Self(50, 50);
    const BASIC_QOS: Self = Self(60, 10);
    const BASIC_CONSUME: Self = Self(60, 20);
    pub(crate) const BASIC_PUBLISH: Self = Self(60, 40);
    pub(crate) const BASIC_RETURN: Self = Self(60, 50);
    pub(crate) const BASIC_DELIVER: Self = Self(60, 60);
    pub(crate) const BASIC_GET_OK: Self = Self(60, 71);
    pub(crate) const BASIC_ACK: Self = Self(60, 80);
    pub(crate) const BASIC_REJECT: Self = Self(60, 90);
    pub(crate) const BASIC_NACK: Self = Self(60, 120);
    pub(crate) const TX_COMMIT: Self = Self(90, 20);

    /// Splits a method frame's payload into its id and its fields.
    pub(crate) fn split(payload: &[u8]) -> Result<(Self, Reader<'_>), Malformed> {
        let mut fields = Reader::new(payload);
        Ok((Self(fields.u16()?, fields.u16()?), fields))
    }

    pub(crate) fn to_bytes(self) -> [u8; 4] {
        self.to_u32().to_be_bytes()
    }

    fn to_u32(self) -> u32 {
        u32::from(self.0) << 16 | u32::from(self.1)
    }

    /// The fault for a method that a client may not send, or not here and now.
    pub(crate) fn unexpected(self, place: &str) -> Fault {
        Code::CommandInvalid.because(format_args!("unexpected {self} {place}")).during(self)
    }
}

impl fmt::Display for MethodId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "method {} of class {}", self.1, self.0)
    }
}

/// What a request was made for. It travels in the request's id, so that a publish needs no state until its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Method(MethodId),
    /// With the number that confirms it, or 0 outside confirm mode.
    Publish(u64),
}

const PUBLISH_BIT: u64 = 1 << 63;

impl From<Origin> for RequestId {
    fn from(origin: Origin) -> Self {
        Self(match origin {
            Origin::Method(method) => method.to_u32().into(),
            Origin::Publish(number) => PUBLISH_BIT | number,
        })
    }
}

impl From<RequestId> for Origin {
    fn from(RequestId(id): RequestId) -> Self {
        match id & PUBLISH_BIT {
            0 => Self::Method(MethodId((id >> 16) as u16, id as u16)),
            _ => Self::Publish(id & !PUBLISH_BIT),
        }
    }
}

/// Decodes a method, and gives its argument table, or an empty one, beside it.
pub(crate) fn decode(payload: &[u8]) -> Result<(AMQPClass, Table), Fault> {
    let (id, mut fields) = MethodId::split(payload)?;
    // `amq-protocol` drops this field.
    if id == MethodId::BASIC_QOS && fields.u32()? != 0 {
        return Err(Code::NotImplemented.because("prefetch_size!=0; limit by prefetch_count instead"));
    }
    let arguments = arguments(id, fields)?;
    let Ok((rest, method)) = parse_class(payload) else {
        return Err(
            Code::SyntaxError.because(format_args!("{id} is unknown, is cut short, or has a name that is not UTF-8"))
        );
    };
    Reader::new(rest).finish()?;
    Ok((method, arguments))
}

/// Arguments are read here because `amq-protocol` reorders them, and allocates for deeper nesting than we allow.
fn arguments(id: MethodId, mut fields: Reader<'_>) -> Result<Table, Malformed> {
    let (names, flag_bytes) = match id {
        MethodId::QUEUE_DECLARE => (1, 1),
        MethodId::EXCHANGE_DECLARE | MethodId::BASIC_CONSUME => (2, 1),
        MethodId::EXCHANGE_BIND | MethodId::EXCHANGE_UNBIND | MethodId::QUEUE_BIND => (3, 1),
        MethodId::QUEUE_UNBIND => (3, 0),
        _ => return Ok(Table::new()),
    };
    let _ticket = fields.u16()?;
    for _ in 0..names {
        fields.short()?;
    }
    fields.bytes(flag_bytes)?;
    table::decode(fields.long()?)
}
