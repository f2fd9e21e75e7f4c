use crossdock_engine::admin::{Acted, Action, Choice, QueueCounts};

use crate::fixture::*;

fn act(broker: &Fixture, queue: &str, selector: Option<&str>, action: Action) -> Acted {
    let choice = Choice { selector: selector.map(String::from), ..Choice::default() };
    broker.act(queue, choice, action)
}

fn browse(broker: &Fixture, queue: &str, offset: u64) -> Vec<String> {
    broker.browse(queue, Choice::default(), offset).iter().map(|it| body_of(&it.message)).collect()
}

#[test]
fn counts_are_current_and_every_message_is_in_just_one() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-redelivery-delay=60000");
    client.fill("q", "done delayed held");
    broker.advance(secs(5));
    client.fill("q", "ready");
    for outcome in [Outcome::Accept, Outcome::Retry(Retry::Failed)] {
        let delivery = client.fetch("q");
        client.settle(&delivery, outcome);
    }
    client.fetch("q");

    let QueueCounts { ready, delayed, unacknowledged, oldest_age, totals, .. } = broker.counts("q");
    assert_eq!((ready, delayed, unacknowledged, oldest_age), (1, 1, 1, Some(secs(5))));
    assert_eq!((totals.published, totals.delivered, totals.acknowledged), (4, 3, 1));
    assert_eq!(browse(&broker, "q", 0), ["ready", "delayed"]);
    assert_eq!(broker.engine.connections()[0].channels[0].unacknowledged, 1);
}

#[test]
fn a_long_queue_is_browsed_and_moved_in_order_and_the_move_outlives_a_crash() {
    let broker = Fixture::new();
    let mut client = broker.client();
    ["from", "to"].iter().for_each(|queue| client.declare(queue, ""));
    let numbered = |n: u32| with(message("", "from", &n.to_string(), &format!("n={n}")), |it| it.persistent = true);
    client.pipeline(SESSION, (0..3000).map(numbered).map(send));
    client.finish();
    assert_eq!(browse(&broker, "from", 2998), ["2998", "2999"]);

    assert_eq!(act(&broker, "from", Some("n >= 2"), Action::Move("to".into())).done, 2998);

    let broker = broker.crash_and_restart();
    assert_eq!(browse(&broker, "from", 0), ["0", "1"]);
    assert_eq!(browse(&broker, "to", 0), (2..3000).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_move_stops_at_a_full_queue_rather_than_push_its_messages_out() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("from", "");
    client.declare("to", "x-max-length=2");
    client.fill("to", "old");
    client.fill("from", "a b c");

    let Acted { done, skipped, cause } = act(&broker, "from", None, Action::Move("to".into()));
    assert_eq!((done, skipped), (1, 2));
    assert!(cause.unwrap().contains("full"));
    assert_eq!([client.drain("to"), client.drain("from")], [["old", "a"], ["b", "c"]]);
}

#[test]
fn a_replay_gives_each_dead_letter_fresh_attempts_in_its_own_queue_and_leaves_the_rest() {
    let broker = Fixture::new();
    let mut client = broker.client();
    for queue in ["one", "two"] {
        client.declare(queue, "x-max-delivery-attempts=1");
        client.fill(queue, queue);
        let delivery = client.fetch(queue);
        client.settle(&delivery, Outcome::Retry(Retry::Failed));
    }
    client.fill("DLQ", "stray");

    let Acted { done, skipped, .. } = act(&broker, "DLQ", None, Action::Replay);
    assert_eq!((done, skipped), (2, 1));
    let mut client = broker.crash_and_restart().client();
    for queue in ["one", "two"] {
        let delivery = client.fetch(queue);
        assert_eq!((text(&delivery).as_str(), delivery.attempts), (queue, 0));
    }
    assert_eq!(client.drain("DLQ"), ["stray"]);
}

#[test]
fn a_cancelled_message_never_comes() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.send(directed("q", "cancelled", "x-delay=1000"));
    assert_eq!(act(&broker, "amq.scheduled", None, Action::Delete).done, 1);
    client.send(directed("q", "kept", "x-delay=1000"));

    let broker = broker.crash_and_restart();
    broker.advance(secs(2));
    assert_eq!(broker.client().drain("q"), ["kept"]);
}

#[test]
fn a_paused_queue_takes_messages_and_gives_none_even_after_a_crash() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.consume(consume(1, "q", Credit::Unlimited));
    client.fill("q", "a");
    broker.engine.set_paused(&operator(), "/", "q", true).unwrap();
    client.fill("q", "b");
    assert!(client.received().is_empty());

    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    client.consume(consume(1, "q", Credit::Unlimited));
    assert!(client.received().is_empty() && client.try_fetch("q", true).is_none());
    broker.engine.set_paused(&operator(), "/", "q", false).unwrap();
    assert_eq!(texts(&client.received()), ["a", "b"]);
}
