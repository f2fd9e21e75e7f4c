//! What a broker's bytes mean, as the client's codec reads them: a line for each thing said.
//!
//! Recorded sets have these lines, so their wording is fixed. They leave out what differs from run to run: identities,
//! the broker's times, addresses, and the words of errors.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use bytes::BytesMut;
use crossdock_message::Message;
use crossdock_native::{ClientCodec, Incoming};
use crossdock_session::{Answer, Command, Delivery, Event, EventKind, Reply, Request, RequestId, SessionId, Wire};
use sha2::{Digest, Sha256};

use crate::support::PATIENCE;

/// By what is ordered: a session's answers, or one consumer's events.
#[derive(Default)]
pub(super) struct Meaning(BTreeMap<String, Vec<String>>);

impl Meaning {
    pub(super) fn has_reached(&self, other: &Self) -> bool {
        other.0.iter().all(|(order, lines)| self.0.get(order).is_some_and(|own| own.len() >= lines.len()))
    }

    #[track_caller]
    pub(super) fn assert_is(&self, recorded: &Self, conversation: &str) {
        let [now, then] = [self, recorded].map(Self::to_string);
        now.lines().zip(then.lines()).for_each(|(now, then)| assert_eq!(now, then, "in {conversation:?}"));
        assert_eq!(now.lines().count(), then.lines().count(), "in {conversation:?}:\n{now}");
    }
}

impl<S: AsRef<str>> Extend<S> for Meaning {
    fn extend<I: IntoIterator<Item = S>>(&mut self, lines: I) {
        for line in lines {
            let (order, said) = line.as_ref().split_once(": ").unwrap();
            self.0.entry(order.into()).or_default().push(said.into());
        }
    }
}

impl<'a> FromIterator<&'a str> for Meaning {
    fn from_iter<I: IntoIterator<Item = &'a str>>(lines: I) -> Self {
        let mut meaning = Self::default();
        meaning.extend(lines);
        meaning
    }
}

impl fmt::Display for Meaning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(order, lines)| lines.iter().try_for_each(|said| writeln!(f, "{order}: {said}")))
    }
}

pub(super) struct Hearing {
    codec: ClientCodec,
    unread: BytesMut,
    pub(super) heard: Meaning,
}

impl Hearing {
    pub(super) fn new() -> Self {
        let mut wire = Wire::default();
        let mut codec = ClientCodec::new(Duration::ZERO, &mut wire);
        // The codec takes only as many answers as it has written requests.
        let ping = Request { session: SessionId(1), id: RequestId(0), answer: Answer::Always, command: Command::Ping };
        (0..1000).for_each(|_| codec.encode(&ping, &mut wire));
        Self { codec, unread: BytesMut::new(), heard: Meaning::default() }
    }

    pub(super) fn take(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
        self.codec.decode_with(&mut self.unread, |incoming| self.heard.extend([line(incoming)])).unwrap();
    }

    /// Reads until it has heard `enough`, or the broker hangs up.
    pub(super) fn listen(&mut self, socket: &mut TcpStream, enough: impl Fn(&Meaning) -> bool) {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut buffer = vec![0; 1 << 16];
        while !enough(&self.heard) {
            match socket.read(&mut buffer) {
                Ok(0) => return,
                Ok(len) => self.take(&buffer[..len]),
                Err(error) => panic!("{error}, after:\n{}", self.heard),
            }
        }
    }
}

fn line(incoming: Incoming) -> String {
    let Event { session: SessionId(session), kind } = match incoming {
        Incoming::Event(event) => event,
        Incoming::Welcome { heartbeat, max_message_size } => {
            return format!("connection: welcome, heart-beats {heartbeat:?}, bodies {max_message_size}");
        }
        Incoming::Cluster(cluster) => {
            return format!("connection: cluster of {}, leads {}", cluster.addresses.len(), cluster.is_leader);
        }
        Incoming::Goodbye { shutting_down, .. } => return format!("connection: goodbye, stops {shutting_down}"),
    };
    match kind {
        EventKind::Reply(id, reply) => format!("session {session}: {} {}", id.0, answer(reply)),
        EventKind::Delivery(id, it) => format!("session {session}, consumer {}: {}", id.0, delivery(&it)),
        EventKind::Cancelled(id) => format!("session {session}, consumer {}: cancelled", id.0),
        EventKind::BrowseEnded(id) => format!("session {session}, consumer {}: browse ended", id.0),
        EventKind::Drained(id) => format!("session {session}, consumer {}: drained", id.0),
        EventKind::Blocked(shortage) => format!("connection: blocked, {shortage}"),
        EventKind::Unblocked => "connection: unblocked".into(),
        other => panic!("no record means {other:?}"),
    }
}

fn answer(reply: Reply) -> String {
    match reply {
        Reply::Done => "done".into(),
        Reply::Empty => "empty".into(),
        Reply::Failed(error) => format!("failed, {:?}", error.kind()),
        Reply::Refused(error) => format!("refused, {:?}", error.kind()),
        Reply::Returned(it) => format!("returned {}", message(&it)),
        Reply::Queue { ready, consumers, duplicates } => {
            format!("queue, ready {ready}, consumers {consumers}, duplicates {duplicates}")
        }
        Reply::Removed(count) => format!("removed {count}"),
        Reply::Fetched { delivery: it, remaining } => format!("fetched, remaining {remaining}, {}", delivery(&it)),
        Reply::Chunk(bytes) => format!("chunk {}", digest(&bytes)),
        Reply::Resumed { last, failed } => {
            format!("resumed at {}, failed {:?}", last.0, failed.iter().map(|id| id.0).collect::<Vec<_>>())
        }
        Reply::Prepared { read_only } => format!("prepared, read-only {read_only}"),
        Reply::InDoubt(xids) => {
            format!("in doubt {:?}", xids.iter().map(|it| (it.format, &it.global, &it.branch)).collect::<Vec<_>>())
        }
        other => panic!("no record means {other:?}"),
    }
}

fn delivery(Delivery { id, message: it, redelivered, attempts, attempts_matter, withheld }: &Delivery) -> String {
    let state = format!("redelivered {redelivered}, attempts {attempts} {attempts_matter}, withheld {withheld}");
    format!("delivery {}, {state}, {}", id.0, message(it))
}

fn message(message: &Message) -> String {
    let (notes, body) = (message.annotations(), message.body());
    let route = format!("{:?} {:?} {:?}", notes.exchange, notes.routing_key, notes.extras().copy_keys);
    let terms = format!("{} {:?} {}", notes.persistent, notes.priority, notes.expiry().is_some());
    // Their encoding is pinned by the codec's own tests.
    let properties = message.encoded_properties().escape_ascii();
    format!("route {route}, terms {terms}, {:?} {}, properties [{properties}]", body.kind(), digest(&body.to_vec()))
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().fold(format!("{}:", bytes.len()), |text, byte| format!("{text}{byte:02x}"))
}
