use crate::fixture::*;

#[test]
fn nothing_is_confirmed_or_delivered_before_its_sync() {
    let broker = Fixture::new();
    let (mut producer, mut consumer) = (broker.client(), broker.client());
    producer.declare("q", "");
    consumer.consume(consume(1, "q", Credit::Unlimited));
    producer.pipeline(SESSION, [send(persistent("q", "stored")), send(transient("q", "behind it"))]);
    assert!(producer.replies().is_empty() && consumer.received().is_empty());

    broker.sync();
    assert!(matches!(producer.replies()[..], [Reply::Done, Reply::Done]));
    assert_eq!(texts(&consumer.received()), ["stored", "behind it"]);
}

#[test]
fn a_transient_message_needs_no_sync_except_on_a_quorum_queue() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("classic", "");
    client.declare("quorum", "x-queue-type=quorum");
    ["classic", "quorum"].into_iter().for_each(|queue| client.bind(queue, "amq.fanout", "", ""));
    client.pipeline(SESSION, [send(transient("classic", "quick")), send(message("amq.fanout", "", "both", ""))]);
    assert_eq!(client.replies().len(), 1);

    broker.sync();
    let broker = broker.crash_and_restart();
    assert!(broker.client().drain("classic").is_empty());
    assert_eq!(broker.client().drain("quorum"), ["both"]);
}

#[test]
fn a_declaration_waits_even_if_another_client_made_it_first() {
    let broker = Fixture::new();
    let mut clients = [broker.client(), broker.client()];
    clients.iter_mut().for_each(|client| client.pipeline(SESSION, [declare(durable("q", ""))]));
    assert!(clients.iter_mut().all(|client| client.replies().is_empty()));
    broker.sync();
    assert!(clients.iter_mut().all(|client| client.replies().len() == 1));
}

#[test]
fn a_client_sees_its_own_sends_even_from_another_session() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.pipeline(SessionId(2), [Command::Open(OnFailure::Halt), send(persistent("q", "mine"))]);
    assert_eq!(text(&client.fetch("q")), "mine");
}

#[test]
fn a_closing_connection_first_finishes_what_it_had_asked() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.pipeline(SESSION, [declare(durable("q", "")), declare(durable("r", "")), send(persistent("r", "last"))]);
    client.pipeline(SessionId::CONNECTION, [Command::Close]);
    assert!(!client.connection.is_closed());
    client.finish();
    assert!(client.connection.is_closed());
    assert_eq!(broker.crash_and_restart().client().drain("r"), ["last"]);
}

#[test]
fn a_restart_keeps_durable_topology_and_nothing_else() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(Command::DeclareExchange(Box::new(exchange("kept", "topic", ""))));
    client.ok(Command::DeclareExchange(Box::new(ExchangeSpec { durable: false, ..exchange("lost", "fanout", "") })));
    client.ok(declare(QueueSpec { durable: false, ..durable("brief", "") }));
    client.declare("q", "");
    client.fill("q", "of-the-old-queue");
    client.bind("q", "kept", "old", "");
    client.ok(Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    client.declare("q", "");
    client.bind("q", "kept", "new.*", "");
    client.bind("q", "lost", "", "");

    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    assert!(!client.exists("brief"));
    assert_eq!(client.failure(Command::InspectExchange("lost".into())).kind(), ErrorKind::NotFound);
    assert!(matches!(client.call(send(message("kept", "old", "", ""))), Reply::Returned(_)));
    client.send(message("kept", "new.1", "routed", ""));
    assert_eq!(client.drain("q"), ["routed"]);
}

#[test]
fn a_clean_stop_marks_only_what_was_held_and_costs_no_attempt() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(declare(QueueSpec { auto_delete: true, ..durable("q", "") }));
    client.fill("q", "held untouched");
    client.consume(consume(1, "q", Credit::Window(1)));
    assert_eq!(texts(&client.received()), ["held"]);

    let broker = broker.stop_and_restart([client]);
    let mut client = broker.client();
    let marks = [client.fetch("q"), client.fetch("q")].map(|delivery| (delivery.redelivered, delivery.attempts));
    assert_eq!(marks, [(true, 0), (false, 0)]);
}

#[test]
fn after_a_crash_a_message_stays_marked_and_keeps_its_attempts_and_its_expiry() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-message-ttl=10000");
    client.fill("q", "tried maybe-seen");
    let delivery = client.fetch("q");
    client.settle(&delivery, Outcome::Retry(Retry::Failed));
    broker.advance(secs(9));

    let broker = broker.crash_and_restart().stop_and_restart([]);
    let mut client = broker.client();
    let marks = [client.fetch("q"), client.fetch("q")].map(|delivery| (delivery.redelivered, delivery.attempts));
    assert_eq!(marks, [(true, 1), (true, 0)]);
    drop(client);
    broker.advance(secs(1));
    assert!(broker.client().drain("q").is_empty());
}

#[test]
fn a_purge_is_durable_and_spares_what_is_held() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.fill("q", "held purged");
    client.fetch("q");
    assert!(matches!(client.call(Command::PurgeQueue("q".into())), Reply::Removed(1)));
    assert_eq!(broker.crash_and_restart().client().drain("q"), ["held"]);
}

#[test]
fn neither_a_close_nor_a_transient_confirm_comes_before_its_messages_are_in_their_queue() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.execute([unanswered(send(persistent("q", "a")))]);
    client.pipeline(SESSION, [send(transient("q", "b"))]);
    assert!(client.replies().is_empty());
    client.finish();

    client.execute([unanswered(send(persistent("q", "c")))]);
    client.pipeline(SessionId::CONNECTION, [Command::Close]);
    assert!(!client.connection.is_closed());
}
