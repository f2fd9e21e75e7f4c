//! A disk that is nearly full, and a store that is away.

use crossdock_engine::Alarm;

use crate::fixture::*;

const LIMIT: usize = 1 << 20;

/// The queue `q` has a paged backlog of 2,000.
fn with_backlog() -> (Fixture, Client) {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "");
    client.flood(0..2000, |body| persistent("q", body));
    broker.advance(secs(2));
    (broker, client)
}

fn set_room(broker: &Fixture, bytes: i64) {
    broker.disk.set_room(bytes);
    broker.tick();
}

fn is_disk_full(reply: &Reply) -> bool {
    matches!(reply, Reply::Refused(error) if error.kind() == ErrorKind::DiskFull)
}

#[test]
fn a_full_disk_refuses_confirmed_sends_lets_consumers_drain_and_recovers() {
    let (broker, mut producer) = with_backlog();
    set_room(&broker, -1);
    assert_eq!(broker.engine.alarms(), [Alarm::Disk]);
    assert!(is_disk_full(&producer.call(send(persistent("q", "refused")))));
    assert!(matches!(producer.notices()[..], [EventKind::Blocked("low on disk")]));

    let mut consumer = broker.client();
    assert_eq!(numbers(consumer.drain("q")), Vec::from_iter(0..2000));
    consumer.send(transient("q", "transient"));
    assert!(consumer.notices().is_empty());

    set_room(&broker, 1 << 30);
    assert!(matches!(producer.notices()[..], [EventKind::Unblocked]));
    assert!(broker.engine.alarms().is_empty());
    producer.fill("q", "taken");
    assert_eq!(consumer.drain("q"), ["transient", "taken"]);
}

#[test]
fn a_full_disk_holds_unconfirmed_sends_until_there_is_room() {
    let broker = Fixture::paging(LIMIT);
    let mut producer = broker.client();
    producer.declare("q", "");
    set_room(&broker, -1);
    producer.execute([persistent("q", "a"), transient("q", "b")].map(send).map(unanswered));
    producer.finish();
    assert!(matches!(producer.notices()[..], [EventKind::Blocked("low on disk")]));
    assert!(!producer.connection.wants_requests());
    assert_eq!(broker.counts("q").ready, 0);

    set_room(&broker, 1 << 30);
    assert!(matches!(producer.notices()[..], [EventKind::Unblocked]));
    assert!(producer.replies().is_empty() && producer.connection.wants_requests());
    assert_eq!(producer.drain("q"), ["a", "b"]);
}

#[test]
fn a_burst_cannot_get_past_the_room_that_is_left() {
    let broker = Fixture::paging(LIMIT);
    let mut producer = broker.client();
    producer.declare("q", "");
    set_room(&broker, 10_000);
    producer.pipeline(SESSION, (0..100).map(|_| send(persistent("q", &"x".repeat(1000)))));
    producer.finish();
    let taken = producer.replies().iter().filter(|reply| !is_disk_full(reply)).count();
    assert!((1..10).contains(&taken), "{taken}");
    assert_eq!(producer.drain("q").len(), taken);
}

#[test]
fn a_full_disk_fails_a_commit_whole() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("q", "");
    [transient("q", "a"), persistent("q", "b")].into_iter().for_each(|it| client.ok(send_in_transaction(it)));
    set_room(&broker, -1);
    assert_eq!(client.failure(Command::Commit(TX)).kind(), ErrorKind::DiskFull);
    assert!(client.drain("q").is_empty());
}

#[test]
fn with_the_disk_full_transient_messages_block_at_the_memory_limit_until_they_can_be_paged() {
    let broker = Fixture::paging(LIMIT);
    let mut producer = broker.client();
    producer.declare("q", "");
    set_room(&broker, -1);
    producer.flood(0..1000, |body| transient("q", body));
    assert_eq!(broker.engine.alarms(), [Alarm::Memory, Alarm::Disk]);
    assert!(!producer.connection.wants_requests());

    set_room(&broker, 1 << 30);
    assert!(matches!(producer.notices()[..], [EventKind::Blocked(_), EventKind::Unblocked]));
    assert!(broker.engine.alarms().is_empty() && producer.connection.wants_requests());
    assert_eq!(numbers(producer.drain("q")), Vec::from_iter(0..1000));
}

