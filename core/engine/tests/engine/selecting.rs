//! Selectors, browsers, no-local, and consumers of several queues.

use crate::fixture::*;

fn asking(id: u32, queue: &str, credit: Credit, name: &str, value: impl Into<Value>) -> Consume {
    Consume { arguments: [(name, value.into())].into_iter().collect(), ..consume(id, queue, credit) }
}

fn selecting(queue: &str, selector: &str) -> Consume {
    asking(1, queue, Credit::Unlimited, "x-selector", selector)
}

fn numbered(queue: &str, number: u32) -> Command {
    send(message("", queue, &number.to_string(), &format!("n={number}")))
}

#[test]
fn a_selector_finds_its_messages_behind_a_long_backlog_and_leaves_the_rest_in_order() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.pipeline(SESSION, (0..10_000).map(|number| numbered("q", number)));
    client.consume(selecting("q", "n IN ('1', '9998') OR n = 5000"));
    broker.advance(secs(0));
    assert_eq!(texts(&client.received()), ["1", "5000", "9998"]);
    assert_eq!(client.drain("q")[..3], ["0", "2", "3"]);
}

#[test]
fn a_message_that_comes_back_is_offered_to_a_selector_that_had_gone_past_its_place() {
    for count in [1, 100, 3000] {
        let broker = Fixture::new();
        let (mut first, mut picky) = (broker.client(), broker.client());
        first.declare("q", "");
        first.consume(consume(1, "q", Credit::Window(count)));
        first.pipeline(SESSION, (0..=count).map(|number| numbered("q", number)));
        assert_eq!(first.received().len(), count as usize);
        picky.consume(selecting("q", "JMSRedelivered"));
        assert!(picky.received().is_empty());

        drop(first);
        assert_eq!(texts(&picky.received()), (0..count).map(|number| number.to_string()).collect::<Vec<_>>());
    }
}

#[test]
fn a_selector_on_a_binding_keeps_messages_out_of_the_queue_even_after_a_crash() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.bind("q", "amq.topic", "#", "x-selector=JMSPriority>4");
    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    let ranked =
        |priority: u8| with(message("amq.topic", "k", &priority.to_string(), ""), |it| it.priority = Some(priority));
    client.pipeline(SESSION, [1, 7, 2, 9].map(|priority| send(ranked(priority))));
    assert_eq!(client.drain("q"), ["7", "9"]);
}

#[test]
fn an_invalid_selector_is_refused_with_its_position() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    let on_consumer = Command::Consume(Box::new(selecting("q", "a=)")));
    for command in [on_consumer, Command::Bind(binding("amq.topic", Bound::Queue("q".into()), "", "x-selector=a=)"))] {
        let error = client.failure(command);
        assert!(error.cause().contains("position 3"), "{error}");
    }
}

#[test]
fn a_browser_sees_what_was_there_within_its_credit_and_changes_nothing() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(declare(QueueSpec { auto_delete: true, ..durable("q", "x-max-delivery-attempts=1") }));
    client.fill("q", "a b c");
    client.consume(asking(1, "q", Credit::Window(2), "x-browse", true));
    client.fill("q", "late");
    let first = client.received();
    assert_eq!(texts(&first), ["a", "b"]);
    client.settle(&first[0], Outcome::Accept);
    client.settle(&first[1], Outcome::Retry(Retry::Failed));
    assert_eq!(texts(&client.received()), ["c"]);
    assert!(matches!(client.notices()[..], [EventKind::BrowseEnded(ConsumerId(1))]));

    drop(client);
    let mut client = broker.client();
    assert!(!client.fetch("q").redelivered);
    assert_eq!(client.drain("q"), ["b", "c", "late"]);
}

#[test]
fn a_wildcard_consumer_shares_one_window_over_present_and_future_queues() {
    let broker = Fixture::new();
    let (mut client, mut other) = (broker.client(), broker.client());
    other.ok(declare(QueueSpec { exclusive: true, ..durable("jobs.private", "") }));
    for queue in ["jobs.old", "jobs.too.deep"] {
        other.declare(queue, "");
        other.fill(queue, "old1 old2");
    }
    other.fill("jobs.private", "secret");
    client.consume(asking(1, "jobs.*", Credit::Window(1), "x-wildcard", true));
    other.declare("jobs.new", "");
    other.fill("jobs.new", "new1 new2");

    let mut seen = Vec::new();
    while let [delivery] = &client.received()[..] {
        seen.push(text(delivery));
        client.settle(delivery, Outcome::Accept);
    }
    assert_eq!(seen, ["old1", "new1", "old2", "new2"]);
    other.ok(Command::DeleteQueue { name: "jobs.old".into(), if_unused: false, if_empty: false });
    assert!(client.notices().is_empty());
    assert_eq!(
        client.failure(Command::Consume(Box::new(consume(2, "jobs.*", Credit::Unlimited)))).kind(),
        ErrorKind::NotFound
    );
}

