use crossdock_engine::admin::Policy;

use crate::fixture::*;

fn put(broker: &Fixture, name: &str, pattern: &str, priority: i64, words: &str) -> Vec<Name> {
    let (host, apply_to, definition) = ("/".into(), "all".into(), arguments(words));
    let policy = Policy { host, name: name.into(), pattern: pattern.into(), apply_to, priority, definition };
    let (_, ignored) = broker.engine.put_policy(&operator(), policy).unwrap();
    broker.advance(secs(0));
    ignored
}

#[test]
fn a_virtual_host_may_have_only_so_many_policies() {
    let broker = Fixture::new();
    let put = |number: u32| {
        let (host, name, apply_to) = ("/".into(), number.to_string().into(), "queues".into());
        let policy =
            Policy { host, name, pattern: "".into(), apply_to, priority: 0, definition: arguments("max-length=1") };
        broker.engine.put_policy(&operator(), policy).map(drop).map_err(|error| error.kind())
    };
    assert_eq!((0..10_000).try_for_each(put), Ok(()));
    assert_eq!([10_000, 0].map(put), [Err(ErrorKind::LimitExceeded), Ok(())]);
}

#[test]
fn a_policy_reaches_the_messages_that_already_wait() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("jobs", "");
    client.declare("dead", "");
    client.fill("jobs", "a b c");

    put(&broker, "p", "^jobs$", 0, "max-length=2 message-ttl=5000 dead-letter-exchange= dead-letter-routing-key=dead");
    assert_eq!(client.drain("dead"), ["a"]);
    broker.advance(secs(6));
    assert_eq!(client.drain("dead"), ["b", "c"]);
}

#[test]
fn only_the_policy_of_the_highest_priority_counts_until_it_is_deleted() {
    let broker = Fixture::new();
    put(&broker, "low", "", 1, "max-length=1");
    assert_eq!(put(&broker, "high", "^j", 2, "message-ttl=99000 ha-mode=all"), ["ha-mode"]);
    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    client.declare("jobs", "");
    client.fill("jobs", "a b");
    assert_eq!(broker.engine.queue("/", "jobs").unwrap().counts.ready, 2);

    broker.engine.delete_policy("/", "high").unwrap();
    assert_eq!(client.drain("jobs"), ["b"]);
}

#[test]
fn the_lower_of_a_queues_limit_and_its_policys_holds() {
    let broker = Fixture::new();
    let mut client = broker.client();
    put(&broker, "p", "", 0, "max-length=2");
    for (queue, own, kept) in [("tight", 1, 1), ("loose", 9, 2)] {
        client.declare(queue, &format!("x-max-length={own}"));
        client.fill(queue, "a b c");
        assert_eq!(client.drain(queue).len(), kept);
    }
}

#[test]
fn a_producer_that_is_already_sending_is_refused_once_a_policy_says_so() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("jobs", "");
    client.fill("jobs", "a");
    put(&broker, "p", "", 0, "max-length=1 overflow=reject-publish");
    assert!(matches!(client.call(send(persistent("jobs", "b"))), Reply::Refused(_)));
    assert_eq!(client.drain("jobs"), ["a"]);
}
