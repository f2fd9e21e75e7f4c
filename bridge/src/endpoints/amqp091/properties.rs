//! Converts between AMQP's content and a parcel.
//!
//! What [`encode`] passes, lapin can send: given anything else, it would drop the whole connection.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use crossdock_session::Destination;
use lapin::BasicProperties;
use lapin::protocol::basic::gen_properties;
use lapin::types::ShortString;

use super::values;
use crate::{Failure, Parcel, Value};

const PERSISTENT: u8 = 2;
/// RabbitMQ closes the channel over a longer one.
const LONGEST_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// What a content header frame has beside the properties.
const FRAME_OVERHEAD: usize = 20;
const PER_DELIVERY: [&str; 3] = ["x-delivery-count", "x-acquired-count", "x-stream-offset"];
const CC: &str = "x-original-cc";
const BCC: &str = "x-original-bcc";

// A property that is no short string travels in one of these headers.
pub(super) const CONTENT_TYPE: &str = "x-content-type";
pub(super) const CONTENT_ENCODING: &str = "x-content-encoding";
pub(super) const MESSAGE_ID: &str = "x-message-id";
pub(super) const CORRELATION_ID: &str = "x-correlation-id";
pub(super) const REPLY_TO: &str = "x-reply-to";
pub(super) const TYPE: &str = "x-type";
pub(super) const APP_ID: &str = "x-app-id";

type Setter = fn(BasicProperties, ShortString) -> BasicProperties;

/// A message as it is published.
#[derive(Clone, Debug)]
pub(super) struct Content {
    pub(super) properties: BasicProperties,
    pub(super) body: Bytes,
}

/// `user_id` is left behind, since the next broker would hold it against the bridge's own login.
pub(super) fn decode(properties: &BasicProperties, body: Vec<u8>) -> Parcel {
    let mut parcel = Parcel::new(body);
    for (name, value) in properties.headers().iter().flatten().filter(|it| !PER_DELIVERY.contains(&it.0.as_str())) {
        match defused(name.as_str()) {
            // Names arrive sorted, so a header that already has the new name comes second, and gives way.
            Some(name) => parcel.set_header(name, values::decode(value)),
            None if matches!(name.as_str(), CC | BCC) && parcel.header(name.as_str()).is_some() => {}
            None => parcel.headers.push((name.as_str().into(), values::decode(value))),
        }
    }
    parcel.message_id = id(&mut parcel, properties.message_id(), MESSAGE_ID);
    parcel.correlation_id = id(&mut parcel, properties.correlation_id(), CORRELATION_ID);
    parcel.content_type = text(&mut parcel, properties.content_type(), CONTENT_TYPE);
    parcel.content_encoding = text(&mut parcel, properties.content_encoding(), CONTENT_ENCODING);
    parcel.reply_to = text(&mut parcel, properties.reply_to(), REPLY_TO);
    parcel.message_type = text(&mut parcel, properties.kind(), TYPE);
    parcel.app_id = text(&mut parcel, properties.app_id(), APP_ID);
    parcel.persistent = *properties.delivery_mode() == Some(PERSISTENT);
    parcel.priority = *properties.priority();
    parcel.timestamp = properties.timestamp().and_then(values::time);
    // AMQP does not say how much of the lifetime was spent in the queue.
    let lifetime = properties.expiration().as_ref().and_then(|millis| millis.as_str().parse().ok());
    parcel.expires_at = lifetime.and_then(|millis| SystemTime::now().checked_add(Duration::from_millis(millis)));
    parcel
}

fn id(parcel: &mut Parcel, property: &Option<ShortString>, header: &str) -> Option<Value> {
    match property {
        Some(id) => Some(id.as_str().into()),
        None if parcel.header(header).is_some_and(|value| short(value).is_none()) => parcel.take_header(header),
        None => None,
    }
}

fn text(parcel: &mut Parcel, property: &Option<ShortString>, header: &str) -> Option<String> {
    if property.is_none() {
        parcel.header(header)?.as_str()?;
    }
    if let Value::String(text) = id(parcel, property, header)? { Some(text) } else { None }
}

