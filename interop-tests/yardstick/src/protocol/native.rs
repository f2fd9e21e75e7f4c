//! Crossdock's native protocol, on one session and without heart-beats.
//!
//! Every body fits in a frame, so a record that spans frames ends the run.

use std::io::{Error, Result};

use super::{Codec, Event, PREFETCH, Route, Step, unexpected};

const HEADER: usize = 8;
const FRAME_MAX: usize = 131_072;
/// A frame is ended at about this size, as the broker's own are.
const FRAME_FILL: usize = 16 * 1024;
const CONNECTION: u32 = 0;
const SESSION: u32 = 1;
const TOPICS: &str = "amq.topic";

const HELLO: u8 = 0;
const LOG_IN: u8 = 2;
const ATTACH: u8 = 4;
const OPEN: u8 = 6;
const CLOSE: u8 = 7;
const PING: u8 = 8;
const SEND: u8 = 10;
const CONSUME: u8 = 11;
const QUIET_SETTLE: u8 = 14 + 128;
const DECLARE_QUEUE: u8 = 24;
const DELETE_QUEUE: u8 = 26;
const BIND: u8 = 29;

const WELCOME: u8 = 0;
const GOODBYE: u8 = 1;
const DONE: u8 = 2;
const FAILED: u8 = 3;
const REFUSED: u8 = 4;
const RETURNED: u8 = 5;
const QUEUE: u8 = 6;
const REMOVED: u8 = 7;
const DELIVERY: u8 = 13;
const CANCELLED: u8 = 14;

const DURABLE: u8 = 1;
const EXCLUSIVE: u8 = 2;
const AUTO_ACCEPT: u8 = 1;
const ROUTE: u8 = 1;
const PERSISTENT: u8 = 2;
const TEXT: u8 = 15;
const CONSUMER: u8 = 1;
const NO_TABLE: &[u8] = &[0];

/// The id of every request but a send.
const STEP_ID: u8 = 0;
/// The gap keeps one `Done` from answering both a step and a send.
const FIRST_SEND_ID: u64 = 2;

/// A session's credit: for so many unanswered sends, and so much of their cost.
const MOST_SENDS: usize = 8192;
const MOST_COST: usize = 4 << 20;
const SEND_COST: usize = 256;

pub struct Native {
    route: Route,
    /// The length of a body, as a record's head has it.
    body_length: Vec<u8>,
    /// A send's fields after its id: with the route, and by the frame's last.
    routed: Vec<u8>,
    repeated: Vec<u8>,
    /// Where in the output the open frame starts.
    open: Option<usize>,
    has_route: bool,
    /// What is left of the frame being read.
    unread: usize,
    confirmed: u64,
}

impl Native {
    pub fn new(route: &Route) -> Self {
        let exchange = if route.topic { TOPICS } else { "" };
        let flags = if route.durable { PERSISTENT } else { 0 };
        Self {
            route: route.clone(),
            body_length: number(route.size as u64),
            routed: [&[0, flags | ROUTE][..], &text(exchange), &text(&route.name), &[0]].concat(),
            repeated: vec![0, flags, 0],
            open: None,
            has_route: false,
            unread: 0,
            confirmed: 0,
        }
    }

    fn declare(&self, queue: &str, flags: u8) -> Vec<u8> {
        let entry = |kind: &String| [&[1][..], &text("x-queue-type"), &[TEXT], &text(kind)].concat();
        let arguments = self.route.queue_type.as_ref().map_or(NO_TABLE.to_vec(), entry);
        request(SESSION, DECLARE_QUEUE, &[&[0, flags], &text(queue), &arguments])
    }

    fn consume(&self, queue: &str) -> Vec<u8> {
        let window = [&[1][..], &number(PREFETCH.into())].concat();
        let (flags, credit) = if self.route.durable { (0, window) } else { (AUTO_ACCEPT, vec![0]) };
        request(SESSION, CONSUME, &[&[flags, CONSUMER], &text(queue), &credit, NO_TABLE])
    }

