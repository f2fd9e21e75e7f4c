//! Buffers what the broker sends, and moves each property that is not UTF-8 into a header before lapin sees it.
//!
//! Brokers take any bytes for an id, but lapin drops the connection over one, on every redelivery. All other frames
//! pass unchanged.

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use tokio::sync::oneshot;

use super::properties::{APP_ID, CONTENT_ENCODING, CONTENT_TYPE, CORRELATION_ID, MESSAGE_ID, REPLY_TO, TYPE};
use crate::endpoints::MAX_BODY_BYTES;

const CONTENT_HEADER: u8 = 2;
/// The type, the channel and the size.
const FRAME_HEAD: usize = 7;
const FRAME_END: u8 = 0xce;
/// The class, the weight and the body's size come before the property flags.
const FLAGS_AT: usize = FRAME_HEAD + 12;
const BODY_SIZE_AT: usize = FRAME_HEAD + 4;
/// A larger content header is not waited for, so that the buffer stays bounded.
const LARGEST_HEADER: usize = 1 << 20;
const READ_SIZE: usize = 64 << 10;
/// The server property `product`, as it is on the wire.
const RABBITMQ: &[u8] = b"\x07productS\0\0\0\x08RabbitMQ";

enum Field {
    /// With the header that stands in for it.
    Short(&'static str),
    Table,
    Fixed(usize),
}

/// In the order of their flags, from the highest bit down.
const FIELDS: [Field; 14] = [
    Field::Short(CONTENT_TYPE),
    Field::Short(CONTENT_ENCODING),
    Field::Table,
    Field::Fixed(1),
    Field::Fixed(1),
    Field::Short(CORRELATION_ID),
    Field::Short(REPLY_TO),
    Field::Short("x-expiration"),
    Field::Short(MESSAGE_ID),
    Field::Fixed(8),
    Field::Short(TYPE),
    Field::Short("x-user-id"),
    Field::Short(APP_ID),
    Field::Short("x-cluster-id"),
];
const TABLE: usize = 2;

pub(super) struct Inbound {
    bytes: BytesMut,
    /// Where the first unchecked frame starts, which may be beyond what has arrived.
    checked: usize,
    /// Told whether the broker's first frame names RabbitMQ, since lapin keeps that frame to itself.
    greeting: Option<oneshot::Sender<bool>>,
}

impl Inbound {
    pub(super) fn new(greeting: oneshot::Sender<bool>) -> Self {
        Self { bytes: BytesMut::new(), checked: 0, greeting: Some(greeting) }
    }

    /// To read into.
    pub(super) fn space(&mut self) -> &mut BytesMut {
        self.bytes.reserve(READ_SIZE);
        &mut self.bytes
    }

