//! Whatever a client can add to has a bound.

use crate::fixture::*;

/// Gives how many commands were taken before the first refusal, which must be for a limit.
fn taken_of(client: &mut Client, count: u32, command: impl Fn(u32) -> Command) -> u32 {
    client.execute((0..count).map(|number| Request { id: RequestId(number.into()), ..unanswered(command(number)) }));
    client.finish();
    let refusals = client.replies();
    assert!(refusals.iter().all(|it| matches!(it, Reply::Failed(error) if error.kind() == ErrorKind::LimitExceeded)));
    count - refusals.len() as u32
}

#[test]
fn a_connection_may_have_only_so_many_consumers() {
    let broker = Fixture::new();
    let mut client = broker.client();
    (0..100).for_each(|queue| client.declare(&queue.to_string(), ""));
    let start = |id: u32| Command::Consume(Box::new(consume(id, &(id % 100).to_string(), Credit::Unlimited)));
    assert_eq!(taken_of(&mut client, 100_002, start), 100_000);
    client.ok(Command::Cancel { consumer: ConsumerId(0), requeue: false });
    client.ok(start(100_000));

    client.call_on(SessionId(2), Command::Open(OnFailure::Continue));
    assert!(matches!(client.call_on(SessionId(2), start(0)), Reply::Failed(_)));
    client.ok(Command::Close);
    assert!(matches!(client.call_on(SessionId(2), start(0)), Reply::Done));
}

#[test]
fn a_virtual_host_may_have_only_so_many_exchanges() {
    let broker = Fixture::new();
    let mut client = broker.client();
    let spec = |number: u32| ExchangeSpec { durable: false, ..exchange(&number.to_string(), "fanout", "") };
    let declare = |number| Command::DeclareExchange(Box::new(spec(number)));
    assert_eq!(taken_of(&mut client, 100_002, declare), 100_000);
    client.ok(declare(0));
    client.ok(Command::DeleteExchange { name: "0".into(), if_unused: false });
    client.ok(declare(100_000));
}

#[test]
fn a_virtual_host_may_have_only_so_many_xa_branches() {
    let broker = Fixture::new();
    let mut client = broker.client();
    let xid = |number: u32| Xid { format: 1, global: number.to_le_bytes().into(), branch: Vec::new() };
    let start = |number| {
        let transaction = TransactionId(100 + number);
        Command::Xa(Box::new(Xa::Start { xid: xid(number), transaction, join: false, timeout: None }))
    };
    for number in 0..10_000 {
        client.ok(start(number));
        client.ok(Command::Xa(Box::new(Xa::End { xid: xid(number), failed: false })));
    }
    assert_eq!(client.failure(start(10_000)).kind(), ErrorKind::LimitExceeded);
    client.ok(Command::Xa(Box::new(Xa::Rollback(xid(0)))));
    client.ok(start(10_000));
}

#[test]
fn parts_of_xa_branches_that_are_never_ended_count_against_the_limit_on_transactions() {
    let broker = Fixture::with_options(|options| options.limits.max_message_size = 1 << 20);
    let mut client = broker.client();
    client.declare("q", "");
    let large = transient("q", &"x".repeat(1 << 20));
    assert_eq!(taken_of(&mut client, 255, |_| send_in_transaction(large.clone())), 255);
    let xid = |number: u32| Xid { format: 1, global: number.to_le_bytes().into(), branch: Vec::new() };
    let start = |number| {
        let transaction = TransactionId(100 + number);
        Command::Xa(Box::new(Xa::Start { xid: xid(number), transaction, join: false, timeout: None }))
    };
    let taken = taken_of(&mut client, 100, start);
    assert!((1..100).contains(&taken));
    client.ok(Command::Xa(Box::new(Xa::Rollback(xid(0)))));
    assert_eq!(client.failure(start(taken)).kind(), ErrorKind::LimitExceeded);
    client.ok(Command::Xa(Box::new(Xa::End { xid: xid(0), failed: true })));
    client.ok(start(taken));
}

#[test]
fn acknowledging_in_a_transaction_that_stays_open_does_not_bring_a_backlog_into_memory() {
    let broker = Fixture::paging(4 << 20);
    let (mut client, body) = (broker.client(), "x".repeat(20_000));
    client.declare("q", "");
    (0..500).for_each(|_| client.send(persistent("q", &body)));
    for _ in 0..500 {
        let delivery = client.fetch("q");
        client.ok(Command::Settle(Settle { transaction: Some(TX), ..settlement(&delivery, Outcome::Accept) }));
    }
    assert!(broker.engine.memory_used() < 4 << 20);
    client.ok(Command::Commit(TX));
    assert_eq!((broker.engine.memory_used(), broker.counts("q").unacknowledged), (0, 0));
}

/// With the store away, `turn` must soon leave the connection unread, until the store is back.
fn assert_held_up_by(broker: &Fixture, client: &mut Client, mut turn: impl FnMut(&mut Client)) {
    broker.disk.set_away(true);
    let is_held_up = |_| {
        turn(client);
        !client.connection.wants_requests()
    };
    assert!((0..1000).position(is_held_up).is_some_and(|turns| turns > 10));
    broker.disk.set_away(false);
    client.finish();
    assert!(client.connection.wants_requests());
}

#[test]
fn a_consumer_that_requeues_in_a_loop_waits_for_a_store_that_is_away() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    client.fill("q", &"job ".repeat(200));
    client.consume(consume(1, "q", Credit::Unlimited));
    assert_held_up_by(&broker, &mut client, |client| {
        let first = client.received().remove(0);
        client.execute([unanswered(Command::Settle(Settle {
            target: Target::All,
            ..settlement(&first, Outcome::Release)
        }))]);
    });
}

#[test]
fn a_client_that_binds_and_unbinds_without_waiting_waits_for_a_store_that_is_away() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    let binding = || binding("amq.direct", Bound::Queue("q".into()), "key", "");
    assert_held_up_by(&broker, &mut client, |client| {
        client.execute([Command::Bind(binding()), Command::Unbind(binding())].map(unanswered));
    });
}
