use crate::fixture::*;

const REQUEUE: Outcome = Outcome::Retry(Retry::Returned);

#[test]
fn a_lower_priority_consumer_gets_only_what_the_higher_has_no_room_for() {
    let broker = Fixture::new();
    let (mut low, mut high) = (broker.client(), broker.client());
    low.declare("q", "");
    low.consume(consume(1, "q", Credit::Unlimited));
    high.consume(Consume { arguments: arguments("x-priority=5"), ..consume(1, "q", Credit::Window(2)) });
    low.fill("q", "a b c");
    let held = high.received();
    high.settle(&held[0], Outcome::Accept);
    low.fill("q", "d");
    assert_eq!((texts(&held), texts(&high.received())), (vec!["a".into(), "b".into()], vec!["d".into()]));
    assert_eq!(texts(&low.received()), ["c"]);
}

#[test]
fn a_standby_takes_over_with_everything_in_order_and_only_what_was_seen_is_marked() {
    let broker = Fixture::new();
    let (mut active, mut standby) = (broker.client(), broker.client());
    active.declare("q", "x-single-active-consumer=true");
    active.consume(consume(1, "q", Credit::Window(3)));
    standby.consume(consume(1, "q", Credit::Unlimited));
    standby.fill("q", "a b");
    assert_eq!(texts(&active.received()), ["a", "b"]);
    standby.fill("q", "assigned ready");
    assert!(standby.received().is_empty());

    drop(active);
    let taken_over: Vec<_> = standby.received().iter().map(|each| (text(each), each.redelivered)).collect();
    assert_eq!(
        taken_over,
        [("a", true), ("b", true), ("assigned", false), ("ready", false)].map(|(a, b)| (a.into(), b))
    );
}

#[test]
fn a_consumer_that_takes_nothing_keeps_only_so_much_from_the_others() {
    let broker = Fixture::new();
    let (mut stalled, mut live) = (broker.client(), broker.client());
    stalled.declare("q", "");
    stalled.consume(consume(1, "q", Credit::Unlimited));
    live.consume(consume(1, "q", Credit::Unlimited));
    live.pipeline(SESSION, (0..10_000).map(|_| send(transient("q", ""))));
    assert!(live.received().len() > 8000);
}

#[test]
fn a_session_window_is_shared_in_turn_and_holds_nothing_back_from_others() {
    let broker = Fixture::new();
    let (mut client, mut other) = (broker.client(), broker.client());
    client.ok(Command::SetWindow(Some(1)));
    for (id, queue) in [(1, "a"), (2, "b")] {
        client.declare(queue, "");
        client.fill(queue, &format!("{queue}1 {queue}2 {queue}3"));
        client.consume(consume(id, queue, Credit::Unlimited));
    }
    for expected in ["a1", "b1", "a2"] {
        let received = client.received();
        assert_eq!(texts(&received), [expected]);
        client.settle(&received[0], Outcome::Accept);
    }
    assert_eq!(texts(&client.received()), ["b2"]);
    assert_eq!([other.drain("a"), other.drain("b")], [["a3"], ["b3"]]);
}

#[test]
fn a_paused_session_gets_nothing_until_it_resumes() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.consume(Consume { auto_accept: true, ..consume(1, "q", Credit::Unlimited) });
    client.ok(Command::SetPaused(true));
    client.fill("q", "a b");
    assert!(client.received().is_empty());
    client.ok(Command::SetPaused(false));
    assert_eq!(texts(&client.received()), ["a", "b"]);
}

#[test]
fn granted_credit_is_spent_once_and_a_drain_withdraws_the_rest() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.fill("q", "a b c");
    client.consume(consume(1, "q", Credit::Granted(1)));
    let first = client.received();
    client.settle(&first[0], Outcome::Accept);
    assert_eq!((texts(&first), client.received().len()), (vec!["a".into()], 0));

    client.ok(Command::Grant { consumer: ConsumerId(1), credit: 10, drain: true });
    assert_eq!(texts(&client.received()), ["b", "c"]);
    assert!(matches!(client.notices()[..], [EventKind::Drained(ConsumerId(1))]));
    client.fill("q", "d");
    assert!(client.received().is_empty());
}

#[test]
fn a_retry_counts_an_attempt_and_a_release_does_not() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.fill("q", "first second");
    for (outcome, attempts) in [(Outcome::Release, 0), (REQUEUE, 0), (Outcome::Release, 1), (Outcome::Accept, 1)] {
        let delivery = client.fetch("q");
        assert_eq!((text(&delivery).as_str(), delivery.attempts), ("first", attempts));
        client.settle(&delivery, outcome);
    }
}

#[test]
fn a_stale_acknowledgement_removes_nothing() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.fill("q", "job");
    let stale = client.fetch("q");
    client.settle(&stale, REQUEUE);
    let current = client.fetch("q");

    let accept = settlement(&stale, Outcome::Accept);
    assert_eq!(client.failure(Command::Settle(accept)).kind(), ErrorKind::UnknownDelivery);
    client.ok(Command::Settle(Settle { tolerate_late: true, ..accept }));
    client.settle(&current, REQUEUE);
    assert_eq!(client.drain("q"), ["job"]);
}

