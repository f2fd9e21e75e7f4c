//! `crossdock data` and `crossdock backup`.

use std::fs;

use crate::fixture::{FAILED, INCOMPLETE, REFUSED};
use crate::support::Broker;

const SQLITE: &str = "[store]\nkind = 'sql'\nurl = 'sqlite://broker.db'";

fn stop(broker: &mut Broker) {
    broker.terminate();
    assert!(broker.wait().success());
}

fn replace_journal(broker: &Broker, by: &str) {
    fs::remove_dir_all(broker.data_dir()).unwrap();
    fs::rename(broker.folder().join(by), broker.data_dir()).unwrap();
}

#[test]
fn everything_moves_from_a_journal_to_a_database_and_back() {
    let (mut broker, large) = (Broker::start(), b"large".repeat(500_000));
    broker.fill("orders", "a\nb\nc");
    broker.call("receive orders").text();
    broker.call("send scans").input(&large).text();
    broker.call("send later due --delay 1h").text();
    broker.call("users add ana").input("secret").text();
    let definitions = broker.call("export").text();
    let assert_whole = |broker: &mut Broker| {
        broker.start_again().unwrap();
        assert_eq!(
            (broker.bodies("orders"), broker.call("export").text()),
            (vec!["b".into(), "c".into()], definitions.clone())
        );
        assert_eq!(broker.call("scheduled list").json()[0]["body"], "due");
    };
    broker.call("data check --data-dir data").fails(FAILED, "in use by another broker");
    stop(&mut broker);

    assert!(broker.call("data check --data-dir data").text().contains("4 messages"));
    broker.call("data export first --data-dir data").text();
    broker.reconfigure(SQLITE);
    fs::remove_dir_all(broker.data_dir()).unwrap();
    assert!(broker.call("data import first --config crossdock.toml --data-dir data").text().contains("4 messages"));
    assert_whole(&mut broker);
    stop(&mut broker);

    let second = broker.call("data export - --config crossdock.toml").bytes();
    broker.call("data import - --data-dir back").input(second).text();
    broker.reconfigure("");
    replace_journal(&broker, "back");
    assert_whole(&mut broker);
    assert!(broker.call("receive scans --raw").bytes() == large);
}

#[test]
fn a_backup_of_a_running_broker_is_of_one_moment_and_needs_an_administrator() {
    let mut broker = Broker::start();
    broker.fill("orders", "a\nb");
    broker.call("users add ana --role monitoring").input("secret").text();
    broker.call("backup refused").run_by("ana", "secret").fails(REFUSED, "administrator");
    assert!(!broker.folder().join("refused").exists());

    broker.call("backup nightly").text();
    broker.fill("orders", "too late");
    stop(&mut broker);
    broker.call("data import nightly --data-dir restored").text();
    replace_journal(&broker, "restored");

    broker.start_again().unwrap();
    assert_eq!(broker.bodies("orders"), ["a", "b"]);
}

#[test]
fn an_import_refuses_a_damaged_file_and_a_store_that_has_data() {
    let mut broker = Broker::start();
    broker.fill("orders", "a");
    let backup = broker.call("backup -").bytes();
    stop(&mut broker);

    broker.call("data import - --data-dir data").input(&backup).fails(FAILED, "has been used");
    for damaged in [&backup[..backup.len() - 1], b"", b"{}"] {
        fs::write(broker.folder().join("damaged"), damaged).unwrap();
        broker.call("data import damaged --data-dir new").fails(FAILED, "export");
    }
    broker.call("data check --data-dir new").fails(FAILED, "new");
    assert!(!broker.folder().join("new").exists());
}

#[test]
fn a_salvage_keeps_what_is_whole_and_says_what_is_not() {
    let mut broker = Broker::start();
    broker.fill("orders", "before\npay 100\nafter");
    stop(&mut broker);
    for path in fs::read_dir(broker.data_dir()).unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(7).position(|window| window == b"pay 100") {
            bytes[at + 4] = b'9';
            fs::write(path, bytes).unwrap();
        }
    }

    broker.call("data check --data-dir data").fails(FAILED, "corrupt");
    let report = broker.call("data salvage --into saved --data-dir data").fails(INCOMPLETE, "");

    assert!(report.contains("is damaged") && report.contains("Saved 1 queue, and 2 messages"), "{report}");
    replace_journal(&broker, "saved");
    broker.start_again().unwrap();
    assert_eq!(broker.bodies("orders"), ["before", "after"]);
}
