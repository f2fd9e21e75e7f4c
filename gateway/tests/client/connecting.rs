//! Logins, virtual hosts and certificates.

use std::fs;
use std::time::Duration;

use crossdock_client::{Client, ErrorKind, Mode, Retry};
use tokio::task::block_in_place;

use crate::authority::Authority;
use crate::fixture::{Transport, failure, in_time, next, send, texts};

over_every_transport! {
    a_refused_login_is_permanent_and_never_shows_the_password,
    virtual_hosts_are_apart,
}

const STAGING: &str = "[[virtual-hosts]]\nname = 'staging'";
const SECURE: [Transport; 3] = [Transport::Tls, Transport::SecureWebSocket, Transport::Quic];

async fn a_refused_login_is_permanent_and_never_shows_the_password(transport: Transport) {
    let broker = transport.start().await;
    let builder = broker.builder().credentials("guest", "hunter2");

    let error = builder.clone().connect().await.unwrap_err();

    assert_eq!((error.kind(), error.retry()), (ErrorKind::LoginRefused, Retry::Permanent));
    assert!(!format!("{error:?} {builder:?}").contains("hunter2"));
}

async fn virtual_hosts_are_apart(transport: Transport) {
    let broker = transport.start_with(STAGING).await;
    let staging = broker.builder().virtual_host("staging").connect().await.unwrap();

    send(&staging.session(Mode::Auto).await.unwrap(), "q", &["here"]).await;

    assert_eq!(failure(broker.session(Mode::Auto).await.queue_status("q").await).0, ErrorKind::NotFound);
    let absent = broker.builder().virtual_host("absent").connect().await;
    assert_eq!(failure(absent), (ErrorKind::UnknownVirtualHost, Retry::Permanent));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_on_reconnecting_is_not_retried_for_ever() {
    let mut broker = Transport::Tcp.start_with(STAGING).await;
    let session = broker.builder().virtual_host("staging").connect().await.unwrap().session(Mode::Auto).await.unwrap();
    let mut consumer = session.consumer("/topic/news").await.unwrap();

    let file = broker.process().folder().join("crossdock.toml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace(STAGING, "")).unwrap();
    broker.crash_and_restart();

    assert_eq!(failure(in_time(consumer.receive()).await), (ErrorKind::UnknownVirtualHost, Retry::Permanent));
}

#[tokio::test(flavor = "multi_thread")]
async fn both_ends_check_certificates() {
    let authority = Authority::new("test");
    let broker = block_in_place(|| authority.start_broker("client-ca = 'ca.pem'"));
    let (trusted, ours) = (fs::read(broker.folder().join("ca.pem")).unwrap(), authority.certify("client"));

    for transport in SECURE {
        let builder = |url| Client::builder().url(url).credentials("guest", "guest");
        let certified = |url| builder(url).client_certificate_pem(ours.cert.pem(), ours.signing_key.serialize_pem());
        let (url, misnamed) = (transport.url(&broker), transport.url(&broker).replace("localhost", "127.0.0.1"));

        assert_eq!(failure(certified(url.clone()).connect().await), (ErrorKind::Tls, Retry::Permanent));
        assert_eq!(failure(certified(misnamed).trust_pem(trusted.clone()).connect().await).0, ErrorKind::Tls);
        assert_eq!(failure(builder(url.clone()).trust_pem(trusted.clone()).connect().await).0, ErrorKind::Tls, "{url}");
        certified(url).trust_pem(trusted.clone()).connect().await.unwrap().close().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_that_is_not_there_is_reported_at_once() {
    let mut broker = Transport::Tcp.start().await;
    broker.process().kill();

    let outcome = broker.builder().connect_timeout(Duration::from_secs(1)).connect().await;

    assert_eq!(failure(outcome), (ErrorKind::Unreachable, Retry::NotDone));
    assert_eq!(failure(broker.builder().sessions_per_connection(0).connect().await).0, ErrorKind::InvalidArgument);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quic_connection_survives_a_change_of_address() {
    let broker = Transport::Quic.start().await;
    let session = broker.session(Mode::Client).await;
    let mut consumer = session.consumer("q").await.unwrap();
    send(&session, "q", &["before"]).await;
    let held = next(&mut consumer).await;

    assert_eq!(session.client().rebind().unwrap(), 1);

    in_time(send(&session, "q", &["after"])).await;
    assert_eq!(texts(&mut consumer, 1).await, ["after"]);
    // A reconnection would have made it stale.
    held.ack_durably().await.unwrap();
}
