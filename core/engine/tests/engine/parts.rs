//! A clustered queue on two engines, with the steward's rounds made by hand.

use crossdock_engine::QueueRule;
use crossdock_engine::admin::{Action, Choice, Policy};
use crossdock_engine::parts::{Report, Round, Steward};

use crate::disk::Disk;
use crate::fixture::*;

const CLUSTERED: &str = "x-clustered=true";

struct Pair {
    first: Fixture,
    further: Fixture,
    steward: Steward,
}

impl Pair {
    fn new() -> Self {
        Self::of(Fixture::new(), Fixture::with_options(|options| options.is_further = true))
    }

    fn of(first: Fixture, further: Fixture) -> Self {
        Self { steward: first.engine.steward(1), first, further }
    }

    /// With the clustered queue `q`, and a client of each engine.
    fn with_queue(words: &str) -> (Self, Client, Client) {
        let mut pair = Self::new();
        let mut client = pair.first.client();
        pair.call(&mut client, declare(durable("q", &format!("{CLUSTERED} {words}"))));
        pair.go_round();
        let far = pair.further.client();
        (pair, client, far)
    }

    fn ask(&self) -> (Round, Report) {
        let round = self.first.wait_for(self.steward.begin());
        let report = self.further.wait_for(self.further.engine.obey(round.orders[0].clone())).unwrap();
        (round, report)
    }

    fn go_round(&mut self) {
        let (round, report) = self.ask();
        self.first.wait_for(self.steward.finish(round, vec![Ok(report)]));
    }

    fn call(&mut self, client: &mut Client, command: Command) -> Reply {
        client.pipeline(SESSION, [command]);
        self.until(|| {
            client.finish();
            client.replies().pop()
        })
    }

    fn until<T>(&mut self, mut outcome: impl FnMut() -> Option<T>) -> T {
        for _ in 0..1000 {
            match outcome() {
                Some(outcome) => return outcome,
                None => self.go_round(),
            }
        }
        panic!("it waits for ever");
    }

    fn wait_for<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, mut cx) = (std::pin::pin!(work), std::task::Context::from_waker(std::task::Waker::noop()));
        self.until(|| match work.as_mut().poll(&mut cx) {
            std::task::Poll::Ready(outcome) => Some(outcome),
            std::task::Poll::Pending => None,
        })
    }

    fn drain(&mut self, client: &mut Client, queue: &str) -> Vec<String> {
        let fetch = || match self.call(client, Command::Fetch { queue: queue.into(), auto_accept: true }) {
            Reply::Fetched { delivery, .. } => Some(text(&delivery)),
            _ => None,
        };
        std::iter::from_fn(fetch).collect()
    }

    fn crash(self, first: bool, further: bool) -> Self {
        let restart = |fixture: Fixture, crashes| if crashes { fixture.crash_and_restart() } else { fixture };
        let mut pair = Self::of(restart(self.first, first), restart(self.further, further));
        pair.steward = if first { pair.steward } else { self.steward };
        pair
    }
}

fn inspect() -> Command {
    Command::InspectQueue { name: "q".into(), any_owner: false }
}

fn delete(if_empty: bool) -> Command {
    Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty }
}

fn locate(queue: &str) -> Command {
    Command::Locate { queue: queue.into(), create: None }
}

fn spread(id: u32, words: &str) -> Consume {
    Consume { further_parts: 1, arguments: arguments(words), ..consume(id, "q", Credit::Granted(0)) }
}

fn grant(credit: u32, drain: bool) -> Command {
    Command::Grant { consumer: ConsumerId(1), credit, drain }
}

fn is_starved(client: &mut Client) -> bool {
    client.received();
    client.notices().iter().any(|notice| matches!(notice, EventKind::Starved(_)))
}

#[test]
fn counts_purges_and_deletions_cover_every_part() {
    let (mut pair, mut client, mut far) = Pair::with_queue("");
    client.fill("q", "a");
    far.fill("q", "b c");

    assert!(matches!(pair.call(&mut client, inspect()), Reply::Queue { ready: 3, .. }));
    assert_eq!(pair.first.counts("q").totals.published, 3);
    assert!(matches!(pair.call(&mut client, Command::PurgeQueue("q".into())), Reply::Removed(3)));
    far.fill("q", "d");
    assert!(matches!(pair.call(&mut client, delete(true)), Reply::Failed(_)));
    assert!(matches!(pair.call(&mut client, delete(false)), Reply::Removed(1)));
    assert!(!far.exists("q"));
}

