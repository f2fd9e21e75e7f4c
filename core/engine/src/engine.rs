//! The engine's handle, and the state that all its connections share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind, IfUnknown, Limits, Outcome, Retry};
use foldhash::HashMap;

use crate::access::{self, Access, Principal};
use crate::clock::{Clock, SystemClock};
use crate::connection::Connection;
use crate::errands::Errands;
use crate::hooks::{Authenticator, Guest, Interceptor, Peer};
use crate::host::{QueueCount, VirtualHost};
use crate::locks::{Mutex, RwLock};
use crate::log::{Batch, Committer, Ending, Log};
use crate::parts::{Outbox, Parts};
use crate::recovery;
use crate::resources::{DiskGauge, MemoryGauge, OpenUploads, Outage, Squeezer};
use crate::roster::Roster;
use crate::settings::{QueueRule, QueueRules};
use crate::store::{Archive, ObjectId, Store, StoreError};
use crate::timers::Timers;
use crate::trace::Tracer;
use crate::work::Work;

pub(crate) const DEFAULT_HOST: &str = "/";
/// How many timers one call to [`Engine::run_timers`] attends to.
const TIMERS_PER_TURN: usize = 64;

pub struct Options {
    /// Beside `/`, which is always there.
    pub virtual_hosts: Vec<Name>,
    pub limits: Limits,
    pub queue_rules: Vec<QueueRule>,
    pub access: access::Settings,
    /// Messages are paged to keep them under this many bytes. If that cannot, producers are blocked.
    pub memory_limit: usize,
    pub clock: Arc<dyn Clock>,
    /// By default, only `guest` from this machine.
    pub authenticator: Arc<dyn Authenticator>,
    /// Called in this order.
    pub interceptors: Vec<Arc<dyn Interceptor>>,
    /// It holds only [parts](crate::parts) of another engine's queues.
    pub is_further: bool,
}

impl Default for Options {
    fn default() -> Self {
        let clock = Arc::new(SystemClock);
        Self {
            virtual_hosts: Vec::new(),
            limits: Limits::default(),
            queue_rules: Vec::new(),
            access: access::Settings::default(),
            memory_limit: usize::MAX,
            authenticator: Arc::new(Guest),
            interceptors: Vec::new(),
            is_further: false,
            clock,
        }
    }
}

/// Starts no thread and no task. Its owner runs the [`Committer`], the [pagers](Engine::pagers), the timers and each
/// [`Connection`].
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Core>);

impl Engine {
    /// Recovers what the store holds.
    pub fn open(options: Options, mut store: Box<dyn Store>) -> Result<(Self, Committer), StoreError> {
        let (holdings, archive) = (store.recover()?, store.archive());
        let core = Arc::new_cyclic(|this| Core {
            this: Weak::clone(this),
            hosts: RwLock::default(),
            configured_hosts: Mutex::new(options.virtual_hosts.clone()),
            queue_count: QueueCount::default(),
            log: Log::default(),
            timers: Timers::default(),
            memory: MemoryGauge::new(options.memory_limit),
            disk: DiskGauge::default(),
            squeezer: Squeezer::default(),
            errands: Errands::default(),
            outage: Outage::default(),
            uploads: OpenUploads::default(),
            can_page: archive.can_spool(),
            limits: options.limits.spooling(archive.can_spool()),
            archive,
            queue_rules: RwLock::new(QueueRules::new(options.queue_rules)),
            access: Access::new(options.access, &options.virtual_hosts),
            roster: Roster::default(),
            tracer: Tracer::default(),
            clock: options.clock,
            authenticator: options.authenticator,
            interceptors: options.interceptors,
            parts: Parts::default(),
            outbox: options.is_further.then(Outbox::default),
            next_object: AtomicU64::new(holdings.next_object.0),
            stopping: AtomicBool::new(false),
        });
        for name in options.virtual_hosts.iter().map(Name::as_str).chain([DEFAULT_HOST]) {
            core.add_host(name);
        }
        let next_message = holdings.next_message;
        core.measure_disk();
        recovery::recover(&core, holdings)?;
        Ok((Self(Arc::clone(&core)), Committer::new(core, store, next_message)))
    }

