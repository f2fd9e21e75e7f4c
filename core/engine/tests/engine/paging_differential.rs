//! Paging must change nothing that a client or an operator can see, so one engine that pages all the time and one that
//! never does are given the same random operations.

use crossdock_engine::admin::{Action, Choice, QueueCounts};
use crossdock_engine::{QueueRule, SCHEDULE};
use fastrand::Rng;

use crate::fixture::*;

const LIMIT: usize = 64 << 10;
const STEPS: usize = 300;
const MAX_HELD: usize = 24;
/// The first [`WATCHED`] have a lasting consumer with a selector.
const QUEUES: [(&str, &str); 7] = [
    ("plain", ""),
    ("ranked", "x-max-priority=3"),
    ("grouped", "x-max-delivery-attempts=3"),
    ("capped", "x-max-length=60 x-overflow=drop-oldest"),
    ("fleeting", "x-message-ttl=20000"),
    ("patient", "x-redelivery-delay=3000 x-redelivery-jitter=0"),
    ("refusing", "x-max-length-bytes=9000 x-overflow=reject"),
];
const WATCHED: usize = 3;
/// When much is due at once, paging may change the order in which it arrives here.
const UNORDERED: [&str; 2] = ["dead", "later"];

struct Player {
    broker: Fixture,
    client: Client,
    limit: usize,
    rng: Rng,
    sent: u32,
    held: Vec<Delivery>,
}

fn shown(message: &Message) -> String {
    let (body, annotations) = (body_of(message), message.annotations());
    let deaths = annotations.extras().history.iter().flat_map(|history| history.deaths());
    let deaths: Vec<_> = deaths.map(|death| (&death.queue, death.reason)).collect();
    format!("{}+{} {} {deaths:?}", body.trim_end(), body.len(), annotations.persistent)
}

fn shown_delivery(delivery: &Delivery) -> String {
    format!("{} {} {}", shown(&delivery.message), delivery.redelivered, delivery.attempts)
}

fn selecting(selector: &str) -> Table {
    [(argument::SELECTOR, selector)].into_iter().collect()
}

impl Player {
    fn new(broker: Fixture, seed: u64) -> Self {
        let mut client = broker.client();
        UNORDERED.iter().for_each(|queue| client.declare(queue, ""));
        for ((queue, words), pattern) in QUEUES.into_iter().zip(["#", "*.even", "*.odd"].into_iter().cycle()) {
            client.declare(queue, &format!("{words} x-dead-letter-queue=dead"));
            client.bind(queue, "amq.topic", pattern, "");
        }
        let limit = broker.engine.memory_limit();
        Self { broker, client, limit, rng: Rng::with_seed(seed), sent: 0, held: Vec::new() }.watching()
    }

    fn watching(mut self) -> Self {
        for (id, (queue, _)) in (0..).zip(&QUEUES[..WATCHED]) {
            self.client.consume(Consume { arguments: selecting("k = 0"), ..consume(id, queue, Credit::Granted(0)) });
        }
        self
    }

    fn restart(self, is_crash: bool) -> Self {
        let Self { broker, client, .. } = self;
        let broker = if is_crash { broker.crash_and_restart() } else { broker.stop_and_restart([client]) };
        broker.advance(secs(0));
        Self { client: broker.client(), broker, held: Vec::new(), ..self }.watching()
    }