#[test]
fn a_cumulative_settlement_can_be_kept_to_one_consumer() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    (1..=2).for_each(|id| client.consume(consume(id, "q", Credit::Unlimited)));
    client.fill("q", "a b c d");
    let last = client.received().into_iter().find(|delivery| text(delivery) == "d").unwrap();
    let target = Target::Message(last.message.annotations().identity, None);
    client.ok(Command::Settle(Settle {
        target,
        reach: Reach::AndEarlierOfItsConsumer,
        ..settlement(&last, Outcome::Accept)
    }));
    drop(client);
    assert_eq!(broker.client().drain("q"), ["a", "c"]);
}

#[test]
fn deleting_a_queue_cancels_its_consumers_and_frees_its_memory() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.consume(consume(1, "q", Credit::Window(2)));
    client.fill("q", "held");
    let held = client.received();
    client.fill("q", "assigned ready");
    let deleted = client.call(Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    assert!(matches!(deleted, Reply::Removed(1)));
    assert!(matches!(client.notices()[..], [EventKind::Cancelled(ConsumerId(1))]));
    client.settle(&held[0], REQUEUE);
    assert_eq!(broker.engine.memory_used(), 0);
}

#[test]
fn a_message_without_a_priority_ranks_lowest_or_in_the_middle_by_the_kind_of_queue() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("plain", "");
    client.declare("amqp", "x-max-priority=9");
    client.ok(declare(QueueSpec { jms_priorities: true, ..durable("jms", "") }));
    for (queue, order) in [("plain", ["1", "none", "7"]), ("amqp", ["7", "1", "none"]), ("jms", ["7", "none", "1"])] {
        for body in ["1", "none", "7"] {
            client.send(with(transient(queue, body), |annotations| annotations.priority = body.parse().ok()));
        }
        assert_eq!(client.drain(queue), order);
    }
}

#[test]
fn what_a_closing_sessions_consumers_held_goes_back_in_one_order() {
    let broker = Fixture::new();
    let (mut leaver, mut survivor) = (broker.client(), broker.client());
    leaver.declare("q", "");
    (1..=2).for_each(|id| leaver.consume(consume(id, "q", Credit::Unlimited)));
    leaver.fill("q", "a b c d");
    assert_eq!(leaver.received().len(), 4);
    survivor.consume(consume(1, "q", Credit::Unlimited));
    drop(leaver);
    assert_eq!(texts(&survivor.received()), ["a", "b", "c", "d"]);
}

#[test]
fn nothing_is_set_aside_for_a_paused_session() {
    let broker = Fixture::new();
    let (mut paused, mut other) = (broker.client(), broker.client());
    paused.declare("q", "");
    paused.consume(consume(1, "q", Credit::Unlimited));
    paused.ok(Command::SetPaused(true));
    assert!(paused.received().is_empty());
    other.fill("q", "waits");
    assert_eq!(broker.engine.queue("/", "q").unwrap().counts.ready, 1);
    paused.ok(Command::SetPaused(false));
    assert_eq!(texts(&paused.received()), ["waits"]);
}

#[test]
fn a_connection_that_closes_as_a_queue_calls_has_nothing_to_deliver() {
    let broker = Fixture::new();
    let (mut leaving, mut producer) = (broker.client(), broker.client());
    leaving.declare("q", "");
    leaving.consume(consume(1, "q", Credit::Unlimited));
    producer.fill("q", "a");

    leaving.pipeline(SessionId::CONNECTION, [Command::Close]);
    leaving.poll(usize::MAX);

    assert!(leaving.connection.is_closed() && !leaving.connection.has_deliveries());
}

/// Starts a consumer, sends to it and cancels it.
fn visit(consume: Consume, body: &str, requeue: bool) -> [Request; 3] {
    let cancel = Command::Cancel { consumer: consume.consumer, requeue };
    [Command::Consume(Box::new(consume)), send(transient("q", body)), cancel].map(unanswered)
}

fn automatic() -> Consume {
    Consume { auto_accept: true, ..consume(1, "q", Credit::Unlimited) }
}

#[test]
fn only_a_requeueing_cancel_delivers_what_is_set_aside_and_only_to_an_automatic_consumer_that_reads() {
    let delivered = |consume: Consume, requeue, is_paused, budget| {
        let broker = Fixture::new();
        let mut client = broker.client();
        client.declare("q", "");
        client.fill("q", "earlier");
        client.ok(Command::SetPaused(is_paused));
        client.poll(budget);
        client.execute(visit(consume, "own", requeue));
        let delivered = texts(&client.received());
        assert_eq!([delivered.clone(), client.drain("q")].concat(), ["earlier", "own"]);
        !delivered.is_empty()
    };

    assert!(delivered(automatic(), true, false, 1));
    assert!(!delivered(automatic(), false, false, 1));
    assert!(!delivered(automatic(), true, true, 1));
    assert!(!delivered(automatic(), true, false, 0));
    assert!(!delivered(Consume { auto_accept: false, ..automatic() }, true, false, 1));
    assert!(!delivered(Consume { arguments: arguments("x-browse=true"), ..automatic() }, true, false, 1));
}

#[test]
fn the_cancellations_of_one_turn_deliver_only_so_much() {
    let broker = Fixture::new();
    let (mut client, body) = (broker.client(), "x".repeat(100_000));
    client.declare("q", "");
    client.poll(1);

    client.execute((0..100).flat_map(|_| visit(automatic(), &body, true)));

    let delivered = client.received().len();
    assert!((1..50).contains(&delivered), "{delivered}");
    assert_eq!(delivered + client.drain("q").len(), 100);
}
