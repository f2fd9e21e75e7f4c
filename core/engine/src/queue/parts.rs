//! A queue's dealings with its parts on further engines, and a part's with its queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossdock_message::{DeathReason, Message, Name, Parcel, Timestamp};

use super::state::State;
use super::{Entry, Queue};
use crate::admin::QueueCounts;
use crate::engine::Core;
use crate::parts::{GATHERED, Outbox, Wish};
use crate::routing::Targets;
use crate::settings::{Load, Overflow};
use crate::store::{MessageId, Progress};
use crate::work::Work;

/// What the first engine knows of a queue's other parts.
#[derive(Default)]
pub(super) struct Elsewhere {
    /// As each engine last reported them.
    counts: BTreeMap<u8, QueueCounts>,
    asks_for_messages: bool,
    purged: u64,
    /// Ever.
    gathered: u64,
}

impl State {
    pub(super) fn counts_elsewhere(&self) -> impl Iterator<Item = &QueueCounts> {
        self.elsewhere.iter().flat_map(|it| it.counts.values())
    }

    pub(super) fn ready_elsewhere(&self) -> u64 {
        self.counts_elsewhere().map(|counts| counts.ready).sum()
    }

    fn room_to_gather(&self) -> Option<Load> {
        let (most, ready) = (self.settings.max_ready, self.backlog.ready());
        let is_limited = self.settings.overflow != Overflow::Page && most.count.min(most.bytes) < u64::MAX;
        is_limited.then(|| Load {
            count: most.count.saturating_sub(ready.count + self.reserved.count),
            bytes: most.bytes.saturating_sub(ready.bytes + self.reserved.bytes),
        })
    }

    pub(super) fn waiting_elsewhere(&self) -> u64 {
        self.counts_elsewhere().map(|counts| counts.ready + counts.delayed).sum()
    }
}

/// In the first engine.
impl Queue {
    pub(crate) fn host_name(&self) -> &Name {
        &self.host_name
    }

    /// Call whenever its settings are new.
    pub(crate) fn review_parts(self: &Arc<Self>, core: &Core, was_clustered: bool) {
        let mut state = self.state.lock();
        if state.settings.is_clustered && !state.deleted {
            state.elsewhere.get_or_insert_default();
            core.parts.enrol(self);
        } else if was_clustered {
            core.parts.relocate();
        }
    }

    pub(crate) fn is_clustered(&self, core: &Core) -> bool {
        core.parts.further_engines() > 0 && self.look(|state| state.settings.is_clustered && !state.deleted)
    }

    /// One that is no longer clustered still has them, since a producer may be slow to learn of that.
    pub(crate) fn has_parts(&self, core: &Core) -> bool {
        core.parts.further_engines() > 0 && self.look(|state| state.elsewhere.is_some())
    }

    fn look<T>(&self, at: impl FnOnce(&mut State) -> T) -> T {
        at(&mut self.state.lock())
    }

    /// None if it has no parts any more.
    pub(crate) fn take_wish(&self, core: &Core) -> Option<Wish> {
        let (mut state, further) = (self.state.lock(), core.parts.further_engines());
        let is_paused = state.pause.is_some();
        let is_out_of_reach = !state.settings.is_clustered
            || state.consumers.iter_mut().any(|it| !it.is_browser() && it.options.further_parts < further);
        let room = state.room_to_gather();
        // An active consumer keeps the others from the parts too.
        let pause = is_paused || state.consumers.active().is_some();
        let elsewhere = state.elsewhere.as_mut()?;
        let gather = std::mem::take(&mut elsewhere.asks_for_messages) || (is_out_of_reach && !is_paused);
        Some(Wish { pause, gather: gather && room.is_none_or(|room| room.count > 0), room, purge: false })
    }

    pub(crate) fn note_part(self: &Arc<Self>, core: &Core, engine: u8, counts: QueueCounts, purged: u64) {
        let mut state = self.state.lock();
        if state.deleted {
            return;
        }
        if state.elsewhere.is_none() {
            core.parts.enrol(self);
        }
        state.totals = state.totals + counts.totals;
        let elsewhere = state.elsewhere.get_or_insert_default();
        elsewhere.purged += purged;
        elsewhere.counts.insert(engine, counts);
    }

    /// Has the next round gather, unless `enough` are ready here. Tells whether it will.
    pub(crate) fn ask_for_more_than(&self, enough: u64) -> bool {
        self.look(|state| {
            let is_short = state.backlog.ready().count < enough;
            state.elsewhere.iter_mut().for_each(|it| it.asks_for_messages |= is_short);
            is_short
        })
    }

