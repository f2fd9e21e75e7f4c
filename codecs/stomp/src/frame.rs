//! A client's frame, as a view of the bytes that it arrived in. Only a value with an escape in it is ever copied.

use std::borrow::Cow;

use crossdock_message::{BodyBuilder, MAX_NAME_BYTES, Name};
use crossdock_session::Destination;

use crate::escape::{Version, unescape};
use crate::fault::{Failure, Fault, quote};
use crate::header::{Key, KeySet};
use crate::limits::MAX_ID_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Connect,
    Stomp,
    Send,
    Subscribe,
    Unsubscribe,
    Ack,
    Nack,
    Begin,
    Commit,
    Abort,
    Disconnect,
}

impl Verb {
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        Some(match line {
            b"SEND" => Self::Send,
            b"ACK" => Self::Ack,
            b"NACK" => Self::Nack,
            b"BEGIN" => Self::Begin,
            b"COMMIT" => Self::Commit,
            b"ABORT" => Self::Abort,
            b"SUBSCRIBE" => Self::Subscribe,
            b"UNSUBSCRIBE" => Self::Unsubscribe,
            b"CONNECT" => Self::Connect,
            b"STOMP" => Self::Stomp,
            b"DISCONNECT" => Self::Disconnect,
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Connect => "CONNECT",
            Self::Stomp => "STOMP",
            Self::Send => "SEND",
            Self::Subscribe => "SUBSCRIBE",
            Self::Unsubscribe => "UNSUBSCRIBE",
            Self::Ack => "ACK",
            Self::Nack => "NACK",
            Self::Begin => "BEGIN",
            Self::Commit => "COMMIT",
            Self::Abort => "ABORT",
            Self::Disconnect => "DISCONNECT",
        }
    }
}

/// Where one header lies in its frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub(crate) key: Key,
    pub(crate) start: usize,
    pub(crate) colon: usize,
    pub(crate) end: usize,
}

pub(crate) enum Payload<'a> {
    Whole(&'a [u8]),
    Collected(BodyBuilder),
}

/// A frame's command and headers.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub(crate) verb: Verb,
    pub(crate) version: Version,
    pub(crate) text: &'a str,
    pub(crate) fields: &'a [Field],
    pub(crate) keys: KeySet,
    /// There are backslashes, and they start escapes.
    pub(crate) escaped: bool,
}

impl<'a> Head<'a> {
    pub(crate) fn has(&self, key: Key) -> bool {
        self.keys.contains(key)
    }

    /// The first value of that name, as it was written. Most frames lack most headers, so that test is inlined.
    #[inline(always)]
    pub(crate) fn raw(&self, key: Key) -> Option<&'a str> {
        if self.has(key) { self.find(key) } else { None }
    }

    fn find(&self, key: Key) -> Option<&'a str> {
        let field = self.fields.iter().find(|field| field.key == key)?;
        let value = &self.text[field.colon + 1..field.end];
        // The 1.0 specification's own examples pad their values; later ones forbid trimming.
        Some(if self.version == Version::V1_0 { value.trim_ascii() } else { value })
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: Key) -> Option<Cow<'a, str>> {
        self.raw(key).map(|value| self.plain(value))
    }

    pub(crate) fn require(&self, key: Key) -> Result<Cow<'a, str>, Fault> {
        self.get(key).ok_or_else(|| self.missing(key))
    }

    /// Every header in order, repeats included.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (Key, Cow<'a, str>, Cow<'a, str>)> {
        self.fields.iter().map(|&Field { key, start, colon, end }| {
            (key, self.plain(&self.text[start..colon]), self.plain(&self.text[colon + 1..end]))
        })
    }

    /// As on RabbitMQ, anything but `true` or `false` counts as absent.
    #[inline(always)]
    pub(crate) fn flag(&self, key: Key) -> Option<bool> {
        let value = self.raw(key)?.trim_ascii();
        let is_true = value.eq_ignore_ascii_case("true");
        (is_true || value.eq_ignore_ascii_case("false")).then_some(is_true)
    }

    #[inline(always)]
    pub(crate) fn number(&self, key: Key) -> Result<Option<u64>, Fault> {
        let parse = |value: &str| value.trim_ascii().parse().map_err(|_| self.invalid(key, "a whole number from 0"));
        self.raw(key).map(parse).transpose()
    }

    /// A name that the connection will have to remember.
    pub(crate) fn id(&self, key: Key) -> Result<Cow<'a, str>, Fault> {
        let id = self.require(key)?;
        if id.len() > MAX_ID_BYTES {
            return Err(Fault::TooLong { what: key.name(), text: quote(&*id), limit: MAX_ID_BYTES });
        }
        Ok(id)
    }

    /// A name that the engine will have to remember. An empty one is none.
    pub(crate) fn name(&self, key: Key) -> Result<Option<Name>, Fault> {
        match self.get(key) {
            Some(name) if name.len() > MAX_NAME_BYTES => {
                Err(Fault::TooLong { what: key.name(), text: quote(&*name), limit: MAX_NAME_BYTES })
            }
            name => Ok(name.filter(|name| !name.is_empty()).map(Name::from)),
        }
    }

    /// The first that the frame has of several spellings of one header.
    pub(crate) fn spelling(&self, spellings: &[Key]) -> Option<Key> {
        spellings.iter().copied().find(|key| self.has(*key))
    }

    /// What `destination` lists, which is at least one.
    pub(crate) fn destinations(&self) -> Result<Vec<Destination>, Fault> {
        let text = self.require(Key::Destination)?;
        Destination::parse_composite(&text).map_err(|cause| Fault::InvalidDestination(quote(&*text), cause))
    }

    pub(crate) fn destination(&self, key: Key) -> Result<Destination, Fault> {
        let text = self.require(key)?;
        text.parse().map_err(|cause| Fault::InvalidDestination(quote(&*text), cause))
    }

    pub(crate) fn missing(&self, key: Key) -> Fault {
        Fault::MissingHeader { command: self.verb.name(), header: key.name() }
    }

    pub(crate) fn invalid(&self, key: Key, expected: &'static str) -> Fault {
        Fault::InvalidHeader { header: key.name(), expected, value: quote(self.raw(key).unwrap_or_default()) }
    }

    pub(crate) fn blame(&self, fault: Fault) -> Box<Failure> {
        Box::new(Failure { fault, receipt: self.raw(Key::Receipt).map(Vec::from) })
    }

    fn plain(&self, text: &'a str) -> Cow<'a, str> {
        if self.escaped { unescape(text) } else { Cow::Borrowed(text) }
    }
}
