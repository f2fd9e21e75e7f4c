//! Brokers inside the test's own process.

mod features;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossdock::client::{Client, ErrorKind, Mode, Session};
use crossdock::{Broker, Caller, Incoming, Interceptor, ListenAddress, Listener, Login, MessageView, Refusal, User};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

async fn session(broker: &Broker) -> Session {
    broker.client().connect().await.unwrap().session(Mode::Auto).await.unwrap()
}

async fn send(session: &Session, body: &str) {
    session.send("/queue/q", body).await.unwrap().await.unwrap();
}

async fn receive(session: &Session) -> String {
    let mut consumer = session.consumer("/queue/q").prefetch(1).await.unwrap();
    timeout(Duration::from_secs(20), consumer.receive()).await.unwrap().unwrap().as_text().unwrap().to_owned()
}

/// Sends frames, says goodbye, and gives all that the broker answers.
async fn stomp(broker: &Broker, frames: &str) -> String {
    let mut socket = TcpStream::connect(broker.address(Listener::Stomp).unwrap()).await.unwrap();
    socket.write_all(format!("{frames}DISCONNECT\n\n\0").as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
async fn two_brokers_share_nothing_and_open_no_port_unasked() {
    let (left, right) = (Broker::builder().start().await.unwrap(), Broker::builder().start().await.unwrap());
    assert!(
        [Listener::Amqp, Listener::Native, Listener::Quic, Listener::Http].iter().all(|it| left.address(*it).is_none())
    );
    let (on_left, on_right) = (session(&left).await, session(&right).await);
    send(&on_left, "left").await;
    send(&on_right, "right").await;
    assert_eq!(receive(&on_left).await, "left");

    left.shutdown().await.unwrap();
    assert_eq!(receive(&on_right).await, "right");
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
    assert!(!tracing::dispatcher::has_been_set());
}

#[tokio::test]
async fn a_shutdown_keeps_the_messages_and_frees_the_folder_and_the_ports() {
    let folder = tempfile::tempdir().unwrap();
    let start = |native, quic| {
        Broker::builder()
            .data_dir(folder.path())
            .listener(Listener::Native, native)
            .listener(Listener::Quic, quic)
            .start()
    };
    let broker = start(ListenAddress::loopback(0), ListenAddress::loopback(0)).await.unwrap();
    let [native, quic] = [Listener::Native, Listener::Quic].map(|listener| broker.address(listener).unwrap());
    let (stale, connected) = (broker.client(), session(&broker).await);
    send(&connected, "kept").await;
    assert!(Broker::builder().data_dir(folder.path()).start().await.is_err());

    broker.shutdown().await.unwrap();
    assert_eq!(stale.connect().await.unwrap_err().kind(), ErrorKind::Unreachable);
    let _broker = start(native.into(), quic.into()).await.unwrap();
    let client = Client::connect(format!("crossdock://{native}")).await.unwrap();
    assert_eq!(receive(&client.session(Mode::Auto).await.unwrap()).await, "kept");
}

#[tokio::test]
async fn the_authenticator_decides_every_login_and_a_slow_one_holds_up_nobody_else() {
    let authenticator = async |login: Login| match login.user() {
        Some("slow") => std::future::pending().await,
        Some("app") if login.has_password("secret") => Ok(User::named("app")),
        _ => Err(Refusal::new("ask for an account")),
    };
    let builder = Broker::builder().authenticator(authenticator).listener(Listener::Stomp, ListenAddress::loopback(0));
    let broker = builder.start().await.unwrap();
    let slow = tokio::spawn(broker.client().credentials("slow", "").connect());

    let refused = broker.client().credentials("guest", "guest").connect().await.unwrap_err();
    assert!(refused.kind() == ErrorKind::LoginRefused && refused.to_string().contains("ask for an account"));
    assert!(stomp(&broker, "CONNECT\n\n\0").await.contains("ask for an account"));
    assert!(stomp(&broker, "CONNECT\nlogin:app\npasscode:secret\n\n\0").await.starts_with("CONNECTED"));
    broker.client().credentials("app", "secret").connect().await.unwrap();
    assert!(!slow.is_finished());
    broker.shutdown().await.unwrap();
}

struct Inspector(Arc<Mutex<Vec<String>>>);

impl Interceptor for Inspector {
    fn on_send(&self, caller: Caller<'_>, message: &mut Incoming<'_>) -> Result<(), Refusal> {
        match &*message.body().unwrap_or_default() {
            b"contraband" => Err(Refusal::new("not through here")),
            b"panic" => panic!("the application's mistake"),
            _ => {
                message.set_header("sent-by", caller.user());
                Ok(())
            }
        }
    }

    fn on_deliver(&self, _: Caller<'_>, queue: &str, message: &MessageView<'_>) {
        self.0.lock().unwrap().push(format!("{queue} {}", message.header("sent-by").unwrap()));
    }
}

#[tokio::test]
async fn an_interceptor_amends_or_refuses_over_any_protocol_and_its_panic_ends_one_connection() {
    let seen = Arc::default();
    let builder = Broker::builder().interceptor(Inspector(Arc::clone(&seen)));
    let broker = builder.listener(Listener::Stomp, ListenAddress::loopback(0)).start().await.unwrap();
    let session = session(&broker).await;
    let frames = |body| format!("CONNECT\n\n\0SEND\ndestination:/queue/q\nsent-by:forged\nreceipt:r\n\n{body}\0");

    let refused = session.send("/queue/q", "contraband").await.unwrap().await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::AccessRefused);
    assert!(stomp(&broker, &frames("contraband")).await.contains("not through here"));
    assert!(!stomp(&broker, &frames("panic")).await.contains("RECEIPT"));
    assert!(stomp(&broker, &frames("goods")).await.contains("RECEIPT"));

    let mut consumer = session.consumer("/queue/q").await.unwrap();
    assert_eq!(consumer.receive().await.unwrap().property("sent-by"), Some("guest".into()));
    assert_eq!(*seen.lock().unwrap(), ["q guest"]);
}
