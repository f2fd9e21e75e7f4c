//! The journal's promises, kept by the real binary on a real disk.

#[path = "../amqp/raw.rs"]
#[allow(dead_code, reason = "the tests of AMQP use the rest")]
mod amqp;
#[path = "../stomp/client.rs"]
#[allow(dead_code, reason = "the tests of STOMP use the rest")]
mod stomp;
#[path = "../support/mod.rs"]
mod support;

mod client;
mod depth;
mod full_disk;
mod huge;
mod standby;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use client::Client;
use support::{Broker, PATIENCE, eventually};

const BLOCK: usize = 4096;

fn files(broker: &Broker) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(broker.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// The file that holds `text`, and where.
fn locate(broker: &Broker, text: &str) -> (PathBuf, usize) {
    let find = |bytes: &[u8]| bytes.windows(text.len()).position(|window| window == text.as_bytes());
    files(broker).into_iter().find_map(|(path, bytes)| Some((path, find(&bytes)?))).unwrap()
}

fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    File::options().write(true).open(path).unwrap().write_all_at(bytes, offset as u64).unwrap();
}

#[test]
fn a_kill_in_mid_stream_keeps_every_confirmed_message_in_order() {
    let mut broker = Broker::start();
    let sent: Vec<_> = (0..1000).map(|number| format!("order {number}")).collect();
    let mut client = Client::connect(&broker);
    let (confirmed, in_flight) = sent.split_at(500);
    confirmed.iter().for_each(|body| client.send(body));
    confirmed.iter().for_each(|_| client.await_receipt());
    in_flight.iter().for_each(|body| client.send(body));

    broker.crash_and_restart();

    let kept = Client::connect(&broker).drain();
    assert!(kept.len() >= confirmed.len(), "only {} were kept", kept.len());
    assert_eq!(kept, sent[..kept.len()]);
}

#[test]
fn acknowledged_messages_stay_gone_after_a_shutdown() {
    let mut broker = Broker::start();
    Client::connect(&broker).send_confirmed("done");
    assert_eq!(Client::connect(&broker).drain(), ["done"]);
    Client::connect(&broker).send_confirmed("waiting");

    broker.terminate();
    assert!(broker.wait().success());
    broker.start_again().unwrap();

    assert_eq!(Client::connect(&broker).drain(), ["waiting"]);
}

#[test]
fn a_torn_tail_is_erased_and_logged() {
    let mut broker = Broker::start();
    Client::connect(&broker).send_confirmed("before the tear");
    broker.kill();
    let (segment, offset) = locate(&broker, "before the tear");
    let tail = offset.next_multiple_of(BLOCK);
    overwrite(&segment, tail + 512, &[0xa5; 700]);

    broker.start_again().unwrap();

    assert!(broker.log().contains("torn tail") && broker.log().contains(&format!("offset={tail}")));
    Client::connect(&broker).send_confirmed("after the tear");
    broker.crash_and_restart();
    assert!(!broker.log().contains("torn tail"));
    assert_eq!(Client::connect(&broker).drain(), ["before the tear", "after the tear"]);
}

#[test]
fn corruption_stops_the_broker_with_the_file_and_offset_named() {
    let mut broker = Broker::start();
    Client::connect(&broker).send_confirmed("pay 100");
    broker.terminate();
    broker.wait();
    let (segment, offset) = locate(&broker, "pay 100");
    overwrite(&segment, offset, b"pay 900");
    let before = files(&broker);

    let log = broker.start_again().unwrap_err();

    let place = format!("{} at offset {}", segment.file_name().unwrap().display(), offset / BLOCK * BLOCK);
    assert!(log.contains("corrupt") && log.contains(&place), "{log}");
    assert!(!broker.wait().success());
    assert!(files(&broker) == before, "the folder changed");
}

#[test]
fn a_second_broker_on_the_folder_is_refused() {
    let broker = Broker::start();
    Client::connect(&broker).send_confirmed("mine");
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    command.arg("serve").arg("--data-dir").arg(broker.data_dir());
    for listener in ["--amqp", "--stomp", "--websocket", "--http", "--native", "--quic"] {
        command.args([listener, "127.0.0.1:0"]);
    }

    let mut second = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let deadline = Instant::now() + PATIENCE;
    while second.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    second.kill().unwrap();

    let mut log = String::new();
    second.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(log.contains("in use by another broker"), "{log}");
    assert!(!second.wait().unwrap().success());
    assert_eq!(Client::connect(&broker).drain(), ["mine"]);
}

#[test]
fn disk_is_given_back_after_a_drain() {
    let broker = Broker::start();
    let mut client = Client::connect(&broker);
    let body = "x".repeat(1 << 20);
    (0..40).for_each(|_| client.send_confirmed(&body));
    assert!(broker.bytes_stored() > 40 << 20);

    assert_eq!(client.drain().len(), 40);

    eventually(|| (broker.bytes_stored() < 2 << 20).then_some(()));
}
