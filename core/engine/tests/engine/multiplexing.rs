//! Many sessions on one connection, and many connections for one client.

use crossdock_engine::Peer;

use crate::fixture::*;

fn multiplexed(broker: &Fixture) -> Client {
    broker.log_in(broker.adopt(broker.engine.connect(Peer::default()).multiplexed()), "/", None, None).unwrap()
}

#[test]
fn a_blocked_send_holds_up_neither_its_neighbours_nor_the_settlement_that_frees_it() {
    let broker = Fixture::with_options(|options| options.memory_limit = 10_000);
    let mut client = multiplexed(&broker);
    client.declare("q", "");
    client.consume(consume(1, "q", Credit::Window(1)));
    client.fill("q", &"x".repeat(20_000));
    let large = client.received();

    client.pipeline(SESSION, [send(persistent("q", "waits"))]);
    client.finish();
    assert!(client.replies().is_empty() && client.connection.wants_requests());
    assert!(matches!(client.call_on(SessionId(2), Command::Open(OnFailure::Continue)), Reply::Done));

    client.execute([unanswered(Command::Settle(settlement(&large[0], Outcome::Accept)))]);
    client.finish();
    assert_eq!(texts(&client.received()), ["waits"]);
}

#[test]
fn a_connection_closes_without_waiting_for_memory() {
    let broker = Fixture::with_options(|options| options.memory_limit = 10_000);
    let mut client = multiplexed(&broker);
    client.declare("q", "");
    client.fill("q", &"x".repeat(20_000));
    client.pipeline(SESSION, [send(persistent("q", "never confirmed"))]);
    client.call_on(SessionId::CONNECTION, Command::Close);
    assert!(client.connection.is_closed());
    assert_eq!(broker.client().drain("q").len(), 1);
}

#[test]
fn connections_with_one_key_share_a_client_id_and_exclusive_queues_until_the_last_closes() {
    let broker = Fixture::new();
    let join = |key| broker.log_in(broker.connect(Peer::default()), "/", Some("ana"), Some(key));
    let (mut first, mut second) = (join(1).unwrap(), join(1).unwrap());
    assert!(join(2).is_err());
    first.ok(declare(QueueSpec { exclusive: true, ..durable("mine", "") }));
    first.fill("mine", "kept");
    drop(first);
    assert_eq!(second.drain("mine"), ["kept"]);
    drop(second);
    assert!(!join(2).unwrap().exists("mine"));
}

#[test]
fn a_settlement_that_passes_a_blocked_send_does_not_cover_an_earlier_one() {
    for answer in [Answer::Always, Answer::OnFailure] {
        let broker = Fixture::with_options(|options| options.memory_limit = 10_000);
        let (mut client, mut other) = (multiplexed(&broker), broker.client());
        client.declare("q", "");
        client.declare("ballast", "");
        client.fill("q", "kept done");
        client.consume(consume(1, "q", Credit::Granted(2)));
        let held = client.received();

        // The commit waits for the send before it, and by then memory has run out.
        client
            .pipeline(SESSION, [send(persistent("ballast", "")), Command::Commit(TX), send(persistent("ballast", ""))]);
        client.execute([Request { answer, ..unanswered(Command::Settle(settlement(&held[0], Outcome::Release))) }]);
        other.fill("ballast", &"x".repeat(20_000));
        client.finish();
        let all_earlier = Settle { reach: Reach::AndEarlierInSession, ..settlement(&held[1], Outcome::Accept) };
        client.execute([unanswered(Command::Settle(all_earlier))]);

        other.drain("ballast");
        client.finish();
        assert_eq!(other.drain("q"), ["kept"]);
    }
}

#[test]
fn nothing_succeeds_before_the_login() {
    let broker = Fixture::new();
    for command in [Command::Ping, Command::UpdateSecret(Secret(vec![]))] {
        let reply = broker.connect(Peer::default()).call_on(SessionId::CONNECTION, command);
        assert!(matches!(reply, Reply::Failed(_)));
    }
}
