//! The stores that are files. Each was left by a kill, so it needs recovery as well as reading.

use std::fs;

use tempfile::TempDir;

use crate::nodes::{free_port, settings};
use crate::sets::{crossdock, pack, unpacked};
use crate::stock::{SETTINGS, SETTINGS_TEXT, SURVEY, expect_all, fill_early, fill_late};
use crate::support::{Broker, eventually};

const SQLITE: &str = "[store]\nkind = 'sql'\nurl = 'sqlite://broker.db'";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_releases_journal_is_served() {
    for folder in unpacked("journal") {
        crossdock(folder.path(), "data check --data-dir data");
        expect_all(start(folder, "")).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_releases_sqlite_file_is_served() {
    for folder in unpacked("sqlite") {
        expect_all(start(folder, SQLITE)).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_releases_node_leads_again() {
    for folder in unpacked("node") {
        expect_all(start_node(folder)).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_releases_export_is_imported() {
    for folder in unpacked("export") {
        crossdock(folder.path(), "data import export --data-dir data");
        expect_all(start(folder, "")).await;
    }
}

/// With the settings that were recorded, and those of the `store`.
pub(crate) fn start(folder: TempDir, store: &str) -> Broker {
    let toml = fs::read_to_string(folder.path().join(SETTINGS)).unwrap() + store;
    Broker::in_folder(folder, &toml)
}

/// It is its cluster's only member: with others, it would call the addresses that they had when it was recorded.
fn start_node(folder: TempDir) -> Broker {
    let (recorded, port) = (fs::read_to_string(folder.path().join(SETTINGS)).unwrap(), free_port());
    Broker::listening(folder, &(recorded + &settings(0, "127.0.0.1", &[port], "engines = 2")), "native", port)
}

pub(crate) fn blank() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(SETTINGS), SETTINGS_TEXT).unwrap();
    folder
}

pub(crate) async fn fill_and_kill(mut broker: Broker) -> Broker {
    fill_early(&broker).await;
    let _open = fill_late(&broker).await;
    broker.kill();
    broker
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "adds fixtures"]
async fn record_a_journal_and_an_export() {
    let mut broker = start(blank(), "");
    fill_early(&broker).await;
    // An idle journal writes a checkpoint once that frees enough.
    let checkpoint = || fs::read(broker.data_dir().join("checkpoint")).ok();
    let (before, mut filler) = (checkpoint(), crate::stomp::Client::tcp(&broker));
    (0..4).for_each(|_| filler.call("SEND\ndestination:/queue/filler\npersistent:true", vec![b'x'; 900_000]));
    crossdock(broker.folder(), &format!("queues purge filler --url http://{}", broker.http));
    eventually(|| (checkpoint() != before).then_some(()));
    let _open = fill_late(&broker).await;
    crossdock(broker.folder(), &format!("backup export --url http://{}", broker.http));
    broker.kill();
    pack("journal", broker.folder(), &[SETTINGS, SURVEY, "data"]);
    pack("export", broker.folder(), &[SETTINGS, SURVEY, "export"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "adds a fixture"]
async fn record_an_sqlite_file() {
    let broker = fill_and_kill(start(blank(), SQLITE)).await;
    pack("sqlite", broker.folder(), &[SETTINGS, SURVEY, "broker.db", "broker.db-wal"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "adds a fixture"]
async fn record_a_node() {
    let broker = fill_and_kill(start_node(blank())).await;
    pack("node", broker.folder(), &[SETTINGS, SURVEY, "data"]);
}
