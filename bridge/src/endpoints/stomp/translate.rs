//! Turns a MESSAGE into a parcel, and a parcel into a SEND.
//!
//! STOMP has one set of names for frames, properties and applications. An application's header that the broker would
//! take for something else crosses under [`RENAMED`], so it is neither obeyed nor lost.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use crossdock_message as wire;
use crossdock_session::{Destination, argument};
use crossdock_stomp::client_side::{BrokerFrame, ClientFrame, header_text};

use super::dialect::Dialect;
use crate::{BodyKind, Parcel, Value};

const RENAMED: &str = "x-app-";
/// RabbitMQ refuses more than ten years.
const MAX_RABBITMQ_LIFETIME: Duration = Duration::from_secs(3650 * 86_400);
/// As seconds this is the year 5138, and as milliseconds 1973.
const SURELY_MILLIS: u64 = 100_000_000_000;

/// They describe one frame or one delivery.
const OF_DELIVERIES: [&str; 10] = [
    "destination",
    "subscription",
    "ack",
    "message-id",
    "receipt",
    "transaction",
    "content-length",
    "redelivered",
    "x-delivery-count",
    "JMSXDeliveryCount",
];
const OF_PROPERTIES: [&str; 10] = [
    "persistent",
    "priority",
    "timestamp",
    "content-type",
    "content-encoding",
    "correlation-id",
    "amqp-message-id",
    "reply-to",
    "type",
    "app-id",
];
/// On a SEND to `/queue/` these shape the queue, as its arguments do.
const OF_QUEUES: [&str; 6] =
    ["durable", "auto-delete", "exclusive", "x-queue-name", "x-max-age", "x-stream-max-segment-size-bytes"];

pub(super) fn parcel(message: BrokerFrame, dialect: Dialect) -> Parcel {
    let mut parcel = Parcel { persistent: false, ..Parcel::new(message.body.clone()) };
    parcel.kind = if message.has_text() { BodyKind::Text } else { BodyKind::Bytes };
    if dialect == Dialect::ActiveMq {
        parcel.message_id = message.header("message-id").map(Value::from);
    }
    let mut seen = HashSet::new();
    for (name, value) in message.headers.iter().filter(|(name, _)| seen.insert(name)) {
        let number = || value.trim().parse::<u64>().ok();
        let mut expire = |start: SystemTime, millis| {
            parcel.expires_at =
                parcel.expires_at.into_iter().chain(start.checked_add(Duration::from_millis(millis))).min();
        };
        match name.as_str() {
            "persistent" => parcel.persistent = value.trim().eq_ignore_ascii_case("true"),
            "priority" if let Some(priority) = number() => {
                parcel.priority = Some(priority.try_into().unwrap_or(u8::MAX))
            }
            // In JMS, 0 is never.
            "expires" if dialect != Dialect::RabbitMq && number() == Some(0) => {}
            "expires" if let Some(millis) = number().filter(|_| dialect != Dialect::RabbitMq) => {
                expire(UNIX_EPOCH, millis)
            }
            // Nothing says how much of this has been spent.
            "expiration" if let Some(millis) = number().filter(|_| dialect.has_exchanges()) => {
                expire(SystemTime::now(), millis)
            }
            "timestamp" if let Some(time) = number() => {
                let is_seconds = dialect.has_exchanges() && time < SURELY_MILLIS;
                let since_epoch = if is_seconds { Duration::from_secs(time) } else { Duration::from_millis(time) };
                parcel.timestamp = UNIX_EPOCH.checked_add(since_epoch).filter(|_| time > 0);
            }
            "content-type" => parcel.content_type = Some(value.clone()),
            "content-encoding" => parcel.content_encoding = Some(value.clone()),
            "correlation-id" => parcel.correlation_id = Some(value.as_str().into()),
            "amqp-message-id" => parcel.message_id = Some(value.as_str().into()),
            "reply-to" => parcel.reply_to = Some(read_reply_address(value, dialect)),
            "type" => parcel.message_type = Some(value.clone()),
            "app-id" => parcel.app_id = Some(value.clone()),
            "JMS_AMQP_ContentType" if dialect == Dialect::Artemis => parcel.content_type = Some(value.clone()),
            "JMS_AMQP_ContentEncoding" if dialect == Dialect::Artemis => parcel.content_encoding = Some(value.clone()),
            // RabbitMQ passes on an AMQP application's header of this name.
            "receipt" if dialect == Dialect::RabbitMq => parcel.set_header(name, value.as_str()),
            "_AMQ_GROUP_ID" if dialect == Dialect::Artemis => parcel.set_header("JMSXGroupID", value.as_str()),
            "JMSXGroupID" => parcel.set_header(name, value.as_str()),
            _ if is_the_brokers(name, dialect) || is_spent_schedule(name, dialect) => {}
            _ => parcel.headers.push((name.clone(), value.as_str().into())),
        }
    }
    parcel
}

