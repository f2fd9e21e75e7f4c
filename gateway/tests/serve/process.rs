use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};

use crate::support::{Broker, PATIENCE, eventually};

fn connect(address: SocketAddr, request: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request).unwrap();
    socket
}

fn get(broker: &Broker, path: &str) -> String {
    let mut response = String::new();
    let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
    connect(broker.http, request.as_bytes()).read_to_string(&mut response).unwrap();
    response
}

fn read_until(socket: &TcpStream, wanted: &str) {
    let mut frames = BufReader::new(socket).split(0).map(Result::unwrap);
    assert!(frames.any(|frame| String::from_utf8_lossy(&frame).contains(wanted)), "{wanted} never came");
}

#[test]
fn health_checks_tell_when_producers_are_blocked() {
    let broker = Broker::with_config("[store]\nkind = 'memory'\n[limits]\nmemory = '10KB'");
    let alarms = || get(&broker, "/api/health/checks/alarms");
    assert!(alarms().starts_with("HTTP/1.1 200"));

    let send = |body: &str, receipt| format!("SEND\ndestination:/queue/q\nreceipt:{receipt}\n\n{body}\0");
    let mut producer = connect(broker.stomp, format!("CONNECT\n\n\0{}", send(&"x".repeat(20_000), "first")).as_bytes());
    read_until(&producer, "first");
    producer.write_all(send("", "second").as_bytes()).unwrap();
    assert!(alarms().starts_with("HTTP/1.1 503"));
    assert!(get(&broker, "/health").ends_with(r#"{"status":"ok"}"#));

    let _consumer = connect(broker.stomp, b"CONNECT\n\n\0SUBSCRIBE\ndestination:/queue/q\n\n\0");
    read_until(&producer, "second");
    eventually(|| alarms().starts_with("HTTP/1.1 200").then_some(()));
}

#[test]
fn every_port_hangs_up_on_a_client_that_never_finishes_its_greeting() {
    let broker = Broker::with_config("[limits]\nlogin-timeout = \"200ms\"");
    for (address, start) in [
        (broker.amqp, "AM"),
        (broker.stomp, "CONN"),
        (broker.websocket, "GET"),
        (broker.http, "GET"),
        (broker.native, ""),
    ] {
        assert!(connect(address, start.as_bytes()).read_to_end(&mut Vec::new()).is_ok(), "{start}");
    }
}

#[test]
fn a_client_that_stops_writing_still_gets_its_receipts() {
    let broker = Broker::start();
    let socket = connect(broker.stomp, b"CONNECT\n\n\0SEND\ndestination:/queue/q\npersistent:true\nreceipt:kept\n\n\0");
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    read_until(&socket, "receipt-id:kept");
}

#[test]
fn a_consumer_that_never_reads_does_not_hold_up_a_shutdown_or_lose_messages() {
    let mut broker = Broker::start();
    let send = format!("SEND\ndestination:/queue/q\npersistent:true\n\n{}\0", "x".repeat(1 << 20)).repeat(32);
    read_until(&connect(broker.stomp, format!("CONNECT\n\n\0{send}DISCONNECT\nreceipt:bye\n\n\0").as_bytes()), "bye");
    let subscribe = b"CONNECT\n\n\0SUBSCRIBE\ndestination:/queue/q\nack:client\n\n\0";
    let stuck = connect(broker.stomp, subscribe);
    read_until(&stuck, "MESSAGE");

    broker.terminate();
    assert!(broker.wait().success());
    broker.start_again().unwrap();
    assert!(broker.log().contains("messages=32 after_crash=false"));
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = "[listeners]\namqp = \"off\"\nstomp = \"off\"\nwebsocket = \"off\"\nhttp = 0\n\
        native = \"off\"\nquic = 0\n[store]\nkind = \"memory\"";
    std::fs::write(folder.path().join("broker.toml"), file).unwrap();
    let mut process = Command::new(env!("CARGO_BIN_EXE_crossdock"))
        .current_dir(&folder)
        .envs([("CROSSDOCK_CONFIG", "broker.toml"), ("CROSSDOCK_AMQP", "0"), ("CROSSDOCK_STOMP", "0")])
        .args(["serve", "--stomp", "off"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    let log: String = lines.take_while(|line| !line.contains(" ready")).collect();
    process.kill().unwrap();
    process.wait().unwrap();
    let listens = |name| log.contains(&format!("listener=\"{name}\""));
    assert_eq!(["amqp", "stomp", "websocket", "http"].map(listens), [true, false, false, true], "{log}");
    assert!(!folder.path().join("crossdock-data").exists());
}

#[test]
fn a_port_in_use_is_reported_with_the_flag_that_moves_it() {
    let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    command.current_dir(&folder).args(["serve", "--amqp", "0", "--websocket", "0", "--http", "0", "--stomp", &address]);
    let output = command.args(["--native", "0", "--quic", "0"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && said.contains(&address) && said.contains("--stomp"), "{said}");
}

#[test]
fn a_data_folder_that_goes_unused_is_warned_of() {
    let warning = "the data folder is not used";
    assert!(Broker::with_config("[store]\nkind = 'memory'").log().contains(warning));
    assert!(!Broker::start().log().contains(warning));
}
