//! The primitive fields of which records are made.
//!
//! A length or a count is never trusted: what is decoded grows only with the bytes that are there.
//!
//! Inlining is forced, here and on the paths of sends and deliveries: a result that goes through memory stalls the
//! processor for longer than it took to work out.

use std::time::Duration;

use crossdock_message::{Identity, MAX_NAME_BYTES, Name, Timestamp};
use crossdock_session::{ClientKey, ConsumerId, DeliveryId, ProducerId, RequestId, TransactionId, UploadId};

use crate::error::{ProtocolError, Result};

/// The longest encoding of a number.
pub(crate) const MAX_NUMBER_BYTES: usize = 10;

/// Something with one encoding, wherever it stands.
pub(crate) trait Field: Sized {
    fn encode(&self, out: &mut Vec<u8>);
    fn decode(input: &mut &[u8]) -> Result<Self>;
}

/// Appends fields.
pub(crate) trait Put {
    fn field(&mut self, field: &impl Field) -> &mut Self;
    fn sized(&mut self, bytes: &[u8]) -> &mut Self;
    /// A number whose lowest bit is the first flag.
    fn flags<const N: usize>(&mut self, flags: [bool; N]) -> &mut Self;
    /// A field whose presence a flag has told.
    fn optional(&mut self, field: Option<&impl Field>) -> &mut Self;
    fn list<T: Field>(&mut self, items: &[T]) -> &mut Self;
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn field(&mut self, field: &impl Field) -> &mut Self {
        field.encode(self);
        self
    }

    #[inline(always)]
    fn sized(&mut self, bytes: &[u8]) -> &mut Self {
        self.field(&bytes.len()).extend_from_slice(bytes);
        self
    }

    #[inline(always)]
    fn flags<const N: usize>(&mut self, flags: [bool; N]) -> &mut Self {
        self.field(&flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u64::from(flag)))
    }

    #[inline(always)]
    fn optional(&mut self, field: Option<&impl Field>) -> &mut Self {
        if let Some(field) = field { self.field(field) } else { self }
    }

    fn list<T: Field>(&mut self, items: &[T]) -> &mut Self {
        items.iter().fold(self.field(&items.len()), Put::field)
    }
}

/// Reads fields from the front.
pub(crate) trait Take<'a> {
    fn field<T: Field>(&mut self) -> Result<T>;
    fn array<const N: usize>(&mut self) -> Result<[u8; N]>;
    fn sized(&mut self) -> Result<&'a [u8]>;
    fn text(&mut self) -> Result<&'a str>;
    /// Flags beyond the first `N` are a later release's, and are ignored.
    fn flags<const N: usize>(&mut self) -> Result<[bool; N]>;
    fn optional<T: Field>(&mut self, present: bool) -> Result<Option<T>>;
    fn list<T: Field>(&mut self) -> Result<Vec<T>>;
}

impl<'a> Take<'a> for &'a [u8] {
    #[inline(always)]
    fn field<T: Field>(&mut self) -> Result<T> {
        T::decode(self)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.split_first_chunk().ok_or(ProtocolError::Truncated)?;
        *self = rest;
        Ok(*taken)
    }

    #[inline(always)]
    fn sized(&mut self) -> Result<&'a [u8]> {
        let len: usize = self.field()?;
        self.split_off(..len).ok_or(ProtocolError::Truncated)
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.sized()?).map_err(|_| ProtocolError::Invalid("text, which must be UTF-8"))
    }

    #[inline(always)]
    fn flags<const N: usize>(&mut self) -> Result<[bool; N]> {
        let bits: u64 = self.field()?;
        let mut flags = [false; N];
        for (index, flag) in flags.iter_mut().enumerate() {
            *flag = bits >> index & 1 == 1;
        }
        Ok(flags)
    }

    #[inline(always)]
    fn optional<T: Field>(&mut self, present: bool) -> Result<Option<T>> {
        present.then(|| self.field()).transpose()
    }

    fn list<T: Field>(&mut self) -> Result<Vec<T>> {
        (0..self.field::<u64>()?).map(|_| self.field()).collect()
    }
}

/// LEB128: seven bits to a byte, the lowest first.
impl Field for u64 {
    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) {
        let mut number = *self;
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }

    #[inline(always)]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        let (mut number, mut shift) = (0, 0);
        loop {
            let [byte] = input.array()?;
            if shift == 63 && byte > 1 {
                return Err(ProtocolError::Invalid("number, of over 64 bits"));
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
            shift += 7;
        }
    }
}

macro_rules! narrow_numbers {
    ($($number:ty),*) => {$(
        impl Field for $number {
            #[inline(always)]
            fn encode(&self, out: &mut Vec<u8>) {
                (*self as u64).encode(out);
            }

            #[inline(always)]
            fn decode(input: &mut &[u8]) -> Result<Self> {
                u64::decode(input)?.try_into().map_err(|_| ProtocolError::Invalid("number, too large for its field"))
            }
        }
    )*};
}
narrow_numbers!(u32, usize);

macro_rules! fixed_numbers {
    ($($number:ty),*) => {$(
        impl Field for $number {
            #[inline(always)]
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            #[inline(always)]
            fn decode(input: &mut &[u8]) -> Result<Self> {
                input.array().map(Self::from_le_bytes)
            }
        }
    )*};
}
fixed_numbers!(u8, i32, u128);

macro_rules! ids {
    ($($id:ident),*) => {$(
        impl Field for $id {
            #[inline(always)]
            fn encode(&self, out: &mut Vec<u8>) {
                self.0.encode(out);
            }

            #[inline(always)]
            fn decode(input: &mut &[u8]) -> Result<Self> {
                input.field().map(Self)
            }
        }
    )*};
}
ids!(ClientKey, ConsumerId, DeliveryId, ProducerId, RequestId, TransactionId, UploadId);

impl Field for Name {
    fn encode(&self, out: &mut Vec<u8>) {
        out.sized(self.as_bytes());
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        let name = input.text()?;
        if name.len() > MAX_NAME_BYTES { Err(ProtocolError::NameTooLong) } else { Ok(name.into()) }
    }
}

impl Field for Duration {
    fn encode(&self, out: &mut Vec<u8>) {
        u64::try_from(self.as_millis()).unwrap_or(u64::MAX).encode(out);
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        input.field().map(Self::from_millis)
    }
}

impl Field for Timestamp {
    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_millis().encode(out);
    }

    #[inline(always)]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        input.field().map(Self::from_millis)
    }
}

impl Field for Identity {
    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.origin.to_le_bytes());
        self.sequence.encode(out);
    }

    #[inline(always)]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        Ok(Self { origin: u64::from_le_bytes(input.array()?), sequence: input.field()? })
    }
}