    /// Moves checked bytes into `out`, and gives their number.
    pub(super) fn take(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(&[kind, _, _, a, b, c, d]) = self.bytes.get(self.checked..).and_then(<[u8]>::first_chunk) {
            let mut end = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(self.checked + FRAME_HEAD + 1);
            if kind == CONTENT_HEADER {
                let size = self.bytes.get(self.checked + BODY_SIZE_AT..).and_then(<[u8]>::first_chunk);
                let Some(size) = size else { break };
                if u64::from_be_bytes(*size) > MAX_BODY_BYTES as u64 {
                    // What came before it goes first.
                    if self.checked > 0 {
                        break;
                    }
                    return Err(io::Error::other(format!("the broker sent a message of over {MAX_BODY_BYTES} bytes")));
                }
            }
            if (kind == CONTENT_HEADER || self.greeting.is_some()) && end - self.checked <= LARGEST_HEADER {
                let Some(frame) = self.bytes.get(self.checked..end) else { break };
                if let Some(greeting) = self.greeting.take() {
                    let _ = greeting.send(frame.windows(RABBITMQ.len()).any(|bytes| bytes == RABBITMQ));
                } else if let Some(repaired) = repair(frame) {
                    self.bytes = [&self.bytes[..self.checked], &repaired, &self.bytes[end..]].concat()[..].into();
                    end = self.checked + repaired.len();
                }
            }
            self.checked = end;
        }
        let count = self.checked.min(self.bytes.len()).min(out.len());
        self.bytes.copy_to_slice(&mut out[..count]);
        self.checked -= count;
        Ok(count)
    }
}

/// `None` if the frame needs nothing, or is malformed.
fn repair(frame: &[u8]) -> Option<Vec<u8>> {
    let (head, mut rest) = frame.split_at_checked(FLAGS_AT)?;
    let flags = rest.try_get_u16().ok()?;
    let (mut values, mut moved) = ([None; FIELDS.len()], Vec::new());
    for (index, field) in FIELDS.iter().enumerate().filter(|(index, _)| flags & flag(*index) != 0) {
        let size = match field {
            Field::Short(_) => rest.try_get_u8().ok()?.into(),
            Field::Table => rest.try_get_u32().ok()? as usize,
            Field::Fixed(size) => *size,
        };
        let value = rest.split_off(..size)?;
        match field {
            Field::Short(header) if str::from_utf8(value).is_err() => {
                moved.put_u8(header.len() as u8);
                moved.put_slice(header.as_bytes());
                moved.put_u8(b'x');
                moved.put_u32(size as u32);
                moved.put_slice(value);
            }
            _ => values[index] = Some(value),
        }
    }
    if moved.is_empty() {
        return None;
    }

    let table = [values[TABLE].unwrap_or_default(), &moved].concat();
    values[TABLE] = Some(&table);
    let mut repaired = head.to_vec();
    repaired.put_u16((0..FIELDS.len()).filter(|index| values[*index].is_some()).map(flag).sum());
    for (field, value) in FIELDS.iter().zip(values) {
        let Some(value) = value else { continue };
        match field {
            Field::Short(_) => repaired.put_u8(value.len() as u8),
            Field::Table => repaired.put_u32(value.len() as u32),
            Field::Fixed(_) => {}
        }
        repaired.put_slice(value);
    }
    let size = (repaired.len() - FRAME_HEAD) as u32;
    repaired[3..FRAME_HEAD].copy_from_slice(&size.to_be_bytes());
    repaired.put_u8(FRAME_END);
    Some(repaired)
}

const fn flag(index: usize) -> u16 {
    0x8000 >> index
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [&[kind, 0, 1][..], &(payload.len() as u32).to_be_bytes(), payload, &[FRAME_END]].concat()
    }

    fn header(properties: &[u8]) -> Vec<u8> {
        frame(CONTENT_HEADER, &[&[0; 12], properties].concat())
    }

    #[test]
    fn only_a_binary_property_is_changed_however_the_bytes_are_cut() {
        let (sound, binary) = (header(b"\x14\0\x02\x01c"), header(b"\x14\0\x02\x01\xff"));
        let repaired = header(b"\x30\0\0\0\0\x17\x10x-correlation-idx\0\0\0\x01\xff\x02");
        let (body, truncated) = (frame(3, &binary), header(b"\x14\0\x02\x09"));
        let stream = |third: &[u8]| [&sound, &body, third, &truncated, third].concat();
        for size in 1..=stream(&binary).len() {
            let (mut inbound, mut seen, mut out) =
                (Inbound { bytes: BytesMut::new(), checked: 0, greeting: None }, Vec::new(), [0; 5]);
            for chunk in stream(&binary).chunks(size) {
                inbound.space().put_slice(chunk);
                while let count @ 1.. = inbound.take(&mut out).unwrap() {
                    seen.extend_from_slice(&out[..count]);
                }
            }
            assert_eq!(seen, stream(&repaired), "in chunks of {size}");
        }
    }

    #[test]
    fn a_body_that_is_too_large_is_refused_before_it_arrives() {
        let announcement = [&[0; 4][..], &(MAX_BODY_BYTES as u64 + 1).to_be_bytes(), &[0; 2]].concat();
        let mut inbound =
            Inbound { bytes: frame(CONTENT_HEADER, &announcement)[..].into(), checked: 0, greeting: None };
        assert!(inbound.take(&mut [0; 64]).unwrap_err().to_string().contains("over 536870912 bytes"));
    }
}
