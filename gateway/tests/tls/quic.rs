use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crossdock::{Config, ListenAddress, Listener};
use quinn::{Connection, ConnectionError};
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::authority::{Authority, trusting};
use crate::clients::{QuicStomp, open_quic};
use crate::support::{Broker, PATIENCE};

async fn open_stomp(broker: &Broker) -> Connection {
    let trust = trusting(CertificateDer::from_pem_file(broker.quic_certificate()).unwrap());
    open_quic(broker.quic, &trust, "stomp").await.unwrap()
}

#[tokio::test]
async fn each_stream_is_a_stomp_connection_of_its_own() {
    let broker = Broker::start();
    let connection = open_stomp(&broker).await;
    let mut producer = QuicStomp::log_in(&connection).await.unwrap();
    let mut consumer = QuicStomp::log_in(&connection).await.unwrap();
    let receipt = producer.exchange(b"SEND\ndestination:/queue/q\nreceipt:sent\n\nfreight\0").await.unwrap();
    assert!(receipt.starts_with("RECEIPT"));
    assert!(producer.exchange(b"NONSENSE\n\n\0").await.unwrap().starts_with("ERROR"));
    let message = consumer.exchange(b"SUBSCRIBE\nid:1\ndestination:/queue/q\n\n\0").await.unwrap();
    assert!(message.ends_with("freight\0"));
}

#[tokio::test]
async fn a_connection_that_opens_no_stream_is_closed() {
    let broker = Broker::with_config("[limits]\nlogin-timeout = '3s'");
    let trust = trusting(CertificateDer::from_pem_file(broker.quic_certificate()).unwrap());
    for alpn in ["stomp", "crossdock/1"] {
        let connection = open_quic(broker.quic, &trust, alpn).await.unwrap();
        let reason = timeout(PATIENCE, connection.closed()).await.unwrap();
        assert!(matches!(reason, ConnectionError::ApplicationClosed(_)), "{reason}");
    }
    assert!(open_quic(broker.quic, &trust, "smb").await.is_err());
}

#[tokio::test]
async fn a_stopping_broker_says_goodbye_on_each_stream() {
    let mut broker = Broker::start();
    let connection = open_stomp(&broker).await;
    let mut stomp = QuicStomp::log_in(&connection).await.unwrap();
    broker.terminate();
    assert!(stomp.exchange(b"").await.unwrap().starts_with("ERROR"));
    assert!(matches!(timeout(PATIENCE, connection.closed()).await.unwrap(), ConnectionError::ApplicationClosed(_)));
    assert!(broker.wait().success());
}

#[tokio::test]
async fn the_self_signed_certificate_is_announced_kept_and_not_trusted_by_default() {
    let mut broker = Broker::start();
    let certificate = fs::read(broker.quic_certificate()).unwrap();
    assert!(broker.log().contains("give clients this file to trust") && broker.log().contains("quic-certificate.pem"));
    assert_eq!(fs::metadata(broker.data_dir().join("quic-key.pem")).unwrap().permissions().mode() & 0o077, 0);
    assert!(open_quic(broker.quic, &Authority::new("other").anonymous_client(), "stomp").await.is_err());

    broker.crash_and_restart();
    assert_eq!(fs::read(broker.quic_certificate()).unwrap(), certificate);

    fs::write(broker.data_dir().join("quic-key.pem"), "damaged").unwrap();
    broker.crash_and_restart();
    assert!(broker.log().contains("clients must trust the new one"));
    QuicStomp::log_in(&open_stomp(&broker).await).await.unwrap();
}

#[tokio::test]
async fn a_restarted_broker_tells_old_clients_at_once_that_their_connections_are_gone() {
    let mut broker = Broker::start();
    let connection = open_stomp(&broker).await;
    let mut stomp = QuicStomp::log_in(&connection).await.unwrap();
    broker.crash_and_restart_on_same_ports();
    assert!(stomp.exchange(b"SEND\ndestination:/queue/q\nreceipt:lost\n\n\0").await.is_err());
    assert_eq!(connection.close_reason(), Some(ConnectionError::Reset));
}

/// With QUIC alone, and nothing on disk.
async fn embedded(folder: &Path) -> (crossdock::Broker, ClientConfig) {
    let file = folder.join("broker.toml");
    fs::write(&file, "[store]\nkind = 'memory'").unwrap();
    let others = [Listener::Amqp, Listener::Stomp, Listener::WebSocket, Listener::Http, Listener::Native];
    let config = Config::from_file(file).unwrap().with_data_dir(folder.join("data"));
    let config = config.with_listener(Listener::Quic, ListenAddress::loopback(0));
    let config = others.into_iter().fold(config, |config, other| config.with_listener(other, ListenAddress::OFF));
    let broker = crossdock::Broker::start(config).await.unwrap();
    let trust = trusting(CertificateDer::from_pem_slice(broker.certificate_pem().unwrap().as_bytes()).unwrap());
    (broker, trust)
}

#[tokio::test]
async fn an_embedded_broker_gives_out_a_certificate_that_it_keeps_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let (broker, trust) = embedded(folder.path()).await;
    let address = broker.address(Listener::Quic).unwrap();

    let connection = open_quic(address, &trust, "stomp").await.unwrap();
    QuicStomp::log_in(&connection).await.unwrap();
    assert!(!folder.path().join("data").exists());

    broker.serve_until(async {}).await.unwrap();
    assert!(UdpSocket::bind(address).await.is_ok(), "the port is free again");
}

#[tokio::test]
async fn a_shutdown_frees_the_port_though_a_handshake_is_unfinished() {
    let folder = tempfile::tempdir().unwrap();
    let (broker, trust) = embedded(folder.path()).await;
    let (address, relay) = (broker.address(Listener::Quic).unwrap(), UdpSocket::bind("127.0.0.1:0").await.unwrap());
    let passing_one_way = async {
        let mut packet = [0; 2048];
        while let (length, sender) = relay.recv_from(&mut packet).await.unwrap()
            && sender != address
        {
            relay.send_to(&packet[..length], address).await.unwrap();
        }
    };
    tokio::select! {
        outcome = open_quic(relay.local_addr().unwrap(), &trust, "stomp") => panic!("{outcome:?}"),
        () = passing_one_way => {}
    }

    broker.shutdown().await.unwrap();

    assert!(UdpSocket::bind(address).await.is_ok());
}
