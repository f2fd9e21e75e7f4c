//! A running broker: the store, the engine, the listeners and the bridges, started and stopped in order.

use std::future::{pending, poll_fn};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use crossdock_bridge::BridgeHandle;
use crossdock_engine::store::{Store, StoreError};
use crossdock_engine::{Committer, Engine, Options};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep};

use crate::audit::Audit;
use crate::config::ThisBroker;
use crate::embed::Hooks;
use crate::error::internal;
use crate::http::App;
use crate::login::{FileHashes, Logins};
use crate::net::Server;
use crate::reload::{Parts, Prepared};
use crate::standby::claim_store;
use crate::tls::Tls;
use crate::{BrokerBuilder, CertificateReloader, Config, Error, Listener, Reloader};

/// Timers are set by the wall clock, which may jump, so a long sleep is taken in steps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A running broker. Dropping it cuts its clients off; [`Broker::shutdown`] stops it politely.
pub struct Broker {
    app: App,
    server: Server,
    reloader: Reloader,
    timers: JoinHandle<()>,
    sampler: JoinHandle<()>,
    store_closed: oneshot::Receiver<Result<(), StoreError>>,
}

impl Broker {
    /// Begins a broker for use inside an application.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::new()
    }

    /// Starts a broker as `crossdock serve` does: recovers the store, and only then opens the ports and starts the
    /// bridges. With `store.shared`, it first waits for as long as another broker has the store.
    pub async fn start(config: Config) -> Result<Self, Error> {
        Self::start_with(config, Hooks::default()).await
    }

    /// Like [`Broker::start`], but gives `None` if `stop` completes while it waits for a shared store.
    pub async fn start_unless(config: Config, stop: impl Future<Output = ()>) -> Result<Option<Self>, Error> {
        Self::stand_by(config, Hooks::default(), stop).await
    }

    pub(crate) async fn start_with(config: Config, hooks: Hooks) -> Result<Self, Error> {
        Ok(Self::stand_by(config, hooks, pending()).await?.expect("nothing stops the wait"))
    }

    async fn stand_by(config: Config, hooks: Hooks, stop: impl Future<Output = ()>) -> Result<Option<Self>, Error> {
        // First, so that a standby does not learn of a mistake only when it is needed. Hashing passwords blocks.
        let embedded = hooks.authenticator.clone();
        let prepare = move || Prepared::new(&config, embedded, &FileHashes::default()).map(|it| (it, config));
        let (prepared, config) = spawn_blocking(prepare).await.map_err(internal)??;
        let Some(store) = claim_store(config.store(), stop).await? else { return Ok(None) };
        Self::serve(config, hooks, prepared, store).await.map(Some)
    }

    async fn serve(config: Config, hooks: Hooks, prepared: Prepared, store: Box<dyn Store>) -> Result<Self, Error> {
        let (stomp, addresses) = (config.stomp(), config.addresses());
        let Hooks { authenticator: embedded, interceptors } = hooks;
        let prepared = Prepared { options: Options { interceptors, ..prepared.options }, ..prepared };
        let opening =
            spawn_blocking(move || open(&config, prepared, store).map(|opened| (opened, Tls::open(&config), config)));
        let (Opened { app, committer, logins, hashes }, tls, config) = opening.await.map_err(internal)??;
        let mut server = Server::new(app.clone(), app.engine.limits(), stomp);
        let store_closed = spawn_committer(committer, server.cut_off())?;
        let (engine, statistics) = (app.engine.clone(), Arc::clone(&app.statistics));
        let timers = tokio::spawn(run_timers(engine.clone()));
        let sampler = tokio::spawn(async move { statistics.sample(&engine).await });

        let listening = spawn_pagers(&app.engine).and(tls).and_then(|tls| server.listen(addresses, tls));
        *app.listeners.write() = server.addresses().to_vec();
        let (certificates, this_broker) = (CertificateReloader(server.tls().cloned()), this_broker(&server));
        let parts = Parts { app: app.clone(), logins, embedded, certificates, this_broker, started_with: config };
        let mut broker = Self { app, server, reloader: Reloader::new(parts, hashes), timers, sampler, store_closed };
        let started = if listening.is_ok() { broker.reloader.start_bridges().await } else { listening };
        if let Err(error) = started {
            broker.stop().await?;
            return Err(error);
        }
        Ok(broker)
    }

    /// The bridges of its configuration, in order. They stop with the broker, or when a reload changes them.
    pub fn bridges(&self) -> Vec<BridgeHandle> {
        self.reloader.bridges()
    }

    /// A handle that gives the broker new settings while it runs, as `crossdock serve` does on SIGHUP.
    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
    }

    /// Begins a client that reaches this broker in process, with no socket.
    pub fn client(&self) -> crossdock_client::ClientBuilder {
        self.server.in_process.client(false)
    }

    /// Where a listener listens, unless it is off.
    pub fn address(&self, listener: Listener) -> Option<SocketAddr> {
        self.server.address(listener)
    }

    /// The certificate chain that the TLS and QUIC listeners present now, as PEM. `None` if they are all off.
    ///
    /// With no certificate configured, this is QUIC's self-signed one, for clients to trust.
    pub fn certificate_pem(&self) -> Option<String> {
        self.server.tls().map(|tls| tls.current().certificate_pem.clone())
    }

    /// A handle that reloads only the TLS files, on demand.
    pub fn certificate_reloader(&self) -> CertificateReloader {
        CertificateReloader(self.server.tls().cloned())
    }

    /// Says goodbye to every client and flushes the store. When it returns, the ports and the data folder are free.
    pub async fn shutdown(mut self) -> Result<(), Error> {
        self.stop().await
    }

    /// Serves until `stop` completes, then says goodbye to every client and flushes the store.
    ///
    /// If the store fails first, it ends at once with that error.
    pub async fn serve_until(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        tokio::select! {
            () = stop => self.stop().await,
            closed = &mut self.store_closed => store_result(closed),
            ended = &mut self.timers => ended.map_err(internal),
        }
    }

    async fn stop(&mut self) -> Result<(), Error> {
        // Bridges need the broker, to finish what is on its way.
        self.reloader.stop().await;
        self.sampler.abort();
        self.app.engine.begin_shutdown();
        self.server.shut_down().await;
        self.app.leases.close().await;
        self.timers.abort();
        // Cancellation is the only way for it to end.
        let _ = (&mut self.timers).await;
        self.app.engine.close();
        let audit = Arc::clone(&self.app.audit);
        let flushed = spawn_blocking(move || audit.switch_to(None)).await.map_err(internal);
        store_result((&mut self.store_closed).await).and(flushed)
    }
}

impl Drop for Broker {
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
fn open(config: &Config, prepared: Prepared, store: Box<dyn Store>) -> Result<Opened, Error> {
    let Prepared { options, chain, audit: writer, hashes } = prepared;
    let audit = Arc::new(Audit::default());
    audit.switch_to(writer);
    let logins = Logins::new(chain, Arc::clone(&audit));
    let options = Options { authenticator: Arc::new(logins.clone()), ..options };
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
            tracing::error!(%error, "the store has failed, so the broker stops");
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