#[test]
fn a_part_reports_each_delivery_once_and_keeps_its_own_totals() {
    let (mut pair, mut client, mut far) = Pair::with_queue("");
    client.fill("q", "here");
    far.fill("q", "a b c");
    far.fetch("q");

    let fetched = pair.call(&mut client, Command::Fetch { queue: "q".into(), auto_accept: true });
    pair.go_round();

    assert!(matches!(fetched, Reply::Fetched { remaining: 2, .. }));
    assert_eq!([&pair.first, &pair.further].map(|it| it.counts("q").totals.delivered), [2, 1]);
}

#[test]
fn a_new_queue_of_an_old_name_starts_empty() {
    let (mut pair, mut client, mut far) = Pair::with_queue("");
    far.fill("q", "old");
    let engine = pair.first.engine.clone();
    pair.wait_for(engine.delete_queue(&operator(), "/", "q", false, false)).unwrap();

    assert!(matches!(pair.call(&mut client, declare(durable("q", CLUSTERED))), Reply::Queue { ready: 0, .. }));
    pair.go_round();
    far.fill("q", "new");
    assert_eq!(pair.drain(&mut client, "q"), ["new"]);
}

#[test]
fn orders_that_come_late_leave_a_later_queue_alone() {
    let (mut pair, mut client, mut far) = Pair::with_queue("");
    let mut late = vec![pair.first.wait_for(pair.steward.begin()).orders.remove(0)];
    client.pipeline(SESSION, [delete(false)]);
    pair.go_round();
    client.finish();
    let (round, report) = pair.ask();
    late.push(round.orders[0].clone());
    pair.first.wait_for(pair.steward.finish(round, vec![Ok(report)]));
    client.finish();
    assert!(matches!(client.replies()[..], [Reply::Removed(0)]));
    pair.call(&mut client, declare(durable("q", CLUSTERED)));
    pair.go_round();
    far.fill("q", "kept");

    late.into_iter().for_each(|orders| drop(pair.further.wait_for(pair.further.engine.obey(orders)).unwrap()));

    assert_eq!(far.drain("q"), ["kept"]);
}

#[test]
fn a_consumer_with_no_other_way_to_the_parts_has_their_messages_gathered_in_order() {
    let (mut pair, mut client, mut far) = Pair::with_queue("");
    far.fill("q", "a b c");
    let seen = far.fetch("q");
    far.settle(&seen, Outcome::Retry(Retry::Failed));
    client.consume(Consume { credit: Credit::Unlimited, ..spread(1, "") });
    pair.go_round();
    assert!(client.received().is_empty());

    client.ok(Command::Cancel { consumer: ConsumerId(1), requeue: true });
    client.consume(consume(2, "q", Credit::Unlimited));
    pair.go_round();

    let got: Vec<_> = client.received().iter().map(|it| (text(it), it.redelivered, it.attempts)).collect();
    assert_eq!(got, [("a".into(), true, 1), ("b".into(), false, 0), ("c".into(), false, 0)]);
    assert_eq!(pair.first.counts("q").totals.published, 3);
}

#[test]
fn no_crash_within_a_round_loses_or_doubles_a_message() {
    for (first, further, is_taken) in (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, bits & 4 > 0)) {
        let (mut pair, mut client, mut far) = Pair::with_queue("x-dead-letter-queue=dead");
        far.fill("q", "rejected a b");
        let held = far.fetch("q");
        far.settle(&held, Outcome::Reject);
        client.consume(consume(1, "q", Credit::Granted(0)));

        let (round, report) = pair.ask();
        assert_eq!(report.parcels.len(), 3);
        if is_taken {
            pair.first.wait_for(pair.steward.finish(round, vec![Ok(report)]));
        }
        pair = pair.crash(first, further);
        client = pair.first.client();

        (0..4).for_each(|_| pair.go_round());
        assert_eq!(pair.drain(&mut client, "q"), ["a", "b"], "{first} {further} {is_taken}");
        assert_eq!(client.drain("dead"), ["rejected"], "{first} {further} {is_taken}");
    }
}