    /// Makes sure of an open frame that has room for one more record.
    fn make_room(&mut self, out: &mut Vec<u8>) {
        if self.open.is_none_or(|start| out.len() - start >= FRAME_FILL) {
            self.end_batch(out);
            (self.open, self.has_route) = (Some(out.len()), false);
            out.extend_from_slice(&header(0, SESSION));
        }
    }

    /// Gives `None` for a record that is malformed or that ends the run.
    fn on_record<'a>(&mut self, kind: u8, mut fields: &[u8], body: &'a [u8], out: &mut Vec<u8>) -> Option<Event<'a>> {
        Some(match kind {
            DELIVERY => {
                if self.route.durable {
                    let (_consumer, delivery) = (take_number(&mut fields)?, take_number(&mut fields)?);
                    self.make_room(out);
                    // No flags; accept; only the target, which is a delivery.
                    out.extend_from_slice(&[QUIET_SETTLE, 5 + number_length(delivery), 0, STEP_ID, 0, 0, 0, 0]);
                    put_number(delivery, out);
                }
                Event::Message(body)
            }
            DONE => match (take_number(&mut fields)?, take_number(&mut fields)?) {
                (id, 1) if id == u64::from(STEP_ID) => Event::Reply,
                // Answers come in order, so a gap is a send that was passed over.
                (id, count @ 1..) if id == FIRST_SEND_ID + self.confirmed => {
                    self.confirmed = self.confirmed.checked_add(count)?;
                    Event::Confirm { sequence: self.confirmed - 1, with_earlier: true }
                }
                _ => return None,
            },
            WELCOME | QUEUE | REMOVED => Event::Reply,
            GOODBYE | FAILED | REFUSED | RETURNED | CANCELLED => return None,
            _ => Event::Nothing,
        })
    }
}

impl Codec for Native {
    fn requests(&self, step: Step) -> Vec<Vec<u8>> {
        let Route { name, topic, durable, .. } = &self.route;
        match step {
            Step::Open => vec![
                frame(CONNECTION, HELLO, &[&b"crossdock"[..], &[1, 1, 0, 0]].concat()),
                request(CONNECTION, LOG_IN, &[&[1], &text("guest"), &text("guest")]),
                request(CONNECTION, ATTACH, &[&[0], &text("/")]),
                request(SESSION, OPEN, &[&[0]]),
            ],
            Step::Declare | Step::Delete if *topic => vec![],
            Step::Declare => vec![self.declare(name, if *durable { DURABLE } else { 0 })],
            Step::Delete => vec![request(SESSION, DELETE_QUEUE, &[&[0], &text(name)])],
            Step::Produce => vec![],
            Step::Consume { index } if *topic => {
                let queue = format!("{name}-{index}");
                let bind = request(SESSION, BIND, &[&[0], &text(TOPICS), &text(&queue), &text(name), NO_TABLE]);
                vec![self.declare(&queue, EXCLUSIVE), bind, self.consume(&queue)]
            }
            Step::Consume { .. } => vec![self.consume(name)],
            Step::Ping => vec![request(SESSION, PING, &[])],
            Step::Close => vec![request(SESSION, CLOSE, &[]), request(CONNECTION, CLOSE, &[])],
        }
    }

    fn credit(&self) -> Option<u64> {
        Some((MOST_COST / (SEND_COST + self.route.size)).min(MOST_SENDS) as u64)
    }

    fn begin_message(&mut self, sequence: u64, out: &mut Vec<u8>) {
        self.make_room(out);
        let fields = if std::mem::replace(&mut self.has_route, true) { &self.repeated } else { &self.routed };
        let id = FIRST_SEND_ID + sequence;
        out.push(SEND);
        put_number(u64::from(number_length(id)) + fields.len() as u64, out);
        out.extend_from_slice(&self.body_length);
        put_number(id, out);
        out.extend_from_slice(fields);
    }

    fn end_message(&self, _out: &mut Vec<u8>) {}

    fn end_batch(&mut self, out: &mut [u8]) {
        if let Some(start) = self.open.take() {
            let length = out.len() - start - HEADER;
            out[start..][..HEADER].copy_from_slice(&header(length, SESSION));
        }
    }

