use crossdock_engine::QueueRule;

use crate::fixture::*;

fn with_rules(rules: &'static [(&str, &str)]) -> Fixture {
    let rule = |(pattern, words): &(&str, &str)| QueueRule::new((*pattern).into(), &arguments(words)).unwrap();
    Fixture::with_options(move |options| options.queue_rules = rules.iter().map(rule).collect())
}

#[test]
fn rules_merge_key_by_key_with_the_most_specific_last_and_a_queues_own_arguments_win() {
    let broker = with_rules(&[
        ("orders.eu", "x-max-length=1"),
        ("orders.*", "x-max-length=2"),
        ("orders.#", "x-max-length=3"),
        ("#", "x-max-length=4 x-overflow=drop-head"),
    ]);
    let mut client = broker.client();
    for (queue, own, kept) in [
        ("orders.eu", "", 1),
        ("orders.us", "", 2),
        ("orders", "", 3),
        ("misc", "", 4),
        ("orders.x", "x-max-length=5", 5),
    ] {
        client.declare(queue, own);
        client.fill(queue, "a b c d e f");
        assert_eq!(client.drain(queue).len(), kept, "{queue}");
    }
}

#[test]
fn a_limit_that_the_producer_did_not_ask_for_refuses_rather_than_drops() {
    let broker = with_rules(&[("#", "x-max-length-bytes=3")]);
    let mut client = broker.client();
    client.declare("q", "");
    client.fill("q", "abc");
    assert!(matches!(client.call(send(persistent("q", "d"))), Reply::Refused(_)));
}

#[test]
fn a_queues_own_dead_letter_exchange_beats_both_default_queues() {
    let broker = with_rules(&[("#", "x-dead-letter-queue=dead x-expiry-queue=expired")]);
    let mut client = broker.client();
    client.declare("work", "");
    client.declare("wait", "x-message-ttl=1000 x-dead-letter-exchange= x-dead-letter-routing-key=work");
    client.fill("wait", "job");
    broker.advance(secs(1));
    assert_eq!(client.drain("work"), ["job"]);
}

#[test]
fn a_rule_for_all_queues_does_not_empty_the_queues_that_it_names() {
    let broker = with_rules(&[("#", "x-message-ttl=1000 x-expiry-queue=expired")]);
    let mut client = broker.client();
    client.declare("q", "");
    client.fill("q", "old");
    (0..3).for_each(|_| broker.advance(secs(1)));
    assert_eq!(client.drain("expired"), ["old"]);
}

#[test]
fn a_queues_own_delay_is_not_disabled_by_a_rule() {
    let broker = with_rules(&[("#", "x-delayed-retry-type=disabled")]);
    let mut client = broker.client();
    client.declare("q", "x-redelivery-delay=1000");
    client.fill("q", "job");
    broker.client().fetch("q");
    assert!(client.drain("q").is_empty());
}
