//! Recorded conversations in the native protocol, played to each end of today's.
//!
//! They are compared by meaning, so a later broker may pack records otherwise, add fields, and reword its errors.

mod conversations;
mod meaning;
mod tape;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;

use self::meaning::{Hearing, Meaning};
use self::tape::{Side, Tap, Tape};
use crate::nodes::Nodes;
use crate::sets::{pack, unpacked};
use crate::support::Broker;

const CONVERSATIONS: [&str; 4] = ["client", "records", "refused", "node"];

#[test]
fn the_broker_answers_every_releases_client_as_it_did_then() {
    for folder in unpacked("traffic") {
        for name in CONVERSATIONS {
            let ((tape, meaning), broker) = (load(folder.path(), name), broker_for(name));
            let mut socket = TcpStream::connect(broker.native).unwrap();
            let (mut then, mut now) = (Hearing::new(), Hearing::new());
            for (side, bytes) in &tape.0 {
                match side {
                    Side::Broker => then.take(bytes),
                    Side::Client => {
                        // The client may have waited for any of that.
                        now.listen(&mut socket, |heard| heard.has_reached(&then.heard));
                        socket.write_all(bytes).unwrap();
                    }
                }
            }
            now.listen(&mut socket, |_| false);
            now.heard.assert_is(&meaning, name);
        }
    }
}

#[test]
fn the_client_understands_every_releases_broker() {
    for folder in unpacked("traffic") {
        for name in CONVERSATIONS {
            let (tape, meaning) = load(folder.path(), name);
            meaning_of(&tape).assert_is(&meaning, name);
        }
    }
}

#[test]
fn the_recordings_have_every_kind_of_record_in_version_1() {
    for folder in unpacked("traffic") {
        let tapes = CONVERSATIONS.map(|name| load(folder.path(), name).0);
        let missing = |side, all: BTreeSet<u8>| tapes.iter().fold(all, |rest, tape| &rest - &tape.kinds(side));
        assert_eq!(missing(Side::Client, (0..=33).filter(|kind| *kind != 1).collect()), BTreeSet::new());
        assert_eq!(missing(Side::Broker, (0..=20).collect()), BTreeSet::new());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "adds a fixture"]
async fn record_the_conversations() {
    let folder = tempfile::tempdir().unwrap();
    for name in CONVERSATIONS {
        let broker = broker_for(name);
        let tap = Tap::before(broker.native);
        match name {
            "client" => conversations::client(tap.address).await,
            "records" => conversations::records(tap.address),
            "refused" => conversations::refused(tap.address),
            _ => conversations::node(tap.address),
        }
        let tape = tap.finish();
        fs::write(folder.path().join(format!("{name}.tape")), tape.to_bytes()).unwrap();
        fs::write(folder.path().join(format!("{name}.txt")), meaning_of(&tape).to_string()).unwrap();
    }
    pack("traffic", folder.path(), &["."]);
}

fn broker_for(conversation: &str) -> Broker {
    if conversation == "node" { Nodes::start(1).all.remove(0) } else { Broker::start() }
}

fn load(folder: &Path, name: &str) -> (Tape, Meaning) {
    let read = |ending| fs::read(folder.join(format!("{name}.{ending}"))).unwrap();
    (Tape::from_bytes(&read("tape")), str::from_utf8(&read("txt")).unwrap().lines().collect())
}

fn meaning_of(tape: &Tape) -> Meaning {
    let mut hearing = Hearing::new();
    hearing.take(&tape.said_by(Side::Broker));
    hearing.heard
}
