//! A link's task: moves requests and events between its sessions and its socket, and replaces a socket that breaks.
//!
//! Each turn moves whatever is ready, in one read and one write. It never waits on the application: what the broker
//! sends is bounded by credit, so there is always room for it.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crossdock_session::{Event, SessionId};
use tokio::time::{Sleep, sleep, timeout};

use super::{Life, Link, Profile, Socket, login};
use crate::channel::Channel;
use crate::{Error, ErrorKind, Result, Retry};

/// A read or a write this large is a sign of more to come, so the application gets a turn first.
const LARGE_BATCH: usize = 16 * 1024;
/// Likewise after this many turns without a pause.
const MAX_TURNS: usize = 16;
/// How soon to start a consumer again whose place the old connection still holds.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// Connections that end in a protocol error this often in a row are likely to go on doing so.
const MAX_PROTOCOL_ERRORS: u32 = 5;
/// A connection that has lasted this long starts the back-off afresh.
const HEALTHY_AFTER: Duration = Duration::from_secs(1);

/// Fails what is left of a link however its task ends, even with its runtime.
pub(super) struct Ending {
    link: Arc<Link>,
    cause: Error,
}

impl Ending {
    pub(super) fn of(link: &Arc<Link>) -> Self {
        Self {
            link: Arc::clone(link),
            cause: Error::new(ErrorKind::ConnectionLost, "the client's runtime has stopped"),
        }
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.link.note_connection(None);
        self.link.refuse_sessions(Life::Ended).iter().for_each(|channel| channel.state.lock().fail(&self.cause));
        self.link.state.lock().channels.clear();
    }
}

pub(super) async fn run(mut ending: Ending, profile: Arc<Profile>, mut socket: Socket) {
    let link = Arc::clone(&ending.link);
    let (mut delay, mut protocol_errors) = (Duration::ZERO, 0);
    ending.cause = loop {
        let connected_at = Instant::now();
        let Err(fault) = Driver::new(&link, &mut socket).serve().await else {
            _ = timeout(profile.connect_timeout, login::log_out(socket)).await;
            return;
        };
        let route = socket.route;
        drop(socket);
        link.note_connection(None);
        link.channels().iter().for_each(|channel| channel.state.lock().handle_break());
        if connected_at.elapsed() >= HEALTHY_AFTER {
            (delay, protocol_errors) = (Duration::ZERO, 0);
        }
        protocol_errors += u32::from(fault.kind() == ErrorKind::Protocol);
        if protocol_errors == MAX_PROTOCOL_ERRORS {
            break fault;
        }
        tracing::warn!(%fault, "the connection to the broker broke");
        socket = match reconnect(&link, &profile, route, &mut delay, fault).await {
            Ok(socket) => socket,
            Err(cause) => break cause,
        };
        tracing::info!("connected to the broker again");
        link.note_connection(Some(&socket));
    };
}

async fn reconnect(
    link: &Link,
    profile: &Profile,
    route: usize,
    delay: &mut Duration,
    mut last_fault: Error,
) -> Result<Socket> {
    if profile.reconnect_limit == Some(Duration::ZERO) {
        return Err(last_fault.with_retry(Retry::NotDone));
    }
    let attempts = async {
        loop {
            sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            *delay = delay.saturating_mul(2).clamp(profile.first_delay, profile.longest_delay);
            match profile.connect(Some(route)).await {
                Err(error) if !login::is_final(&error) => {
                    tracing::debug!(%error, "could not reconnect");
                    last_fault = error;
                }
                outcome => return outcome,
            }
        }
    };
    let limit = async {
        match profile.reconnect_limit {
            Some(limit) => sleep(limit).await,
            None => pending().await,
        }
    };
    // A client that is closing tries a little longer, for the sake of what it has yet to send.
    let closing = async {
        _ = link.life.subscribe().wait_for(|life| *life != Life::Serving).await;
        let all_ended = async {
            for channel in link.channels() {
                channel.ended().await;
            }
        };
        _ = timeout(profile.connect_timeout, all_ended).await;
    };
    tokio::select! {
        outcome = attempts => return outcome,
        () = limit => {}
        () = closing => {}
    }
    Err(Error::new(ErrorKind::Unreachable, format_args!("gave up reconnecting: {last_fault}")))
}

