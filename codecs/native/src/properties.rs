//! A message's properties: those that are present, each a number and a value, in rising order.
//!
//! Stores keep these bytes, so a property's number is never changed or reused. One that a later release adds is
//! checked as any value, kept, and passed on.

use std::borrow::Cow;

use crossdock_message::{Format, FormatTag, Message, Properties, Value};

use crate::error::{ProtocolError, Result};
use crate::field::{Put, Take};
use crate::value::{STRING, TABLE, TIMESTAMP, decode_value, encode_value, skip_value};

/// How stores and other protocols read the properties of a message that came in over the native protocol.
pub static FORMAT: &dyn Format = &NativeFormat;

/// The most that the broker takes as one message's encoded properties.
pub const MAX_PROPERTIES_BYTES: usize = 64 * 1024;

const CONTENT_TYPE: u8 = 1;
const CONTENT_ENCODING: u8 = 2;
const MESSAGE_ID: u8 = 3;
const CORRELATION_ID: u8 = 4;
const REPLY_TO: u8 = 5;
const MESSAGE_TYPE: u8 = 6;
const USER_ID: u8 = 7;
const APP_ID: u8 = 8;
const SENT_AT: u8 = 9;
const HEADERS: u8 = 10;

/// Appends `properties` in the form that [`FORMAT`] reads. Empty ones take no bytes.
pub fn encode_properties(properties: &Properties, out: &mut Vec<u8>) {
    let text = |out: &mut Vec<u8>, number: u8, text: &Option<String>| {
        if let Some(text) = text {
            out.field(&number).field(&STRING).sized(text.as_bytes());
        }
    };
    let value = |out: &mut Vec<u8>, number: u8, value: &Option<Value>| {
        if let Some(value) = value {
            encode_value(value, out.field(&number));
        }
    };
    text(out, CONTENT_TYPE, &properties.content_type);
    text(out, CONTENT_ENCODING, &properties.content_encoding);
    value(out, MESSAGE_ID, &properties.message_id);
    value(out, CORRELATION_ID, &properties.correlation_id);
    text(out, REPLY_TO, &properties.reply_to);
    text(out, MESSAGE_TYPE, &properties.message_type);
    text(out, USER_ID, &properties.user_id);
    text(out, APP_ID, &properties.app_id);
    value(out, SENT_AT, &properties.timestamp.map(Value::Timestamp));
    if !properties.headers.is_empty() {
        out.field(&HEADERS).field(&TABLE).field(&properties.headers);
    }
}

/// The properties that go on the wire with `message`: its own bytes, if they are native and still true.
#[inline(always)]
pub(crate) fn outgoing(message: &Message) -> Cow<'_, [u8]> {
    let is_true = message.format() == FormatTag::NATIVE && !message.annotations().is_amended();
    if is_true { message.encoded_properties().into() } else { translate(message).into() }
}

#[inline(never)]
fn translate(message: &Message) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode_properties(&message.properties(), &mut encoded);
    encoded
}

/// A part of the properties that the broker may act on.
pub(crate) enum Found<'a> {
    UserId(&'a str),
    /// The value is still encoded, and has been checked.
    Header {
        name: &'a str,
        value: &'a [u8],
    },
}

/// Checks every byte, without allocating: what passes is stored and forwarded unread.
pub(crate) fn inspect<'a>(mut encoded: &'a [u8], mut found: impl FnMut(Found<'a>)) -> Result<()> {
    let mut previous = 0;
    while !encoded.is_empty() {
        // With a repeat, the user id that is checked might not be the one that a consumer sees.
        let number: u8 = encoded.field()?;
        if number <= std::mem::replace(&mut previous, number) {
            return Err(ProtocolError::Invalid("order of properties"));
        }
        let mut expect = |kind: u8| match encoded.field::<u8>()? == kind {
            true => Ok(()),
            false => Err(ProtocolError::Invalid("type for a property")),
        };
        match number {
            CONTENT_TYPE | CONTENT_ENCODING | REPLY_TO | MESSAGE_TYPE | USER_ID | APP_ID => {
                expect(STRING)?;
                let text = encoded.text()?;
                if number == USER_ID {
                    found(Found::UserId(text));
                }
            }
            SENT_AT => {
                expect(TIMESTAMP)?;
                encoded.array::<8>()?;
            }
            HEADERS => {
                expect(TABLE)?;
                for _ in 0..encoded.field::<u64>()? {
                    let (name, value) = (encoded.text()?, encoded);
                    skip_value(&mut encoded)?;
                    found(Found::Header { name, value });
                }
            }
            _ => skip_value(&mut encoded)?,
        }
    }
    Ok(())
}

#[derive(Debug)]
struct NativeFormat;

impl Format for NativeFormat {
    fn tag(&self) -> FormatTag {
        FormatTag::NATIVE
    }

    fn decode(&self, mut encoded: &[u8]) -> Properties {
        let mut properties = Properties::default();
        while decode_property(&mut encoded, &mut properties).is_ok() {}
        properties
    }
}

fn decode_property(input: &mut &[u8], properties: &mut Properties) -> Result<()> {
    let number = input.field()?;
    if number == HEADERS {
        input.field::<u8>()?;
        properties.headers = input.field()?;
        return Ok(());
    }
    match (number, decode_value(input)?) {
        (CONTENT_TYPE, Value::String(text)) => properties.content_type = Some(text),
        (CONTENT_ENCODING, Value::String(text)) => properties.content_encoding = Some(text),
        (MESSAGE_ID, value) => properties.message_id = Some(value),
        (CORRELATION_ID, value) => properties.correlation_id = Some(value),
        (REPLY_TO, Value::String(text)) => properties.reply_to = Some(text),
        (MESSAGE_TYPE, Value::String(text)) => properties.message_type = Some(text),
        (USER_ID, Value::String(text)) => properties.user_id = Some(text),
        (APP_ID, Value::String(text)) => properties.app_id = Some(text),
        (SENT_AT, Value::Timestamp(time)) => properties.timestamp = Some(time),
        _ => {}
    }
    Ok(())
}