/// Adds everything that the parcel has to a SEND.
pub(super) fn finish_send(mut frame: ClientFrame, dialect: Dialect, parcel: &Parcel) -> Bytes {
    let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
    frame.header("persistent", if parcel.persistent { "true" } else { "false" });
    if let Some(priority) = parcel.priority {
        frame.header("priority", &if dialect.has_exchanges() { priority } else { priority.min(9) }.to_string());
    }
    match parcel.remaining_lifetime() {
        Some(left) if dialect == Dialect::RabbitMq => {
            frame.header("expiration", &left.min(MAX_RABBITMQ_LIFETIME).as_millis().to_string());
        }
        Some(left) => {
            let millis = since_epoch(SystemTime::now()).saturating_add(left).as_millis();
            frame.header("expires", &i64::try_from(millis).unwrap_or(i64::MAX).to_string());
        }
        None => {}
    }
    if let Some(time) = parcel.timestamp.map(since_epoch) {
        let time = if dialect.has_exchanges() { time.as_secs().into() } else { time.as_millis() };
        frame.header("timestamp", &i64::try_from(time).unwrap_or(i64::MAX).to_string());
    }
    match parcel.reply_to.as_deref() {
        // It would make a queue that belongs to the bridge's own connection.
        Some(address) if address.trim_start().starts_with("/temp-") => {
            frame.header(&[RENAMED, "reply-to"].concat(), address)
        }
        Some("") | None => {}
        Some(address) => frame.header("reply-to", &write_reply_address(address, dialect)),
    }
    let properties = [
        ("content-type", parcel.content_type.as_deref().map(Cow::from)),
        ("content-encoding", parcel.content_encoding.as_deref().map(Cow::from)),
        ("type", parcel.message_type.as_deref().map(Cow::from)),
        ("app-id", parcel.app_id.as_deref().map(Cow::from)),
        ("amqp-message-id", parcel.message_id.as_ref().map(text)),
        ("correlation-id", parcel.correlation_id.as_ref().map(text)),
    ];
    for (name, value) in properties {
        value.inspect(|value| frame.header(name, value));
    }
    for (name, value) in &parcel.headers {
        // Some brokers trim names.
        let is_taken = is_reserved(name.trim_matches(|letter: char| letter <= ' ' || letter.is_whitespace()), dialect);
        frame.header(&if is_taken { Cow::from([RENAMED, name].concat()) } else { name.into() }, &text(value));
    }
    frame.finish_with(&parcel.body, parcel.kind == BodyKind::Text)
}

