//! One connection's entry in the roster.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use crossdock_message::{Name, Table, Timestamp};
use crossdock_session::{ConsumerId, SessionId};

use super::{ChannelView, ConnectionView, ConsumerView};
use crate::access::{Principal, Standing};
use crate::hooks::{Caller, Peer};
use crate::locks::Mutex;
use crate::mailbox::Mailbox;
use crate::queue::{ConsumerKey, Queue};
use crate::store::ObjectId;
use crate::timers::Timed;
use crate::work::Work;

pub(crate) struct Member {
    pub(super) id: ObjectId,
    pub(super) user: Name,
    pub(crate) host: Name,
    pub(super) has_account: bool,
    /// An HTTP request is not, but can be ended like any other.
    pub(crate) is_listed: bool,
    client_id: Option<Name>,
    peer: Peer,
    client_properties: Table,
    connected_at: Timestamp,
    mailbox: Arc<Mailbox>,
    /// Why it must end.
    eviction: OnceLock<String>,
    token_expires_at: Mutex<Timestamp>,
    channels: Mutex<BTreeMap<SessionId, Arc<Channel>>>,
    is_blocked: AtomicBool,
    sent: AtomicU64,
    delivered: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Channel {
    pub(crate) unacknowledged: AtomicU64,
    pub(crate) wants_confirms: AtomicBool,
    pub(crate) unconfirmed: AtomicU64,
    pub(crate) consumers: Mutex<BTreeMap<ConsumerId, Box<Seated>>>,
}

/// Boxed in the map, whose smallest node has room for eleven.
type Seated = (ConsumerView, Option<Seat>);

/// A consumer's place in the queue that it has named.
pub(crate) type Seat = (Weak<Queue>, ConsumerKey);

impl Channel {
    fn view(&self, session: SessionId) -> ChannelView {
        let consumers: Vec<_> = self.consumers.lock().values().map(|seated| Seated::clone(seated)).collect();
        let with_activity = |(view, seat): Seated| {
            let stands_by = seat.is_some_and(|(queue, key)| queue.upgrade().is_some_and(|queue| queue.stands_by(key)));
            ConsumerView { is_active: !stands_by, ..view }
        };
        ChannelView {
            number: session.0,
            unacknowledged: self.unacknowledged.load(Relaxed),
            wants_confirms: self.wants_confirms.load(Relaxed),
            unconfirmed: self.unconfirmed.load(Relaxed),
            consumers: consumers.into_iter().map(with_activity).collect(),
        }
    }
}

impl Member {
    /// Without `client_properties` it is not listed.
    pub(crate) fn new(
        work: &Work<'_>,
        who: &Principal,
        caller: &Caller,
        client_properties: Option<Table>,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        Self {
            id: work.core.new_object_id(),
            user: who.name.clone(),
            host: caller.virtual_host.clone(),
            has_account: who.standing == Standing::Account,
            is_listed: client_properties.is_some(),
            client_id: caller.client_id.clone(),
            peer: Peer { certificate: None, ..caller.peer.clone() },
            client_properties: client_properties.unwrap_or_default(),
            connected_at: work.now,
            mailbox,
            eviction: OnceLock::new(),
            token_expires_at: Mutex::new(Timestamp::NEVER),
            channels: Mutex::default(),
            is_blocked: AtomicBool::new(false),
            sent: AtomicU64::new(0),
            delivered: AtomicU64::new(0),
        }
    }

    pub(super) fn is_counted(&self) -> bool {
        self.is_listed && !self.peer.is_broker
    }

    pub(super) fn wake(&self) {
        self.mailbox.signal();
    }

    pub(crate) fn evict(&self, cause: &str) {
        self.eviction.get_or_init(|| cause.into());
        self.wake();
    }

    pub(crate) fn eviction(&self) -> Option<&str> {
        self.eviction.get().map(String::as_str)
    }

    pub(crate) fn set_token_expiry(self: &Arc<Self>, work: &Work<'_>, time: Option<Timestamp>) {
        let (mut set, time) = (self.token_expires_at.lock(), time.unwrap_or(Timestamp::NEVER));
        if *set != time {
            work.core.timers.reschedule(self.id, self, std::mem::replace(&mut set, time), time);
        }
    }

    pub(crate) fn show(&self, sent: u64, delivered: u64, is_blocked: bool) {
        self.sent.store(sent, Relaxed);
        self.delivered.store(delivered, Relaxed);
        self.is_blocked.store(is_blocked, Relaxed);
    }

    pub(crate) fn channel_count(&self) -> usize {
        self.channels.lock().len()
    }

    pub(crate) fn open_channel(&self, session: SessionId) -> Arc<Channel> {
        Arc::clone(self.channels.lock().entry(session).or_default())
    }

    pub(crate) fn close_channel(&self, session: SessionId) {
        self.channels.lock().remove(&session);
    }

    pub(super) fn view(&self) -> ConnectionView {
        let Peer { address, local_address, is_encrypted, protocol, .. } = self.peer;
        // Copied, because no queue may be locked under this lock.
        let channels = self.channels.lock().clone();
        ConnectionView {
            id: self.id.0,
            name: match address.zip(local_address) {
                Some((peer, local)) if !self.peer.shares_address => format!("{peer} -> {local}"),
                Some((peer, local)) => format!("{peer} -> {local} #{}", self.id.0),
                None => format!("in process #{}", self.id.0),
            },
            protocol,
            peer_address: address,
            local_address,
            is_encrypted,
            user: self.user.clone(),
            host: self.host.clone(),
            client_id: self.client_id.clone(),
            client_properties: self.client_properties.clone(),
            connected_at: self.connected_at,
            is_blocked: self.is_blocked.load(Relaxed),
            sent: self.sent.load(Relaxed),
            delivered: self.delivered.load(Relaxed),
            channels: channels.iter().map(|(session, channel)| channel.view(*session)).collect(),
        }
    }
}

impl Timed for Member {
    fn on_timer(self: Arc<Self>, work: &mut Work<'_>) {
        if *self.token_expires_at.lock() <= work.now {
            self.evict("the token has expired");
        }
    }
}
