//! What an identifier names in a message.
//!
//! A field that the annotations can answer never decodes the properties.

use super::number::Number;
use super::operand::Operand;
use crate::{Name, Probe, Timestamp};

const DEFAULT_PRIORITY: u8 = 4;

pub(super) enum Field {
    DeliveryMode,
    Priority,
    MessageId,
    Timestamp,
    Expiration,
    Redelivered,
    DeliveryCount,
    Property(Property),
    /// Codecs lift some headers out into properties, so one of those stands in for a missing header of its name.
    Header(Name, Option<Property>),
}

/// As the producer sent it: null if it did not.
#[derive(Clone, Copy)]
pub(super) enum Property {
    AppId,
    ContentEncoding,
    ContentType,
    CorrelationId,
    MessageId,
    Priority,
    ReplyTo,
    Timestamp,
    Type,
    UserId,
}

impl Field {
    pub(super) fn named(name: &str) -> Self {
        match name {
            "JMSDeliveryMode" => Self::DeliveryMode,
            "JMSPriority" => Self::Priority,
            "JMSMessageID" => Self::MessageId,
            "JMSTimestamp" => Self::Timestamp,
            "JMSExpiration" => Self::Expiration,
            "JMSRedelivered" => Self::Redelivered,
            "JMSXDeliveryCount" => Self::DeliveryCount,
            "JMSCorrelationID" => Self::Property(Property::CorrelationId),
            "JMSType" => Self::Property(Property::Type),
            "JMSXUserID" => Self::Property(Property::UserId),
            "JMSXAppID" => Self::Property(Property::AppId),
            _ => Self::Header(name.into(), Property::named(name)),
        }
    }

    pub(super) fn read<'a>(&self, probe: &'a Probe<'_>) -> Operand<'a> {
        let annotations = probe.message.annotations();
        match self {
            Self::DeliveryMode => Operand::text(if annotations.persistent { "PERSISTENT" } else { "NON_PERSISTENT" }),
            Self::Priority => priority(annotations.priority.unwrap_or(DEFAULT_PRIORITY)),
            Self::MessageId => match &probe.properties().message_id {
                Some(id) => Operand::of(id),
                None => Operand::Text(annotations.identity.to_string().into()),
            },
            Self::Timestamp => Operand::long(
                probe.properties().timestamp.map_or(annotations.received_at, Timestamp::as_intended).as_millis(),
            ),
            Self::Expiration => Operand::long(annotations.expiry().map_or(0, Timestamp::as_millis)),
            Self::Redelivered => Operand::Bool(probe.redelivered),
            Self::DeliveryCount => Operand::long(u64::from(probe.attempts) + 1),
            Self::Property(property) => property.read(probe),
            Self::Header(name, stand_in) => match probe.properties().headers.get(name) {
                Some(value) => Operand::of(value),
                None => stand_in.map_or(Operand::Null, |property| property.read(probe)),
            },
        }
    }
}

impl Property {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "app-id" => Self::AppId,
            "content-encoding" => Self::ContentEncoding,
            "content-type" => Self::ContentType,
            "correlation-id" => Self::CorrelationId,
            "message-id" | "amqp-message-id" => Self::MessageId,
            "priority" => Self::Priority,
            "reply-to" => Self::ReplyTo,
            "timestamp" => Self::Timestamp,
            "type" => Self::Type,
            "user-id" => Self::UserId,
            _ => return None,
        })
    }

    fn read<'a>(self, probe: &'a Probe<'_>) -> Operand<'a> {
        let properties = probe.properties();
        let sent = match self {
            Self::AppId => properties.app_id.as_deref().map(Operand::text),
            Self::ContentEncoding => properties.content_encoding.as_deref().map(Operand::text),
            Self::ContentType => properties.content_type.as_deref().map(Operand::text),
            Self::CorrelationId => properties.correlation_id.as_ref().map(Operand::of),
            Self::MessageId => properties.message_id.as_ref().map(Operand::of),
            Self::Priority => probe.message.annotations().priority.map(priority),
            Self::ReplyTo => properties.reply_to.as_deref().map(Operand::text),
            Self::Timestamp => properties.timestamp.map(|time| Operand::long(time.as_secs())),
            Self::Type => properties.message_type.as_deref().map(Operand::text),
            Self::UserId => properties.user_id.as_deref().map(Operand::text),
        };
        sent.unwrap_or(Operand::Null)
    }
}

fn priority(level: u8) -> Operand<'static> {
    Operand::Number(Number::Int(level.into()))
}