#[test]
fn what_expires_in_a_part_goes_where_the_queues_policy_says() {
    let (mut pair, mut client, mut far) = Pair::with_queue("");
    let definition = arguments("message-ttl=1000 expiry-queue=expired");
    let policy = Policy { host: "/".into(), name: "p".into(), pattern: "^q$".into(), definition, ..Policy::default() };
    pair.first.engine.put_policy(&operator(), policy).unwrap();
    pair.go_round();
    far.send(with(transient("q", "late"), |it| it.extras_mut().time_to_live = Some(secs(5))));

    pair.further.advance(secs(10));
    pair.go_round();

    let letter = client.fetch("expired").message;
    let death = &letter.annotations().extras().history.as_ref().unwrap().deaths()[0];
    assert_eq!((&*death.queue, death.reason, death.time_to_live), ("q", DeathReason::Expired, Some(secs(5))));
}

#[test]
fn a_part_keeps_even_transient_messages_through_a_change_of_leader() {
    let (pair, _, mut far) = Pair::with_queue("");
    far.send(transient("q", "kept"));

    let mut pair = pair.crash(false, true);

    assert_eq!(pair.drain(&mut pair.first.client(), "q"), ["kept"]);
}

#[test]
fn an_operator_browses_and_moves_the_messages_of_a_deep_part() {
    let configure =
        |options: &mut crossdock_engine::Options| (options.is_further, options.memory_limit) = (true, 64 << 10);
    let mut pair = Pair::of(Fixture::new(), Fixture::on(Disk::for_paging(), configure));
    let (mut client, engine) = (pair.first.client(), pair.first.engine.clone());
    pair.call(&mut client, declare(durable("q", CLUSTERED)));
    pair.go_round();
    client.declare("other", "");
    pair.further.client().flood(0..600, |body| persistent("q", body));
    assert!(pair.further.counts("q").paged > 0);

    let acted = pair.wait_for(engine.act(&operator(), "/", "q", Choice::default(), Action::Move("other".into())));

    assert_eq!(acted.unwrap().done, 600);
    assert_eq!(numbers(client.drain("other")), Vec::from_iter(0..600));
}

#[test]
fn a_queue_that_is_no_longer_clustered_gets_its_messages_back_and_its_producers_are_told() {
    let mut pair = Pair::new();
    let engine = pair.first.engine.clone();
    engine.reconfigure(Vec::new(), vec![QueueRule::new("#".into(), &arguments(CLUSTERED)).unwrap()], usize::MAX);
    let mut client = pair.first.client();
    pair.call(&mut client, declare(durable("q", "")));
    assert!(matches!(pair.call(&mut client, locate("q")), Reply::Parts(parts) if parts.further == 1 && parts.may_send));
    pair.further.client().fill("q", "a");

    engine.reconfigure(Vec::new(), Vec::new(), usize::MAX);
    assert!(matches!(client.notices()[..], [EventKind::Relocated]));
    let mut pair = pair.crash(true, false);
    (0..2).for_each(|_| pair.go_round());

    assert_eq!(pair.further.counts("q").ready, 0);
    assert_eq!(pair.drain(&mut pair.first.client(), "q"), ["a"]);
}

#[test]
fn only_a_durable_queue_that_any_consumer_may_use_has_parts() {
    let mut pair = Pair::new();
    let mut client = pair.first.client();
    client.ok(declare(QueueSpec { durable: false, ..durable("transient", CLUSTERED) }));
    client.ok(declare(QueueSpec { auto_delete: true, ..durable("passing", CLUSTERED) }));
    client.declare("single", "x-clustered=true x-single-active-consumer=true");
    client.declare("plain", "");

    for queue in ["transient", "passing", "single", "plain", "missing"] {
        assert!(matches!(pair.call(&mut client, locate(queue)), Reply::Empty), "{queue}");
    }
    pair.go_round();
    assert_eq!(pair.further.engine.queues("/").unwrap().iter().filter(|it| !it.spec.generated_name).count(), 0);
}

