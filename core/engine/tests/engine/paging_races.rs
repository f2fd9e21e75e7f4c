//! Loads, spills and commits are left under way while clients and an operator go on, and the store comes and goes.
//! Every message must still leave exactly once.

use std::collections::{BTreeSet, VecDeque};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crossdock_engine::admin::{Action, Choice};
use fastrand::Rng;

use crate::fixture::*;

const STEPS: usize = 2500;
/// Whatever a queue gives up goes to the last. Each has a consumer, on a connection of its own.
const QUEUES: [(&str, &str); 5] = [
    ("plain", ""),
    ("ranked", "x-max-priority=2 x-message-ttl=20000"),
    ("capped", "x-max-length=100 x-overflow=drop-oldest"),
    ("patient", "x-redelivery-delay=2000"),
    ("dead", ""),
];
const CONSUMER: ConsumerId = ConsumerId(1);

struct Taker {
    client: Client,
    held: Vec<Delivery>,
}

struct Race {
    broker: Fixture,
    rng: Rng,
    producer: Client,
    purger: Client,
    takers: Vec<Taker>,
    moving: Option<Pin<Box<dyn Future<Output = ()>>>>,
    sent: u32,
    unanswered: VecDeque<u32>,
    confirmed: BTreeSet<u32>,
    accepted: BTreeSet<u32>,
    purged: u64,
    /// Of the first deliveries from the first queue, which is never selected from.
    last_in_order: u32,
}

impl Race {
    fn new(seed: u64) -> Self {
        let broker = Fixture::paging(128 << 10);
        let (mut producer, purger) = (broker.client(), broker.client());
        for (queue, words) in QUEUES {
            producer
                .declare(queue, &format!("{words} {}", if queue == "dead" { "" } else { "x-dead-letter-queue=dead" }));
        }
        let takers = QUEUES.map(|_| Taker { client: broker.client(), held: Vec::new() }).into();
        let (moving, sent, unanswered, confirmed, accepted, purged, last_in_order) = <_>::default();
        let rng = Rng::with_seed(seed);
        let mut race = Self {
            broker,
            rng,
            producer,
            purger,
            takers,
            moving,
            sent,
            unanswered,
            confirmed,
            accepted,
            purged,
            last_in_order,
        };
        (0..QUEUES.len()).for_each(|index| race.consume_afresh(index));
        race
    }

    fn send(&mut self, queue: &str) {
        let (persistence, rng) = (self.rng.u8(..3), &mut self.rng);
        let numbers = self.sent + 1..=self.sent + rng.u32(1..30);
        self.sent = *numbers.end();
        self.unanswered.extend(numbers.clone());
        let make = |number| {
            let (body, header) = (format!("{number:<0$}", rng.usize(..900)), format!("k={}", rng.u8(..4)));
            let group =
                if queue == "patient" && rng.bool() { format!("JMSXGroupID={}", rng.u8(..9)) } else { "".into() };
            send(with(message("", queue, &body, &header), |it| {
                it.extras = directed(queue, "", &group).annotations().extras.clone();
                (it.persistent, it.priority) = (rng.u8(..2) < persistence, Some(rng.u8(..3)));
            }))
        };
        self.producer.pipeline(SESSION, numbers.map(make).collect::<Vec<_>>());
    }

    fn consume_afresh(&mut self, index: usize) {
        let selector = if index > 0 && self.rng.bool() { "x-selector=k>1" } else { "" };
        let consume = Consume { arguments: arguments(selector), ..consume(1, QUEUES[index].0, Credit::Granted(0)) };
        let commands = [Command::Cancel { consumer: CONSUMER, requeue: false }, Command::Consume(Box::new(consume))];
        self.takers[index].client.execute(commands.map(unanswered));
    }

    fn take(&mut self, index: usize, deliveries: Vec<Delivery>) {
        for delivery in deliveries {
            if index == 0 && !delivery.redelivered {
                let number = number_of(&delivery);
                assert!(std::mem::replace(&mut self.last_in_order, number) < number, "{number} is out of order");
            }
            self.takers[index].held.push(delivery);
        }
    }

    fn settle(&mut self, index: usize, outcomes: &[Outcome]) {
        let Taker { client, held } = &mut self.takers[index];
        for delivery in held.drain(..) {
            let outcome = outcomes[self.rng.usize(..outcomes.len())];
            let outcome =
                if outcome == Outcome::Reject && QUEUES[index].0 == "dead" { Outcome::Release } else { outcome };
            let number = number_of(&delivery);
            assert!(outcome != Outcome::Accept || self.accepted.insert(number), "{number} has come twice");
            client.execute([unanswered(Command::Settle(settlement(&delivery, outcome)))]);
        }
    }