struct Driver<'a> {
    link: &'a Link,
    socket: &'a mut Socket,
    events: Vec<Event>,
    /// The sessions with something to write, in the order that they may.
    turns: VecDeque<Arc<Channel>>,
    retry_at: Option<Instant>,
}

impl<'a> Driver<'a> {
    fn new(link: &'a Link, socket: &'a mut Socket) -> Self {
        Self { link, socket, events: Vec::new(), turns: link.channels().into(), retry_at: None }
    }

    /// Succeeds once the link is closing and its last session has ended.
    async fn serve(mut self) -> Result<()> {
        let mut timer = pin!(sleep(Duration::ZERO));
        poll_fn(|cx| self.poll(cx, timer.as_mut())).await
    }

    fn poll(&mut self, cx: &mut Context<'_>, timer: Pin<&mut Sleep>) -> Poll<Result<()>> {
        for _ in 0..MAX_TURNS {
            let now = Instant::now();
            let read = self.socket.poll_read(cx, now, &mut self.events)?;
            self.dispatch(now)?;
            self.socket.check_pulse(now)?;
            self.retry_consumers(now);
            self.encode(cx);
            let written = self.socket.write(cx, now)?;
            if self.link.is_done() {
                return Poll::Ready(Ok(()));
            }
            if read.is_pending() && (self.turns.is_empty() || self.socket.is_full()) {
                self.set_timer(cx, timer);
                return Poll::Pending;
            }
            if written >= LARGE_BATCH || matches!(read, Poll::Ready(LARGE_BATCH..)) {
                break;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Hands each run of events to its session, under one lock.
    fn dispatch(&mut self, now: Instant) -> Result<()> {
        let (mut events, patience) = (self.events.drain(..), self.socket.ghost_lifetime());
        while let Some(session) = events.as_slice().first().map(|event| event.session) {
            let length = events.as_slice().iter().take_while(|event| event.session == session).count();
            let run = events.by_ref().take(length).map(|event| event.kind);
            let Some(channel) = self.link.state.lock().channels.get(&session).cloned() else {
                run.for_each(drop);
                continue;
            };
            let mut state = channel.state.lock();
            let (was_open, handled) = (state.is_open(), state.handle_events(run, patience));
            // The broker has refused it.
            if was_open && !state.is_open() {
                self.link.vacate(session);
            }
            handled?;
            if state.has_refused_consumers() {
                self.retry_at.get_or_insert(now + RETRY_AFTER);
            }
            let wants_turn = state.claim_turn() || state.has_ended();
            drop(state);
            self.turns.extend(wants_turn.then_some(channel));
        }
        Ok(())
    }

    fn retry_consumers(&mut self, now: Instant) {
        if self.retry_at.take_if(|due| *due <= now).is_some() {
            self.link.channels().iter().for_each(|channel| channel.with(|state| state.retry_refused_consumers()));
        }
    }

    fn encode(&mut self, cx: &Context<'_>) {
        let mut link = self.link.state.lock();
        let super::State { scheduled, channels, driver, .. } = &mut *link;
        self.turns.extend(scheduled.drain(..).filter_map(|session| channels.get(&session).cloned()));
        driver.get_or_insert_with(|| cx.waker().clone());
        drop(link);

        while !self.socket.is_full()
            && let Some(channel) = self.turns.pop_front()
        {
            let mut state = channel.state.lock();
            let (has_more, has_ended) = (state.write(channel.id, self.socket), state.has_ended());
            drop(state);
            if has_ended {
                self.forget(channel.id, &channel);
            } else if has_more {
                self.turns.push_back(channel);
            }
        }
    }

    fn forget(&self, session: SessionId, channel: &Arc<Channel>) {
        let channels = &mut self.link.state.lock().channels;
        if channels.get(&session).is_some_and(|current| Arc::ptr_eq(current, channel)) {
            channels.remove(&session);
        }
    }

    /// The timer is only ever moved forward, which is rare: one that rings early is simply set again.
    fn set_timer(&self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) {
        let Some(deadline) = self.socket.pulse_due().into_iter().chain(self.retry_at).min() else { return };
        if timer.is_elapsed() || deadline < timer.deadline().into_std() {
            timer.as_mut().reset(deadline.into());
        }
        if timer.poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }
}
