use crate::fixture::*;

/// Takes a message from `in`, and sends one to each of `left` and `right`, all uncommitted.
fn half_done_job(broker: &Fixture, right: &str) -> (Client, Delivery) {
    let mut client = broker.client();
    [("in", ""), ("left", "x-max-length=1 x-overflow=reject-publish"), ("right", right)]
        .into_iter()
        .for_each(|(queue, words)| client.declare(queue, words));
    client.fill("in", "job");
    let job = client.fetch("in");
    client.ok(Command::Settle(Settle { transaction: Some(TX), ..settlement(&job, Outcome::Accept) }));
    ["left", "right"].into_iter().for_each(|queue| client.ok(send_in_transaction(persistent(queue, "result"))));
    (client, job)
}

fn depths(broker: &Fixture) -> [usize; 3] {
    ["in", "left", "right"].map(|queue| broker.client().drain(queue).len())
}

#[test]
fn a_crash_keeps_all_of_a_commit_or_none() {
    for (synced, expected) in [(false, [1, 0, 0]), (true, [0, 1, 1])] {
        let broker = Fixture::new();
        let (mut client, _) = half_done_job(&broker, "");
        client.pipeline(SESSION, [Command::Commit(TX)]);
        assert!(client.replies().is_empty());
        if synced {
            broker.sync_once();
        }
        assert_eq!(depths(&broker.crash_and_restart()), expected);
    }
}

#[test]
fn one_full_queue_fails_the_whole_commit_and_leaves_no_room_taken() {
    let broker = Fixture::new();
    let (mut client, job) = half_done_job(&broker, "x-max-length=0 x-overflow=reject-publish");
    assert_eq!(client.failure(Command::Commit(TX)).kind(), ErrorKind::QueueFull);
    client.settle(&job, Outcome::Release);
    assert_eq!(depths(&broker), [1, 0, 0]);
    client.fill("left", "fits");
}

#[test]
fn a_rollback_leaves_deliveries_with_the_session() {
    let broker = Fixture::new();
    let (mut client, job) = half_done_job(&broker, "");
    client.ok(Command::Rollback(TX));
    client.ok(Command::Commit(TX));
    assert_eq!(depths(&broker), [0, 0, 0]);
    client.settle(&job, Outcome::Release);
    assert_eq!(depths(&broker), [1, 0, 0]);
}

#[test]
fn a_lost_connection_rolls_back() {
    let broker = Fixture::new();
    drop(half_done_job(&broker, ""));
    assert_eq!(depths(&broker), [1, 0, 0]);
}

#[test]
fn an_unroutable_message_is_returned_at_the_commit() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(send_in_transaction(transient("nowhere", "")));
    client.pipeline(SESSION, [Command::Commit(TX)]);
    client.finish();
    assert!(matches!(client.replies()[..], [Reply::Returned(_), Reply::Done]));
}

#[test]
fn a_transaction_cannot_grow_without_bound() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    let mut body = BodyBuilder::default();
    body.share(vec![0; 100 << 20].into());
    let large = Message::from_builder(Annotations::new("", "q"), &Lines, b"", body);
    (0..2).for_each(|_| client.ok(send_in_transaction(large.clone())));
    assert_eq!(client.failure(send_in_transaction(large.clone())).kind(), ErrorKind::LimitExceeded);
    client.ok(Command::Rollback(TX));
    client.ok(send_in_transaction(large));
}
