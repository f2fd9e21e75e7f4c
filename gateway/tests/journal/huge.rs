//! A message far larger than the broker's memory goes in by one protocol, through a crash, and out by another.
//!
//! `HUGE_MESSAGE_MIB` sets its size, and `--nocapture` shows the time and the memory that it took.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use amq_protocol::protocol::{AMQPClass, basic, confirm};
use crossdock_client::{Client, Message, Mode, Session};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use crate::amqp::Raw;
use crate::stomp;
use crate::support::{Broker, PATIENCE, eventually};

const MIB: usize = 1 << 20;
const SETTINGS: &str = "[limits]\nmemory = '32MiB'\nmax-message-size = '64GiB'";
const FRAME_MAX: usize = 128 << 10;

/// Gives a body in which no two blocks are alike, or checks what is written to it against the same.
struct Pattern {
    block: Vec<u8>,
    at: usize,
    len: usize,
}

impl Pattern {
    fn of(len: usize) -> Self {
        Self { block: (0..=u8::MAX).cycle().take(100_003).collect(), at: 0, len }
    }

    fn next(&mut self, most: usize) -> &[u8] {
        let (number, start) = (self.at / self.block.len(), self.at % self.block.len());
        self.block[..8].copy_from_slice(&number.to_le_bytes());
        let count = most.min(self.block.len() - start).min(self.len - self.at);
        self.at += count;
        &self.block[start..][..count]
    }

    fn pour(&mut self, mut take: impl FnMut(&[u8])) {
        while self.at < self.len {
            take(self.next(usize::MAX));
        }
    }
}

impl AsyncRead for Pattern {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        buffer.put_slice(self.next(buffer.remaining()));
        Poll::Ready(Ok(()))
    }
}

impl Write for Pattern {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (at, expected) = (self.at, self.next(bytes.len()));
        assert!(bytes.starts_with(expected), "the body differs after byte {at}");
        Ok(expected.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn with_session(broker: &Broker, work: impl AsyncFnOnce(&Session)) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let client = Client::connect(&format!("crossdock://guest:guest@{}", broker.native)).await.unwrap();
        work(&client.session(Mode::Client).await.unwrap()).await;
        client.close().await.unwrap();
    });
}

fn send_native(broker: &Broker, body: &mut Pattern) {
    with_session(broker, async |session| {
        session.producer("q").await.unwrap().send_from(Message::bytes(""), body).await.unwrap().await.unwrap();
    });
}

fn receive_native(broker: &Broker, body: &mut Pattern) {
    with_session(broker, async |session| {
        let mut downloads = session.consumer("q").downloads().await.unwrap();
        let (mut download, mut buffer) = (downloads.receive().await.unwrap(), vec![0; MIB]);
        while let count @ 1.. = download.read(&mut buffer).await.unwrap() {
            body.write_all(&buffer[..count]).unwrap();
        }
        download.ack().unwrap();
    });
}

fn send_amqp(broker: &Broker, body: &mut Pattern) {
    let mut client = Raw::open(broker, FRAME_MAX);
    client.call(1, AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select::default())));
    client.begin_publish("q", body.len);
    body.pour(|piece| client.write_body(piece));
    assert!(matches!(client.method(), AMQPClass::Basic(basic::AMQPMethod::Ack(_))));
}

fn receive_amqp(broker: &Broker, body: &mut Pattern) {
    let mut client = Raw::open(broker, FRAME_MAX);
    client.call(1, AMQPClass::Basic(basic::AMQPMethod::Get(basic::Get { queue: "q".into(), no_ack: true })));
    client.copy_body(body);
}

fn stomp_socket(broker: &Broker, head: &str) -> BufReader<TcpStream> {
    let mut socket = TcpStream::connect(broker.stomp).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(socket, "CONNECT\n\n\0{head}\ndestination:/queue/q\n\n").unwrap();
    BufReader::new(socket)
}

fn read_past(socket: &mut BufReader<TcpStream>, wanted: &str) {
    assert!(socket.lines().any(|line| line.unwrap() == wanted), "{wanted:?} never came");
}

fn send_stomp(broker: &Broker, body: &mut Pattern) {
    let mut socket = stomp_socket(broker, &format!("SEND\npersistent:true\nreceipt:kept\ncontent-length:{}", body.len));
    body.pour(|piece| socket.get_mut().write_all(piece).unwrap());
    socket.get_mut().write_all(b"\0").unwrap();
    read_past(&mut socket, "receipt-id:kept");
}

fn receive_stomp(broker: &Broker, body: &mut Pattern) {
    let mut socket = stomp_socket(broker, "SUBSCRIBE");
    socket.get_mut().write_all(b"\0").unwrap();
    read_past(&mut socket, &format!("content-length:{}", body.len));
    read_past(&mut socket, "");
    io::copy(&mut socket.take(body.len as u64), body).unwrap();
}