    /// Those of its options, as its store bears on them. Codecs keep to these.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    pub fn connect(&self, peer: Peer) -> Connection {
        Connection::new(Arc::clone(&self.0), peer)
    }

    /// A connection that has logged in already, so its first command is `Attach`. It serves one request, so it is
    /// not listed or counted, and outlasts its token.
    pub fn connect_as(&self, peer: Peer, who: Principal) -> Connection {
        Connection::logged_in(Arc::clone(&self.0), peer, Principal { expires_at: None, ..who })
    }

    /// Does a bounded part of what is due, and gives the time until more is. `waker` is woken if that gets shorter.
    pub fn run_timers(&self, waker: &Waker) -> Option<Duration> {
        let mut work = Work::new(&self.0);
        // Collected first, so that one which is due again at once lets other tasks run in between.
        let due: Vec<_> = std::iter::from_fn(|| self.0.timers.pop_due(work.now)).take(TIMERS_PER_TURN).collect();
        due.iter().filter_map(|timed| timed.upgrade()).for_each(|timed| timed.on_timer(&mut work));
        self.0.timers.next(waker).map(|time| time.since(work.now))
    }

    /// From now on, a consumer that leaves costs no message an attempt and deletes no queue: it is not its doing.
    pub fn begin_shutdown(&self) {
        self.0.stopping.store(true, Ordering::Relaxed);
    }

    /// Lets [`Committer::run`] return once all is committed. Drop every connection first.
    pub fn close(&self) {
        self.0.archive.hurry();
        self.0.log.close(Ending::Clean);
    }

    /// Like [`Engine::close`], but with connections still about, so the store is left as after a crash.
    pub fn abandon(&self) {
        self.0.archive.hurry();
        self.0.log.close(Ending::Abandoned);
    }
}

pub(crate) struct Core {
    pub(crate) this: Weak<Core>,
    hosts: RwLock<HashMap<Name, Arc<VirtualHost>>>,
    /// Those that the file names. Whoever adds or removes a virtual host holds this, before any other lock.
    pub(crate) configured_hosts: Mutex<Vec<Name>>,
    pub(crate) queue_count: QueueCount,
    pub(crate) log: Log,
    pub(crate) timers: Timers,
    pub(crate) memory: MemoryGauge,
    pub(crate) disk: DiskGauge,
    pub(crate) squeezer: Squeezer,
    pub(crate) errands: Errands,
    pub(crate) outage: Outage,
    pub(crate) uploads: OpenUploads,
    pub(crate) archive: Arc<dyn Archive>,
    pub(crate) can_page: bool,
    pub(crate) limits: Limits,
    pub(crate) queue_rules: RwLock<QueueRules>,
    pub(crate) access: Access,
    pub(crate) roster: Roster,
    pub(crate) tracer: Tracer,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) authenticator: Arc<dyn Authenticator>,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor>>,
    pub(crate) parts: Parts,
    pub(crate) outbox: Option<Outbox>,
    next_object: AtomicU64,
    stopping: AtomicBool,
}

impl Core {
    /// Gives the virtual host of that name, which it makes if need be.
    pub(crate) fn add_host(&self, name: &str) -> Arc<VirtualHost> {
        Arc::clone(self.hosts.write().entry(name.into()).or_insert_with(|| Arc::new(VirtualHost::new(name.into()))))
    }

    pub(crate) fn host(&self, name: &str) -> Result<Arc<VirtualHost>, Error> {
        self.host_or(name, IfUnknown::Refuse)
    }

    pub(crate) fn host_or(&self, name: &str, if_unknown: IfUnknown) -> Result<Arc<VirtualHost>, Error> {
        let hosts = self.hosts.read();
        let fallback = || match if_unknown {
            IfUnknown::Refuse => None,
            IfUnknown::TakeOnly => hosts.get(DEFAULT_HOST).filter(|_| hosts.len() == 1),
            IfUnknown::TakeDefault => hosts.get(DEFAULT_HOST),
        };
        hosts.get(name).or_else(fallback).cloned().ok_or_else(|| unknown_host(name))
    }

    pub(crate) fn all_hosts(&self) -> Vec<Arc<VirtualHost>> {
        self.hosts.read().values().cloned().collect()
    }

    pub(crate) fn remove_host(&self, name: &str) {
        self.hosts.write().remove(name);
    }

    pub(crate) fn new_object_id(&self) -> ObjectId {
        ObjectId(self.next_object.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// What becomes of the deliveries that a consumer or an XA branch leaves behind.
    pub(crate) fn abandonment(&self) -> Outcome {
        if self.is_stopping() { Outcome::Release } else { Outcome::Retry(Retry::Failed) }
    }

    /// Asks each interceptor in turn, until one refuses.
    pub(crate) fn intercept(&self, mut ask: impl FnMut(&dyn Interceptor) -> Result<(), String>) -> Result<(), Error> {
        let verdict = self.interceptors.iter().try_for_each(|it| ask(&**it));
        verdict.map_err(|cause| Error::new(ErrorKind::AccessRefused, cause))
    }

    pub(crate) fn submit(&self, batch: Batch) {
        if batch.is_empty() {
            return;
        }
        self.memory.change_in_transit(0, batch.weight());
        if let Some((mailbox, _)) = &batch.waiter {
            mailbox.weight_in_transit.fetch_add(batch.weight(), Ordering::Relaxed);
        }
        self.log.submit(batch);
    }
}

pub(crate) fn unknown_host(name: &str) -> Error {
    Error::new(ErrorKind::UnknownVirtualHost, format!("vhost {name} not found"))
}
