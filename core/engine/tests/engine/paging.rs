//! What leaves memory and when, and that a client who takes too little or too much cannot fill it.

use crossdock_engine::QueueRule;

use crate::fixture::*;

const LIMIT: usize = 1 << 20;

#[test]
fn a_stored_backlog_leaves_memory_whatever_the_limit() {
    let broker = Fixture::paging(usize::MAX);
    let mut client = broker.client();
    client.declare("q", "");
    client.flood(0..3000, |body| persistent("q", body));
    broker.advance(secs(2));
    assert!(broker.engine.memory_used() < 32 << 10);
    assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..3000));
}

#[test]
fn transient_messages_stay_in_memory_until_it_is_short() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "");
    client.flood(0..300, |body| transient("q", body));
    broker.advance(secs(2));
    assert_eq!(broker.counts("q").paged, 0);

    client.flood(300..5000, |body| transient("q", body));
    assert!(broker.engine.memory_used() <= LIMIT && client.notices().is_empty());
    assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..5000));
    assert_eq!((broker.engine.memory_used(), broker.disk.spool_files()), (0, 0));
}

#[test]
fn a_deep_queue_stays_under_the_limit_while_it_fills_and_while_it_drains() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "");
    for first in (0..20_000).step_by(100) {
        client.flood(
            first..first + 100,
            |body| if first % 300 == 0 { transient("q", body) } else { persistent("q", body) },
        );
    }
    client.consume(Consume { auto_accept: true, ..consume(1, "q", Credit::Granted(0)) });
    for first in (0..20_000).step_by(100) {
        client.ok(Command::Grant { consumer: ConsumerId(1), credit: 100, drain: false });
        assert_eq!(numbers(texts(&client.received_in_the_end())), Vec::from_iter(first..first + 100));
    }
    assert!(broker.most_memory_used() <= LIMIT && client.notices().is_empty());
    assert_eq!((broker.engine.memory_used(), broker.disk.spool_files()), (0, 0));
}

#[test]
fn a_queue_that_waits_for_a_page_holds_up_no_other() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    ["deep", "quick"].into_iter().for_each(|queue| client.declare(queue, ""));
    client.flood(0..3000, |body| persistent("deep", body));
    broker.advance(secs(2));

    // No pager runs from here on.
    let consumers = [(1, "deep"), (2, "quick")].map(|(id, queue)| consume(id, queue, Credit::Unlimited));
    client.pipeline(SESSION, consumers.map(|consume| Command::Consume(Box::new(consume))));
    client.pipeline(SESSION, [send(persistent("quick", "a")), send(persistent("deep", "b"))]);
    broker.sync_once();
    assert!(matches!(client.replies()[..], [Reply::Done, Reply::Done, Reply::Done, Reply::Done]));
    assert_eq!(texts(&client.received()), ["a"]);
}

#[test]
fn a_selector_finds_the_last_message_of_a_deep_queue_without_bringing_the_rest_back() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "");
    client.flood(0..3000, |body| persistent("q", body));
    client.flood(3000..6000, |body| transient("q", body));
    client.send(message("", "q", "needle", "k=1"));
    client.consume(Consume { arguments: arguments("x-selector=k>0"), ..consume(1, "q", Credit::Unlimited) });
    assert_eq!(texts(&client.received_in_the_end()), ["needle"]);
    assert!(broker.most_memory_used() <= LIMIT, "{}", broker.most_memory_used());
    assert!(broker.counts("q").paged > 5000, "{:?}", broker.counts("q"));
    assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..6000));
}

#[test]
fn a_paged_backlog_expires_in_order_and_in_bounded_memory() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "x-message-ttl=60000 x-dead-letter-queue=dead");
    client.flood(0..5000, |body| persistent("q", body));
    broker.advance(secs(59));
    assert_eq!(broker.counts("q").paged, 5000);

    broker.advance(secs(1));
    assert_eq!((broker.counts("q").ready, broker.counts("dead").ready), (0, 5000));
    assert!(broker.most_memory_used() <= LIMIT, "{}", broker.most_memory_used());
    assert_eq!(numbers(client.drain("dead")), Vec::from_iter(0..5000));
}

