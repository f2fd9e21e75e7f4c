//! Delayed redelivery, attempts, and the groups that must keep their order through them.

use std::time::Duration;

use proptest::prelude::*;

use crate::fixture::*;

const NACK: Outcome = Outcome::Retry(Retry::Returned);

/// How many seconds the one message of `q` stays away after each outcome.
fn delays(words: &str, outcomes: &[Outcome]) -> Vec<u64> {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", words);
    client.fill("q", "job");
    let mut held = client.fetch("q");
    let wait = |outcome: &Outcome| {
        client.settle(&held, *outcome);
        let mut seconds = 0;
        held = loop {
            match client.try_fetch("q", false) {
                Some(delivery) => break delivery,
                None => broker.advance(secs(1)),
            }
            seconds += 1;
        };
        seconds
    };
    outcomes.iter().map(wait).collect()
}

#[test]
fn the_delay_grows_by_its_multiplier_up_to_its_cap_and_a_release_has_none() {
    let words = "x-redelivery-delay=2000 x-redelivery-multiplier=2.5 x-max-redelivery-delay=20000";
    assert_eq!(delays(words, &[NACK, NACK, Outcome::Release, NACK, NACK]), [2, 5, 0, 13, 20]);
}

#[test]
fn jitter_spreads_the_delay_both_ways() {
    let delays = delays("x-redelivery-delay=20000 x-redelivery-jitter=0.5", &[NACK; 100]);
    assert!(delays.iter().all(|delay| (10..=30).contains(delay)));
    assert!(delays.iter().any(|delay| *delay < 18) && delays.iter().any(|delay| *delay > 22));
}

#[test]
fn rabbitmqs_delay_is_linear_and_depends_on_how_the_message_came_back() {
    let outcomes = [NACK, Outcome::Retry(Retry::Failed), Outcome::Release, NACK];
    for (kind, expected) in
        [("all", [2, 4, 4, 5]), ("failed", [2, 4, 0, 5]), ("returned", [2, 0, 4, 5]), ("disabled", [0; 4])]
    {
        let words = format!("x-delayed-retry-type={kind} x-delayed-retry-min=2000 x-delayed-retry-max=5000");
        assert_eq!(delays(&words, &outcomes), expected, "{kind}");
    }
}

#[test]
fn a_crash_keeps_the_delay_the_count_and_the_groups_order() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-redelivery-delay=30000");
    for body in ["a1", "a2", "b1"] {
        client.send(directed("q", body, &format!("JMSXGroupID={}", &body[..1])));
    }
    let first = client.fetch("q");
    client.settle(&first, NACK);

    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    broker.advance(secs(29));
    assert_eq!(client.drain("q"), ["b1"]);
    broker.advance(secs(1));
    let again = client.try_fetch("q", true).unwrap();
    assert_eq!((text(&again).as_str(), again.attempts), ("a1", 1));
    assert_eq!(client.drain("q"), ["a2"]);
}

#[test]
fn dead_letter_and_expiry_queues_are_separate_and_made_on_demand() {
    let broker = Fixture::new();
    let mut client = broker.client();
    let places = "x-dead-letter-queue=dead x-expiry-queue=expired";
    client.declare("q", &format!("{places} x-max-delivery-attempts=2 x-message-ttl=9000 x-redelivery-delay=5000"));
    client.fill("q", "poison");
    for _ in 0..2 {
        broker.client().fetch("q");
        broker.advance(secs(5));
    }
    client.fill("q", "expires-while-delayed");
    broker.advance(secs(8));
    broker.client().fetch("q");
    broker.advance(secs(1));
    assert_eq!([client.drain("dead"), client.drain("expired")], [["poison"], ["expires-while-delayed"]]);
}

#[test]
fn a_group_stays_with_its_consumer_until_it_is_ended_or_the_consumer_leaves() {
    let broker = Fixture::new();
    let (mut first, mut second, mut producer) = (broker.client(), broker.client(), broker.client());
    producer.declare("q", "");
    first.consume(Consume { auto_accept: true, ..consume(1, "q", Credit::Unlimited) });
    second.consume(consume(1, "q", Credit::Window(1)));
    for (body, more) in [("a1", ""), ("b1", ""), ("b2", ""), ("a2", "JMSXGroupSeq=-1"), ("b3", "")] {
        producer.send(directed("q", body, &format!("JMSXGroupID={} {more}", &body[..1])));
    }
    assert_eq!(
        (texts(&first.received()), texts(&second.received())),
        (vec!["a1".into(), "a2".into()], vec!["b1".into()])
    );

    first.ok(Command::SetPaused(true));
    producer.send(directed("q", "a3", "JMSXGroupID=a"));
    assert!(first.received().is_empty());
    assert_eq!(producer.drain("q"), ["a3"]);
    drop(second);
    first.ok(Command::SetPaused(false));
    assert_eq!(texts(&first.received()), ["b1", "b2", "b3"]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn every_group_is_accepted_once_and_in_order_whatever_its_consumers_do(
        delayed: bool,
        steps in prop::collection::vec((0..7_u8, 0..3_usize, 0..4_usize), 0..120),
    ) {
        let broker = Fixture::new();
        let mut producer = broker.client();
        producer.declare("q", if delayed { "x-redelivery-delay=1000" } else { "" });
        let worker = |index: usize| {
            let mut client = broker.client();
            let credit = Credit::Window(if delayed { 3 } else { 1 });
            let arguments = arguments(if index == 0 { "x-selector=JMSPriority=4" } else { "" });
            client.consume(Consume { arguments, ..consume(1, "q", credit) });
            client
        };
        let mut workers = [0, 1, 2].map(worker);
        let (mut sent, mut accepted) = ([0; 4], [0; 4]);
        let wind_down = (0..400).map(|round| (if round % 4 == 3 { 6 } else { 3 }, round % 4 % 3, 0));
        for (step, index, group) in steps.into_iter().chain(wind_down) {
            match step {
                0..=2 => {
                    let message = directed("q", &format!("{group} {}", sent[group]), &format!("JMSXGroupID={group}"));
                    producer.send(with(message, |annotations| annotations.priority = Some(3 + step)));
                    sent[group] += 1;
                }
                3 | 4 => for delivery in workers[index].received() {
                    workers[index].settle(&delivery, if step == 3 { Outcome::Accept } else { NACK });
                    let body: Vec<usize> = text(&delivery).split(' ').map(|word| word.parse().unwrap()).collect();
                    prop_assert_eq!(body[1], accepted[body[0]]);
                    accepted[body[0]] += usize::from(step == 3);
                },
                5 => workers[index] = worker(index),
                _ => broker.advance(Duration::from_secs(1)),
            }
        }
        prop_assert_eq!(accepted, sent);
        prop_assert_eq!(broker.engine.memory_used(), 0);
    }
}
