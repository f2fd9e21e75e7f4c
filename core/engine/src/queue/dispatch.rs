//! Hands ready messages to the consumers that can take them.

use std::task::Poll;

use super::consumers::ConsumerKey;
use super::cursor::Filter;
use super::lane::{Entry, Place};
use super::state::State;

/// How many entries may be looked at in vain under one hold of the lock. The queue's timer goes on from there.
pub(super) const LOOKS_PER_TURN: usize = 2048;
/// More offers than this to every consumer are made by moving cursors back instead.
const MAX_BROADCASTS: usize = 64;

impl State {
    pub(super) fn dispatch(&mut self) {
        let (mut budget, mut passed) = (LOOKS_PER_TURN, Vec::new());
        let (is_behind, is_withheld) = (self.paging.is_behind(), self.is_withheld());
        self.paging.is_starved = is_behind;
        loop {
            if !self.backlog.groups.offers.is_empty() {
                self.make_offers();
                self.consumers.restore(&mut passed);
            }
            let Self { backlog, consumers, effects, paging, .. } = self;
            let has_served = !is_withheld
                && !is_behind
                && backlog.ready().count > 0
                && consumers.serve_next(&mut passed, |consumer| {
                    let filter = &consumer.options.filter;
                    if let Some(entry) = backlog.take_plain(filter) {
                        consumer.assign(entry);
                    } else {
                        let found = backlog.take_for(consumer.key, filter, &mut consumer.cursor, &mut budget);
                        paging.is_starved |= found.is_err();
                        let Ok(Some(entry)) = found else { return false };
                        consumer.assign(entry);
                    }
                    consumer.announce(&mut effects.announcements);
                    true
                });
            if !has_served {
                break;
            }
        }
        self.consumers.restore(&mut passed);
        self.still_looking = budget == 0;
        let Self { backlog, consumers, effects, .. } = self;
        if backlog.ready().count > 0 && !is_withheld {
            consumers
                .find_starved(&mut effects.announcements, |it| backlog.may_have_for(&it.options.filter, &it.cursor));
        }
    }

    fn is_withheld(&self) -> bool {
        self.pause.is_some() || self.is_glutted
    }

    /// Pending while it waits for a page. The outer `None` means that the search is not over.
    pub(super) fn fetch(&mut self) -> Option<Poll<Option<Entry>>> {
        if self.is_withheld() {
            return Some(Poll::Ready(None));
        } else if self.paging.is_behind() {
            return Some(Poll::Pending);
        }
        self.make_offers();
        let mut budget = LOOKS_PER_TURN;
        let found = self.backlog.take_for(ConsumerKey::FETCH, &Filter::default(), &mut self.fetch_cursor, &mut budget);
        let Ok(found) = found else { return Some(Poll::Pending) };
        (found.is_some() || budget > 0).then_some(Poll::Ready(found))
    }

    fn make_offers(&mut self) {
        let mut to_all: Vec<Place> = Vec::new();
        for (place, taker) in std::mem::take(&mut self.backlog.groups.offers) {
            match taker {
                Some(ConsumerKey::FETCH) => self.fetch_cursor.offer(place),
                Some(key) => self.consumers.get(key).into_iter().for_each(|consumer| consumer.cursor.offer(place)),
                None => to_all.push(place),
            }
        }
        if to_all.is_empty() {
            return;
        }
        let rewinds = to_all.len() > MAX_BROADCASTS;
        if rewinds {
            to_all.sort_unstable();
            to_all.dedup_by_key(|place| place.lane);
        }
        let takers = self.consumers.iter_mut().filter(|consumer| !consumer.is_browser());
        for cursor in takers.map(|consumer| &mut consumer.cursor).chain([&mut self.fetch_cursor]) {
            to_all.iter().for_each(|place| if rewinds { cursor.rewind(*place) } else { cursor.offer(*place) });
        }
    }
}