    /// How many messages have ever been gathered, and how many are still ready elsewhere.
    pub(crate) fn gathering(&self) -> (u64, u64) {
        self.look(|state| (state.elsewhere.as_ref().map_or(0, |it| it.gathered), state.ready_elsewhere()))
    }

    pub(crate) fn waiting_elsewhere(&self) -> u64 {
        self.look(|state| state.waiting_elsewhere())
    }

    /// With those that consumers hold.
    pub(crate) fn total_elsewhere(&self) -> u64 {
        self.look(|state| state.counts_elsewhere().map(QueueCounts::total).sum())
    }

    pub(crate) fn limits_gathering(&self) -> bool {
        self.look(|state| state.room_to_gather().is_some())
    }

    pub(crate) fn take_purged(&self) -> u64 {
        self.look(|state| state.elsewhere.as_mut().map_or(0, |it| std::mem::take(&mut it.purged)))
    }

    /// `home` is the parcel's queue, if that is still there.
    pub(crate) fn unpack(work: &mut Work<'_>, home: &Targets, message: Message, parcel: &Parcel) {
        let Some(queue) = home.iter().next() else { return };
        match parcel.death {
            Some(reason) => queue.dead_letter(work, &queue.look(|state| Arc::clone(&state.settings)), message, reason),
            None => work.batch.enqueue_gathered(home, message, parcel.attempts),
        }
    }

    /// Like [`Queue::enqueue`], for messages that a part has counted, found room for, and perhaps delivered.
    pub(crate) fn take_in(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        messages: Vec<Message>,
        first_id: Option<MessageId>,
        attempts: Option<u32>,
    ) {
        self.update(work, |state| {
            if state.deleted {
                return;
            }
            state.elsewhere.iter_mut().for_each(|it| it.gathered += messages.len() as u64);
            for (offset, message) in (0..).zip(messages) {
                let id = first_id.map(|first| MessageId(first.0.saturating_add(offset)));
                let entry = state.new_entry(message, id);
                let progress = attempts.map(|attempts| Progress { attempts, ..Progress::default() });
                state.effects.progress.extend(id.zip(progress));
                let marks = entry.marks.redelivered_if(attempts.is_some());
                state.backlog.push(Entry { attempts: attempts.unwrap_or(0), marks, ..entry });
            }
        });
    }
}

/// In a further engine.
impl Queue {
    /// Whether the first engine is to hear at once of each message that arrives.
    pub(crate) fn set_awaited(&self, is_awaited: bool) {
        self.is_awaited.store(is_awaited, Ordering::Relaxed);
    }

    /// Its totals are those since the last call.
    pub(crate) fn take_counts(&self, now: Timestamp) -> QueueCounts {
        let counts = self.counts(now);
        let reported = self.look(|state| state.reported.replace(Box::new(counts.totals)));
        QueueCounts { totals: reported.map_or(counts.totals, |reported| counts.totals - *reported), ..counts }
    }

    /// Moves ready messages that fit `room` to the outbox, until its `load` is a round's worth or the next is paged.
    pub(crate) fn give_up_head(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        outbox: &Targets,
        load: &mut Load,
        room: Option<Load>,
    ) {
        let head = self.update(work, |state| {
            let (mut head, mut given) = (Vec::new(), Load::default());
            while !load.exceeds(GATHERED)
                && !state.paging.is_behind()
                && let Ok(Some(entry)) = state.backlog.pop()
            {
                given.add(entry.message.body().len());
                if room.is_some_and(|room| given.exceeds(room)) {
                    state.backlog.put_back(entry);
                    break;
                }
                load.add(entry.message.size());
                state.forget(&entry);
                head.push(entry);
            }
            head
        });
        for entry in head {
            let attempts = entry.is_redelivered().then_some(entry.attempts);
            work.batch.enqueue(outbox, self.pack(entry.message, None, attempts));
        }
    }

    /// Only the first engine has the queues and exchanges that dead letters go to.
    pub(super) fn send_home(&self, work: &mut Work<'_>, message: Message, reason: DeathReason) {
        let outbox = Targets::from_iter([Outbox::queue(work)]);
        work.batch.enqueue(&outbox, self.pack(message, Some(reason), None));
    }

    fn pack(&self, mut message: Message, death: Option<DeathReason>, attempts: Option<u32>) -> Message {
        let extras = message.annotations_mut().extras_mut();
        extras.parcel = Some(Box::new(Parcel {
            id: fastrand::u64(..),
            host: self.host_name.clone(),
            queue: self.name.clone(),
            queue_id: self.part_of.unwrap_or_default(),
            death,
            attempts,
            time_to_live: extras.time_to_live.take(),
            expires_at: extras.expires_at.take(),
        }));
        message
    }
}
