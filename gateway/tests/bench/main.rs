//! `crossdock bench`, against the real binary.

#[path = "../support/mod.rs"]
mod support;

use std::process::{Command, Output};

use serde_json::Value;
use support::Broker;

fn run(arguments: &[&str], more: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    command.arg("bench").args(arguments).args(more.split_whitespace()).output().unwrap()
}

fn figures(arguments: &[&str], more: &str) -> Value {
    let output = run(arguments, &format!("--json {more}"));
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn failure(arguments: &[&str], more: &str) -> String {
    let output = run(arguments, more);
    assert!(!output.status.success() && output.stdout.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

fn tcp(broker: &Broker) -> String {
    format!("crossdock://{}", broker.native)
}

#[test]
fn it_measures_each_transport() {
    let broker = Broker::start();
    let (websocket, quic) = (format!("ws://{}/ws", broker.websocket), format!("quic://{}", broker.quic));
    let (tcp, certificate) = (tcp(&broker), broker.quic_certificate());
    for target in [&[&*tcp][..], &[&websocket], &[&quic, "--ca", certificate.to_str().unwrap()], &["--embedded"]] {
        let figures = figures(target, "--count 5000 --size 100");
        assert_eq!(figures["messages"], 5000, "{target:?}");
        let latency = |name| figures["latency_microseconds"][name].as_f64().unwrap();
        assert!(0.0 < latency("p50") && latency("p50") <= latency("p99") && latency("p99") <= latency("max"));
    }
}

#[test]
fn many_sessions_share_persistent_messages_and_connections() {
    let broker = Broker::start();
    let load = "--count 1001 --size 1KiB --persistent --producers 3 --consumers 2 --sessions-per-connection 2";
    let figures = figures(&[&tcp(&broker)], &format!("{load} --unconfirmed 50 --in-flight 40 --threads 2"));
    assert_eq!((figures["messages"].as_u64(), figures["connections"].as_u64()), (Some(1001), Some(3)));
}

#[test]
fn a_run_keeps_to_its_rate_and_its_time() {
    let broker = Broker::start();
    let paced = figures(&[&tcp(&broker)], "--rate 1000 --seconds 0.25 --producers 2");
    assert_eq!(paced["messages"], 250);
    assert!(paced["seconds"].as_f64().unwrap() >= 0.249);
    assert!(figures(&[&tcp(&broker)], "--seconds 0.25")["seconds"].as_f64().unwrap() >= 0.25);
}

#[test]
fn a_session_opens_faster_than_a_connection() {
    let broker = Broker::start();
    let figures = figures(&[&tcp(&broker)], "--opening --count 50");
    assert!(figures["returned"]["ratio"].as_f64().unwrap() < 1.0, "{figures}");
    assert!(figures["first_answer"]["session_microseconds"]["p50"].as_f64().unwrap() > 0.0);
}

#[test]
fn the_report_for_people_leaves_out_the_password() {
    let broker = Broker::start();
    let output = run(&[&format!("crossdock://guest:guest@{}", broker.native)], "--count 1200");
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(report.contains("1,200 in ") && report.contains("p99.9") && !report.contains("guest"), "{report}");
}

#[test]
fn lost_messages_fail_the_run() {
    let broker = Broker::with_config("[[queue-settings]]\nmatch = \"#\"\nmax-length = 1\noverflow = \"drop-head\"");
    assert!(
        failure(&[&tcp(&broker)], "--count 2000 --in-flight 2000 --prefetch 1")
            .contains("of 2000 messages not received")
    );
}

#[test]
fn mistakes_are_explained() {
    let broker = Broker::with_config("[limits]\nmax-message-size = \"1KiB\"");
    assert!(failure(&[&tcp(&broker)], "--size 8").contains("from 16 bytes"));
    assert!(failure(&[&tcp(&broker)], "--size 2KiB --count 10").contains("max-message-size"));
}

#[test]
fn failing_to_connect_or_to_log_in_exits_as_the_other_commands_do() {
    let mut broker = Broker::start();
    assert_eq!(run(&[&format!("crossdock://guest:wrong@{}", broker.native)], "").status.code(), Some(4));
    broker.kill();
    assert_eq!(run(&[&tcp(&broker)], "").status.code(), Some(3));
    let unreadable = run(&[&format!("crossdocks://{}", broker.native)], "--ca absent.pem");
    assert_eq!(unreadable.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&unreadable.stderr).contains("cannot read absent.pem"));
}