    fn queue(&mut self) -> &'static str {
        QUEUES[self.rng.usize(..QUEUES.len())].0
    }

    fn selector(&mut self) -> Option<String> {
        self.rng.bool().then(|| format!("k = {}", self.rng.u8(..7)))
    }

    /// With no queue, it is for a topic that most of them have.
    fn message(&mut self, queue: Option<&str>, persistence: u8) -> Message {
        self.sent += 1;
        let (number, rng) = (self.sent, &mut self.rng);
        let body = format!("{number:<0$}", rng.usize(..500));
        let topic = ["number.even", "number.odd"][number as usize % 2];
        let (exchange, key) = queue.map_or(("amq.topic", topic), |queue| ("", queue));
        with(message(exchange, key, &body, &format!("k={}", rng.u8(..7))), |it| {
            (it.persistent, it.priority) = (rng.u8(..2) < persistence, Some(rng.u8(..4)));
            if rng.u8(..6) == 0 {
                it.extras_mut().time_to_live = Some(secs(rng.u64(1..90)));
            }
            let directive = match queue {
                Some("grouped") if rng.bool() => Some(("JMSXGroupID", rng.u32(..5))),
                Some("later") => Some(("x-delay", rng.u32(1..60_000))),
                _ => None,
            };
            if let Some((name, value)) = directive {
                Directive::named(name.as_bytes()).unwrap().apply(&Value::Untyped(value.to_string()), it).unwrap();
            }
        })
    }

    fn send(&mut self, queue: Option<&str>, wrap: fn(Message) -> Command) -> Vec<String> {
        let persistence = self.rng.u8(..3);
        let sends: Vec<_> = (0..self.rng.usize(1..40)).map(|_| wrap(self.message(queue, persistence))).collect();
        self.client.pipeline(SESSION, sends);
        self.client.finish();
        self.client.replies().iter().map(|reply| format!("{reply:?}")).collect()
    }

    fn settle(&mut self, transaction: Option<TransactionId>) -> Option<Delivery> {
        let delivery = (!self.held.is_empty()).then(|| self.held.remove(self.rng.usize(..self.held.len())))?;
        let outcomes = [Outcome::Accept, Outcome::Reject, Outcome::Release, Outcome::Retry(Retry::Failed)];
        let outcome = outcomes[self.rng.usize(..outcomes.len())];
        self.client.ok(Command::Settle(Settle { transaction, ..settlement(&delivery, outcome) }));
        Some(delivery)
    }

    fn fetch(&mut self, queue: &str) -> Vec<String> {
        let auto_accept = self.rng.bool();
        let count = self.rng.usize(1..if auto_accept { 40 } else { 8 });
        let fetched: Vec<_> = (0..count).map_while(|_| self.client.try_fetch(queue, auto_accept)).collect();
        let seen = fetched.iter().map(shown_delivery).collect();
        self.held.extend(fetched.into_iter().filter(|_| !auto_accept));
        seen
    }

    fn consume(&mut self, queue: &str, is_browser: bool) -> Vec<String> {
        let mut arguments = self.selector().as_deref().map(selecting).unwrap_or_default();
        arguments.set(argument::BROWSE, Value::Bool(is_browser));
        let credit = if is_browser { Credit::Unlimited } else { Credit::Granted(self.rng.u32(1..50)) };
        let mut client = self.broker.client();
        client.consume(Consume { auto_accept: true, arguments, ..consume(1, queue, credit) });
        if !is_browser {
            client.ok(Command::Grant { consumer: ConsumerId(1), credit: 0, drain: true });
        }
        let seen = client.received_in_the_end().iter().map(shown_delivery).collect();
        let notices = client.notices();
        assert!(matches!(notices[..], [EventKind::BrowseEnded(_) | EventKind::Drained(_)]), "{notices:?}");
        seen
    }

    fn transact(&mut self, queue: &str) -> Vec<String> {
        let mut seen = self.send(Some(queue), send_in_transaction);
        let settled = self.settle(Some(TX));
        let commits = self.rng.u8(..4) > 0;
        let reply = self.client.call(if commits { Command::Commit(TX) } else { Command::Rollback(TX) });
        self.held.extend(settled.filter(|_| !(commits && matches!(reply, Reply::Done))));
        seen.push(format!("{reply:?}"));
        seen
    }

    fn choice(&mut self) -> Choice {
        Choice { selector: self.selector(), limit: Some(self.rng.u64(1..60)), ..Choice::default() }
    }

    fn browse(&mut self, queue: &str) -> Vec<String> {
        let (choice, offset) = (self.choice(), self.rng.u64(..30));
        let found = self.broker.browse(queue, choice, offset);
        found
            .iter()
            .map(|it| format!("{} {:?}", shown(&it.message), (it.attempts, it.redelivered, it.not_before)))
            .collect()
    }

    fn act(&mut self, queue: &str, action: Action) -> Vec<String> {
        let choice = self.choice();
        // Between an action's turns, which paging makes shorter, a consumer could take the next of a group.
        self.client.ok(Command::SetPaused(true));
        self.client.poll(usize::MAX);
        let acted = self.broker.act(queue, choice, action);
        self.client.ok(Command::SetPaused(false));
        vec![format!("{acted:?}")]
    }

    fn drain_unordered(&mut self, queue: &str) -> Vec<String> {
        let fetched = std::iter::from_fn(|| self.client.try_fetch(queue, true));
        let mut seen: Vec<_> = fetched.map(|delivery| shown_delivery(&delivery)).collect();
        seen.sort();
        seen
    }

    fn limit_lifetime(&mut self) {
        let words = format!("x-message-ttl={}", self.rng.u32(10_000..200_000));
        let rules = self.rng.bool().then(|| QueueRule::new("ranked".into(), &arguments(&words)).unwrap());
        self.broker.engine.reconfigure(Vec::new(), rules.into_iter().collect(), self.limit);
    }

    /// Gives the operation's name, and what it has shown.
    fn operate(&mut self) -> (String, Vec<String>) {
        let queue = self.queue();
        let (name, seen) = match self.rng.u8(..100) {
            0..22 => ("send", self.send(Some(queue), send)),
            22..28 => ("publish", self.send(None, send)),
            28..32 => ("schedule", self.send(Some("later"), send)),
            32..42 => ("fetch", self.fetch(queue)),
            42..52 => ("settle", (0..5).filter_map(|_| self.settle(None)).map(|it| shown(&it.message)).collect()),
            52..58 => ("consume", self.consume(queue, false)),
            58..61 => ("browse as a consumer", self.consume(queue, true)),
            61..67 => {
                let (consumer, credit) = (ConsumerId(self.rng.u32(..WATCHED as u32)), self.rng.u32(1..6));
                self.client.ok(Command::Grant { consumer, credit, drain: false });
                ("grant", Vec::new())
            }
            67..72 => ("transact", self.transact(queue)),
            72..76 => ("browse", self.browse(queue)),
            76..78 => ("browse the schedule", self.browse(SCHEDULE)),
            78..81 if queue != "plain" => ("move", self.act(queue, Action::Move("plain".into()))),
            78..83 => ("delete", self.act(queue, Action::Delete)),
            83 => ("cancel", self.act(SCHEDULE, Action::Delete)),
            84 => ("purge", vec![format!("{:?}", self.client.call(Command::PurgeQueue(queue.into())))]),
            85 => {
                self.limit_lifetime();
                ("limit lifetime", Vec::new())
            }
            86..89 => ("drain", UNORDERED.iter().flat_map(|queue| self.drain_unordered(queue)).collect()),
            _ => {
                self.broker.advance(std::time::Duration::from_millis(self.rng.u64(..6000)));
                ("wait", Vec::new())
            }
        };
        (format!("{name} ({queue})"), seen)
    }

    /// What the lasting consumers have been given meanwhile, and the counts.
    fn come_to_rest(&mut self) -> Vec<String> {
        self.broker.advance(secs(0));
        self.broker.tick();
        let mut seen = Vec::new();
        loop {
            let mut received = self.client.received_by_in_the_end();
            received.sort_by_key(|(consumer, _)| *consumer);
            seen.extend(received.iter().map(|(_, delivery)| shown_delivery(delivery)));
            self.held.extend(received.into_iter().map(|(_, delivery)| delivery));
            if self.held.len() <= MAX_HELD {
                break;
            }
            self.settle(None);
        }
        for queue in QUEUES.map(|(queue, _)| queue).into_iter().chain(UNORDERED) {
            let QueueCounts { ready, ready_bytes, delayed, unacknowledged, totals, .. } = self.broker.counts(queue);
            seen.push(format!("{queue}: {:?}", (ready, ready_bytes, delayed, unacknowledged, totals)));
        }
        seen
    }

    fn empty(&mut self) -> Vec<String> {
        self.client = self.broker.client();
        self.broker.advance(secs(61));
        let mut seen = Vec::new();
        for (queue, _) in QUEUES {
            seen.extend(std::iter::from_fn(|| self.client.try_fetch(queue, true)).map(|it| shown_delivery(&it)));
        }
        seen.extend(UNORDERED.iter().flat_map(|queue| self.drain_unordered(queue)));
        seen
    }
}