pub(super) fn encode(parcel: &Parcel, frame_max: usize) -> Result<Content, Failure> {
    let text = |text: &Option<String>| text.as_deref().map(Value::from);
    let strings: [(Setter, _, _); 7] = [
        (BasicProperties::with_content_type, CONTENT_TYPE, text(&parcel.content_type)),
        (BasicProperties::with_content_encoding, CONTENT_ENCODING, text(&parcel.content_encoding)),
        (BasicProperties::with_message_id, MESSAGE_ID, parcel.message_id.clone()),
        (BasicProperties::with_correlation_id, CORRELATION_ID, parcel.correlation_id.clone()),
        (BasicProperties::with_reply_to, REPLY_TO, parcel.reply_to.as_deref().map(reply_address)),
        (BasicProperties::with_type, TYPE, text(&parcel.message_type)),
        (BasicProperties::with_app_id, APP_ID, text(&parcel.app_id)),
    ];
    let headers = parcel.headers.iter().map(|(name, value)| (defused(name).unwrap_or(name), value));
    let (mut properties, mut headers) = (BasicProperties::default(), values::encode_table(headers)?);
    for (set, header, value) in strings {
        let Some(value) = value else { continue };
        match short(&value) {
            Some(text) => properties = set(properties, text),
            None => _ = headers.insert(header.into(), values::encode(&value)?),
        }
    }
    if !headers.inner().is_empty() {
        properties = properties.with_headers(headers);
    }
    if parcel.persistent {
        properties = properties.with_delivery_mode(PERSISTENT);
    }
    if let Some(priority) = parcel.priority {
        properties = properties.with_priority(priority);
    }
    if let Some(time) = parcel.timestamp {
        properties = properties.with_timestamp(values::seconds(time));
    }
    if let Some(lifetime) = parcel.remaining_lifetime() {
        properties = properties.with_expiration(lifetime.min(LONGEST_LIFETIME).as_millis().to_string().into());
    }
    check_size(&properties, frame_max)?;
    Ok(Content { properties, body: parcel.body.clone() })
}

fn check_size(properties: &BasicProperties, frame_max: usize) -> Result<(), Failure> {
    let unfit = |_| Failure::Refused("its headers nest too deeply for AMQP 0-9-1".into());
    let (_, bytes) = gen_properties(properties)(Vec::new().into()).map_err(unfit)?.into_inner();
    if bytes as usize + FRAME_OVERHEAD > frame_max {
        return Err(Failure::Refused(format!("its properties have {bytes} bytes, and a frame holds {frame_max}")));
    }
    Ok(())
}

fn short(value: &Value) -> Option<ShortString> {
    let text = value.as_str().or_else(|| str::from_utf8(value.as_bytes()?).ok())?;
    ShortString::try_new(text).ok()
}

/// An AMQP client replies to a queue by its bare name.
fn reply_address(address: &str) -> Value {
    match Destination::has_prefix(address).then(|| address.parse()) {
        Some(Ok(Destination::Queue(name) | Destination::ExistingQueue(name) | Destination::ReplyQueue(name))) => {
            name.as_str().into()
        }
        _ => address.into(),
    }
}

/// Another name for a header that would send copies to more queues.
fn defused(name: &str) -> Option<&'static str> {
    match name {
        "CC" => Some(CC),
        "BCC" => Some(BCC),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME_MAX: usize = 4096;

    fn round_trip(parcel: &Parcel) -> Parcel {
        let Content { properties, body } = encode(parcel, FRAME_MAX).unwrap();
        decode(&properties, body.into())
    }

    #[test]
    fn what_is_no_short_string_comes_back_from_its_header() {
        let mut parcel = Parcel::transient("body");
        parcel.message_id = Some("i".repeat(256).into());
        parcel.correlation_id = Some(Value::Bytes(vec![0xff]));
        parcel.content_type = Some("t".repeat(256));
        parcel.app_id = Some("a".repeat(255));
        parcel.set_header(TYPE, "the application's own");
        assert_eq!(round_trip(&parcel), parcel);
    }

    #[test]
    fn a_long_name_is_kept_and_a_copy_list_is_defused() {
        let (mut parcel, name) = (Parcel::transient(""), "n".repeat(256));
        parcel.set_header(&name, 1);
        parcel.set_header("CC", "elsewhere");
        let pairs = Value::List(vec![Value::List(vec![name.into(), 1.into()])]);
        assert_eq!(round_trip(&parcel).headers, [("x-long-names".into(), pairs), (CC.into(), "elsewhere".into())]);
    }

    #[test]
    fn properties_that_cannot_be_framed_are_refused() {
        let deep = (0..100).fold(Value::Null, |inner, _| Value::List(vec![inner]));
        for value in [deep, "x".repeat(FRAME_MAX).into()] {
            let mut parcel = Parcel::transient("");
            parcel.set_header("unfit", value);
            assert!(matches!(encode(&parcel, FRAME_MAX), Err(Failure::Refused(_))));
        }
    }
}
