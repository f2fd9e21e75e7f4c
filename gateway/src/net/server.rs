//! Opens the ports, all or none, and closes them and their connections at the end.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crossdock_session::Limits;
use parking_lot::{Mutex, RwLock};
use quinn::Endpoint;
use tokio::time::timeout;

use super::connections::{Connections, Service};
use super::in_process::InProcess;
use super::protocols::Protocols;
use super::relay::{self, Relay};
use super::{quic, tcp};
use crate::config::Origins;
use crate::http::App;
use crate::tls::Tls;
use crate::{Config, Error, Listener};

/// How long clients get to say goodbye at a shutdown.
const GRACE: Duration = Duration::from_secs(5);
/// Less for a leader's engine, since the whole cluster waits for it.
const LEADERS_GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Server {
    connections: Arc<Connections>,
    grace: Duration,
    addresses: Vec<(Listener, SocketAddr)>,
    tls: Option<Arc<Tls>>,
    quic: Mutex<Option<Endpoint>>,
    pub(crate) in_process: InProcess,
}

enum Port {
    Tcp(tcp::Port),
    Quic(Endpoint, Arc<Tls>),
}

impl Server {
    pub(crate) fn new(app: App, limits: Limits, stomp: crossdock_stomp::Settings) -> Self {
        let grace = if app.cluster.is_some() { LEADERS_GRACE } else { GRACE };
        Self::with(Protocols::of_engine(app, stomp), limits, grace)
    }

    /// Opens a node's ports. It passes its connections on to the leader by `relay`.
    #[cfg(feature = "cluster")]
    pub(crate) fn of_node(
        relay: &Arc<Relay>,
        config: &Config,
        origins: Arc<RwLock<Origins>>,
        tls: Option<Arc<Tls>>,
    ) -> Result<Self, Error> {
        let protocols = Protocols::of_node(Arc::clone(relay), config.stomp(), origins);
        let mut server = Self::with(protocols, config.limits().spooling(true), GRACE);
        server.listen(config.addresses(), tls)?;
        relay.listeners.get_or_init(|| server.addresses.clone());
        Ok(server)
    }

    /// For a node's own server to pass connections to.
    #[cfg(feature = "cluster")]
    pub(crate) fn as_local(&self, lease: crossdock_cluster::Lease) -> relay::Local {
        relay::Local { connections: Arc::clone(&self.connections), lease }
    }

    fn with(protocols: Protocols, limits: Limits, grace: Duration) -> Self {
        let connections = Arc::new(Connections::new(protocols, limits));
        Self {
            in_process: InProcess::new(&connections),
            connections,
            grace,
            addresses: Vec::new(),
            tls: None,
            quic: Mutex::default(),
        }
    }

    pub(crate) fn listen(
        &mut self,
        addresses: Vec<(Listener, SocketAddr)>,
        tls: Option<Arc<Tls>>,
    ) -> Result<(), Error> {
        let bind = |(listener, address)| match bind(listener, address, tls.as_ref()) {
            Ok((port, address)) => Ok((listener, port, address)),
            Err(source) => Err(Error::Listen { listener, address, source }),
        };
        for (listener, port, address) in addresses.into_iter().map(bind).collect::<Result<Vec<_>, _>>()? {
            tracing::info!(listener = listener.name(), %address, "listening");
            self.addresses.push((listener, address));
            let connections = Arc::clone(&self.connections);
            match port {
                Port::Tcp(port) => self.connections.spawn_until_shutdown(port.accept(connections)),
                Port::Quic(endpoint, tls) => {
                    *self.quic.get_mut() = Some(endpoint.clone());
                    self.connections.spawn_until_shutdown(quic::accept(connections, endpoint, tls));
                }
            }
        }
        if let Some(tls) = &tls {
            self.connections.spawn_until_shutdown(Arc::clone(tls).watch_files());
        }
        self.tls = tls;
        Ok(())
    }

    pub(crate) fn address(&self, wanted: Listener) -> Option<SocketAddr> {
        self.addresses.iter().find(|(listener, _)| *listener == wanted).map(|(_, address)| *address)
    }

    pub(crate) fn addresses(&self) -> &[(Listener, SocketAddr)] {
        &self.addresses
    }

    pub(crate) fn tls(&self) -> Option<&Arc<Tls>> {
        self.tls.as_ref()
    }

    /// Ends every connection and listener at once, from any thread.
    pub(crate) fn cut_off(&self) -> impl FnOnce() + Send + use<> {
        let cut_off = self.connections.cut_off.clone();
        move || cut_off.cancel()
    }

    /// Returns once no connection is left.
    pub(crate) async fn shut_down(&self) {
        let Connections { tasks, shutdown, cut_off, .. } = &*self.connections;
        tasks.close();
        shutdown.cancel();
        if timeout(self.grace, tasks.wait()).await.is_err() {
            tracing::warn!(connections = tasks.len(), "cutting off clients that did not close in time");
            cut_off.cancel();
            tasks.wait().await;
        }
        let quic = self.quic.lock().take();
        if let Some(endpoint) = quic {
            quic::close(endpoint).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.connections.cut_off.cancel();
    }
}

fn bind(listener: Listener, address: SocketAddr, tls: Option<&Arc<Tls>>) -> io::Result<(Port, SocketAddr)> {
    let tls = || tls.cloned().ok_or_else(|| io::Error::other("there is no certificate"));
    let service = match listener {
        Listener::Amqp | Listener::AmqpTls => Service::Amqp,
        Listener::Stomp | Listener::StompTls => Service::Stomp,
        Listener::WebSocket | Listener::WebSocketTls => Service::WebSocket,
        Listener::Http | Listener::HttpTls => Service::Http,
        Listener::Native | Listener::NativeTls => Service::Native,
        Listener::Quic => {
            let tls = tls()?;
            let endpoint = crossdock_quic::listen(address, (*tls.current().quic).clone(), &tls.quic_reset_secret)?;
            return endpoint.local_addr().map(|address| (Port::Quic(endpoint, tls), address));
        }
    };
    let (tls, socket) = (listener.is_tls_over_tcp().then(tls).transpose()?, tcp::bind(address)?);
    socket.local_addr().map(|address| (Port::Tcp(tcp::Port { listener, service, socket, tls }), address))
}
