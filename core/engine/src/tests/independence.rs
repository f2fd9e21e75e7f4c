//! Clients of different queues share no lock while they move transient messages.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crossdock_session::*;

use super::locks::{Taken, taken_by};
use super::rig::{self, Client};
use crate::Engine;

/// A producer that switches between three queues, each by another way, and a consumer of them all.
struct Pair {
    producer: Client,
    consumer: Client,
    queues: [String; 3],
}

impl Pair {
    /// Its routes are known once every pair has been made, and it has then moved messages once.
    fn new(engine: &Engine, number: u128) -> Self {
        let (mut producer, mut consumer) = (Client::new(engine), Client::new(engine));
        let queues = ["named", "subscribed", "ensured"].map(|way| format!("{way}.{number}"));
        consumer.tell(queues.iter().map(|queue| rig::declare(queue)));
        consumer.tell([Command::Bind(rig::binding("amq.topic", Bound::Queue(queues[1].as_str().into()), &queues[1]))]);
        let credits = [Credit::Window(100), Credit::Unlimited, Credit::Granted(10)];
        consumer.tell((0..).zip(&queues).zip(credits).map(|((id, queue), credit)| rig::consume(id, queue, credit)));
        producer.tell([Command::Identify { producer: ProducerId(number), epoch: 0 }]);
        Self { producer, consumer, queues }
    }

    fn move_messages(&mut self) {
        let [named, subscribed, ensured] = &self.queues;
        let one_of_each = |_| {
            let ensuring = Send { create: Some(Arc::new(rig::durable(ensured))), ..rig::transient("", ensured) };
            [rig::transient("", named), rig::transient("amq.topic", subscribed), ensuring].map(Command::Send)
        };
        let confirms = self.producer.ask((0..10).flat_map(one_of_each));
        assert_eq!(confirms.iter().filter(|reply| matches!(reply, Reply::Done)).count(), 30);

        let deliveries = self.consumer.receive();
        assert_eq!(deliveries.len(), 30);
        let accept = |delivery: &Delivery| {
            let (target, outcome) = (Target::Delivery(delivery.id), Outcome::Accept);
            Command::Settle(Settle { target, reach: Reach::Only, outcome, transaction: None, tolerate_late: false })
        };
        let grant = Command::Grant { consumer: ConsumerId(2), credit: 10, drain: false };
        self.consumer.tell(deliveries.iter().map(accept).chain([grant]));
        assert!(!self.consumer.connection.holds_deliveries());
    }
}

fn files<'a>(locks: impl Iterator<Item = &'a &'static str>) -> Vec<&'static str> {
    let within_crate = |file: &&'static str| file.rsplit_once("src/").unwrap().1;
    Vec::from_iter(locks.map(within_crate).collect::<BTreeSet<_>>())
}

fn shared([one, other]: &[Taken; 2]) -> Vec<&'static str> {
    files(one.iter().filter(|(lock, _)| other.contains_key(lock)).map(|(_, file)| file))
}

#[test]
fn independent_queues_share_no_lock_on_the_transient_path() {
    let engine = rig::engine();
    let mut pairs = [1, 2].map(|number| Pair::new(&engine, number));
    let working_routes_out = pairs.each_mut().map(|pair| taken_by(|| pair.move_messages()));
    assert!(shared(&working_routes_out).contains(&"host/route.rs"), "a shared lock would go unnoticed");

    let steady = pairs.each_mut().map(|pair| taken_by(|| (0..100).for_each(|_| pair.move_messages())));
    assert_eq!(shared(&steady), [""; 0]);
    // Those of its own three queues, its two connections' mailboxes and its producer's mark.
    assert_eq!((steady[0].len(), files(steady[0].values())), (6, vec!["mailbox.rs", "producers.rs", "queue/mod.rs"]));
}

#[test]
fn the_engine_has_no_lock_that_this_test_would_miss() {
    let mut paths = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src")];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            let entries = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
            paths.extend(entries.filter(|path| !path.ends_with("tests") && !path.ends_with("locks.rs")));
        } else {
            let source = std::fs::read_to_string(&path).unwrap();
            let is_of_std = |line: &str| line.contains("std::") && (line.contains("Mutex") || line.contains("RwLock"));
            let has_its_own = source.lines().any(|line| line.contains("parking_lot") || is_of_std(line));
            assert!(!has_its_own, "{} must take its locks from `crate::locks`", path.display());
        }
    }
}