#[test]
fn a_pause_and_an_active_consumer_hold_the_parts_back() {
    let (mut pair, mut client, mut far) = Pair::with_queue("");
    far.fill("q", "a");
    pair.first.engine.set_paused(&operator(), "/", "q", true).unwrap();
    pair.go_round();
    assert!(far.try_fetch("q", true).is_none());

    pair.first.engine.set_paused(&operator(), "/", "q", false).unwrap();
    client.consume(Consume { arguments: arguments("x-exclusive-consumer=true"), ..consume(1, "q", Credit::Unlimited) });
    pair.go_round();
    far.fill("q", "b");
    assert!(far.try_fetch("q", true).is_none());
    pair.go_round();
    assert_eq!(texts(&client.received()), ["a", "b"]);
}

#[test]
fn gathering_stops_at_the_limit_of_a_queue_that_refuses() {
    let (mut pair, mut client, mut far) = Pair::with_queue("x-max-length=2 x-overflow=reject-publish");
    client.fill("q", "a b");
    far.fill("q", "c d");
    client.consume(consume(1, "q", Credit::Granted(0)));

    pair.go_round();

    assert!(matches!(far.call(send(persistent("q", "e"))), Reply::Refused(_)));
}

#[test]
fn gathering_never_makes_a_queue_drop_its_head() {
    for limit in ["x-max-length=3", "x-max-length-bytes=7"] {
        let (mut pair, mut client, mut far) = Pair::with_queue(limit);
        client.fill("q", "aa bb");
        far.fill("q", "cc dd");
        let engine = pair.first.engine.clone();

        assert!(pair.wait_for(engine.snapshot()).is_err());

        assert_eq!(pair.drain(&mut client, "q"), ["aa", "bb", "cc", "dd"]);
    }
}

#[test]
fn a_recall_passes_a_send_that_waits_for_room() {
    let (_pair, _, mut far) = Pair::with_queue("x-max-length=1 x-overflow=block");
    far.fill("q", "a");
    far.consume(spread(1, ""));

    far.execute([send(persistent("q", "b")), grant(0, true)].map(unanswered));

    far.received();
    assert!(far.notices().iter().any(|notice| matches!(notice, EventKind::Drained(_))));
}

#[test]
fn a_purge_fails_while_a_part_is_out_of_reach_and_a_declaration_does_not() {
    let (mut pair, mut client, _) = Pair::with_queue("");
    let mut in_the_dark = |command| {
        client.pipeline(SESSION, [command]);
        let round = pair.first.wait_for(pair.steward.begin());
        pair.first.wait_for(pair.steward.finish(round, vec![Err("no leader".into())]));
        client.finish();
        client.replies().remove(0)
    };

    assert!(matches!(in_the_dark(declare(durable("q", CLUSTERED))), Reply::Queue { .. }));
    assert!(matches!(in_the_dark(locate("q")), Reply::Empty));
    let purge = in_the_dark(Command::PurgeQueue("q".into()));
    assert!(matches!(purge, Reply::Failed(error) if error.cause().contains("engine 1 is out of reach: no leader")));
}

#[test]
fn a_backup_gathers_the_parts_and_fails_rather_than_leave_a_message_out() {
    let (mut pair, _, mut far) = Pair::with_queue("");
    let engine = pair.first.engine.clone();
    far.fill("q", "held waiting");
    let held = far.fetch("q");
    assert!(pair.wait_for(engine.snapshot()).err().unwrap().to_string().contains("1 messages of queue 'q'"));

    far.settle(&held, Outcome::Release);

    let snapshot = pair.wait_for(engine.snapshot()).unwrap();
    assert_eq!(snapshot.holdings.objects.values().map(|it| it.messages.len()).sum::<u64>(), 2);
}

#[test]
fn a_consumer_without_credit_hears_once_of_each_thing_that_it_has_not_looked_at() {
    let (_pair, _, mut far) = Pair::with_queue("");
    far.consume(spread(1, "x-selector=kind='red'"));
    assert!(!is_starved(&mut far));
    far.send(message("", "q", "blue", "kind=blue"));
    assert!(is_starved(&mut far));
    far.send(message("", "q", "green", "kind=green"));
    assert!(!is_starved(&mut far));

    far.ok(grant(5, true));
    assert!(!is_starved(&mut far));

    far.send(message("", "q", "red", "kind=red"));
    assert!(is_starved(&mut far));
    far.ok(grant(1, false));
    assert_eq!(texts(&far.received()), ["red"]);
}
