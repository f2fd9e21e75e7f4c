//! Frames: a size, an offset, a type, a channel, a performative and a payload (section 2.3).

use bytes::{BufMut, BytesMut};
use crossdock_session::Wire;

use crate::encoding::{Put, descriptor};
use crate::fault::{Condition, Fault};

pub(crate) const HEADER_BYTES: usize = 8;
/// What a client may send, and the least that it may ask for.
pub(crate) const MAX_BYTES: u32 = 128 * 1024;
pub(crate) const MIN_MAX_BYTES: u32 = 512;

const AMQP: u8 = 0;
const SASL: u8 = 1;

pub(crate) struct Frame<'a> {
    pub(crate) is_sasl: bool,
    pub(crate) channel: u16,
    /// Empty for a heartbeat.
    pub(crate) body: &'a [u8],
    pub(crate) len: usize,
}

impl<'a> Frame<'a> {
    /// The frame at the front of `input`, if all of it is there.
    #[inline]
    pub(crate) fn peek(input: &'a [u8], most: u32) -> Result<Option<Self>, Fault> {
        let Some(&[a, b, c, d, offset, kind, high, low]) = input.first_chunk() else { return Ok(None) };
        let (len, offset) = (u32::from_be_bytes([a, b, c, d]), 4 * usize::from(offset));
        if len > most {
            return Err(
                Condition::FRAMING_ERROR.because(format_args!("a frame of {len} bytes is over the {most} allowed"))
            );
        } else if kind > SASL || !(HEADER_BYTES..=len as usize).contains(&offset) {
            return Err(Condition::FRAMING_ERROR.because("a frame's header is invalid"));
        }
        let (len, channel) = (len as usize, u16::from_be_bytes([high, low]));
        Ok(input.get(offset..len).map(|body| Self { is_sasl: kind == SASL, channel, body, len }))
    }
}

/// Writes a frame with no payload.
#[inline]
pub(crate) fn put(wire: &mut Wire, channel: u16, performative: u64, fields: impl FnOnce(&mut Put<'_>)) {
    put_front(wire.buffer(), channel, performative, 0, fields);
    wire.end_frame();
}

/// Writes all of a frame but its `payload` bytes.
#[inline]
pub(crate) fn put_front(
    out: &mut BytesMut,
    channel: u16,
    performative: u64,
    payload: usize,
    fields: impl FnOnce(&mut Put<'_>),
) {
    let (start, [high, low]) = (out.len(), channel.to_be_bytes());
    out.put_slice(&[0, 0, 0, 0, 2, if performative >= descriptor::SASL_MECHANISMS { SASL } else { AMQP }, high, low]);
    Put::new(out).described(performative).list(fields);
    let len = (out.len() - start + payload) as u32;
    out[start..start + 4].copy_from_slice(&len.to_be_bytes());
}

pub(crate) fn put_heartbeat(wire: &mut Wire) {
    wire.put(&[0, 0, 0, HEADER_BYTES as u8, 2, AMQP, 0, 0]);
    wire.end_frame();
}
