//! How selectors and other protocols read the properties of a message that came in over AMQP 1.0.

use crossdock_message::{Format, FormatTag, Properties, Timestamp, Value};

use super::*;
use crate::address::{Address, Kind};

pub static FORMAT: &dyn Format = &Amqp1Format;

#[derive(Debug)]
struct Amqp1Format;

impl Format for Amqp1Format {
    fn tag(&self) -> FormatTag {
        FormatTag::AMQP1
    }

    fn decode(&self, encoded: &[u8]) -> Properties {
        decode(encoded).unwrap_or_default()
    }
}

fn decode(stored: &[u8]) -> Result<Properties> {
    let sections = Sections::of(stored)?;
    let fields = sections.properties.first::<{ field::COUNT }>()?;
    let text = |index: usize| fields[index].bytes().ok().flatten().map(|it| String::from_utf8_lossy(it).into_owned());
    let mut properties = Properties {
        content_type: text(field::CONTENT_TYPE),
        content_encoding: text(field::CONTENT_ENCODING),
        message_id: ids::read(fields[field::MESSAGE_ID]),
        correlation_id: ids::read(fields[field::CORRELATION_ID]),
        message_type: text(field::SUBJECT),
        user_id: text(field::USER_ID).filter(|user| !user.is_empty()),
        timestamp: match fields[field::CREATION_TIME].to_value()? {
            Value::Timestamp(time) if time > Timestamp::default() => Some(time),
            _ => None,
        },
        ..Properties::default()
    };
    if let Some(group) = text(field::GROUP_ID) {
        properties.headers.push(GROUP, Value::String(group));
    }
    if let Ok(Some(sequence @ 1..)) = fields[field::GROUP_SEQUENCE].number::<u32>() {
        properties.headers.push(GROUP_SEQUENCE, Value::I32(sequence as i32));
    }
    if let Value::Table(table) = sections.application.to_value()? {
        table.into_iter().for_each(|(name, value)| properties.headers.push(name, value));
    }
    let mut reply_kind = Kind::Queue;
    if let Value::Table(table) = sections.annotations.to_value()? {
        for (name, value) in table {
            match name.as_str() {
                REPLY_KIND => reply_kind = Kind::numbered(value.as_integer()),
                APP_ID => properties.app_id = value.as_str().map(str::to_owned),
                _ if is_header(name.as_bytes()) => properties.headers.push(name, value),
                _ => {}
            }
        }
    }
    properties.reply_to =
        text(field::REPLY_TO).map(|it| Address::parse(&it, reply_kind).map_or(it, Address::into_neutral));
    Ok(properties)
}