#[test]
fn a_consumer_of_several_queues_spends_one_grant_and_ends_with_the_last_of_them() {
    let broker = Fixture::new();
    let mut client = broker.client();
    for queue in ["a", "b"] {
        client.declare(queue, "");
        client.fill(queue, queue);
    }
    client.consume(asking(1, "a", Credit::Granted(1), "x-also-from", Value::List(vec!["b".into()])));
    assert_eq!(texts(&client.received()), ["a"]);
    client.ok(Command::Grant { consumer: ConsumerId(1), credit: 5, drain: true });
    assert_eq!(texts(&client.received()), ["b"]);
    assert!(matches!(client.notices()[..], [EventKind::Drained(_)]));
    for (queue, notices) in [("a", 0), ("b", 1)] {
        client.ok(Command::DeleteQueue { name: queue.into(), if_unused: false, if_empty: false });
        assert_eq!(client.notices().len(), notices);
    }
}

#[test]
fn an_exclusive_consumer_shuts_others_out_and_its_standbys_follow_in_order() {
    let broker = Fixture::new();
    let mut clients = [(); 4].map(|()| broker.client()).into_iter().collect::<Vec<_>>();
    let mut plain = clients.remove(0);
    plain.declare("q", "");
    plain.consume(consume(1, "q", Credit::Unlimited));
    clients.iter_mut().for_each(|it| it.consume(asking(1, "q", Credit::Unlimited, "x-exclusive-consumer", true)));
    plain.fill("q", "a b");
    while !clients.is_empty() {
        assert!(plain.received().is_empty());
        assert_eq!(texts(&clients.remove(0).received()), ["a", "b"]);
    }
    assert_eq!(texts(&plain.received()), ["a", "b"]);
}

#[test]
fn a_no_local_consumer_leaves_its_own_messages_to_others() {
    let broker = Fixture::new();
    let (mut me, mut other) = (broker.client(), broker.client());
    me.declare("q", "");
    me.consume(asking(1, "q", Credit::Unlimited, "x-no-local", true));
    me.fill("q", "mine");
    other.fill("q", "theirs");
    assert_eq!((texts(&me.received()), other.drain("q")), (vec!["theirs".into()], vec!["mine".into()]));
}

#[test]
fn an_exclusive_consumer_takes_over_a_group_that_another_was_in_the_middle_of() {
    let broker = Fixture::new();
    let (mut old, mut exclusive) = (broker.client(), broker.client());
    old.declare("q", "");
    old.consume(Consume { auto_accept: true, ..consume(1, "q", Credit::Unlimited) });
    exclusive.send(directed("q", "assigned", "JMSXGroupID=a"));
    exclusive.consume(asking(1, "q", Credit::Unlimited, "x-exclusive-consumer", true));
    exclusive.send(directed("q", "next", "JMSXGroupID=a"));
    assert_eq!([texts(&old.received()), texts(&exclusive.received())], [["assigned"], ["next"]]);
}

#[test]
fn a_costly_selector_looks_at_little_in_one_turn() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.pipeline(SESSION, (0..50).map(|_| send(message("", "q", "", &format!("h={}", "a".repeat(8000))))));
    client.pipeline(SESSION, [Command::Consume(Box::new(selecting("q", &format!("h <> '{}'", "b".repeat(8000)))))]);
    assert!(matches!(client.call(declare(durable("q", ""))), Reply::Queue { ready: 45.., .. }));
    broker.advance(secs(0));
    assert_eq!(client.received().len(), 50);
}

#[test]
fn a_passing_wildcard_does_not_set_off_auto_delete() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(declare(QueueSpec { auto_delete: true, ..durable("jobs.new", "") }));
    client.consume(asking(1, "jobs.*", Credit::Unlimited, "x-wildcard", true));
    drop(client);
    assert!(broker.client().exists("jobs.new"));
}