    fn start_moving(&mut self, queue: &'static str) {
        let choice = Choice { selector: Some("k = 1".into()), limit: Some(self.rng.u64(1..40)), ..Choice::default() };
        let engine = self.broker.engine.clone();
        self.moving.get_or_insert(Box::pin(async move {
            let outcome = engine.act(&operator(), "/", queue, choice, Action::Move("dead".into())).await;
            assert!(outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Unreadable), "{outcome:?}");
        }));
    }

    fn collect_answers(&mut self) {
        for reply in self.producer.replies() {
            let number = self.unanswered.pop_front().unwrap();
            match reply {
                Reply::Done => _ = self.confirmed.insert(number),
                other => assert!(matches!(&other, Reply::Refused(it) if it.kind() == ErrorKind::DiskFull), "{other:?}"),
            }
        }
        assert!(self.takers.iter_mut().all(|taker| taker.client.replies().is_empty()), "only failures are answered");
        for reply in self.purger.replies() {
            let Reply::Removed(count) = reply else { panic!("{reply:?}") };
            self.purged += count;
        }
        self.moving.take_if(|it| it.as_mut().poll(&mut Context::from_waker(Waker::noop())) == Poll::Ready(()));
    }

    fn step(&mut self) {
        let index = self.rng.usize(..QUEUES.len());
        let queue = QUEUES[index].0;
        match self.rng.u16(..1000) {
            0..120 if self.producer.connection.wants_requests() => self.send(queue),
            0..250 => self.broker.sync_once(),
            250..620 => self.broker.page_once(self.rng.usize(..)),
            620..690 => {
                let grant = Command::Grant { consumer: CONSUMER, credit: self.rng.u32(1..30), drain: false };
                self.takers[index].client.execute([unanswered(grant)]);
            }
            690..800 => {
                let deliveries = self.takers[index].client.received();
                self.take(index, deliveries);
            }
            800..870 => {
                self.settle(index, &[Outcome::Accept, Outcome::Accept, Outcome::Reject, Outcome::Retry(Retry::Failed)]);
            }
            870..930 => _ = self.broker.engine.run_timers(Waker::noop()),
            930..950 => self.broker.pass(Duration::from_millis(self.rng.u64(..3000))),
            950..965 => self.consume_afresh(index),
            965..980 if queue != "dead" => self.start_moving(queue),
            980..983 => self.purger.pipeline(SESSION, [Command::PurgeQueue(queue.into())]),
            983..989 => self.broker.disk.set_away(self.rng.u8(..4) == 0),
            989..995 => self.broker.disk.set_room(if self.rng.u8(..4) == 0 { -1 } else { 1 << 30 }),
            _ => self.broker.tick(),
        }
        self.collect_answers();
    }

    fn take_all_that_is_left(&mut self) {
        self.broker.disk.set_away(false);
        self.broker.disk.set_room(1 << 30);
        self.broker.tick();
        while self.moving.is_some() || !self.unanswered.is_empty() {
            self.broker.sync();
            self.collect_answers();
        }
        self.purger.finish();
        self.collect_answers();
        for (index, (queue, _)) in QUEUES.into_iter().enumerate() {
            self.settle(index, &[Outcome::Accept]);
            self.takers[index].client.ok(Command::Cancel { consumer: CONSUMER, requeue: false });
            self.takers[index].client.consume(consume(1, queue, Credit::Window(50)));
            self.broker.advance(secs(3));
            loop {
                let deliveries = self.takers[index].client.received_in_the_end();
                if deliveries.is_empty() {
                    break;
                }
                self.take(index, deliveries);
                self.settle(index, &[Outcome::Accept]);
            }
        }
    }
}

fn number_of(delivery: &Delivery) -> u32 {
    text(delivery).trim_end().parse().unwrap()
}

fn play(seed: u64) {
    let (mut race, mut most_paged) = (Race::new(seed), 0);
    for _ in 0..STEPS {
        race.step();
        most_paged = most_paged.max(race.broker.engine.queue_counts().iter().map(|(.., counts)| counts.paged).sum());
    }
    race.take_all_that_is_left();
    let Race { broker, confirmed, accepted, purged, takers, .. } = race;
    assert!(most_paged > 0, "none of {} messages was paged", confirmed.len());
    assert!(accepted.is_subset(&confirmed));
    assert_eq!(accepted.len() as u64 + purged, confirmed.len() as u64, "{:?}", broker.engine.queue_counts());
    assert_eq!((broker.engine.memory_used(), broker.disk.spool_files()), (0, 0));
    let broker = broker.stop_and_restart(takers.into_iter().map(|taker| taker.client));
    assert!(broker.engine.queue_counts().iter().all(|(.., counts)| counts.ready == 0));
}

#[test]
fn no_message_is_lost_doubled_or_overtaken_however_far_the_pagers_lag() {
    with_each_seed(8, play);
}
