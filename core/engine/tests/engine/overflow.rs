//! What a queue does at its length limit.

use crossdock_engine::admin::{Action, Choice};

use crate::fixture::*;

fn with_queue(broker: &Fixture, words: &str) -> Client {
    let mut client = broker.client();
    client.declare("q", words);
    client
}

/// Each leaves room for 2,000 of the messages that a flood makes.
const LIMITS: [&str; 2] = ["x-max-length=2000", "x-max-length-bytes=2000000"];

#[test]
fn reject_refuses_the_newest_and_counts_paged_messages() {
    for limit in LIMITS {
        let broker = Fixture::paging(1 << 20);
        let mut client = with_queue(&broker, &format!("{limit} x-overflow=reject"));
        client.flood(0..2000, |body| persistent("q", body));
        assert!(broker.counts("q").paged > 0);
        let reply = client.call(send(persistent("q", "x")));
        assert!(matches!(reply, Reply::Refused(it) if it.kind() == ErrorKind::QueueFull));
        assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..2000));
    }
}

#[test]
fn drop_oldest_dead_letters_a_head_that_is_paged() {
    for limit in LIMITS {
        let broker = Fixture::paging(1 << 20);
        let mut client = with_queue(&broker, &format!("{limit} x-overflow=drop-oldest x-dead-letter-queue=dead"));
        client.flood(0..3000, |body| persistent("q", body));
        assert!(broker.counts("q").paged > 0);
        assert_eq!(numbers(client.drain("dead")), Vec::from_iter(0..1000));
        assert_eq!(numbers(client.drain("q")), Vec::from_iter(1000..3000));
    }
}

#[test]
fn page_keeps_everything_and_only_so_much_in_memory() {
    for limit in ["x-max-length=400", "x-max-length-bytes=500000"] {
        let broker = Fixture::paging(64 << 20);
        let mut client = with_queue(&broker, &format!("{limit} x-overflow=page"));
        client.flood(0..5000, |body| transient("q", body));
        assert!(broker.counts("q").memory < 1 << 20, "{:?}", broker.counts("q"));
        assert_eq!(numbers(client.drain("q")), Vec::from_iter(0..5000));
    }
}

#[test]
fn page_takes_moved_messages_beyond_its_limit() {
    let broker = Fixture::paging(1 << 20);
    let mut client = with_queue(&broker, "x-max-length=1 x-overflow=page");
    client.declare("from", "");
    client.fill("from", "a b c");
    assert_eq!(broker.act("from", Choice::default(), Action::Move("q".into())).done, 3);
    assert_eq!(client.drain("q"), ["a", "b", "c"]);
}

#[test]
fn block_holds_the_producer_until_a_consumer_makes_room() {
    for limit in ["x-max-length=2", "x-max-length-bytes=2"] {
        let broker = Fixture::new();
        let (mut producer, mut consumer) = (with_queue(&broker, &format!("{limit} x-overflow=block")), broker.client());
        producer.pipeline(SESSION, ["a", "b", "c", "d"].map(|body| send(persistent("q", body))));
        producer.finish();
        assert!(matches!(producer.replies()[..], [Reply::Done, Reply::Done]));
        assert!(matches!(producer.notices()[..], [EventKind::Blocked("a queue is full")]));
        assert!(!producer.connection.wants_requests());

        assert_eq!(consumer.drain("q"), ["a", "b"]);
        producer.finish();
        assert!(matches!(producer.replies()[..], [Reply::Done, Reply::Done]));
        assert!(matches!(producer.notices()[..], [EventKind::Unblocked]));
        assert_eq!(consumer.drain("q"), ["c", "d"]);
    }
}

#[test]
fn block_refuses_a_message_that_could_never_fit() {
    let broker = Fixture::new();
    let mut client = with_queue(&broker, "x-max-length-bytes=3 x-overflow=block");
    assert!(matches!(client.call(send(transient("q", "four"))), Reply::Refused(_)));
}

#[test]
fn block_fails_a_commit_rather_than_hold_it() {
    let broker = Fixture::new();
    let mut client = with_queue(&broker, "x-max-length=1 x-overflow=block");
    ["a", "b"].into_iter().for_each(|body| client.ok(send_in_transaction(persistent("q", body))));
    assert_eq!(client.failure(Command::Commit(TX)).kind(), ErrorKind::QueueFull);
    assert!(client.drain("q").is_empty());
}

#[test]
fn deleting_the_queue_frees_its_blocked_producers() {
    let broker = Fixture::new();
    let mut producer = with_queue(&broker, "x-max-length=1 x-overflow=block");
    producer.pipeline(SESSION, ["a", "b"].map(|body| send(transient("q", body))));
    assert_eq!(producer.replies().len(), 1);
    broker.client().ok(Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    assert!(matches!(producer.replies()[..], [Reply::Returned(_)]));
}
