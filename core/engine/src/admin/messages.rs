//! Browsing, deleting, moving and replaying the messages that wait in a queue.
//!
//! Each goes through the queue in turns of bounded size, and lets other tasks run in between. A turn is whole before
//! anything is awaited, so a caller that gives up leaves no message half moved.

use std::sync::Arc;

use crossdock_session::Error;

use super::search::{Search, Terms};
use super::transfer::Transfer;
use super::{Acted, Action, Choice, WaitingMessage};
use crate::access::{Principal, Right};
use crate::host::VirtualHost;
use crate::parts::consulting;
use crate::queue::SCHEDULE;
use crate::work::Work;
use crate::{Caller, Engine, Peer};

/// From [`Engine::browse`].
pub struct Browsing {
    engine: Engine,
    search: Option<Search>,
}

impl Browsing {
    /// Gives the next few messages, which may be none, until there are no more.
    pub async fn next_part(&mut self) -> Result<Option<Vec<WaitingMessage>>, Error> {
        let Some(search) = &mut self.search else { return Ok(None) };
        Ok(search.turn(&self.engine.0).await?.map(|found| found.into_iter().map(WaitingMessage::from).collect()))
    }
}

impl Engine {
    /// Looks without taking, in order, after the first `offset` that fit. Needs the right to read.
    ///
    /// Delayed messages come after the ready ones, and scheduled ones the soonest first.
    pub async fn browse(
        &self,
        who: &Principal,
        host: &str,
        queue: &str,
        choice: Choice,
        offset: u64,
    ) -> Result<Browsing, Error> {
        let host = self.0.host(host)?;
        Ok(Browsing { engine: self.clone(), search: self.search(who, &host, queue, choice, offset).await? })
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
        let host = self.0.host(host)?;
        // Or it would miss the dead letters and the repeats that are on their way through the log.
        self.synced().await;
        let Some(mut search) = self.search(who, &host, queue, choice, 0).await? else { return Ok(Acted::default()) };
        let mut transfer =
            Transfer::new(self.0.access.rights(who, &host.name)?, &host, Arc::clone(&search.queue), action)?;
        while let Some(chosen) = search.turn(&self.0).await? {
            // Waiting for each turn's batch is what bounds the memory in the log.
            if transfer.carry_out(&mut Work::new(&self.0), chosen) {
                self.synced().await;
            }
        }
        transfer.finish()
    }

    /// Gives nothing for the schedule of a virtual host that has never had one.
    async fn search(
        &self,
        who: &Principal,
        host: &VirtualHost,
        name: &str,
        choice: Choice,
        offset: u64,
    ) -> Result<Option<Search>, Error> {
        self.0.access.rights(who, &host.name)?.within(host).manage_queue(Right::Read, name)?;
        self.ask_interceptors(who, host, name)?;
        let takes_any = choice.selector.is_none() && choice.ids.is_none();
        let enough = choice.limit.filter(|_| takes_any).map_or(u64::MAX, |limit| limit.saturating_add(offset));
        let (terms, queue) = match (Terms::of(choice)?, host.queue(name)) {
            (_, Err(_)) if name == SCHEDULE => return Ok(None),
            (terms, found) => (terms, found?),
        };
        consulting::gather(&self.0, &queue, enough).await?;
        Ok(Some(Search::new(queue, terms, offset)))
    }

    fn ask_interceptors(&self, who: &Principal, host: &VirtualHost, queue: &str) -> Result<(), Error> {
        let (user, virtual_host) = (who.name.clone(), host.name.clone());
        let caller = Caller { user, virtual_host, client_id: None, peer: Peer::default() };
        self.0.intercept(|interceptor| interceptor.on_consume(&caller, queue))
    }
}
