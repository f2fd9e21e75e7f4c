//! The transport under TLS, over a pipe in memory.

use std::fs;
use std::future::poll_fn;
use std::sync::Arc;

use bytes::BytesMut;
use crossdock_session::{Transport, Wire};
use crossdock_tcp::{Stream, tls};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::duplex;
use tokio_rustls::{TlsAcceptor, TlsConnector};

async fn pair(pipe_bytes: usize) -> (impl Transport, impl Transport) {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    let server = ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions().unwrap();
    let server = server.with_no_client_auth().with_single_cert(vec![made.cert.into()], made.signing_key.into());
    let client = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions().unwrap();
    let client = client.with_root_certificates(roots).with_no_client_auth();
    let (near, far) = duplex(pipe_bytes);
    let (server, client) = tokio::join!(
        TlsAcceptor::from(Arc::new(server.unwrap())).accept(near),
        TlsConnector::from(Arc::new(client)).connect("localhost".try_into().unwrap(), far)
    );
    (Stream::new(server.unwrap()), Stream::new(client.unwrap()))
}

async fn write(transport: &mut impl Transport, bytes: &[u8]) {
    let mut wire = Wire::default();
    wire.put(bytes);
    poll_fn(|cx| transport.poll_write(cx, &mut wire)).await.unwrap();
}

async fn read(transport: &mut impl Transport, input: &mut BytesMut) -> usize {
    poll_fn(|cx| transport.poll_read(cx, input)).await.unwrap()
}

#[tokio::test]
async fn a_finished_write_leaves_nothing_behind_in_tls() {
    let (mut server, mut client) = pair(4096).await;
    let (sent, mut input) = (vec![7; 200_000], BytesMut::new());
    let writing = async {
        write(&mut server, &sent).await;
        drop(server);
    };
    tokio::join!(writing, async { while read(&mut client, &mut input).await > 0 {} });
    assert_eq!(input, sent);
}

#[tokio::test]
async fn one_read_takes_many_records_and_then_the_hang_up() {
    let (mut server, mut client) = pair(1 << 20).await;
    for _ in 0..40 {
        write(&mut client, &[1; 1000]).await;
    }
    drop(client);
    let mut input = BytesMut::new();
    assert_eq!(read(&mut server, &mut input).await, 40_000);
    assert_eq!(read(&mut server, &mut input).await, 0);
}

#[test]
fn a_file_that_cannot_be_used_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("broker.pem");
    let complaints = || [tls::read_certificates(&path).unwrap_err(), tls::read_private_key(&path).unwrap_err()];
    assert!(complaints().iter().all(|error| error.to_string().contains("broker.pem")));
    for contents in ["", "-----BEGIN CERTIFICATE-----\nAAAA"] {
        fs::write(&path, contents).unwrap();
        assert!(complaints().iter().all(|error| error.to_string().contains("broker.pem")));
    }
}
