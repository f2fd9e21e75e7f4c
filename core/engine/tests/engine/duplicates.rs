use crate::fixture::*;

fn with_id(queue: &str, body: &str, id: &str) -> Message {
    directed(queue, body, &format!("x-deduplication-header={id}"))
}

#[test]
fn a_resend_is_confirmed_counted_and_not_stored_even_after_a_crash() {
    let broker = Fixture::new();
    let mut client = broker.client();
    ["q", "other"].into_iter().for_each(|queue| client.declare(queue, ""));
    client.send(with_id("q", "first", "1"));
    assert_eq!(client.drain("q"), ["first"]);

    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    [("q", "again", "1"), ("q", "second", "2"), ("other", "elsewhere", "1")]
        .into_iter()
        .for_each(|(queue, body, id)| client.send(with_id(queue, body, id)));
    assert!(matches!(client.call(declare(durable("q", ""))), Reply::Queue { duplicates: 1, .. }));
    assert_eq!([client.drain("q"), client.drain("other")], [["second"], ["elsewhere"]]);
}

#[test]
fn a_resend_is_not_confirmed_before_the_original_is_durable_and_a_lost_original_is_forgotten() {
    let broker = Fixture::new();
    let mut clients = [broker.client(), broker.client()];
    clients[0].declare("q", "");
    clients.iter_mut().for_each(|client| client.pipeline(SESSION, [send(with_id("q", "lost", "1"))]));
    assert!(clients[1].replies().is_empty());

    let broker = broker.crash_and_restart();
    broker.client().send(with_id("q", "kept", "1"));
    assert_eq!(broker.client().drain("q"), ["kept"]);
}

#[test]
fn the_window_forgets_its_oldest_ids_for_good() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-duplicate-window=2");
    ["a", "b", "c"].into_iter().for_each(|id| client.send(with_id("q", id, id)));
    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    ["c", "b", "a"].into_iter().for_each(|id| client.send(with_id("q", id, id)));
    assert_eq!(client.drain("q"), ["a", "b", "c", "a"]);
}

#[test]
fn a_refused_message_is_not_remembered_and_a_resend_needs_no_room() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-max-length=1 x-overflow=reject-publish");
    (0..2).for_each(|_| client.send(with_id("q", "a", "a")));
    assert!(matches!(client.call(send(with_id("q", "b", "b"))), Reply::Refused(_)));
    assert_eq!(client.drain("q"), ["a"]);
    ["a", "b"].into_iter().for_each(|id| client.send(with_id("q", id, id)));
    assert_eq!(client.drain("q"), ["b"]);
}

#[test]
fn a_dead_letter_that_returns_to_its_queue_is_no_duplicate() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-dead-letter-exchange=");
    client.send(with_id("q", "job", "1"));
    let delivery = client.fetch("q");
    client.settle(&delivery, Outcome::Reject);
    assert_eq!(client.drain("q"), ["job"]);
}