    fn decode<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Option<(usize, Event<'a>)>> {
        if self.unread == 0 {
            let Some((&[a, b, c, d, ..], rest)) = input.split_first_chunk::<HEADER>() else { return Ok(None) };
            let length = u32::from_le_bytes([a, b, c, d]) as usize;
            if length > FRAME_MAX {
                return Err(Error::other(format!("not a native frame; {}", unexpected(input))));
            }
            if rest.len() < length {
                return Ok(None);
            }
            self.unread = length;
            return Ok(Some((HEADER, Event::Nothing)));
        }
        let records = &input[..self.unread];
        let (kind, fields, body, rest) = split_record(records).ok_or_else(|| unexpected(records))?;
        let event = self.on_record(kind, fields, body, out).ok_or_else(|| unexpected(records))?;
        self.unread = rest.len();
        Ok(Some((records.len() - rest.len(), event)))
    }
}

/// A record's kind, fields and body, and what follows it.
type Split<'a> = (u8, &'a [u8], &'a [u8], &'a [u8]);

fn split_record(mut input: &[u8]) -> Option<Split<'_>> {
    let kind = *input.split_off_first()?;
    let (fields, body) = (take_number(&mut input)? as usize, take_number(&mut input)? as usize);
    Some((kind, input.split_off(..fields)?, input.split_off(..body)?, input))
}

fn header(length: usize, session: u32) -> [u8; HEADER] {
    (u64::from(session) << 32 | length as u64).to_le_bytes()
}

fn frame(session: u32, kind: u8, fields: &[u8]) -> Vec<u8> {
    let record = [&[kind][..], &number(fields.len() as u64), &[0], fields].concat();
    [&header(record.len(), session)[..], &record].concat()
}

fn request(session: u32, kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    frame(session, kind, &[&[STEP_ID][..], &fields.concat()].concat())
}

fn text(text: &str) -> Vec<u8> {
    [&number(text.len() as u64), text.as_bytes()].concat()
}

fn number(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_number(value, &mut bytes);
    bytes
}

fn number_length(value: u64) -> u8 {
    ((value | 1).ilog2() / 7 + 1) as u8
}

fn put_number(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn take_number(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codec(size: usize) -> Native {
        Native::new(&Route { name: "q".into(), topic: false, durable: true, queue_type: None, size })
    }

    /// Reads a frame of one record, and gives the last message that it confirms.
    fn answer(codec: &mut Native, kind: u8, fields: &[u8]) -> Result<Option<u64>> {
        let (frame, mut out) = (frame(SESSION, kind, fields), Vec::new());
        assert!(codec.decode(&frame[..frame.len() - 1], &mut out)?.is_none());
        codec.decode(&frame, &mut out)?;
        Ok(match codec.decode(&frame[HEADER..], &mut out)? {
            Some((_, Event::Confirm { sequence, .. })) => Some(sequence),
            _ => None,
        })
    }

    #[test]
    fn only_the_first_send_of_a_frame_has_the_route() {
        let (mut codec, mut out) = (codec(1), Vec::new());
        for sequence in [0, 126] {
            codec.begin_message(sequence, &mut out);
            out.push(b'x');
        }
        codec.end_batch(&mut out);
        let (first, second) = ([10, 7, 1, 2, 0, 3, 0, 1, b'q', 0, b'x'], [10, 5, 1, 0x80, 1, 0, 2, 0, b'x']);
        assert_eq!(out, [&[20, 0, 0, 0, 1, 0, 0, 0][..], &first, &second].concat());
    }

    #[test]
    fn a_send_that_is_refused_or_passed_over_ends_the_run() {
        let mut confirming = codec(16);
        assert_eq!(answer(&mut confirming, DONE, &[2, 3]).unwrap(), Some(2));
        assert_eq!(answer(&mut confirming, DONE, &[5, 1]).unwrap(), Some(3));
        assert!(answer(&mut confirming, DONE, &[7, 1]).is_err());
        assert!(answer(&mut codec(16), REFUSED, &[2, 10, 0]).is_err());
    }

    #[test]
    fn credit_is_bounded_in_count_and_in_cost() {
        assert_eq!((codec(16).credit(), codec(1024).credit()), (Some(8192), Some(3276)));
    }
}
