//! The simulation's messages. Each body follows from a number and a length, so any byte of it can be checked.

use std::sync::LazyLock;

use crossdock_message::{Annotations, Format, FormatTag, MAX_UNSPOOLED_BYTES, Message, Properties};

use crate::simulated::Random;

pub(crate) const MIN_BYTES: usize = size_of::<u32>();
pub(crate) const MAX_BYTES: usize = MAX_UNSPOOLED_BYTES + 4096;
const STARTS: usize = 65_521;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = Random(0);
    (0..(MAX_BYTES + STARTS).div_ceil(8)).flat_map(|_| random.next().to_le_bytes()).collect()
});

#[derive(Debug)]
pub(crate) struct Opaque;

impl Format for Opaque {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Letter {
    pub(crate) number: u32,
    pub(crate) len: usize,
    pub(crate) is_persistent: bool,
}

impl Letter {
    pub(crate) fn body(self) -> Vec<u8> {
        [&self.number.to_le_bytes(), &NOISE[self.number as usize * 7919 % STARTS..][..self.len - MIN_BYTES]].concat()
    }

    pub(crate) fn message(self, exchange: &str, key: &str, body: &[u8]) -> Message {
        let mut annotations = Annotations::new(exchange, key);
        annotations.persistent = self.is_persistent;
        Message::new(annotations, &Opaque, &self.number.to_be_bytes(), body)
    }

    /// None unless every byte is as it was sent.
    pub(crate) fn recognise(message: &Message, body: &[u8]) -> Option<Self> {
        let number = u32::from_le_bytes(*body.first_chunk()?);
        let letter = Self { number, len: body.len(), is_persistent: message.annotations().persistent };
        (letter.len <= MAX_BYTES && message.encoded_properties() == number.to_be_bytes() && letter.body() == body)
            .then_some(letter)
    }
}
