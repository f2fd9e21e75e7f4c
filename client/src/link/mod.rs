//! One of the pool's connections, through all its reconnections, and the sessions that it carries.
//!
//! A session keeps its id and its link for life. An id is free again only once its session has ended.

mod dial;
mod driver;
mod endpoint;
mod login;
mod routes;
mod socket;
mod tls;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

use crossdock_quic::Rebinder;
use crossdock_session::SessionId;
use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use dial::{Dialer, custom_dialer};
pub(crate) use endpoint::Endpoint;
pub(crate) use login::Profile;
pub(crate) use routes::Routes;
pub(crate) use socket::Socket;
pub(crate) use tls::{Pem, Trust, tls_config};

use crate::channel::Channel;
use crate::{Error, Result};

pub(crate) struct Link {
    /// It carries one session, and closes with it.
    pub(crate) is_dedicated: bool,
    /// As the broker last stated it.
    max_message_size: AtomicUsize,
    state: Mutex<State>,
    life: watch::Sender<Life>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Serving,
    /// It closes once its sessions have.
    Closing,
    Ended,
}

#[derive(Default)]
struct State {
    channels: BTreeMap<SessionId, Arc<Channel>>,
    /// The sessions that have not begun to close.
    occupied: usize,
    /// Sessions with something to write.
    scheduled: Vec<SessionId>,
    driver: Option<Waker>,
    is_connected: bool,
    rebinder: Option<Rebinder>,
}

impl Link {
    /// Tries each URL once.
    pub(crate) async fn connect(profile: &Arc<Profile>, is_dedicated: bool) -> Result<Arc<Self>> {
        let socket = profile.connect(None).await?;
        let (state, life) = (Mutex::default(), watch::Sender::new(Life::Serving));
        let link = Arc::new(Self { is_dedicated, max_message_size: AtomicUsize::new(0), state, life });
        link.note_connection(Some(&socket));
        tokio::spawn(driver::run(driver::Ending::of(&link), Arc::clone(profile), socket));
        Ok(link)
    }

    /// Opens a session without waiting for the broker, unless there are `limit` already.
    pub(crate) fn open(self: &Arc<Self>, limit: usize) -> Option<Arc<Channel>> {
        let mut state = self.state.lock();
        if state.occupied >= limit || *self.life.borrow() != Life::Serving {
            return None;
        }
        let id = (1..=crossdock_native::MAX_SESSIONS).map(SessionId).find(|id| !state.channels.contains_key(id))?;
        let channel = Arc::new(Channel::new(id, Arc::clone(self)));
        state.channels.insert(id, Arc::clone(&channel));
        state.occupied += 1;
        drop(state);
        self.schedule(id);
        Some(channel)
    }

    pub(crate) fn schedule(&self, session: SessionId) {
        let mut state = self.state.lock();
        state.scheduled.push(session);
        let driver = state.driver.take();
        drop(state);
        driver.into_iter().for_each(Waker::wake);
    }

    /// For a session that has begun to close.
    pub(crate) fn vacate(&self, session: SessionId) {
        self.state.lock().occupied -= 1;
        if self.is_dedicated {
            self.refuse_sessions(Life::Closing);
        }
        self.schedule(session);
    }

    pub(crate) fn begin_closing(&self) {
        self.refuse_sessions(Life::Closing).iter().for_each(|channel| channel.begin_closing(Error::closed("client")));
        self.schedule(SessionId::CONNECTION);
    }

    /// Gives the sessions that there are.
    fn refuse_sessions(&self, next: Life) -> Vec<Arc<Channel>> {
        let state = self.state.lock();
        self.life.send_modify(|life| *life = if *life == Life::Ended { Life::Ended } else { next });
        state.channels.values().cloned().collect()
    }

    pub(crate) fn channels(&self) -> Vec<Arc<Channel>> {
        self.state.lock().channels.values().cloned().collect()
    }

    pub(crate) async fn ended(&self) {
        _ = self.life.subscribe().wait_for(|life| *life == Life::Ended).await;
    }

    pub(crate) fn has_ended(&self) -> bool {
        *self.life.borrow() == Life::Ended
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.state.lock().is_connected
    }

    pub(crate) fn rebinder(&self) -> Option<Rebinder> {
        self.state.lock().rebinder.clone()
    }

    #[inline]
    pub(crate) fn max_message_size(&self) -> usize {
        self.max_message_size.load(Ordering::Relaxed)
    }

    fn note_connection(&self, socket: Option<&Socket>) {
        let mut state = self.state.lock();
        (state.is_connected, state.rebinder) = (socket.is_some(), socket.and_then(|socket| socket.rebinder.clone()));
        if let Some(socket) = socket {
            self.max_message_size.store(socket.max_message_size, Ordering::Relaxed);
        }
    }

    fn is_done(&self) -> bool {
        let state = self.state.lock();
        state.channels.is_empty() && *self.life.borrow() != Life::Serving
    }
}
