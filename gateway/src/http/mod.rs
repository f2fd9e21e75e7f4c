//! The HTTP port: health checks, RabbitMQ's management API, Crossdock's own, metrics and the console.

mod alarms;
mod caller;
mod console;
mod error;
mod excerpt;
mod extract;
mod health;
mod metrics;
mod origin;
mod own;
mod pace;
mod rabbitmq;
mod sending;
mod session;
mod tasks;
mod uploads;
mod values;
mod web_transport;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use crossdock_bridge::BridgeHandle;
use crossdock_engine::{Engine, Peer};
use crossdock_session::Limits;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use pace::{PacedBody, PacedSocket};
use parking_lot::RwLock;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Listener;
use crate::audit::Audit;
use crate::cluster::Seat;
use crate::config::Origins;
use crate::net::Arrival;
use crate::statistics::Statistics;
use crate::tls::BrowserCertificate;

/// As a [`Peer`] names it.
pub(crate) const PROTOCOL: &str = "HTTP";
/// Browsers send every cookie of the host, and a token may be long.
const MAX_HEAD_BYTES: usize = 128 * 1024;

/// What every route shares.
#[derive(Clone)]
pub(crate) struct App {
    pub(crate) engine: Engine,
    pub(crate) limits: Limits,
    pub(crate) statistics: Arc<Statistics>,
    pub(crate) bridges: Arc<RwLock<Vec<BridgeHandle>>>,
    pub(crate) listeners: Arc<RwLock<Vec<(Listener, std::net::SocketAddr)>>>,
    pub(crate) leases: Arc<own::Leases>,
    uploads: Arc<uploads::Uploads>,
    pub(crate) origins: Arc<RwLock<Origins>>,
    pub(crate) browser_certificate: Arc<OnceLock<Arc<BrowserCertificate>>>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) started: std::time::Instant,
    pub(crate) cluster: Option<Seat>,
}

impl App {
    pub(crate) fn new(engine: Engine) -> Self {
        // A request's body is held whole.
        let limits = Limits { max_message_size: engine.limits().max_whole_size(), ..engine.limits().spooling(false) };
        let (statistics, bridges, listeners, leases, uploads, origins, audit) = Default::default();
        Self {
            engine,
            limits,
            statistics,
            bridges,
            listeners,
            leases,
            uploads,
            origins,
            browser_certificate: Arc::default(),
            audit,
            started: std::time::Instant::now(),
            cluster: None,
        }
    }
}

pub(crate) fn router(app: App) -> Router {
    let parts = [health::router(), rabbitmq::router(), own::router(), metrics::router(), console::router()];
    let routes = parts.into_iter().fold(Router::new(), Router::merge).merge(web_transport::router());
    let routes = routes.layer(map_response(error::as_json)).layer(from_fn(caller::challenge));
    routes.layer(from_fn_with_state(app.clone(), origin::guard)).with_state(app)
}

/// A client gets `patience` to send each request's head, and may fall as far behind with its body.
pub(crate) async fn serve(
    router: Router,
    socket: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    arrival: Arrival,
    patience: Duration,
) {
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(MAX_HEAD_BYTES);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        request.extensions_mut().insert(arrival.clone());
        router.call(request.map(|body| PacedBody::new(body, patience)))
    });
    if let Err(error) = server.serve_connection(TokioIo::new(PacedSocket::new(socket)), service).await {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}