#[track_caller]
fn assert_same(paged: &[String], resident: &[String], context: &str) {
    let at = paged.iter().zip(resident).take_while(|(paged, resident)| paged == resident).count();
    assert_eq!(paged.get(at), resident.get(at), "{context}, line {at}; the engine that pages is on the left");
}

fn play(seed: u64) {
    let mut players = [Fixture::paging(LIMIT), Fixture::new()].map(|broker| Player::new(broker, seed));
    let (mut restarts, mut most_paged) = (Rng::with_seed(!seed), 0);
    for step in 0..STEPS {
        if restarts.u8(..60) == 0 {
            let is_crash = restarts.bool();
            players = players.map(|player| player.restart(is_crash));
            let [paged, resident] = players.each_mut().map(Player::come_to_rest);
            assert_same(&paged, &resident, &format!("seed {seed}, restart before step {step}"));
        }
        let [(name, paged), (_, resident)] = players.each_mut().map(Player::operate);
        assert_same(&paged, &resident, &format!("seed {seed}, step {step}: {name}"));
        let [paged, resident] = players.each_mut().map(Player::come_to_rest);
        assert_same(&paged, &resident, &format!("seed {seed}, step {step}: after {name}"));

        let engine = &players[0].broker.engine;
        assert!(engine.memory_used() <= LIMIT, "seed {seed}, step {step}: {:?}", engine.queue_counts());
        most_paged = most_paged.max(engine.queue_counts().iter().map(|(.., counts)| counts.paged).sum());
    }
    assert!(most_paged > 200, "seed {seed} has paged only {most_paged} messages");

    let [paged, resident] = players.each_mut().map(Player::empty);
    assert_same(&paged, &resident, &format!("seed {seed}, at the end"));
    let [Player { broker, client, held, .. }, _] = players;
    drop(held);
    assert_eq!((broker.engine.memory_used(), broker.disk.spool_files()), (0, 0), "seed {seed}");
    let broker = broker.stop_and_restart([client]);
    assert!(broker.engine.queue_counts().iter().all(|(.., counts)| counts.ready == 0), "seed {seed}");
}

#[test]
fn an_engine_that_pages_behaves_as_one_that_does_not() {
    with_each_seed(8, play);
}