fn crosses(name: &str, send: fn(&Broker, &mut Pattern), receive: fn(&Broker, &mut Pattern)) {
    let len = std::env::var("HUGE_MESSAGE_MIB").map_or(128, |text| text.parse().unwrap()) * MIB + 1;
    let mut broker = Broker::with_config(SETTINGS);
    let allowed = (broker.peak_heap() + len / 2).min(80 * MIB);
    let measure = |broker: &Broker, step: &str, work: fn(&Broker, &mut Pattern)| {
        let (start, mut body) = (Instant::now(), Pattern::of(len));
        work(broker, &mut body);
        let (peak, heap) = (broker.peak_memory(), broker.peak_heap());
        println!("{name}, {step}: {:.1?}, at most {} MiB resident", start.elapsed(), peak.div_ceil(MIB));
        assert!(body.at == len && heap < allowed, "{} of {len} bytes, in {heap} of memory", body.at);
    };

    measure(&broker, "in", send);
    broker.crash_and_restart();
    measure(&broker, "out", receive);

    eventually(|| (broker.bytes_stored() < 4 * MIB as u64).then_some(()));
}

#[test]
fn from_the_native_protocol_to_amqp() {
    crosses("native to AMQP", send_native, receive_amqp);
}

#[test]
fn from_amqp_to_stomp() {
    crosses("AMQP to STOMP", send_amqp, receive_stomp);
}

#[test]
fn from_stomp_to_the_native_protocol() {
    crosses("STOMP to native", send_stomp, receive_native);
}

#[test]
fn a_large_body_is_one_websocket_message_in_its_place_among_small_ones() {
    let broker = Broker::start();
    let mut body = Vec::new();
    Pattern::of(3 * MIB + 7).pour(|piece| body.extend(piece));
    let mut client = stomp::Client::websocket(&broker);
    client.send("/queue/q", "before");
    client.call(&format!("SEND\ndestination:/queue/q\ncontent-length:{}", body.len()), &body);
    client.send("/queue/q", "after");

    client.subscribe("/queue/q", "auto");

    assert_eq!(client.message().text(), "before");
    assert!(client.message().body == body);
    assert_eq!(client.message().text(), "after");
}

#[test]
fn an_upload_that_is_abandoned_or_cut_by_a_crash_leaves_nothing() {
    let mut broker = Broker::start();
    let begin = |broker: &Broker| {
        let (mut amqp, mut stomp) = (Raw::open(broker, FRAME_MAX), stomp_socket(broker, "SEND\npersistent:true"));
        amqp.begin_publish("q", 100 * MIB);
        amqp.write_body(&vec![b'x'; 6 * MIB]);
        stomp.get_mut().write_all(&vec![b'x'; 6 * MIB]).unwrap();
        eventually(|| (broker.bytes_stored() > 10 * MIB as u64).then_some(()));
        (amqp, stomp)
    };
    let is_clean = |broker: &Broker| {
        eventually(|| (broker.bytes_stored() < 2 * MIB as u64).then_some(()));
        Raw::open(broker, FRAME_MAX).get().is_none()
    };

    drop(begin(&broker));
    assert!(is_clean(&broker));

    let _uploading = begin(&broker);
    broker.crash_and_restart();
    assert!(is_clean(&broker));
}

#[test]
fn a_damaged_body_stops_the_broker_with_its_file_named() {
    let mut broker = Broker::start();
    send_stomp(&broker, &mut Pattern::of(2 * MIB));
    let mut paths = std::fs::read_dir(broker.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    let path = paths.find(|path| path.extension().is_some_and(|it| it == "body")).unwrap();
    crate::overwrite(&path, MIB, b"damage");

    let mut consumer = stomp::Client::tcp(&broker);
    consumer.write("SUBSCRIBE\nid:all\ndestination:/queue/q\nack:client", "");

    assert!(!broker.wait().success());
    assert!(broker.log().contains(path.file_name().unwrap().to_str().unwrap()) && broker.log().contains("salvage"));
}

#[test]
fn a_peer_that_never_reads_its_returned_messages_is_itself_no_longer_read() {
    let broker = Broker::start();
    let mut client = Raw::open(&broker, FRAME_MAX);
    let (progress, rounds) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for round in 0..60 {
            for len in [MIB + 1, MIB, MIB] {
                client.publish("nowhere", &vec![0; len]);
            }
            progress.send(round).unwrap();
        }
    });
    let last = std::iter::from_fn(|| rounds.recv_timeout(Duration::from_secs(2)).ok()).last();
    assert!(last < Some(30), "{last:?}");
}