#[test]
fn confirms_wait_while_the_store_is_away_and_each_message_is_stored_once() {
    let broker = Fixture::paging(LIMIT);
    let (mut producer, mut other) = (broker.client(), broker.client());
    ["q", "fast"].into_iter().for_each(|queue| producer.declare(queue, ""));
    broker.disk.set_away(true);
    for body in ["a", "b"] {
        producer.pipeline(SESSION, [send(persistent("q", body))]);
        broker.tick();
    }
    assert!(producer.replies().is_empty());
    assert_eq!(broker.engine.alarms(), [Alarm::Store("it is away".into())]);
    other.send(transient("fast", "unhindered"));
    assert_eq!(other.drain("fast"), ["unhindered"]);

    broker.disk.set_away(false);
    broker.sync();
    assert!(matches!(producer.replies()[..], [Reply::Done, Reply::Done]));
    assert!(broker.engine.alarms().is_empty());
    assert_eq!(broker.crash_and_restart().client().drain("q"), ["a", "b"]);
}

#[test]
fn a_consumer_waits_for_its_page_while_the_store_is_away() {
    let (broker, mut consumer) = with_backlog();
    broker.disk.set_away(true);
    consumer.consume(Consume { auto_accept: true, ..consume(1, "q", Credit::Unlimited) });
    broker.tick();
    assert!(consumer.received_in_the_end().is_empty());

    broker.disk.set_away(false);
    broker.tick();
    assert_eq!(numbers(texts(&consumer.received_in_the_end())), Vec::from_iter(0..2000));
}

#[test]
fn with_the_disk_and_memory_both_full_a_consumer_with_no_prefetch_limit_drains_everything() {
    let (broker, mut producer) = with_backlog();
    producer.flood(2000..10_000, |body| persistent("q", body));
    producer.declare("stuck", "");
    set_room(&broker, -1);
    producer.flood(0..1000, |body| transient("stuck", body));
    assert_eq!(broker.engine.alarms(), [Alarm::Memory, Alarm::Disk]);

    let (mut consumer, mut seen) = (broker.client(), Vec::new());
    consumer.consume(consume(1, "q", Credit::Unlimited));
    while let deliveries @ [.., last] = &consumer.received_in_the_end()[..] {
        seen.extend(texts(deliveries));
        consumer.ok(Command::Settle(Settle { target: Target::All, ..settlement(last, Outcome::Accept) }));
    }
    assert_eq!(numbers(seen), Vec::from_iter(0..10_000));
}

#[test]
fn expiry_that_would_write_waits_for_room_and_any_other_goes_on() {
    let broker = Fixture::paging(LIMIT);
    let mut client = broker.client();
    client.declare("kept", "x-message-ttl=10000 x-expiry-queue=expired");
    client.declare("dropped", "x-message-ttl=10000");
    ["kept", "dropped"].into_iter().for_each(|queue| client.flood(0..2000, |body| persistent(queue, body)));
    set_room(&broker, -1);

    broker.advance(secs(20));
    assert_eq!(["kept", "dropped"].map(|queue| broker.counts(queue).ready), [2000, 0]);
    assert!(broker.engine.memory_used() < LIMIT / 4);

    set_room(&broker, 1 << 30);
    broker.advance(secs(2));
    assert_eq!((broker.counts("kept").ready, numbers(client.drain("expired"))), (0, Vec::from_iter(0..2000)));
}

#[test]
fn while_the_store_is_away_spilled_messages_come_back_and_a_backup_is_refused() {
    let (broker, mut client) = with_backlog();
    client.declare("spilled", "");
    client.flood(0..2000, |body| transient("spilled", body));
    broker.disk.set_away(true);
    let mut waiting = broker.client();
    waiting.pipeline(SESSION, [send(persistent("q", "waits"))]);
    broker.tick();

    assert_eq!(numbers(client.drain("spilled")), Vec::from_iter(0..2000));
    assert!(broker.wait_for(broker.engine.snapshot()).is_err());
}
