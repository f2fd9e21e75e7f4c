//! Browsing, deleting, moving and replaying the messages that wait in a queue.
//!
//! Each goes through the queue in turns of bounded size, and lets other tasks run in between. A turn is whole before
//! anything is awaited, so a caller that gives up leaves no message half moved.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use crossdock_message::Identity;
use crossdock_session::{Error, ErrorKind};
use foldhash::HashSet;

use super::transfer::Transfer;
use super::{Acted, Action, Choice, WaitingMessage};
use crate::access::{Principal, Right};
use crate::host::VirtualHost;
use crate::queue::{Filter, Queue, SCHEDULE, Scan, Sighting};
use crate::work::Work;
use crate::{Caller, Engine, Peer, filters};

/// The most that one call to [`Engine::browse`] gives.
const MAX_BROWSED: u64 = 10_000;

/// A [`Choice`] on its way through a queue.
struct Search {
    queue: Arc<Queue>,
    scan: Scan,
    ids: Option<HashSet<Identity>>,
    to_skip: u64,
    to_find: u64,
}

impl Search {
    fn is_over(&self) -> bool {
        self.to_find == 0 || self.scan.is_over()
    }

    fn turn(&mut self, work: &mut Work<'_>) -> Vec<Sighting> {
        let mut found = self.queue.scan(work, &mut self.scan);
        if let Some(ids) = &self.ids {
            found.retain(|it| ids.contains(&it.message().annotations().identity));
        }
        let skipped = self.to_skip.min(found.len() as u64);
        found.drain(..skipped as usize);
        found.truncate(self.to_find.try_into().unwrap_or(usize::MAX));
        self.to_skip -= skipped;
        self.to_find -= found.len() as u64;
        found
    }
}

impl Engine {
    /// Looks without taking, in order, after the first `offset` that fit. Needs the right to read.
    ///
    /// Delayed messages come after the ready ones, and scheduled ones the soonest first. It gives at most 10,000.
    pub async fn browse(
        &self,
        who: &Principal,
        host: &str,
        queue: &str,
        choice: Choice,
        offset: u64,
    ) -> Result<Vec<WaitingMessage>, Error> {
        let host = self.0.host(host, false)?;
        let Some(mut search) = self.search(who, &host, queue, choice)? else { return Ok(Vec::new()) };
        (search.to_skip, search.to_find) = (offset, search.to_find.min(MAX_BROWSED));
        let mut messages = Vec::new();
        while !search.is_over() {
            messages.extend(search.turn(&mut Work::new(&self.0)).into_iter().map(WaitingMessage::from));
            yield_now().await;
        }
        Ok(messages)
    }

    /// Durable when it returns, and no crash loses or doubles a message. Needs the rights to read there and to write
    /// wherever they go. On `amq.scheduled`, deleting cancels.
    pub async fn act(
        &self,
        who: &Principal,
        host: &str,
        queue: &str,
        choice: Choice,
        action: Action,
    ) -> Result<Acted, Error> {
        let host = self.0.host(host, false)?;
        // Or it would miss the dead letters and the repeats that are on their way through the log.
        self.synced().await;
        let Some(mut search) = self.search(who, &host, queue, choice)? else { return Ok(Acted::default()) };
        let mut transfer =
            Transfer::new(self.0.access.rights(who, &host.name)?, &host, Arc::clone(&search.queue), action)?;
        while !search.is_over() {
            let has_changed_any = {
                let mut work = Work::new(&self.0);
                let chosen = search.turn(&mut work);
                transfer.carry_out(&mut work, chosen)
            };
            // Waiting for each turn's batch is what bounds the memory in the log.
            if has_changed_any { self.synced().await } else { yield_now().await }
        }
        transfer.finish()
    }

    /// Gives nothing for the schedule of a virtual host that has never had one.
    fn search(&self, who: &Principal, host: &VirtualHost, name: &str, choice: Choice) -> Result<Option<Search>, Error> {
        self.0.access.rights(who, &host.name)?.within(host).manage_queue(Right::Read, name)?;
        self.ask_interceptors(who, host, name)?;
        let text = choice.selector.unwrap_or_default();
        let filter = Filter {
            selector: filters::parse_selector(&text)?.map(Arc::new),
            selector_len: text.len(),
            not_from: None,
        };
        let ids = choice.ids.map(|ids| ids.iter().map(|id| parse_identity(id)).collect()).transpose()?;
        let queue = match host.queue(name) {
            Err(_) if name == SCHEDULE => return Ok(None),
            found => found?,
        };
        let (scan, to_find) = (queue.begin_scan(filter), choice.limit.unwrap_or(u64::MAX));
        Ok(Some(Search { queue, scan, ids, to_skip: 0, to_find }))
    }

    fn ask_interceptors(&self, who: &Principal, host: &VirtualHost, queue: &str) -> Result<(), Error> {
        let (user, virtual_host) = (who.name.clone(), host.name.clone());
        let caller = Caller { user, virtual_host, client_id: None, peer: Peer::default() };
        let verdict = self.0.interceptors.iter().try_for_each(|it| it.on_consume(&caller, queue));
        verdict.map_err(|cause| Error::new(ErrorKind::AccessRefused, cause))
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
