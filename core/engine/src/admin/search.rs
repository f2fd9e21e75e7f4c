//! A [`Choice`] on its way through a queue.
//!
//! A schedule is kept in order of arrival, and shown the soonest first. So it is searched twice: once to rank what
//! fits, keeping only places, and then for those places.

use std::collections::{BinaryHeap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use crossdock_message::Identity;
use crossdock_session::{Error, ErrorKind};
use foldhash::HashSet;

use super::Choice;
use crate::engine::Core;
use crate::filters;
use crate::queue::{Filter, Place, Queue, Scan, Sighting};

const PLACES_PER_TURN: usize = 256;

pub(super) struct Search {
    pub(super) queue: Arc<Queue>,
    scan: Scan,
    ids: Option<HashSet<Identity>>,
    to_skip: u64,
    to_find: u64,
    /// Of a schedule, once it has been ranked.
    ranked: VecDeque<Place>,
}

/// A [`Choice`] that has been checked.
pub(super) struct Terms {
    filter: Filter,
    ids: Option<HashSet<Identity>>,
    limit: u64,
}

impl Terms {
    pub(super) fn of(choice: Choice) -> Result<Self, Error> {
        let text = choice.selector.unwrap_or_default();
        let selector = filters::parse_selector(&text)?.map(Arc::new);
        Ok(Self {
            filter: Filter { selector, selector_len: text.len(), not_from: None },
            ids: choice.ids.map(|ids| ids.iter().map(|id| parse_identity(id)).collect()).transpose()?,
            limit: choice.limit.unwrap_or(u64::MAX),
        })
    }
}

impl Search {
    /// Passes over the first `offset` that fit.
    pub(super) fn new(queue: Arc<Queue>, Terms { filter, ids, limit }: Terms, offset: u64) -> Self {
        Self { scan: queue.begin_scan(filter), queue, ids, to_skip: offset, to_find: limit, ranked: VecDeque::new() }
    }

    /// Gives the next part of what it finds, which may be empty, unless it is over. Other tasks run first.
    pub(super) async fn turn(&mut self, core: &Core) -> Result<Option<Vec<Sighting>>, Error> {
        yield_now().await;
        if self.queue.is_schedule && self.to_find > 0 {
            self.rank(core).await?;
            let places: Vec<_> = self.ranked.drain(..self.ranked.len().min(PLACES_PER_TURN)).collect();
            return Ok(if places.is_empty() { None } else { Some(self.queue.revisit(core, &places).await?) });
        }
        if self.to_find == 0 || self.scan.is_over() {
            return Ok(None);
        }
        let mut found = self.next_fitting(core).await?;
        let skipped = self.to_skip.min(found.len() as u64);
        found.drain(..skipped as usize);
        found.truncate(self.to_find.try_into().unwrap_or(usize::MAX));
        self.to_skip -= skipped;
        self.to_find -= found.len() as u64;
        Ok(Some(found))
    }

    async fn next_fitting(&mut self, core: &Core) -> Result<Vec<Sighting>, Error> {
        let mut found = self.queue.scan(core, &mut self.scan).await?;
        if let Some(ids) = &self.ids {
            found.retain(|it| ids.contains(&it.message().annotations().identity));
        }
        Ok(found)
    }

    async fn rank(&mut self, core: &Core) -> Result<(), Error> {
        let (wanted, mut soonest) = (self.to_skip.saturating_add(self.to_find), BinaryHeap::new());
        while !self.scan.is_over() {
            for sighting in self.next_fitting(core).await? {
                soonest.push(sighting.rank());
                if soonest.len() as u64 > wanted {
                    self.scan.due_by = soonest.pop().map_or(self.scan.due_by, |(due, _)| due);
                }
            }
            yield_now().await;
        }
        let ranks = soonest.into_sorted_vec().into_iter().skip(self.to_skip.try_into().unwrap_or(usize::MAX));
        self.ranked.extend(ranks.map(|(_, place)| place));
        Ok(())
    }
}

fn parse_identity(text: &str) -> Result<Identity, Error> {
    text.parse().map_err(|_| {
        Error::new(ErrorKind::InvalidArgument, format!("{text:?} is not a message's id; use one that browsing shows"))
    })
}

async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