#[test]
fn a_lifetime_that_is_given_to_a_paged_backlog_brings_little_of_it_back_at_a_time() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "x-max-priority=3");
    let ranked = |body: &str| {
        with(persistent("q", body), |it| it.priority = Some((body.trim_end().parse::<u32>().unwrap() % 4) as u8))
    };
    client.flood(0..100, ranked);
    broker.advance(secs(30));
    client.flood(100..3000, ranked);
    let rule = QueueRule::new("q".into(), &arguments("x-message-ttl=30000")).unwrap();
    broker.engine.reconfigure(Vec::new(), vec![rule], LIMIT);
    broker.advance(secs(0));
    assert_eq!(broker.counts("q").ready, 2900);
    assert!(broker.most_memory_used() <= LIMIT, "{}", broker.most_memory_used());
}

#[test]
fn a_restart_leaves_a_backlog_in_its_pages() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "");
    client.flood(0..3000, |body| persistent("q", body));
    broker.advance(secs(2));

    let broker = broker.stop_and_restart([client]);
    let counts = broker.counts("q");
    assert_eq!((counts.ready, counts.paged, counts.memory), (3000, 3000, 0));
    assert_eq!(numbers(broker.client().drain("q")), Vec::from_iter(0..3000));
}

#[test]
fn paged_scheduled_messages_arrive_when_they_are_due_and_in_that_order() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "");
    let delay = |body: &str| 10_000 + 20 * body.trim_end().parse::<u32>().unwrap();
    client.flood((0..3000).map(|n| n * 7 % 3000), |body| directed("q", body, &format!("x-delay={}", delay(body))));
    broker.advance(secs(2));
    assert!(broker.engine.memory_used() < LIMIT / 8);

    broker.advance(secs(7));
    for second in 0..60 {
        broker.advance(secs(1));
        assert_eq!(broker.counts("q").ready, 50 * second + 1);
        assert!(broker.engine.memory_used() <= LIMIT);
    }
    broker.advance(secs(1));
    assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..3000));
}

#[test]
fn a_subscriber_that_never_reads_costs_bounded_memory_and_holds_nobody_up() {
    let broker = Fixture::paging(LIMIT);
    let (mut producer, mut stalled, mut lively) = (broker.client(), broker.client(), broker.client());
    for (client, queue) in [(&mut stalled, "stalled"), (&mut lively, "lively")] {
        client.ok(declare(QueueSpec { name: queue.into(), exclusive: true, ..QueueSpec::default() }));
        client.bind(queue, "amq.fanout", "", "");
        client.consume(Consume { auto_accept: true, ..consume(1, queue, Credit::Unlimited) });
    }
    for first in (0..6000).step_by(100) {
        producer.flood(first..first + 100, |body| message("amq.fanout", "", body, ""));
        assert_eq!(numbers(texts(&lively.received_in_the_end())), Vec::from_iter(first..first + 100));
        assert!(broker.engine.memory_used() <= LIMIT && producer.notices().is_empty());
    }
    assert_eq!(numbers(texts(&stalled.received_in_the_end())), Vec::from_iter(0..6000));
}

#[test]
fn a_consumer_that_never_acknowledges_keeps_no_backlog_in_memory_and_loses_none_of_it() {
    let broker = Fixture::paging(LIMIT);
    let (mut producer, mut hoarder) = (broker.client(), broker.client());
    producer.declare("q", "");
    let large = |n: u32| if n.is_multiple_of(2) { persistent } else { transient }("q", &format!("{n:<20000}"));
    (0..500).for_each(|n| producer.send(large(n)));
    hoarder.consume(consume(1, "q", Credit::Unlimited));
    assert_eq!(numbers(texts(&hoarder.received_in_the_end())), Vec::from_iter(0..500));
    assert!(broker.engine.memory_used() <= LIMIT, "{}", broker.engine.memory_used());
    producer.send(large(500));
    assert!(producer.notices().is_empty());

    drop(hoarder);
    broker.advance(secs(2));
    let bodies = producer.drain("q");
    assert!(bodies.iter().all(|body| body.len() == 20_000));
    assert_eq!(numbers(bodies), Vec::from_iter(0..=500));
    assert_eq!((broker.engine.memory_used(), broker.disk.spool_files()), (0, 0));
}

