//! An engine at work: its threads, timers, connections and bridges, started and stopped in order.
//!
//! A lone broker has one for all its life. A cluster's node has one each time that it leads an engine.

use std::future::poll_fn;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use crossdock_engine::store::{Store, StoreError};
use crossdock_engine::{Authenticator, Committer, Engine, Options};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::audit::Audit;
use crate::cluster::{Deposed, Seat};
use crate::config::ThisBroker;
use crate::embed::Hooks;
use crate::error::internal;
use crate::http::App;
use crate::login::{FileHashes, Logins, Vouched};
use crate::net::{Relay, Server, go_round};
use crate::reload::{EngineReloader, Parts, Prepared};
use crate::tls::{CertificateReloader, Tls};
use crate::{Config, Error};

/// Timers are set by the wall clock, which may jump, so a long sleep is taken in steps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// One engine's part of `limits.memory`.
pub(crate) fn memory_share(limit: usize, seat: Option<&Seat>) -> usize {
    limit / seat.map_or(1, Seat::engines)
}

/// Which engine an instance runs, and where.
#[derive(Clone, Copy)]
pub(crate) enum Post<'a> {
    Lone,
    /// A cluster's first engine, behind its node's ports.
    First {
        seat: &'a Seat,
        relay: &'a Arc<Relay>,
        ports: &'a Server,
    },
    /// One that holds only parts of clustered queues. It has no bridges, and only nodes reach it.
    Further {
        seat: &'a Seat,
    },
}

impl<'a> Post<'a> {
    fn seat(self) -> Option<&'a Seat> {
        match self {
            Self::Lone => None,
            Self::First { seat, .. } | Self::Further { seat } => Some(seat),
        }
    }
}

/// Dropping it cuts its clients off.
pub(crate) struct Instance {
    app: App,
    pub(crate) server: Server,
    pub(crate) reloader: EngineReloader,
    timers: JoinHandle<()>,
    sampler: JoinHandle<()>,
    /// A cluster's first engine has one.
    steward: Option<AbortOnDropHandle<()>>,
    store_closed: oneshot::Receiver<Result<(), StoreError>>,
}

impl Instance {
    /// Recovers the store, and only then opens the ports and starts the bridges. On a node, the ports are that one's.
    pub(crate) async fn start(
        config: Config,
        hooks: Hooks,
        prepared: Prepared,
        store: Box<dyn Store>,
        post: Post<'_>,
    ) -> Result<Self, Error> {
        let (seat, is_bare) = (post.seat(), matches!(post, Post::Further { .. }));
        let (stomp, addresses, has_ports) = (config.stomp(), config.addresses(), seat.is_none());
        let Hooks { authenticator: embedded, interceptors } = hooks;
        let memory_limit = memory_share(prepared.options.memory_limit, seat);
        let prepared = Prepared { options: Options { interceptors, memory_limit, ..prepared.options }, ..prepared };
        let opening = spawn_blocking(move || {
            let opened = open(&config, prepared, store, is_bare)?;
            Ok::<_, Error>((opened, if has_ports { Tls::open(&config) } else { Ok(None) }, config))
        });
        let (Opened { mut app, committer, logins, hashes }, tls, config) = opening.await.map_err(internal)??;
        app.cluster = seat.cloned();
        let mut server = Server::new(app.clone(), app.engine.limits(), stomp);
        let store_closed = spawn_committer(committer, server.cut_off())?;
        let (engine, statistics) = (app.engine.clone(), Arc::clone(&app.statistics));
        let timers = tokio::spawn(run_timers(engine.clone()));
        let sampler = tokio::spawn(async move { statistics.sample(&engine).await });
        let steward = match post {
            Post::First { relay, .. } => {
                Some(AbortOnDropHandle::new(tokio::spawn(go_round(&app.engine, Arc::clone(relay)))))
            }
            _ => None,
        };

        let addresses = if has_ports { addresses } else { Vec::new() };
        let listening = spawn_pagers(&app.engine).and(tls).and_then(|tls| server.listen(addresses, tls));
        let ports = if let Post::First { ports, .. } = post { ports } else { &server };
        *app.listeners.write() = ports.addresses().to_vec();
        if let Some(certificate) = ports.tls().and_then(|tls| tls.browser_certificate()) {
            app.browser_certificate.get_or_init(|| certificate);
        }
        let (certificates, this_broker) = (CertificateReloader(ports.tls().cloned()), this_broker(ports));
        let parts = Parts { app: app.clone(), logins, embedded, certificates, this_broker, started_with: config };
        let reloader = EngineReloader::new(parts, hashes);
        let mut instance = Self { app, server, reloader, timers, sampler, steward, store_closed };
        let started = if listening.is_ok() && !is_bare { instance.reloader.start_bridges().await } else { listening };
        if let Err(error) = started {
            instance.stop().await?;
            return Err(error);
        }
        Ok(instance)
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.app.engine
    }

