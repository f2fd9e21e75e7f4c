use crate::fixture::*;

#[test]
fn a_queue_gets_one_copy_however_many_ways_lead_to_it() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.ok(Command::DeclareExchange(Box::new(exchange("loop", "fanout", ""))));
    client.ok(Command::Bind(binding("amq.topic", Bound::Exchange("loop".into()), "#", "")));
    client.ok(Command::Bind(binding("loop", Bound::Exchange("amq.topic".into()), "", "")));
    for (source, key) in [("amq.topic", "a.*"), ("amq.topic", "#.b"), ("loop", "")] {
        client.bind("q", source, key, "");
    }
    client.send(message("amq.topic", "a.b", "once", ""));
    assert_eq!(client.drain("q"), ["once"]);
}

#[test]
fn copy_keys_reach_more_queues_and_do_not_stick_to_the_next_message() {
    let broker = Fixture::new();
    let mut client = broker.client();
    ["to", "cc", "bcc"].into_iter().for_each(|queue| client.declare(queue, ""));
    client.send(transient("to", "before"));
    client.send(with(transient("to", "copied"), |annotations| {
        annotations.extras_mut().copy_keys.push("cc".into());
        annotations.extras_mut().blind_copy_keys.push("bcc".into());
    }));
    client.send(transient("to", "after"));
    assert_eq!(client.drain("to"), ["before", "copied", "after"]);
    assert_eq!([client.drain("cc"), client.drain("bcc")], [["copied"], ["copied"]]);
}

#[test]
fn a_headers_exchange_looks_at_each_message() {
    let broker = Fixture::new();
    let mut client = broker.client();
    for mode in ["all", "any", "all-with-x"] {
        client.declare(mode, "");
        client.bind(mode, "amq.headers", "", &format!("x-match={mode} a=1 b=2 x-c=3"));
    }
    let sends = [("ab", "a=1\nb=2"), ("a", "a=1"), ("abc", "a=1\nb=2\nx-c=3"), ("c", "x-c=3")];
    client.pipeline(SESSION, sends.map(|(body, headers)| send(message("amq.headers", "", body, headers))));
    assert_eq!(client.drain("all"), ["ab", "abc"]);
    assert_eq!(client.drain("any"), ["ab", "a", "abc"]);
    assert_eq!(client.drain("all-with-x"), ["abc"]);

    let invalid = binding("amq.headers", Bound::Queue("all".into()), "", "x-match=most");
    assert_eq!(client.failure(Command::Bind(invalid)).kind(), ErrorKind::InvalidArgument);
}

#[test]
fn alternate_exchanges_are_followed_in_a_chain_but_not_round_a_loop() {
    let broker = Fixture::new();
    let mut client = broker.client();
    for (name, alternate) in [("a", "b"), ("b", "c"), ("c", "a")] {
        client.ok(Command::DeclareExchange(Box::new(exchange(
            name,
            "direct",
            &format!("alternate-exchange={alternate}"),
        ))));
    }
    client.declare("q", "");
    client.bind("q", "c", "known", "");
    client.send(message("a", "known", "rescued", ""));
    assert!(matches!(client.call(send(message("a", "unknown", "", ""))), Reply::Returned(_)));
    assert_eq!(client.drain("q"), ["rescued"]);
}

#[test]
fn a_remembered_route_follows_another_clients_changes() {
    let broker = Fixture::new();
    let (mut producer, mut other) = (broker.client(), broker.client());
    assert!(matches!(producer.call(send(transient("q", "early"))), Reply::Returned(_)));
    other.declare("q", "");
    producer.send(transient("q", "found"));
    assert_eq!(other.drain("q"), ["found"]);
    other.ok(Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    assert!(matches!(producer.call(send(transient("q", "late"))), Reply::Returned(_)));
}

#[test]
fn a_send_that_creates_its_queue_does_so_again_after_a_deletion() {
    let broker = Fixture::new();
    let (mut client, spec) = (broker.client(), std::sync::Arc::new(durable("q", "")));
    for body in ["first", "second"] {
        let (message, create) = (transient("q", body), Some(spec.clone()));
        client.ok(Command::Send(Send { message, mandatory: true, transaction: None, create, upload: None }));
        assert_eq!(client.drain("q"), [body]);
        client.ok(Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    }
}

#[test]
fn clients_cannot_send_to_an_internal_exchange_or_as_someone_else() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(Command::DeclareExchange(Box::new(ExchangeSpec { internal: true, ..exchange("inner", "fanout", "") })));
    assert_eq!(client.failure(send(message("inner", "", "", ""))).kind(), ErrorKind::AccessRefused);
    assert_eq!(client.failure(send(message("absent", "", "", ""))).kind(), ErrorKind::NotFound);
    let forged = with(transient("q", ""), |annotations| annotations.extras_mut().claimed_user = Some("root".into()));
    assert_eq!(client.failure(send(forged)).kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_producer_that_switches_between_places_sees_each_change_to_any_of_them() {
    let broker = Fixture::new();
    let (mut producer, mut operator) = (broker.client(), broker.client());
    ["a", "b"].into_iter().for_each(|queue| operator.declare(queue, ""));
    ["a", "b"].into_iter().for_each(|queue| operator.bind(queue, "amq.direct", queue, ""));
    let mut send_to_each =
        |body| ["a", "b"].into_iter().for_each(|key| producer.send(message("amq.direct", key, body, "")));
    send_to_each("1");
    send_to_each("2");
    operator.bind("b", "amq.direct", "a", "");
    send_to_each("3");
    assert_eq!(operator.drain("a"), ["1", "2", "3"]);
    assert_eq!(operator.drain("b"), ["1", "2", "3", "3"]);
    let exchanges = broker.engine.exchanges("/").unwrap();
    assert_eq!(exchanges.iter().find(|it| it.spec.name == "amq.direct").unwrap().published, 6);
}
