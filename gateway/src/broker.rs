//! A running broker: the store, the engine, the listeners and the bridges, started and stopped in order.

use std::future::poll_fn;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use crossdock_bridge::{Bridge, BridgeHandle};
use crossdock_engine::store::{Store, StoreError};
use crossdock_engine::{Committer, Engine};
use crossdock_message::Format;
use crossdock_store::{Journal, MemoryStore};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::config::{StoreKind, ThisBroker};
use crate::embed::Hooks;
use crate::net::Server;
use crate::tls::Tls;
use crate::{BrokerBuilder, CertificateReloader, Config, Error, Listener};

/// Every format that a stored message may be in.
static FORMATS: [&dyn Format; 3] = [crossdock_amqp::FORMAT, crossdock_stomp::FORMAT, crossdock_native::FORMAT];

/// Timers are set by the wall clock, which may jump, so a long sleep is taken in steps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A running broker. Dropping it cuts its clients off; [`Broker::shutdown`] stops it politely.
pub struct Broker {
    engine: Engine,
    server: Server,
    bridges: Vec<BridgeHandle>,
    timers: JoinHandle<()>,
    store_closed: oneshot::Receiver<Result<(), StoreError>>,
}

impl Broker {
    /// Begins a broker for use inside an application.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::new()
    }

    /// Starts a broker as `crossdock serve` does: recovers the store, and only then opens the ports and starts the
    /// bridges.
    pub async fn start(config: Config) -> Result<Self, Error> {
        Self::start_with(config, Hooks::default()).await
    }

    pub(crate) async fn start_with(config: Config, hooks: Hooks) -> Result<Self, Error> {
        let (limits, stomp, addresses) = (config.limits(), config.stomp(), config.addresses());
        let opening = tokio::task::spawn_blocking(move || {
            config.check()?;
            let store = open_store(&config).map_err(Error::Store)?;
            let (engine, committer) =
                Engine::open(hooks.add_to(config.engine_options()), store).map_err(Error::Store)?;
            Ok::<_, Error>((engine, committer, Tls::open(&config), config))
        });
        let (engine, committer, tls, config) = opening.await.map_err(internal)??;
        let server = Server::new(engine.clone(), limits, stomp);
        let store_closed = spawn_committer(committer, server.cut_off())?;
        let timers = tokio::spawn(run_timers(engine.clone()));
        let mut broker = Self { server, engine, bridges: Vec::new(), timers, store_closed };
        let listening = tls.and_then(|tls| broker.server.listen(addresses, tls));
        let started = if listening.is_ok() { broker.start_bridges(config).await } else { listening };
        if let Err(error) = started {
            broker.stop().await?;
            return Err(error);
        }
        Ok(broker)
    }

    async fn start_bridges(&mut self, config: Config) -> Result<(), Error> {
        let bound = Listener::ALL.into_iter().filter_map(|listener| self.address(listener));
        let mut addresses: Vec<_> = bound.flat_map(spellings).collect();
        if addresses.is_empty() {
            // Its own bridges must still tell it from every other broker, to break loops.
            addresses.push(format!("{}:0", crossdock_session::unique_name("in-process-")));
        }
        let this = ThisBroker { addresses, client: self.client() };
        let bridges = tokio::task::spawn_blocking(move || config.bridges(Some(&this))).await.map_err(internal)??;
        self.bridges = bridges.into_iter().map(Bridge::start).collect();
        Ok(())
    }

    /// The bridges of its configuration, in order. They stop with the broker.
    pub fn bridges(&self) -> &[BridgeHandle] {
        &self.bridges
    }

    /// Begins a client that reaches this broker in process, with no socket.
    pub fn client(&self) -> crossdock_client::ClientBuilder {
        let in_process = self.server.in_process.clone();
        crossdock_client::Client::builder().dial_with(move || std::future::ready(in_process.connect()))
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

    /// A handle that reloads the TLS files on demand, as `crossdock serve` does on SIGHUP.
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
        // They need the broker, to finish what is on its way.
        join_all(self.bridges.iter().map(BridgeHandle::stop)).await;
        self.engine.begin_shutdown();
        self.server.shut_down().await;
        self.timers.abort();
        // Cancellation is the only way for it to end.
        let _ = (&mut self.timers).await;
        self.engine.close();
        store_result((&mut self.store_closed).await)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // The first poll gives the order. A clone of a handle would otherwise keep its bridge going.
        self.bridges.iter().for_each(|bridge| _ = bridge.stop().now_or_never());
        self.engine.begin_shutdown();
        self.timers.abort();
        self.engine.abandon();
    }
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

fn open_store(config: &Config) -> Result<Box<dyn Store>, StoreError> {
    Ok(match config.store_kind() {
        StoreKind::Journal => Box::new(Journal::open(config.data_dir(), &FORMATS)?),
        StoreKind::Memory => {
            tracing::info!("the store is in memory: no data folder is used, and nothing outlives this process");
            Box::new(MemoryStore::default())
        }
    })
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

fn internal(cause: impl ToString) -> Error {
    Error::Internal(cause.to_string())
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
