//! A message as bytes that no protocol owns. Stores keep these, so every later release must decode them.
//!
//! Numbers are little-endian, and `docs/storage.md` has the layout. The body is left out of the head so that a store
//! can write it without copying.

use bytes::{Buf, BufMut, Bytes, TryGetError};

use crate::{
    Annotations, BodyBuilder, BodyKind, Extent, Extras, Format, Identity, Message, Name, SHARE_FROM, Timestamp,
};

const PERSISTENT: u8 = 1;
const HAS_PRIORITY: u8 = 2;
const HAS_EXTRAS: u8 = 4;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum DecodeError {
    #[error("the message is cut short")]
    Truncated,
    #[error("the message is in format {0}, which this build does not know")]
    UnknownFormat(u8),
    #[error("the message has an invalid {0}")]
    Invalid(&'static str),
}

impl From<TryGetError> for DecodeError {
    fn from(_: TryGetError) -> Self {
        Self::Truncated
    }
}

impl Message {
    /// Appends everything but the body, whose bytes must follow.
    pub fn encode_head(&self, out: &mut Vec<u8>) {
        let Annotations { exchange, routing_key, persistent, priority, identity, received_at, extras } =
            self.annotations();
        let flags = (PERSISTENT * u8::from(*persistent))
            | (HAS_PRIORITY * u8::from(priority.is_some()))
            | (HAS_EXTRAS * u8::from(extras.is_some()));
        out.put_slice(&[self.format().0, self.body().kind() as u8, flags, priority.unwrap_or(0)]);
        out.put_u64_le(identity.origin);
        out.put_u64_le(identity.sequence);
        out.put_u64_le(received_at.as_millis());
        put_sized(out, exchange.as_bytes());
        put_sized(out, routing_key.as_bytes());
        if let Some(extras) = extras {
            let mut encoded = Vec::new();
            ciborium::into_writer(extras, &mut encoded).expect("a Vec takes every write");
            put_sized(out, &encoded);
        }
        put_sized(out, self.encoded_properties());
        out.put_u64_le(self.body().len() as u64);
    }

    /// Reads a head and its body from the front of `input`. The message shares no memory with it.
    pub fn decode(input: &mut &[u8], formats: &[&'static dyn Format]) -> Result<Self, DecodeError> {
        Self::decode_with(input, formats, None)
    }

    /// Like [`Message::decode`], but with an `extent` no body follows the head: it is there.
    pub fn decode_with(
        input: &mut &[u8],
        formats: &[&'static dyn Format],
        extent: Option<Extent>,
    ) -> Result<Self, DecodeError> {
        let [tag, kind, flags, priority] = input.try_get_u32()?.to_be_bytes();
        let format = *formats.iter().find(|format| format.tag().0 == tag).ok_or(DecodeError::UnknownFormat(tag))?;
        let kind = BodyKind::from_number(kind).ok_or(DecodeError::Invalid("body kind"))?;
        let annotations = Annotations {
            persistent: flags & PERSISTENT != 0,
            priority: (flags & HAS_PRIORITY != 0).then_some(priority),
            identity: Identity { origin: input.try_get_u64_le()?, sequence: input.try_get_u64_le()? },
            received_at: Timestamp::from_millis(input.try_get_u64_le()?),
            exchange: take_name(input)?,
            routing_key: take_name(input)?,
            extras: match flags & HAS_EXTRAS {
                0 => None,
                _ => Some(decode_extras(take_sized(input)?)?),
            },
        };
        let properties = take_sized(input)?;
        let body_len = input.try_get_u64_le()?;
        if let Some(extent) = extent {
            let message = Self::new(annotations, format, properties, &[]).with_body_kind(kind);
            let is_its_own = extent.len as u64 == body_len;
            return is_its_own.then(|| message.with_extent(extent)).ok_or(DecodeError::Invalid("length"));
        }
        let body = take(input, body_len)?;
        let message = if body.len() < SHARE_FROM {
            Self::new(annotations, format, properties, body)
        } else {
            let mut builder = BodyBuilder::default();
            builder.share(Bytes::copy_from_slice(body));
            Self::from_builder(annotations, format, properties, builder)
        };
        Ok(message.with_body_kind(kind))
    }
}

fn decode_extras(encoded: &[u8]) -> Result<Box<Extras>, DecodeError> {
    // ciborium refuses a name that is longer than its scratch space, and a client writes those in its `x-death`.
    let mut scratch = vec![0; encoded.len()];
    ciborium::from_reader_with_buffer(encoded, &mut scratch).map_err(|_| DecodeError::Invalid("annotation"))
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32_le(bytes.len().try_into().expect("codecs bound names and properties"));
    out.put_slice(bytes);
}

fn take<'a>(input: &mut &'a [u8], len: u64) -> Result<&'a [u8], DecodeError> {
    usize::try_from(len).ok().and_then(|len| input.split_off(..len)).ok_or(DecodeError::Truncated)
}

fn take_sized<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let len = input.try_get_u32_le()?;
    take(input, len.into())
}

fn take_name(input: &mut &[u8]) -> Result<Name, DecodeError> {
    str::from_utf8(take_sized(input)?).map(Name::from).map_err(|_| DecodeError::Invalid("name"))
}
