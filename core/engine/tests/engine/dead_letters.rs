use crate::fixture::*;

const TO_DEAD: &str = "x-dead-letter-exchange= x-dead-letter-routing-key=dead";

fn with_dead_letters(broker: &Fixture, words: &str) -> Client {
    let mut client = broker.client();
    client.declare("dead", "");
    client.declare("q", &format!("{TO_DEAD} {words}"));
    client
}

fn living(body: &str, lifetime: u64) -> Message {
    with(persistent("q", body), |annotations| annotations.extras_mut().time_to_live = Some(secs(lifetime)))
}

fn deaths(delivery: &Delivery) -> Vec<(&str, &str, i64)> {
    let history = delivery.message.annotations().extras().history.as_ref().unwrap();
    history.deaths().iter().map(|death| (death.queue.as_str(), death.reason.as_str(), death.count)).collect()
}

#[test]
fn a_message_expires_wherever_it_sits_in_its_queue() {
    let broker = Fixture::new();
    let mut client = with_dead_letters(&broker, "");
    [("slow", 60), ("quick", 1), ("slower", 90)].into_iter().for_each(|(body, life)| client.send(living(body, life)));
    broker.advance(secs(1));
    assert_eq!(client.drain("dead"), ["quick"]);
    assert_eq!(client.drain("q"), ["slow", "slower"]);
}

#[test]
fn no_expired_message_is_delivered_however_many_there_are() {
    let broker = Fixture::new();
    let mut client = with_dead_letters(&broker, "");
    client.pipeline(SESSION, (0..5000).map(|_| send(living("stale", 1))));
    client.send(living("fresh", 60));
    broker.advance(secs(1));
    assert_eq!(client.drain("q"), ["fresh"]);
    assert_eq!(client.drain("dead").len(), 5000);
}

#[test]
fn a_lifetime_of_zero_reaches_only_a_waiting_consumer() {
    let broker = Fixture::new();
    let mut client = with_dead_letters(&broker, "x-message-ttl=0");
    client.fill("q", "missed");
    client.consume(consume(1, "q", Credit::Unlimited));
    client.fill("q", "caught");
    assert_eq!(texts(&client.received()), ["caught"]);
    assert_eq!(client.drain("dead"), ["missed"]);
}

#[test]
fn a_held_message_expires_when_it_comes_back() {
    let broker = Fixture::new();
    let mut client = with_dead_letters(&broker, "x-message-ttl=1000");
    client.fill("q", "late");
    let held = client.fetch("q");
    broker.advance(secs(2));
    assert!(client.drain("dead").is_empty());
    client.settle(&held, Outcome::Release);
    assert_eq!(deaths(&client.fetch("dead")), [("q", "expired", 1)]);
}

#[test]
fn a_retry_loop_counts_its_rounds() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", TO_DEAD);
    client.declare("dead", "x-message-ttl=1000 x-dead-letter-exchange= x-dead-letter-routing-key=q");
    client.fill("q", "job");
    for _ in 0..3 {
        let delivery = client.fetch("q");
        client.settle(&delivery, Outcome::Reject);
        broker.advance(secs(1));
    }
    assert_eq!(deaths(&client.fetch("q")), [("dead", "expired", 3), ("q", "rejected", 3)]);
}

#[test]
fn a_cycle_with_no_client_in_it_is_broken() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", &format!("{TO_DEAD} x-max-length=0"));
    client.declare("dead", "x-max-length=0 x-dead-letter-exchange= x-dead-letter-routing-key=q");
    client.fill("q", "round");
    assert_eq!(broker.engine.memory_used(), 0);
}

#[test]
fn a_message_over_its_delivery_limit_with_nowhere_named_goes_to_dlq() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-delivery-limit=1");
    client.fill("q", "poison");
    for _ in 0..2 {
        broker.client().fetch("q");
    }
    broker.sync();
    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    assert_eq!(deaths(&client.fetch("DLQ")), [("q", "delivery_limit", 1)]);
    assert!(client.drain("q").is_empty());
}

#[test]
fn a_crash_leaves_a_dead_letter_in_exactly_one_place() {
    for (synced, expected) in [(false, [1, 0]), (true, [0, 1])] {
        let broker = Fixture::new();
        let mut client = with_dead_letters(&broker, "");
        client.fill("q", "job");
        let delivery = client.fetch("q");
        client.pipeline(SESSION, [Command::Settle(settlement(&delivery, Outcome::Reject))]);
        if synced {
            broker.sync_once();
        }
        let broker = broker.crash_and_restart();
        assert_eq!(["q", "dead"].map(|queue| broker.client().drain(queue).len()), expected);
    }
}

#[test]
fn only_at_least_once_dead_letters_enter_a_full_queue() {
    for (strategy, kept) in [("at-most-once", 1), ("at-least-once", 2)] {
        let broker = Fixture::new();
        let mut client = broker.client();
        client.declare("dead", "x-max-length=1 x-overflow=reject-publish");
        client.declare("q", &format!("{TO_DEAD} x-max-length=0 x-dead-letter-strategy={strategy}"));
        client.fill("q", "a b");
        assert_eq!(client.drain("dead").len(), kept);
    }
}
