//! Cuts a stream of bytes into frames.
//!
//! The search for the end of a head or a body resumes where it stopped, so dripped input costs no more than any other.
//! A head stays in the input until it is whole; a body that is large or unfinished is taken out as it arrives.

use bytes::{Buf, BytesMut};
use crossdock_message::{BodyBuilder, SHARE_FROM, Spool};
use memchr::{memchr, memchr2};

use crate::escape::{Version, has_valid_escapes};
use crate::fault::{Failure, Fault, quote};
use crate::frame::{Field, Head, Payload, Verb};
use crate::header::{Key, KeySet};
use crate::limits::{
    IDLE_BUFFER_BYTES, MAX_BROKER_HEAD_BYTES, MAX_BROKER_HEADERS, MAX_HEAD_BYTES, MAX_HEADERS, MAX_IGNORED_BODY_BYTES,
    MAX_LOGIN_HEAD_BYTES,
};

#[derive(Debug)]
pub(crate) struct Reader {
    /// None until a CONNECT has chosen one.
    version: Option<Version>,
    /// A broker passes on whatever other protocols put in headers, and a frame that is refused would only come again.
    reads_broker: bool,
    max_message_size: usize,
    scan: Scan,
    fields: Vec<Field>,
    unfinished: Option<Box<Unfinished>>,
}

/// How far the search for the end of a head has come.
#[derive(Debug, Default)]
struct Scan {
    searched: usize,
    line_start: usize,
    command_len: usize,
    /// A CR before a line feed belongs to the line end.
    strips_cr: bool,
}

/// A frame whose head has been read.
#[derive(Debug)]
struct Unfinished {
    verb: Verb,
    text: String,
    keys: KeySet,
    escaped: bool,
    body: Incoming,
}

#[derive(Debug)]
pub(crate) struct Incoming {
    announced: Option<usize>,
    /// None for a frame that should have no body.
    max_message_size: Option<usize>,
    pub(crate) collected: BodyBuilder,
}

impl Reader {
    pub(crate) fn new(max_message_size: usize) -> Self {
        let (scan, fields) = (Scan::default(), Vec::new());
        Self { version: None, reads_broker: false, max_message_size, scan, fields, unfinished: None }
    }

    /// For [`Reader::read_head`] alone.
    pub(crate) fn of_broker() -> Self {
        Self { reads_broker: true, ..Self::new(0) }
    }

    pub(crate) fn set_version(&mut self, version: Version) {
        self.version = Some(version);
    }

