//! A broker, a way to reach it, and the steps that most tests share.

use std::fs;
use std::time::Duration;

use crossdock::Config;
use crossdock_client::{Client, ClientBuilder, Consumer, Delivery, ErrorKind, Mode, Result, Retry, Session};
use tempfile::TempDir;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use crate::authority::Authority;
use crate::support::{Broker, PATIENCE};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    Tls,
    WebSocket,
    SecureWebSocket,
    Quic,
    InProcess,
}

pub(crate) struct Fixture {
    builder: ClientBuilder,
    host: Host,
}

enum Host {
    Process(Box<Broker>),
    Embedded { _broker: crossdock::Broker, _folder: TempDir },
}

impl Transport {
    pub(crate) async fn start(self) -> Fixture {
        self.start_with("").await
    }

    /// `toml` is whole tables of settings.
    pub(crate) async fn start_with(self, toml: &str) -> Fixture {
        if self == Self::InProcess {
            let folder = tempfile::tempdir().unwrap();
            let (file, listeners) =
                (folder.path().join("crossdock.toml"), ["amqp", "stomp", "websocket", "http", "native", "quic"]);
            let off = listeners.map(|listener| format!("{listener} = 'off'\n")).concat();
            fs::write(&file, format!("[listeners]\n{off}[store]\ndata-dir = 'data'\n{toml}")).unwrap();
            let broker = crossdock::Broker::start(Config::from_file(file).unwrap()).await.unwrap();
            return Fixture { builder: broker.client(), host: Host::Embedded { _broker: broker, _folder: folder } };
        }
        let broker = block_in_place(|| Authority::new("test").start_broker(toml));
        let mut builder = Client::builder().url(self.url(&broker)).credentials("guest", "guest");
        if !matches!(self, Self::Tcp | Self::WebSocket) {
            builder = builder.trust_pem_file(broker.folder().join("ca.pem"));
        }
        let pause = Duration::from_millis(20);
        Fixture { builder: builder.reconnect_back_off(pause, pause), host: Host::Process(Box::new(broker)) }
    }

    pub(crate) fn url(self, broker: &Broker) -> String {
        let (scheme, listener) = match self {
            Self::Tcp => ("crossdock", "native"),
            Self::Tls => ("crossdocks", "native-tls"),
            Self::WebSocket => ("ws", "websocket"),
            Self::SecureWebSocket => ("wss", "websocket-tls"),
            Self::Quic => ("quic", "quic"),
            Self::InProcess => panic!("a broker in the process has no URL"),
        };
        format!("{scheme}://localhost:{}", broker.address(listener).port())
    }
}

impl Fixture {
    pub(crate) fn builder(&self) -> ClientBuilder {
        self.builder.clone()
    }

    pub(crate) async fn client(&self) -> Client {
        self.builder().connect().await.unwrap()
    }

    /// On a client of its own.
    pub(crate) async fn session(&self, mode: Mode) -> Session {
        self.client().await.session(mode).await.unwrap()
    }

    /// Notices within a second that the broker has died, even over QUIC.
    pub(crate) fn watchful(&self) -> ClientBuilder {
        self.builder().heartbeat(Duration::from_secs(1))
    }

    pub(crate) fn process(&mut self) -> &mut Broker {
        let Host::Process(broker) = &mut self.host else { panic!("the broker is embedded") };
        broker
    }

    pub(crate) fn crash_and_restart(&mut self) {
        block_in_place(|| self.process().crash_and_restart_on_same_ports());
    }
}

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    timeout(3 * PATIENCE, work).await.expect("gave up waiting")
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("it never came to hold");
}

pub(crate) async fn send(session: &Session, destination: &str, texts: &[&str]) {
    for text in texts {
        session.send(destination, *text).await.unwrap();
    }
    session.flush().await.unwrap();
}

pub(crate) async fn next(consumer: &mut Consumer) -> Delivery {
    timeout(PATIENCE, consumer.receive()).await.expect("no message came").unwrap()
}

/// Takes deliveries and acknowledges them.
pub(crate) async fn texts(consumer: &mut Consumer, count: usize) -> Vec<String> {
    counted(consumer, count).await.into_iter().map(|(text, _)| text).collect()
}

/// Like [`texts`], with each one's delivery count.
pub(crate) async fn counted(consumer: &mut Consumer, count: usize) -> Vec<(String, u32)> {
    let mut seen = Vec::new();
    for _ in 0..count {
        let delivery = next(consumer).await;
        seen.push((delivery.as_text().unwrap().to_owned(), delivery.delivery_count()));
        delivery.ack().unwrap();
    }
    seen
}

pub(crate) fn counts(expected: &[(&str, u32)]) -> Vec<(String, u32)> {
    expected.iter().map(|(text, count)| ((*text).to_owned(), *count)).collect()
}

pub(crate) async fn ready(session: &Session, queue: &str) -> u64 {
    session.queue_status(queue).await.unwrap().ready
}

pub(crate) fn failure<T>(result: Result<T>) -> (ErrorKind, Retry) {
    let error = result.err().expect("it should have failed");
    (error.kind(), error.retry())
}
