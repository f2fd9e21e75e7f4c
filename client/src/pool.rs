//! Shares connections among sessions.
//!
//! A connection is opened only when every other is full, and spare sessions only ever take room that is left over.
//! Shared connections stay until the client closes, because its temporary queues go with the last of them.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::channel::Channel;
use crate::link::{Link, Profile};
use crate::{Error, Result};

pub(crate) struct Pool {
    pub(crate) profile: Arc<Profile>,
    sessions_per_connection: usize,
    spare_sessions: usize,
    state: Mutex<State>,
    /// Held while a shared connection is opened, so that sessions which ask together do not each get one.
    growing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    links: Vec<Arc<Link>>,
    spare: Vec<Arc<Channel>>,
    is_closed: bool,
}

impl Pool {
    pub(crate) async fn connect(
        profile: Arc<Profile>,
        sessions_per_connection: usize,
        spare_sessions: usize,
    ) -> Result<Self> {
        let (state, growing) = Default::default();
        let pool = Self { profile, sessions_per_connection, spare_sessions, state, growing };
        pool.grow(false).await?;
        pool.replenish(&mut pool.state.lock());
        Ok(pool)
    }

    pub(crate) async fn shared_channel(&self) -> Result<Arc<Channel>> {
        if let Some(channel) = self.take()? {
            return Ok(channel);
        }
        let _one_at_a_time = self.growing.lock().await;
        loop {
            match self.take()? {
                Some(channel) => return Ok(channel),
                None => self.grow(false).await?,
            };
        }
    }

    pub(crate) async fn dedicated_channel(&self) -> Result<Arc<Channel>> {
        self.grow(true).await?.open(1).ok_or_else(|| Error::closed("client"))
    }

    fn take(&self) -> Result<Option<Arc<Channel>>> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(Error::closed("client"));
        }
        state.spare.retain(|channel| channel.state.lock().is_open());
        let channel = if state.spare.is_empty() { self.open(&state) } else { Some(state.spare.remove(0)) };
        self.replenish(&mut state);
        Ok(channel)
    }

    fn open(&self, state: &State) -> Option<Arc<Channel>> {
        state.links.iter().filter(|link| !link.is_dedicated).find_map(|link| link.open(self.sessions_per_connection))
    }

    fn replenish(&self, state: &mut State) {
        while state.spare.len() < self.spare_sessions
            && let Some(channel) = self.open(state)
        {
            state.spare.push(channel);
        }
    }

    async fn grow(&self, is_dedicated: bool) -> Result<Arc<Link>> {
        let link = Link::connect(&self.profile, is_dedicated).await?;
        let mut state = self.state.lock();
        if state.is_closed {
            link.begin_closing();
            return Err(Error::closed("client"));
        }
        state.links.retain(|link| !link.has_ended());
        state.links.push(Arc::clone(&link));
        Ok(link)
    }

    pub(crate) fn links(&self) -> Vec<Arc<Link>> {
        self.state.lock().links.clone()
    }

    /// Gives the sessions that were there, to wait for.
    pub(crate) fn begin_closing(&self) -> Vec<Arc<Channel>> {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.spare.clear();
        let channels = state.links.iter().flat_map(|link| link.channels()).collect();
        state.links.iter().for_each(|link| link.begin_closing());
        channels
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.begin_closing();
    }
}
