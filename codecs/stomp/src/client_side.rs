//! The client's end of a connection: writes a client's frames, and reads a broker's.
//!
//! Writing is strict: no text can end its line or its frame. Reading forgives whatever leaves the frame's end certain.

use std::borrow::Cow;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use crossdock_message::{Annotations, Message};
use memchr::memchr;

pub use crate::escape::Version;
use crate::escape::unescape;
use crate::fault::{Fault, quote};
use crate::format::FORMAT;
use crate::reader::{Incoming, Reader};
pub use crate::translate::text as header_text;

/// What a broker may say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Connected,
    Message,
    Receipt,
    Error,
}

/// A frame from a broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerFrame {
    pub kind: Kind,
    /// Unescaped and in order, repeats included. Bytes that are not UTF-8 have become U+FFFD.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl BrokerFrame {
    /// The first value of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    /// Whether the body is marked as text, by the absence of a length, and is text.
    pub fn has_text(&self) -> bool {
        self.header("content-length").is_none() && str::from_utf8(&self.body).is_ok()
    }

    /// How often CONNECTED says that the broker will speak, and how often it wants to hear. Zero is never.
    pub fn heartbeats(&self) -> (Duration, Duration) {
        let (speaks, hears) = self.header("heart-beat").and_then(|both| both.split_once(',')).unwrap_or_default();
        let interval = |millis: &str| Duration::from_millis(millis.trim().parse::<u32>().unwrap_or(0).into());
        (interval(speaks), interval(hears))
    }
}

/// Why the broker's bytes cannot be read any further.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl From<Fault> for Unreadable {
    fn from(fault: Fault) -> Self {
        Self(match fault {
            // The advice in these is for a client of ours.
            Fault::BodyTooLarge(limit) => format!("a body is over the limit of {limit} bytes"),
            Fault::UnknownCommand(command) => format!("{command} is not a STOMP broker's command"),
            Fault::NulInHead(start) => format!("{start} does not begin a STOMP frame"),
            fault => fault.to_string(),
        })
    }
}

/// Cuts what a broker sends into frames, in the version that its CONNECTED names.
#[derive(Debug)]
pub struct BrokerReader {
    reader: Reader,
    version: Version,
    max_body_size: usize,
    unfinished: Option<(BrokerFrame, Incoming)>,
}

impl BrokerReader {
    pub fn new(max_body_size: usize) -> Self {
        Self { reader: Reader::of_broker(), version: Version::V1_0, max_body_size, unfinished: None }
    }

    /// 1.0 until CONNECTED has been read, which is why that frame is not unescaped.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The next frame, if it has all arrived. After an error the reader is of no more use.
    pub fn read(&mut self, input: &mut BytesMut) -> Result<Option<BrokerFrame>, Unreadable> {
        let begun = match self.unfinished.take() {
            None => self.read_head(input)?,
            begun => begun,
        };
        let Some((mut frame, mut body)) = begun else { return Ok(None) };
        if !body.collect(input)? {
            self.unfinished = Some((frame, body));
            return Ok(None);
        }
        frame.body = Message::from_builder(Annotations::default(), FORMAT, &[], body.collected).body().to_vec().into();
        if frame.kind == Kind::Connected {
            let named = frame.header("version").unwrap_or("1.0").trim();
            let version = Version::ALL.into_iter().find(|version| version.as_str() == named);
            self.version = version.ok_or_else(|| Unreadable(format!("version {} was not offered", quote(named))))?;
            self.reader.set_version(self.version);
        }
        Ok(Some(frame))
    }

    fn read_head(&mut self, input: &mut BytesMut) -> Result<Option<(BrokerFrame, Incoming)>, Fault> {
        let plain = |written: &[u8]| {
            let text = String::from_utf8_lossy(written);
            if self.version == Version::V1_0 { text.trim_ascii().to_owned() } else { unescape(&text).into_owned() }
        };
        let frame = self.reader.read_head(input, |command, headers| {
            let kind = match command {
                b"MESSAGE" => Kind::Message,
                b"RECEIPT" => Kind::Receipt,
                b"ERROR" => Kind::Error,
                b"CONNECTED" => Kind::Connected,
                _ => return Err(Fault::UnknownCommand(quote(command))),
            };
            let headers = headers.map(|(name, value)| (plain(name), plain(value))).collect();
            Ok(BrokerFrame { kind, headers, body: Bytes::new() })
        })?;
        let Some(frame) = frame.transpose()? else { return Ok(None) };
        let invalid =
            |text| Fault::InvalidHeader { header: "content-length", expected: "a number", value: quote(text) };
        let announced = frame.header("content-length").map(|text| text.trim().parse().map_err(|_| invalid(text)));
        let body = Incoming::new(announced.transpose()?, Some(self.max_body_size))?;
        Ok(Some((frame, body)))
    }
}

/// CONNECT has no escapes, so it cannot carry every text. This names the header, and never its value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("STOMP's `{0}` cannot have a line break or a NUL in it")]
pub struct Unwritable(&'static str);

/// A CONNECT that offers every version.
pub fn connect(headers: &[(&'static str, Cow<'_, str>)]) -> Result<Bytes, Unwritable> {
    if let Some((name, _)) = headers.iter().find(|(_, value)| value.contains(['\n', '\r', '\0'])) {
        return Err(Unwritable(name));
    }
    let mut frame = ClientFrame::new(Version::V1_0, "CONNECT");
    frame.header("accept-version", "1.0,1.1,1.2");
    headers.iter().for_each(|(name, value)| frame.header(name, value));
    Ok(frame.finish())
}

/// A frame for a broker, as far as it has been written.
#[derive(Debug)]
pub struct ClientFrame {
    version: Version,
    bytes: BytesMut,
}

impl ClientFrame {
    pub fn new(version: Version, command: &'static str) -> Self {
        let mut bytes = BytesMut::with_capacity(256);
        bytes.put_slice(command.as_bytes());
        bytes.put_u8(b'\n');
        Self { version, bytes }
    }

    /// An ACK that names a message as this version does: by its `ack` header in 1.2, else by its `message-id`.
    pub fn ack(version: Version, id: &str, subscription: &str) -> Self {
        let mut frame = Self::new(version, "ACK");
        frame.header(if version == Version::V1_2 { "id" } else { "message-id" }, id);
        frame.header("subscription", subscription);
        frame
    }

    pub fn header(&mut self, name: &str, value: &str) {
        self.version.put_header(&mut self.bytes, name, value);
    }

    pub fn finish(mut self) -> Bytes {
        self.bytes.put_slice(b"\n\0");
        self.bytes.freeze()
    }

    /// Text goes without a length, which is how JMS brokers know it, unless it could not arrive whole that way.
    pub fn finish_with(mut self, body: &[u8], is_text: bool) -> Bytes {
        if !is_text || memchr(0, body).is_some() || str::from_utf8(body).is_err() {
            self.header("content-length", itoa::Buffer::new().format(body.len()));
        }
        self.bytes.reserve(body.len() + 2);
        self.bytes.put_u8(b'\n');
        self.bytes.put_slice(body);
        self.bytes.put_u8(0);
        self.bytes.freeze()
    }
}