    /// Gives the next frame to `handle`, if it has all arrived. After a failure the reader is of no more use.
    pub(crate) fn read<T>(
        &mut self,
        input: &mut BytesMut,
        spool: Option<&dyn Spool>,
        handle: impl FnOnce(&Head<'_>, Payload<'_>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Box<Failure>> {
        let mut frame = match self.unfinished.take() {
            Some(frame) => frame,
            None => {
                let Some(head_len) = self.scan_head(input).map_err(Failure::from)? else { return Ok(None) };
                let command_len = std::mem::take(&mut self.scan).command_len;
                let (head, rest) = input.split_at(head_len);
                let head = parse_head(head, command_len, &mut self.fields, self.version)?;
                let body = Incoming::after(&head, self.max_message_size).map_err(|fault| head.blame(fault))?;
                if let Some(len) = body.small_and_whole_in(rest) {
                    let handled = handle(&head, Payload::Whole(&rest[..len])).map_err(|fault| head.blame(fault));
                    input.advance(head_len + len + 1);
                    return handled.map(Some);
                }
                let Head { verb, text, keys, escaped, .. } = head;
                let frame = Box::new(Unfinished { verb, text: text.to_owned(), keys, escaped, body });
                input.advance(head_len);
                frame
            }
        };

        let head = Head {
            verb: frame.verb,
            version: self.version.unwrap_or(Version::V1_2),
            text: &frame.text,
            fields: &self.fields,
            keys: frame.keys,
            escaped: frame.escaped,
        };
        let is_whole = frame.body.collect(input).map_err(|fault| head.blame(fault))?;
        frame.body.collected.spool_if_large(spool);
        if !is_whole {
            self.unfinished = Some(frame);
            return Ok(None);
        }
        handle(&head, Payload::Collected(frame.body.collected)).map(Some).map_err(|fault| head.blame(fault))
    }

    /// Gives the next command and its headers to `handle` as they were written, and leaves the body in `input`.
    pub(crate) fn read_head<T>(
        &mut self,
        input: &mut BytesMut,
        handle: impl FnOnce(&[u8], &mut dyn Iterator<Item = (&[u8], &[u8])>) -> T,
    ) -> Result<Option<T>, Fault> {
        let Some(head_len) = self.scan_head(input)? else { return Ok(None) };
        let command = &input[..std::mem::take(&mut self.scan).command_len];
        let mut headers = self.fields.iter().map(|it| (&input[it.start..it.colon], &input[it.colon + 1..it.end]));
        let handled = handle(command, &mut headers);
        input.advance(head_len);
        Ok(Some(handled))
    }

    /// The length of the head, with its blank line, once that has come.
    #[inline(always)]
    fn scan_head(&mut self, input: &mut BytesMut) -> Result<Option<usize>, Fault> {
        if self.scan.searched == 0 {
            // Heart-beats, and the stray NULs that some clients add.
            input.advance(input.iter().take_while(|byte| matches!(byte, b'\n' | b'\r' | 0)).count());
            self.fields.clear();
            if input.is_empty() {
                self.fields.shrink_to(IDLE_BUFFER_BYTES / size_of::<Field>());
            }
        }
        let (limit, max_headers) = match self.version {
            None => (MAX_LOGIN_HEAD_BYTES, MAX_HEADERS),
            Some(_) if self.reads_broker => (MAX_BROKER_HEAD_BYTES, MAX_BROKER_HEADERS),
            Some(_) => (MAX_HEAD_BYTES, MAX_HEADERS),
        };
        let awaits_connect = self.version.is_none() && !self.reads_broker;
        let window = &input[..input.len().min(limit)];
        let scan = &mut self.scan;
        while let Some(offset) = memchr2(b'\n', 0, &window[scan.searched..]) {
            let (start, end) = (scan.line_start, scan.searched + offset);
            if window[end] == 0 && self.reads_broker && self.version.is_some() {
                scan.searched = end + 1;
                continue;
            }
            let line = &window[start..end];
            let without_cr = line.strip_suffix(b"\r").unwrap_or(line);
            (scan.line_start, scan.searched) = (end + 1, end + 1);

            if start == 0 && awaits_connect && !matches!(without_cr, b"CONNECT" | b"STOMP") {
                return Err(Fault::NotConnected(quote(without_cr)));
            } else if window[end] == 0 {
                return Err(Fault::NulInHead(quote(&window[..end])));
            } else if start == 0 {
                scan.command_len = without_cr.len();
                // Before 1.2 a CR is data, unless the client shows that it ends its lines with one.
                scan.strips_cr = without_cr.len() < line.len() || self.version == Some(Version::V1_2);
            } else if without_cr.is_empty() {
                return Ok(Some(end + 1));
            } else if self.fields.len() == max_headers {
                return Err(Fault::TooMany { what: "headers in a frame", limit: max_headers });
            } else {
                let name_len = line.iter().position(|&byte| byte == b':').filter(|&len| len > 0 || self.reads_broker);
                let colon = start + name_len.ok_or_else(|| Fault::MalformedHeader(quote(line)))?;
                let end = if scan.strips_cr { start + without_cr.len() } else { end };
                self.fields.push(Field { key: Key::Other, start, colon, end });
            }
        }
        scan.searched = window.len();
        if window.len() == limit { Err(Fault::HeadTooLarge(limit)) } else { Ok(None) }
    }
}

#[inline(always)]
fn parse_head<'a>(
    bytes: &'a [u8],
    command_len: usize,
    fields: &'a mut [Field],
    version: Option<Version>,
) -> Result<Head<'a>, Box<Failure>> {
    let text = str::from_utf8(bytes).map_err(|_| Failure::from(Fault::HeadNotText))?;
    let mut keys = KeySet::default();
    for field in fields.iter_mut() {
        field.key = Key::of(&text[field.start..field.colon]);
        keys.insert(field.key);
    }
    let command = &bytes[..command_len];
    let verb = Verb::parse(command);
    // CONNECT is never escaped, so that a 1.0 broker can read it. Its twin STOMP is.
    let may_escape = version != Some(Version::V1_0) && verb != Some(Verb::Connect);
    let head = Head {
        verb: verb.unwrap_or(Verb::Send),
        version: version.unwrap_or(Version::V1_2),
        text,
        fields,
        keys,
        escaped: may_escape && memchr(b'\\', bytes).is_some(),
    };
    if verb.is_none() {
        return Err(head.blame(Fault::UnknownCommand(quote(command))));
    }
    // A login is let off: clients disagree on escaping it, and the error would quote the password.
    if head.escaped
        && version.is_some()
        && let Some(line) = text.lines().find(|line| !has_valid_escapes(line))
    {
        return Err(head.blame(Fault::UndefinedEscape(quote(line))));
    }
    Ok(head)
}

impl Incoming {
    #[inline(always)]
    fn after(head: &Head<'_>, max_message_size: usize) -> Result<Self, Fault> {
        let announced = head.number(Key::ContentLength)?.map(|len| usize::try_from(len).unwrap_or(usize::MAX));
        Self::new(announced, (head.verb == Verb::Send).then_some(max_message_size))
    }

    pub(crate) fn new(announced: Option<usize>, max_message_size: Option<usize>) -> Result<Self, Fault> {
        let body = Self { announced, max_message_size, collected: BodyBuilder::default() };
        body.check_len(announced.unwrap_or(0))?;
        Ok(body)
    }

    fn limit(&self) -> usize {
        self.max_message_size.unwrap_or(MAX_IGNORED_BODY_BYTES)
    }

    fn check_len(&self, len: usize) -> Result<(), Fault> {
        match self.max_message_size {
            _ if len <= self.limit() => Ok(()),
            Some(limit) => Err(Fault::BodyTooLarge(limit)),
            None => Err(Fault::UnexpectedBody),
        }
    }

    /// The body's length, if it can be used where it lies.
    fn small_and_whole_in(&self, input: &[u8]) -> Option<usize> {
        let window = &input[..input.len().min(SHARE_FROM)];
        match self.announced {
            Some(len) => (window.get(len) == Some(&0)).then_some(len),
            None => memchr(0, window).filter(|&len| len <= self.limit()),
        }
    }

    /// True once the closing NUL has been consumed.
    pub(crate) fn collect(&mut self, input: &mut BytesMut) -> Result<bool, Fault> {
        let count = match self.announced {
            Some(len) => input.len().min(len - self.collected.len()),
            None => memchr(0, input).unwrap_or(input.len()),
        };
        self.check_len(self.collected.len() + count)?;
        self.collected.take_from(input, count);
        match input.try_get_u8() {
            Ok(0) => Ok(true),
            Ok(_) => Err(Fault::WrongContentLength(self.collected.len())),
            Err(_) => Ok(false),
        }
    }
}
