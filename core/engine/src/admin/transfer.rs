//! Carries an [`Action`] out on the messages that have been chosen.
//!
//! A message leaves its queue only once it has room in the next, and one batch settles it here and enqueues it there.

use std::sync::Arc;

use crossdock_message::{Death, History, MAX_NAME_BYTES, Message, Name, Timestamp};
use crossdock_session::{Error, ErrorKind};
use foldhash::HashMap;

use super::{Acted, Action};
use crate::access::Rights;
use crate::host::VirtualHost;
use crate::queue::{Queue, SCHEDULE, Sighting};
use crate::routing::{MAX_ROUTING_KEYS, Targets};
use crate::timetable;
use crate::work::Work;

/// Where one message goes, and has room.
struct Passage {
    target: Targets,
    exchange: Name,
    /// There is at least one.
    routing_keys: Vec<Name>,
}

pub(super) struct Transfer<'a> {
    rights: Rights,
    host: &'a VirtualHost,
    source: Arc<Queue>,
    action: Action,
    /// The queues that have been found. One that has refused a message takes no later one, which would overtake it.
    targets: HashMap<Name, Result<Targets, Error>>,
    done: u64,
    skipped: u64,
    first_problem: Option<Error>,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        rights: Rights,
        host: &'a VirtualHost,
        source: Arc<Queue>,
        action: Action,
    ) -> Result<Self, Error> {
        let targets = HashMap::default();
        let transfer = Self { rights, host, source, action, targets, done: 0, skipped: 0, first_problem: None };
        if let Action::Move(name) = &transfer.action {
            transfer.find(name)?;
        }
        Ok(transfer)
    }

    /// Tells whether any message has left the queue.
    pub(super) fn carry_out(&mut self, work: &mut Work<'_>, chosen: Vec<Sighting>) -> bool {
        let mut leaving = Vec::new();
        for sighting in chosen {
            let room = if matches!(self.action, Action::Delete) { Ok(()) } else { work.core.check_disk(0) };
            match room.and_then(|()| self.book_passage(sighting.message(), work.now)) {
                Ok(passage) => leaving.push((sighting, passage)),
                Err(problem) => {
                    self.skipped += 1;
                    self.first_problem.get_or_insert(problem);
                }
            }
        }
        let done_before = self.done;
        let removals = self.source.remove(work, leaving.iter().map(|(sighting, _)| sighting));
        for ((sighting, passage), is_removed) in leaving.into_iter().zip(removals) {
            self.done += u64::from(is_removed);
            match passage {
                Some(passage) if is_removed => passage.send(work, sighting),
                // A consumer has got there first.
                Some(passage) => passage.target.unreserve(sighting.message()),
                None => {}
            }
        }
        self.done > done_before
    }

    pub(super) fn finish(self) -> Result<Acted, Error> {
        match self.first_problem {
            Some(refusal) if self.done == 0 && refusal.kind() == ErrorKind::AccessRefused => Err(refusal),
            problem => Ok(Acted { done: self.done, skipped: self.skipped, cause: problem.map(|it| it.to_string()) }),
        }
    }

    /// A deleted message needs none.
    fn book_passage(&mut self, message: &Message, now: Timestamp) -> Result<Option<Passage>, Error> {
        let (name, address) = match &self.action {
            Action::Delete => return Ok(None),
            Action::Move(name) => (name.clone(), None),
            Action::Replay => {
                let Death { queue, exchange, routing_keys, .. } = last_death(message)?;
                (queue, Some((exchange, routing_keys)).filter(|(exchange, keys)| is_an_address(exchange, keys)))
            }
        };
        let target = self.reserve(&name, message, now)?;
        let (exchange, routing_keys) = address.unwrap_or_else(|| (Name::default(), vec![name]));
        Ok(Some(Passage { target, exchange, routing_keys }))
    }

    fn reserve(&mut self, name: &Name, message: &Message, now: Timestamp) -> Result<Targets, Error> {
        let target = match self.targets.get(name) {
            Some(known) => known.clone(),
            None => self.find(name),
        }?;
        let booking = target.iter().try_for_each(|queue| queue.reserve_harmlessly(message, now));
        let booking = booking.map(|()| target);
        self.targets.insert(name.clone(), booking.clone());
        booking
    }

    fn find(&self, name: &str) -> Result<Targets, Error> {
        self.rights.within(self.host).send_to("", name)?;
        let refuse = |why| Err(Error::new(ErrorKind::InvalidArgument, format!("cannot move to queue '{name}': {why}")));
        if name == SCHEDULE {
            return refuse("messages are scheduled by sending them with a delay");
        } else if name == self.source.name {
            return refuse("the message is there already");
        }
        Ok(Targets::from_iter([self.host.queue(name)?]))
    }
}

impl Passage {
    /// The message arrives as a new one would, but keeps its identity, its deaths and the time at which it expires.
    fn send(mut self, work: &mut Work<'_>, sighting: Sighting) {
        let was_stored = sighting.is_stored();
        let mut message = sighting.into_message();
        let annotations = message.annotations_mut();
        if annotations.extras().schedule.is_some() {
            timetable::serve(annotations, work.now);
        }
        let (expiry, first_key) = (annotations.expiry(), self.routing_keys.remove(0));
        (annotations.exchange, annotations.routing_key) = (self.exchange, first_key);
        annotations.received_at = work.now;
        annotations.persistent |= was_stored;
        if annotations.extras.is_some() || !self.routing_keys.is_empty() {
            let extras = annotations.extras_mut();
            (extras.copy_keys, extras.blind_copy_keys) = (self.routing_keys, Vec::new());
            (extras.expires_at, extras.duplicate_id) = (expiry, None);
            extras.history.iter_mut().for_each(History::attend);
        }
        work.batch.enqueue(&self.target, message);
    }
}

/// Only the broker's own record counts: a client could name any queue in an `x-death` header.
fn last_death(message: &Message) -> Result<Death, Error> {
    let annotations = message.annotations();
    annotations.extras().history.as_ref().and_then(|history| history.deaths().first().cloned()).ok_or_else(|| {
        let cause = format!("message {} is no dead letter of this broker's; move it instead", annotations.identity);
        Error::new(ErrorKind::InvalidArgument, cause)
    })
}

/// A death may have been merged with one from a client's `x-death`.
fn is_an_address(exchange: &Name, keys: &[Name]) -> bool {
    (1..=MAX_ROUTING_KEYS).contains(&keys.len()) && keys.iter().chain([exchange]).all(|it| it.len() <= MAX_NAME_BYTES)
}