/// 40 MB that cannot be shed, for a limit of 16 MiB.
fn with_heavy_headers(arguments: &str) -> (Fixture, Client) {
    let broker = Fixture::paging(16 * LIMIT);
    let (mut client, headers) = (broker.client(), format!("note={}", "x".repeat(40_000)));
    client.declare("q", arguments);
    client.flood(0..1000, |body| with(message("", "q", body, &headers), |it| it.persistent = true));
    broker.advance(secs(2));
    (broker, client)
}

#[test]
fn a_consumer_that_hoards_what_cannot_be_shed_gets_more_only_as_it_acknowledges() {
    let (broker, mut hoarder) = with_heavy_headers("");
    let mut seen = Vec::new();
    hoarder.consume(consume(1, "q", Credit::Unlimited));
    while let deliveries @ [.., last] = &hoarder.received_in_the_end()[..] {
        assert!(deliveries.len() < 400 && broker.engine.alarms().is_empty(), "{}", deliveries.len());
        seen.extend(texts(deliveries));
        hoarder.ok(Command::Settle(Settle { target: Target::All, ..settlement(last, Outcome::Accept) }));
    }
    assert_eq!(numbers(seen), Vec::from_iter(0..1000));
}

#[test]
fn one_heavy_message_does_not_stall_a_consumer_that_holds_little() {
    let (broker, mut hoarder) = with_heavy_headers("");
    hoarder.consume(consume(1, "q", Credit::Unlimited));
    hoarder.received_in_the_end();
    let mut client = broker.client();
    client.declare("other", "");
    client.consume(consume(1, "other", Credit::Unlimited));

    client.flood(0..500, |body| transient("other", body));
    assert_eq!(client.received_in_the_end().len(), 500);
    client.send(message("", "other", "heavy", &format!("note={}", "x".repeat(40_000))));
    assert_eq!(client.received_in_the_end().len(), 1);
    client.flood(0..500, |body| transient("other", body));
    assert_eq!(client.received_in_the_end().len(), 500);
}

#[test]
fn a_consumer_that_fails_everything_is_held_back_until_the_delays_have_passed() {
    let (broker, mut client) = with_heavy_headers("x-redelivery-delay=60000 x-redelivery-jitter=0");
    while let Some(delivery) = client.try_fetch("q", false) {
        client.settle(&delivery, Outcome::Retry(Retry::Failed));
    }
    assert!(broker.counts("q").ready > 600 && broker.engine.alarms().is_empty());

    broker.advance(secs(62));
    assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..1000));
}

#[test]
fn messages_that_wait_to_be_redelivered_give_up_their_bodies() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "x-redelivery-delay=60000 x-redelivery-jitter=0");
    for n in 0..200 {
        client.send(transient("q", &format!("{n:<20000}")));
        let delivery = client.fetch("q");
        client.settle(&delivery, Outcome::Retry(Retry::Failed));
        assert!(broker.engine.memory_used() <= LIMIT);
    }
    broker.advance(secs(60));
    assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..200));
}

#[test]
fn deleting_a_paged_queue_leaves_nothing_and_fails_a_fetch_that_waits_for_a_page() {
    let broker = Fixture::paging(LIMIT);
    let (mut client, mut fetcher) = (broker.client(), broker.client());
    client.declare("q", "");
    client.flood(0..1000, |body| persistent("q", body));
    client.flood(1000..3000, |body| transient("q", body));
    broker.advance(secs(2));
    fetcher.pipeline(SESSION, [Command::Fetch { queue: "q".into(), auto_accept: true }]);
    assert!(fetcher.replies().is_empty());

    let deletion = client.call(Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    assert!(matches!(deletion, Reply::Removed(3000)));
    assert!(matches!(&fetcher.replies()[..], [Reply::Failed(error)] if error.kind() == ErrorKind::NotFound));
    assert_eq!((broker.engine.memory_used(), broker.disk.spool_files()), (0, 0));
}