/// Whether the broker writes or obeys this header, apart from the properties.
fn is_the_brokers(name: &str, dialect: Dialect) -> bool {
    let of_activemq = || matches!(name, "original-destination" | "transformation" | "amq-msg-type" | "JMSXUserID");
    let of_artemis = || {
        let is_internal = ["_AMQ_", "__AMQ_", "JMS_AMQP_"].iter().any(|prefix| name.starts_with(prefix));
        let is_public = matches!(name, "_AMQ_DUPL_ID" | "_AMQ_GROUP_ID" | "_AMQ_LVQ_NAME" | "_AMQ_SCHED_DELIVERY");
        (is_internal && !is_public) || matches!(name, "destination-type" | "JMSXUserID" | "ingress-timestamp")
    };
    OF_DELIVERIES.contains(&name)
        || match dialect {
            Dialect::ActiveMq => of_activemq(),
            Dialect::Artemis => of_artemis(),
            Dialect::RabbitMq => matches!(name, "user-id" | "CC" | "BCC" | "x-stream-offset" | "x-acquired-count"),
            Dialect::Crossdock => name == "user-id",
            Dialect::Other => false,
        }
}

/// The message has waited already, and the next broker must not make it wait or repeat again.
fn is_spent_schedule(name: &str, dialect: Dialect) -> bool {
    dialect != Dialect::RabbitMq
        && (name.starts_with("AMQ_SCHEDULED_") || matches!(name, "_AMQ_SCHED_DELIVERY" | "scheduledJobId"))
}

fn is_reserved(name: &str, dialect: Dialect) -> bool {
    let of_dialect = if dialect.has_exchanges() {
        name == "expiration" || OF_QUEUES.contains(&name) || argument::OF_QUEUES.contains(&name)
    } else {
        // A JMS broker sets the property of that name, such as `JMSExpiration`.
        let of_jms =
            ["DeliveryMode", "Expiration", "Priority", "Redelivered", "ReplyTo", "CorrelationID", "Timestamp", "Type"];
        name.strip_prefix("JMS").is_some_and(|rest| of_jms.contains(&rest))
    };
    let is_expiry = name == "expires" && dialect != Dialect::RabbitMq;
    name.is_empty() || of_dialect || is_expiry || OF_PROPERTIES.contains(&name) || is_the_brokers(name, dialect)
}

fn read_reply_address(address: &str, dialect: Dialect) -> String {
    let queue_prefix = if dialect.has_exchanges() { Destination::REPLY_QUEUE } else { Destination::QUEUE };
    match address.strip_prefix("topic://") {
        Some(topic) => [Destination::TOPIC, topic].concat(),
        None => address.strip_prefix(queue_prefix).or(address.strip_prefix("queue://")).unwrap_or(address).to_owned(),
    }
}

fn write_reply_address(address: &str, dialect: Dialect) -> Cow<'_, str> {
    let prefixes = [Destination::QUEUE, Destination::EXISTING_QUEUE, Destination::REPLY_QUEUE];
    let named = prefixes.iter().find_map(|prefix| address.strip_prefix(prefix));
    let queue = named.or((!address.starts_with('/')).then_some(address));
    match (dialect, queue, address.strip_prefix(Destination::TOPIC)) {
        (Dialect::ActiveMq | Dialect::Other, Some(queue), _) => [Destination::QUEUE, queue].concat().into(),
        (Dialect::Artemis, Some(queue), _) => queue.into(),
        (Dialect::Artemis, _, Some(topic)) => format!("topic://{topic}").into(),
        _ => address.into(),
    }
}

/// As Crossdock's own STOMP port would write it.
fn text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| header_text(&typed(value)).into_owned().into(), Cow::from)
}

fn typed(value: &Value) -> wire::Value {
    match value {
        Value::Bool(flag) => wire::Value::Bool(*flag),
        Value::U64(number) => wire::Value::U64(*number),
        Value::F32(number) => wire::Value::F32(*number),
        Value::F64(number) => wire::Value::F64(*number),
        Value::Time(time) => wire::Value::Timestamp((*time).into()),
        Value::String(text) => wire::Value::String(text.clone()),
        Value::Bytes(bytes) => wire::Value::Bytes(bytes.clone()),
        Value::List(items) => wire::Value::List(items.iter().map(typed).collect()),
        Value::Map(map) => wire::Value::Table(map.iter().map(|(name, value)| (name.as_str(), typed(value))).collect()),
        integer_or_null => integer_or_null.as_i64().map_or(wire::Value::Null, wire::Value::I64),
    }
}
