//! Listens, accepts, and gives each connection a task.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use crossdock_amqp::Amqp;
use crossdock_engine::{Engine, Peer};
use crossdock_session::Limits;
use crossdock_stomp::Stomp;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::driver::drive;
use super::tcp::Tcp;
use crate::{Error, Listener, http};

const BACKLOG: u32 = 4096;
/// Accepting fails for want of descriptors, which only time can mend.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);
/// How long clients get to say goodbye at a shutdown.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    shared: Arc<Shared>,
    addresses: Vec<(Listener, SocketAddr)>,
}

struct Shared {
    engine: Engine,
    limits: Limits,
    stomp: crossdock_stomp::Settings,
    router: Router,
    tasks: TaskTracker,
    /// Asks tasks to end.
    shutdown: CancellationToken,
    /// Ends them.
    cut_off: CancellationToken,
}

impl Server {
    pub(crate) fn new(engine: Engine, limits: Limits, stomp: crossdock_stomp::Settings) -> Self {
        let (router, cut_off) = (http::router(engine.clone()), CancellationToken::new());
        let shared = Shared {
            engine,
            limits,
            stomp,
            router,
            tasks: TaskTracker::new(),
            shutdown: cut_off.child_token(),
            cut_off,
        };
        Self { shared: Arc::new(shared), addresses: Vec::new() }
    }

    /// Opens every port, or none.
    pub(crate) fn listen(&mut self, addresses: Vec<(Listener, SocketAddr)>) -> Result<(), Error> {
        let bind = |(listener, address)| match bind(address) {
            Ok((socket, address)) => Ok((listener, socket, address)),
            Err(source) => Err(Error::Listen { listener, address, source }),
        };
        for (listener, socket, address) in addresses.into_iter().map(bind).collect::<Result<Vec<_>, _>>()? {
            tracing::info!(listener = listener.name(), %address, "listening");
            self.addresses.push((listener, address));
            let accepting = Arc::clone(&self.shared).accept(listener, socket);
            self.shared.tasks.spawn(self.shared.shutdown.clone().run_until_cancelled_owned(accepting));
        }
        Ok(())
    }

    pub(crate) fn address(&self, wanted: Listener) -> Option<SocketAddr> {
        self.addresses.iter().find(|(listener, _)| *listener == wanted).map(|(_, address)| *address)
    }

    /// Returns once no connection is left.
    pub(crate) async fn shut_down(&self) {
        let Shared { tasks, shutdown, cut_off, .. } = &*self.shared;
        tasks.close();
        shutdown.cancel();
        if timeout(GRACE, tasks.wait()).await.is_err() {
            tracing::warn!(connections = tasks.len(), "cutting off clients that did not close in time");
            cut_off.cancel();
            tasks.wait().await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.cut_off.cancel();
    }
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit this, which finds peers that vanish without heart-beats.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: Listener, socket: TcpListener) {
        loop {
            match socket.accept().await.and_then(|accepted| accepted.0.set_nodelay(true).map(|()| accepted)) {
                Ok((stream, address)) => self.serve(listener, stream, address),
                Err(error) => {
                    tracing::warn!(listener = listener.name(), %error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn serve(&self, listener: Listener, stream: TcpStream, address: SocketAddr) {
        let _in_span = tracing::error_span!("connection", protocol = listener.name(), peer = %address).entered();
        tracing::debug!("accepted");
        let peer = if address.ip().to_canonical().is_loopback() { Peer::Loopback } else { Peer::Remote };
        // Tokens of its own, because polling a token takes its lock.
        let (now, limits, stomp, shutdown) = (Instant::now(), self.limits, self.stomp, self.shutdown.child_token());
        let connect = || self.engine.connect(peer);
        match listener {
            Listener::Amqp => self.spawn(drive(Amqp::new(now, limits), Tcp(stream), connect(), shutdown)),
            Listener::Stomp => self.spawn(drive(Stomp::new(now, limits, stomp), Tcp(stream), connect(), shutdown)),
            Listener::WebSocket => {
                let (handshake, connection) = (Box::pin(crossdock_websocket::accept(stream, limits)), connect());
                self.spawn(async move {
                    match shutdown.run_until_cancelled(timeout(limits.login_timeout, handshake)).await {
                        Some(Ok(Ok(socket))) => {
                            drive(Stomp::new(now, limits, stomp), socket, connection, shutdown).await
                        }
                        Some(Ok(Err(error))) => tracing::info!(?error, "the WebSocket handshake failed"),
                        Some(Err(_)) => tracing::info!("the WebSocket handshake took too long"),
                        None => {}
                    }
                });
            }
            Listener::Http => {
                let serving = http::serve(self.router.clone(), stream, limits.login_timeout);
                self.spawn(shutdown.run_until_cancelled_owned(serving));
            }
        }
    }

    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        // Boxed, or each wrapper around it would hold a copy of its own.
        self.tasks.spawn(self.cut_off.child_token().run_until_cancelled_owned(Box::pin(task)).in_current_span());
    }
}
