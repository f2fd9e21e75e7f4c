use crate::fixture::*;

#[test]
fn a_byte_limit_drops_the_oldest_until_the_rest_fit() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-max-length-bytes=6");
    client.fill("q", "aa bb cc dddd");
    assert_eq!(client.drain("q"), ["cc", "dddd"]);
}

#[test]
fn messages_still_in_the_log_count_against_a_refusing_queue() {
    let broker = Fixture::new();
    let (mut first, mut second) = (broker.client(), broker.client());
    first.declare("q", "x-max-length=1 x-overflow=reject-publish");
    first.pipeline(SESSION, [send(persistent("q", "in"))]);
    assert!(matches!(second.call(send(persistent("q", "out"))), Reply::Refused(_)));
    assert_eq!(second.drain("q"), ["in"]);
}

#[test]
fn a_burst_is_not_refused_while_a_consumer_keeps_up() {
    let broker = Fixture::new();
    let (mut producer, mut consumer) = (broker.client(), broker.client());
    producer.declare("q", "x-max-length=2 x-overflow=reject-publish");
    consumer.consume(consume(1, "q", Credit::Unlimited));
    producer.pipeline(SESSION, (0..20).map(|number| send(persistent("q", &number.to_string()))));
    producer.finish();
    assert!(producer.replies().iter().all(|reply| matches!(reply, Reply::Done)));
    assert_eq!(texts(&consumer.received()), (0..20).map(|number| number.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_refused_message_still_reaches_other_queues_and_the_dead_letter_exchange() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("dead", "");
    client.declare("roomy", "");
    client.declare("full", "x-max-length=0 x-overflow=reject-publish-dlx x-dead-letter-exchange=amq.direct");
    client.bind("dead", "amq.direct", "k", "");
    ["roomy", "full"].into_iter().for_each(|queue| client.bind(queue, "amq.fanout", "", ""));
    assert!(matches!(client.call(send(message("amq.fanout", "k", "job", ""))), Reply::Refused(_)));
    assert_eq!([client.drain("roomy"), client.drain("dead")], [["job"], ["job"]]);
}

#[test]
fn producers_are_blocked_at_the_memory_limit_until_consumers_make_room() {
    let broker = Fixture::with_options(|options| options.memory_limit = 10_000);
    let (mut producer, mut consumer) = (broker.client(), broker.client());
    producer.declare("q", "");
    producer.send(transient("q", &"x".repeat(20_000)));
    assert!(matches!(producer.notices()[..], [EventKind::Blocked(_)]));
    assert!(!producer.connection.wants_requests() && consumer.connection.wants_requests());

    assert_eq!(consumer.drain("q").len(), 1);
    assert!(matches!(producer.notices()[..], [EventKind::Unblocked]));
    assert!(producer.connection.wants_requests());
}

#[test]
fn a_producer_waits_when_it_is_far_ahead_of_the_disk() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    let large = persistent("q", &"x".repeat(1 << 20));
    client.pipeline(SESSION, (0..20).map(|_| send(large.clone())));
    assert!(!client.connection.wants_requests());
    client.finish();
    assert!(client.connection.wants_requests());
}

#[test]
fn messages_on_their_way_to_a_waiting_consumer_take_no_room() {
    let broker = Fixture::new();
    let mut consumer = broker.client();
    consumer.declare("q", "x-max-length=2 x-overflow=reject-publish");
    consumer.consume(consume(1, "q", Credit::Window(8)));
    let mut producers = [(); 10].map(|()| broker.client());
    producers.iter_mut().for_each(|producer| producer.pipeline(SESSION, [send(persistent("q", "job"))]));
    broker.sync();
    assert_eq!(consumer.received().len(), 8);
}

#[test]
fn routing_keys_count_against_the_memory_limit_and_have_a_limit_of_their_own() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    let copied = |count| with(transient("q", ""), |it| it.extras_mut().blind_copy_keys = vec!["k".into(); count]);
    client.send(copied(1000));
    assert!(broker.engine.memory_used() > 24_000);
    assert_eq!(client.failure(send(copied(1024))).kind(), ErrorKind::LimitExceeded);
}