    /// Completes if it can serve no longer. Nothing but dropping it may follow.
    pub(crate) async fn failed(&mut self) -> Result<(), Error> {
        tokio::select! {
            closed = &mut self.store_closed => store_result(closed),
            ended = &mut self.timers => ended.map_err(internal),
        }
    }

    /// Like dropping it, but returns only once the store is no longer used.
    pub(crate) async fn abandon(mut self) -> Result<(), Error> {
        let store_closed = std::mem::replace(&mut self.store_closed, oneshot::channel().1);
        drop(self);
        store_result(store_closed.await)
    }

    /// Says goodbye to every client and flushes the store.
    pub(crate) async fn stop(&mut self) -> Result<(), Error> {
        // Bridges need the broker, to finish what is on its way.
        self.reloader.stop().await;
        self.sampler.abort();
        self.app.engine.begin_shutdown();
        self.server.shut_down().await;
        self.app.leases.close().await;
        if let Some(steward) = self.steward.take() {
            steward.abort();
            let _ = steward.await;
        }
        self.timers.abort();
        // Cancellation is the only way for it to end.
        let _ = (&mut self.timers).await;
        self.app.engine.close();
        let audit = Arc::clone(&self.app.audit);
        let flushed = spawn_blocking(move || audit.switch_to(None)).await.map_err(internal);
        store_result((&mut self.store_closed).await).and(flushed)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.reloader.abandon();
        self.sampler.abort();
        self.app.engine.begin_shutdown();
        self.timers.abort();
        self.app.engine.abandon();
    }
}

struct Opened {
    app: App,
    committer: Committer,
    logins: Logins,
    hashes: FileHashes,
}

/// Blocks while it recovers the store.
fn open(config: &Config, prepared: Prepared, store: Box<dyn Store>, is_bare: bool) -> Result<Opened, Error> {
    let Prepared { options, chain, audit: writer, hashes } = prepared;
    let audit = Arc::new(Audit::default());
    audit.switch_to(writer);
    let logins = Logins::new(chain, Arc::clone(&audit));
    let authenticator: Arc<dyn Authenticator> = if is_bare { Arc::new(Vouched) } else { Arc::new(logins.clone()) };
    let options = Options { authenticator, is_further: is_bare, ..options };
    let (engine, committer) = Engine::open(options, store).map_err(Error::Store)?;
    let mut app = App::new(engine);
    app.audit = audit;
    *app.origins.write() = config.origins().clone();
    Ok(Opened { app, committer, logins, hashes })
}

fn this_broker(server: &Server) -> ThisBroker {
    let mut addresses: Vec<_> = server.addresses().iter().flat_map(|(_, address)| spellings(*address)).collect();
    if addresses.is_empty() {
        // Its own bridges must still tell it from every other broker, to break loops.
        addresses.push(format!("{}:0", crossdock_session::unique_name("in-process-")));
    }
    ThisBroker { addresses, client: server.in_process.client(true) }
}

/// How a bridge elsewhere may write a listener's address. One on every interface is also on loopback.
fn spellings(mut address: SocketAddr) -> Vec<String> {
    if !address.ip().is_unspecified() {
        return vec![address.to_string()];
    }
    address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    let host = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    vec![format!("{host}:{}", address.port()), address.to_string()]
}

/// They end when the committer does.
fn spawn_pagers(engine: &Engine) -> Result<(), Error> {
    for pager in engine.pagers() {
        thread::Builder::new().name("crossdock-page".into()).spawn(|| pager.run()).map_err(internal)?;
    }
    Ok(())
}

/// If the store fails, clients must not be left waiting for confirms, even if nobody is watching the broker.
fn spawn_committer(
    committer: Committer,
    cut_off: impl FnOnce() + Send + 'static,
) -> Result<oneshot::Receiver<Result<(), StoreError>>, Error> {
    let (report, closed) = oneshot::channel();
    let commit = move || {
        let result = committer.run();
        if let Err(error) = &result {
            if !error.is::<Deposed>() {
                tracing::error!(%error, "the store has failed, so the broker stops");
            }
            cut_off();
        }
        drop(report.send(result));
    };
    thread::Builder::new().name("crossdock-commit".into()).spawn(commit).map_err(internal)?;
    Ok(closed)
}

fn store_result(closed: Result<Result<(), StoreError>, oneshot::error::RecvError>) -> Result<(), Error> {
    closed.map_err(|_| internal("the commit thread has panicked"))?.map_err(Error::Store)
}

async fn run_timers(engine: Engine) {
    let mut alarm = pin!(sleep(Duration::ZERO));
    poll_fn(|cx| {
        if let Some(wait) = engine.run_timers(cx.waker()) {
            alarm.as_mut().reset(Instant::now() + wait.min(LONGEST_SLEEP));
            if wait.is_zero() || alarm.as_mut().poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        Poll::Pending
    })
    .await
}
