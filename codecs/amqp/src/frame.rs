//! Frames: a type, a channel, a sized payload and an end marker. A size is checked before its payload is waited for.

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::AMQPClass;
use crossdock_session::Wire;

use crate::fault::{Code, Fault};

pub(crate) const METHOD: u8 = 1;
pub(crate) const HEADER: u8 = 2;
pub(crate) const BODY: u8 = 3;
pub(crate) const HEARTBEAT: u8 = 8;
pub(crate) const END: u8 = 0xCE;

/// The bytes before the payload.
pub(crate) const PREFIX_LEN: usize = 7;
/// The bytes around the payload.
pub(crate) const OVERHEAD: usize = PREFIX_LEN + 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<'a> {
    pub(crate) kind: u8,
    pub(crate) channel: u16,
    pub(crate) payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the front of `input`, if all of it is there. After an error the next frame cannot be found.
    ///
    /// Like RabbitMQ, it lets the payload alone reach `frame_max`, since some clients forget the overhead.
    #[inline(always)]
    pub(crate) fn peek(input: &'a [u8], frame_max: usize) -> Result<Option<Self>, Fault> {
        let Some((&[kind, high, low, size @ ..], rest)) = input.split_first_chunk::<PREFIX_LEN>() else {
            return Ok(None);
        };
        let size = u32::from_be_bytes(size) as usize;
        if !matches!(kind, METHOD | HEADER | BODY | HEARTBEAT) || size > frame_max {
            return Err(bad_prefix(kind, size, frame_max));
        }
        match rest.get(size) {
            None => Ok(None),
            Some(&END) => Ok(Some(Self { kind, channel: u16::from_be_bytes([high, low]), payload: &rest[..size] })),
            Some(_) => Err(Code::FrameError.because("a frame does not end with 0xCE where its size says that it does")),
        }
    }

    /// The frame at the front of `input`, if it is whole, sound and the one expected.
    #[inline(always)]
    pub(crate) fn peek_expected(input: &'a [u8], kind: u8, channel: u16, frame_max: usize) -> Option<Self> {
        let (&[found, high, low, size @ ..], rest) = input.split_first_chunk::<PREFIX_LEN>()?;
        let size = u32::from_be_bytes(size) as usize;
        let is_expected = (found, [high, low]) == (kind, channel.to_be_bytes()) && size <= frame_max;
        (is_expected && rest.get(size) == Some(&END)).then(|| Self { kind, channel, payload: &rest[..size] })
    }

    /// The bytes that the frame takes in the input.
    pub(crate) fn len(&self) -> usize {
        self.payload.len() + OVERHEAD
    }

    pub(crate) fn outline(&self) -> Outline {
        Outline { kind: self.kind, channel: self.channel, size: self.payload.len() }
    }
}

/// The whole frame at the front of the input, described without borrowing, so that a body can be split off.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outline {
    pub(crate) kind: u8,
    pub(crate) channel: u16,
    pub(crate) size: usize,
}

impl Outline {
    pub(crate) fn len(self) -> usize {
        self.size + OVERHEAD
    }

    pub(crate) fn payload(self, input: &[u8]) -> &[u8] {
        &input[PREFIX_LEN..][..self.size]
    }
}

#[cold]
fn bad_prefix(kind: u8, size: usize, frame_max: usize) -> Fault {
    Code::FrameError.because(match kind {
        METHOD | HEADER | BODY | HEARTBEAT => format!("a frame of {size} bytes is over the frame_max of {frame_max}"),
        unknown => format!("unknown frame type {unknown}"),
    })
}

pub(crate) fn prefix(kind: u8, channel: u16, size: usize) -> [u8; PREFIX_LEN] {
    let ([high, low], [a, b, c, d]) = (channel.to_be_bytes(), (size as u32).to_be_bytes());
    [kind, high, low, a, b, c, d]
}

/// Joins fields of fixed size on the stack, so that the output buffer is checked for room once rather than for each.
#[inline(always)]
pub(crate) fn pack<const N: usize>(fields: &[&[u8]]) -> [u8; N] {
    let mut packed = [0; N];
    let mut end = 0;
    for field in fields {
        packed[end..end + field.len()].copy_from_slice(field);
        end += field.len();
    }
    debug_assert_eq!(end, N);
    packed
}

pub(crate) fn put_heartbeat(wire: &mut Wire) {
    wire.put(&pack::<OVERHEAD>(&[&prefix(HEARTBEAT, 0, 0), &[END]]));
}

/// A client's name may be in `method` only if it has passed [`check_echo`].
pub(crate) fn put_method(wire: &mut Wire, channel: u16, method: AMQPClass) {
    let frame = AMQPFrame::Method(channel, method);
    let written = gen_frame(&frame)(WriteContext::from(Vec::new()));
    wire.put(&written.expect("a Vec takes every write, and no name holds NUL").write);
}

/// Refuses a name that a reply would have to repeat but cannot: `amq-protocol` reads NUL, and will not write it.
pub(crate) fn check_echo(what: &str, name: &str) -> Result<(), Fault> {
    if name.contains('\0') {
        return Err(Code::PreconditionFailed.because(format_args!("the {what} {name:?} may not contain NUL")));
    }
    Ok(())
}
