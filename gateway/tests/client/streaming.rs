//! Bodies from an `AsyncRead`, and as one.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crossdock_client::{Download, ErrorKind, Message, Mode, Retry};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf, duplex};
use tokio::time::timeout;

use crate::fixture::{Transport, failure, next, ready, send, until};
use crate::relay::{Fault, Relay};

const MIB: usize = 1 << 20;

over_every_transport! {
    a_body_of_any_size_crosses_between_readers,
    a_streamed_send_belongs_to_its_transaction,
}

fn body(len: usize) -> Vec<u8> {
    let mut body = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    body.truncate(len);
    body
}

async fn read_all(download: &mut Download) -> Vec<u8> {
    let mut all = Vec::new();
    download.read_to_end(&mut all).await.unwrap();
    all
}

/// Gives this many bytes, and then neither more nor an end.
fn stalling(len: usize) -> impl AsyncRead {
    let (mut near, far) = duplex(MIB);
    tokio::spawn(async move {
        let _ = near.write_all(&body(len)).await;
        std::future::pending::<()>().await;
    });
    far
}

struct Broken;

impl AsyncRead for Broken {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, _: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Err(io::Error::other("the tape snapped")).into()
    }
}

async fn a_body_of_any_size_crosses_between_readers(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Client).await;
    let producer = session.producer("q").await.unwrap();
    let mut downloads = session.consumer("q").downloads().await.unwrap();

    for len in [0, 1, 128 << 10, MIB, MIB + 1, 2 * MIB] {
        let (sent, message) = (body(len), Message::bytes("").with_property("name", "scan"));
        producer.send_from(message, &sent[..]).await.unwrap().await.unwrap();

        let mut download = downloads.receive().await.unwrap();
        assert_eq!((download.size(), download.message().property("name")), (len as u64, Some("scan".into())));
        assert!(read_all(&mut download).await == sent, "a body of {len} bytes");
        download.ack().unwrap();
    }
}

async fn a_streamed_send_belongs_to_its_transaction(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Transacted).await;
    let (producer, kept) = (session.producer("q").await.unwrap(), body(MIB + 5));

    producer.send_from(Message::bytes(""), &body(MIB + 9)[..]).await.unwrap();
    session.rollback().await.unwrap();
    producer.send_from(Message::bytes(""), &kept[..]).await.unwrap();
    assert_eq!(ready(&session, "q").await, 0);
    session.commit().await.unwrap();

    assert_eq!(ready(&session, "q").await, 1);
    assert!(next(&mut session.consumer("q").await.unwrap()).await.as_bytes() == kept);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_upload_that_fails_or_is_dropped_leaves_nothing() {
    let mut broker = Transport::Tcp.start_with("[limits]\nmax-message-size = '8MiB'").await;
    let session = broker.session(Mode::Client).await;
    let (producer, empty, process) = (session.producer("q").await.unwrap(), Message::bytes(""), broker.process());

    let snapped = producer.send_from(empty.clone(), (&body(4 * MIB)[..]).chain(Broken)).await;
    assert_eq!(failure(snapped), (ErrorKind::Unreadable, Retry::NotDone));
    let endless = producer.send_from(empty.clone(), tokio::io::repeat(7)).await;
    assert_eq!(failure(endless), (ErrorKind::LimitExceeded, Retry::Permanent));
    until(async || process.bytes_stored() < 2 * MIB as u64).await;
    tokio::select! {
        _ = producer.send_from(empty, stalling(6 * MIB)) => panic!("it has no end"),
        () = until(async || process.bytes_stored() > 5 * MIB as u64) => {}
    }

    until(async || process.bytes_stored() < 2 * MIB as u64).await;
    send(&session, "q", &["the session lives"]).await;
    assert_eq!(ready(&session, "q").await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_break_fails_an_upload_and_restarts_a_download() {
    let mut broker = Transport::Tcp.start().await;
    let (relay, builder) = Relay::to(broker.process().native);
    let client = builder.connect().await.unwrap();
    let session = client.session(Mode::Client).await.unwrap();
    let (producer, sent) = (session.producer("q").await.unwrap(), body(4 * MIB));

    let (mut near, far) = duplex(MIB);
    let feed = async {
        near.write_all(&sent).await.unwrap();
        relay.set(Fault::Cut);
        let _ = timeout(Duration::from_millis(200), near.write_all(&sent)).await;
        drop(near);
    };
    let (cut, ()) = tokio::join!(producer.send_from(Message::bytes(""), far), feed);
    assert_eq!(failure(cut), (ErrorKind::ConnectionLost, Retry::NotDone));
    producer.send_from(Message::bytes(""), &sent[..]).await.unwrap().await.unwrap();
    assert_eq!(ready(&session, "q").await, 1);

    let mut downloads = session.consumer("q").downloads().await.unwrap();
    let mut first = downloads.receive().await.unwrap();
    first.read_u8().await.unwrap();
    relay.set(Fault::Cut);
    assert!(first.read_to_end(&mut Vec::new()).await.is_err());
    assert!(read_all(&mut downloads.receive().await.unwrap()).await == sent);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn misuse_is_refused() {
    let broker = Transport::Tcp.start().await;
    let session = broker.session(Mode::Auto).await;
    for (destination, message) in [("q", "a body of its own"), ("/queue/a,/queue/b", "")] {
        let sent = session.producer(destination).await.unwrap().send_from(Message::bytes(message), &b"x"[..]).await;
        assert_eq!(failure(sent), (ErrorKind::InvalidArgument, Retry::Permanent));
    }
    assert!(session.consumer("q").downloads().await.unwrap_err().to_string().contains("Mode::Client"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_full_disk_says_that_nothing_was_done() {
    let broker = Transport::Tcp.start_with("[store]\nmin-free-disk = '1000PB'").await;
    let session = broker.session(Mode::Auto).await;
    let producer = session.producer("q").await.unwrap();
    let refused = (ErrorKind::DiskFull, Retry::NotDone);

    assert_eq!(failure(producer.send("small").await.unwrap().await), refused);
    assert_eq!(
        failure(async { producer.send_from(Message::bytes(""), &body(3 * MIB)[..]).await?.await }.await),
        refused
    );
    producer.send(Message::text("transient").with_persistence(false)).await.unwrap().await.unwrap();

    assert_eq!(ready(&session, "q").await, 1);
}
