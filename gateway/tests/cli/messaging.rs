//! `send` and `receive`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::{Broker, eventually};

/// More than a pipe holds.
const LARGE: usize = 300_000;

#[test]
fn a_body_comes_from_an_argument_a_file_or_standard_input_and_survives_a_crash() {
    let mut broker = Broker::start();
    let binary: Vec<u8> = (0..=255).collect();
    fs::write(broker.folder().join("body"), &binary).unwrap();
    assert_eq!(broker.call("send orders one").text(), "Sent 1 message to orders\n");
    assert_eq!(broker.call("send /queue/orders --file body").json(), json!({ "sent": 1 }));
    broker.call("send orders").input("two\nlines").text();
    broker.call("send orders fleeting --transient").text();
    broker.crash_and_restart();

    assert_eq!(broker.call("receive orders").text(), "one\n");
    assert_eq!(broker.call("receive orders --raw").bytes(), binary);
    assert_eq!(broker.call("receive orders --count 5").text(), "two\nlines\n");
    assert_eq!(broker.call("receive orders").fails(NO_MESSAGE, "No message came from orders"), "");
    assert_eq!(broker.call("receive orders --all").text(), "");
}

#[test]
fn lines_go_out_and_come_back_in_order() {
    let broker = Broker::start();
    let lines: String = (0..70).map(|number| format!("{number}\n")).collect();
    assert_eq!(broker.call("send q --lines --transient").input(format!("{lines}\r\nlast")).json()["sent"], 72);
    let first = broker.call("receive q --count 40").text();
    assert_eq!((first.lines().count(), broker.queue("q")["ready"].as_u64()), (40, Some(32)));

    let path = broker.folder().join("rest");
    broker.call("receive q --all").output(File::create(&path).unwrap()).text();
    assert_eq!(first + &fs::read_to_string(path).unwrap(), format!("{lines}\nlast\n"));
    assert_eq!(broker.queue("q")["totals"]["acknowledged"], 72);
}

#[test]
fn properties_and_headers_travel_and_a_selector_sees_them() {
    let broker = Broker::start();
    broker.call("send q other -H region=south").text();
    let properties = "--priority 7 --ttl 1h --message-id m --correlation-id c --content-type application/json";
    broker.call(&format!("send q {{}} -H region=north -H a&b=c=d+é {properties}")).text();

    let line = broker.call("receive q --json --selector").arg("region = 'north'").text();
    assert_eq!(line.lines().count(), 1);
    let message: Value = serde_json::from_str(&line).unwrap();
    let fields = ["body", "priority", "message_id", "correlation_id", "content_type"].map(|name| message[name].clone());
    assert_eq!(json!(fields), json!(["{}", 7, "m", "c", "application/json"]));
    assert_eq!(message["headers"]["a&b"], "c=d+é");
    assert!(message["expires_at"].is_u64() && message.get("lease").is_none(), "{message}");
}

#[test]
fn a_refused_line_stops_the_sending_and_is_named() {
    let broker = Broker::with_config("[[queue-settings]]\nmatch = 'q'\nmax-length = 2\noverflow = 'reject-publish'");
    broker.call("send q --lines").input("a\nb\nc\nd\n").fails(FAILED, "stopped at line 3, with 2 sent");
    assert_eq!(broker.bodies("q"), ["a", "b"]);
    broker.call("send q --file missing").fails(FAILED, "cannot read missing");
    broker.call("send /amq/queue/missing body").fails(NOT_FOUND, "missing");
}

#[test]
fn what_cannot_be_written_stays_in_the_queue_with_its_attempts() {
    let broker = Broker::start();
    broker.fill("q", "a\nb\nc");
    let closed = broker.call("receive q --all").output(closed_pipe()).end();
    assert_eq!((closed.code, &*closed.remarks), (CLOSED_PIPE, ""));
    let read_only = File::open(broker.folder().join("crossdock.toml")).unwrap();
    broker.call("receive q --all").output(read_only).fails(FAILED, "cannot write to standard output");

    let waiting = broker.call("browse q").json();
    assert_eq!(column(&waiting, "body"), ["a", "b", "c"]);
    assert_eq!(waiting[0]["attempts"], 0);
}

#[test]
fn a_signal_leaves_all_that_was_not_written_whole() {
    let broker = Broker::start();
    broker.fill("q", &format!("small\n{}\nlast", "x".repeat(LARGE)));
    let mut receiver = broker.call("receive q --all").spawn();
    receiver.stdout.as_mut().unwrap().read_exact(&mut [0; "small\nx".len()]).unwrap();
    kill_process(Pid::from_child(&receiver), Signal::INT).unwrap();
    assert_eq!(receiver.wait().unwrap().code(), Some(INTERRUPTED));

    let waiting = broker.call("browse q").json();
    assert_eq!(json!([waiting[0]["size"], waiting[1]["body"], waiting[2]]), json!([LARGE, "last", null]));
}

#[test]
fn a_slow_reader_keeps_its_leases() {
    let broker = Broker::start();
    broker.fill("q", &"x".repeat(LARGE));
    let receiver = broker.call("receive q --lease 4s").spawn();
    eventually(|| (broker.queue("q")["unacknowledged"] == 1).then_some(()));
    std::thread::sleep(Duration::from_secs(5));

    let output = receiver.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(0), LARGE + 1));
    assert!(broker.bodies("q").is_empty());
}

#[test]
fn following_writes_each_message_as_it_comes() {
    let broker = Broker::start();
    let mut receiver = broker.call("receive /queue/q --follow --count 2").spawn();
    let mut lines = BufReader::new(receiver.stdout.take().unwrap()).lines();
    for body in ["one", "two"] {
        broker.fill("q", body);
        assert_eq!(lines.next().unwrap().unwrap(), body);
    }
    assert!(receiver.wait().unwrap().success());

    broker.call("send q late --delay 300ms").text();
    assert_eq!(broker.call("receive q --wait 20s").text(), "late\n");
}
