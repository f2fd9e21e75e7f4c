use crate::fixture::*;

fn xid() -> Xid {
    Xid { format: 1, global: b"order-7".to_vec(), branch: b"broker".to_vec() }
}

fn xa(command: Xa) -> Command {
    Command::Xa(Box::new(command))
}

fn start(join: bool) -> Command {
    xa(Xa::Start { xid: xid(), transaction: TX, join, timeout: Some(secs(60)) })
}

fn end() -> Command {
    xa(Xa::End { xid: xid(), failed: false })
}

fn commit(one_phase: bool) -> Command {
    xa(Xa::Commit { xid: xid(), one_phase })
}

/// Takes `job` from `in` and sends two results to `out`, in a branch that is still started.
fn working(broker: &Fixture, out: &str) -> Client {
    let mut client = broker.client();
    client.declare("in", "");
    client.declare("out", out);
    client.fill("in", "job");
    client.ok(start(false));
    let job = client.fetch("in");
    client.ok(Command::Settle(Settle { transaction: Some(TX), ..settlement(&job, Outcome::Accept) }));
    ["one", "two"].into_iter().for_each(|body| client.ok(send_in_transaction(persistent("out", body))));
    client
}

fn prepared(broker: &Fixture, out: &str) {
    let mut client = working(broker, out);
    client.ok(end());
    assert!(matches!(client.call(xa(Xa::Prepare(xid()))), Reply::Prepared { read_only: false }));
}

fn contents(broker: &Fixture) -> Vec<String> {
    ["in", "out"].into_iter().flat_map(|queue| broker.client().drain(queue)).collect()
}

fn in_doubt(broker: &Fixture) -> Vec<Xid> {
    let Reply::InDoubt(xids) = broker.client().call(xa(Xa::Recover)) else { panic!("no list") };
    xids
}

#[test]
fn a_prepared_branch_outlasts_its_time_and_any_crash_and_then_goes_either_way() {
    for (decision, expected) in [(commit(false), &["one", "two"][..]), (xa(Xa::Rollback(xid())), &["job"])] {
        let broker = Fixture::new();
        prepared(&broker, "");
        broker.advance(secs(3600));
        let broker = broker.crash_and_restart().stop_and_restart([]);
        assert_eq!(in_doubt(&broker), [xid()]);
        assert!(contents(&broker).is_empty());

        broker.client().ok(decision);
        let broker = broker.crash_and_restart();
        assert!(in_doubt(&broker).is_empty());
        assert_eq!(contents(&broker), expected);
        assert_eq!(broker.engine.memory_used(), 0);
    }
}

#[test]
fn neither_a_vote_nor_news_of_a_decision_comes_before_its_sync() {
    let broker = Fixture::new();
    let (mut first, mut second) = (working(&broker, ""), broker.client());
    first.pipeline(SESSION, [end(), xa(Xa::Prepare(xid()))]);
    assert_eq!(first.replies().len(), 1);
    first.finish();
    first.replies();
    [&mut first, &mut second].into_iter().for_each(|client| client.pipeline(SESSION, [commit(false)]));
    assert!(first.replies().is_empty() && second.replies().is_empty());
    assert_eq!(in_doubt(&broker.crash_and_restart()), [xid()]);
}

#[test]
fn a_branch_that_was_not_prepared_is_gone_after_a_crash() {
    let broker = Fixture::new();
    working(&broker, "").ok(end());
    let broker = broker.crash_and_restart();
    assert_eq!(broker.client().failure(xa(Xa::Prepare(xid()))).kind(), ErrorKind::NotFound);
    assert_eq!(contents(&broker), ["job"]);
}

#[test]
fn sessions_can_share_a_branch_and_a_third_can_commit_it_in_one_phase() {
    let broker = Fixture::new();
    let (mut first, mut second) = (working(&broker, ""), broker.client());
    assert_eq!(second.failure(start(false)).kind(), ErrorKind::Conflict);
    second.ok(start(true));
    second.ok(send_in_transaction(persistent("out", "three")));
    first.ok(end());
    for too_soon in [commit(true), commit(false), xa(Xa::Forget(xid()))] {
        assert_eq!(first.failure(too_soon).kind(), ErrorKind::OutOfOrder);
    }
    assert_eq!(second.failure(Command::Commit(TX)).kind(), ErrorKind::OutOfOrder);
    second.ok(end());
    drop((first, second));
    broker.client().ok(commit(true));
    assert_eq!(contents(&broker), ["one", "two", "three"]);
}

#[test]
fn a_time_out_or_a_lost_session_rolls_the_branch_back_and_says_so() {
    for (times_out, why) in [(true, "timed out"), (false, "lost")] {
        let broker = Fixture::new();
        let mut client = working(&broker, "");
        if times_out {
            client.ok(end());
            broker.advance(secs(60));
        }
        drop(client);
        let mut client = broker.client();
        assert_eq!(client.fetch("in").attempts, 1);
        let error = client.failure(xa(Xa::Prepare(xid())));
        assert!(error.kind() == ErrorKind::RolledBack && error.cause().contains(why), "{error}");
        assert!(client.drain("out").is_empty());
    }
}

#[test]
fn a_session_that_overstays_the_time_out_loses_its_part_too() {
    let broker = Fixture::new();
    let mut client = working(&broker, "");
    broker.advance(secs(60));
    assert_eq!(client.failure(end()).kind(), ErrorKind::RolledBack);
    client.ok(xa(Xa::Forget(xid())));
    assert_eq!(contents(&broker), ["job"]);
}

#[test]
fn a_vote_to_commit_keeps_room_for_the_messages_and_without_room_there_is_none() {
    let broker = Fixture::new();
    prepared(&broker, "x-max-length=2 x-overflow=reject-publish");
    let broker = broker.crash_and_restart();
    assert!(matches!(broker.client().call(send(persistent("out", "late"))), Reply::Refused(_)));

    let broker = Fixture::new();
    let mut client = working(&broker, "x-max-length=1 x-overflow=reject-publish");
    client.ok(end());
    assert_eq!(client.failure(xa(Xa::Prepare(xid()))).kind(), ErrorKind::RolledBack);
    assert_eq!(contents(&broker), ["job"]);
}

#[test]
fn ending_a_branch_gives_its_consumer_credit_and_an_empty_one_is_read_only() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(start(false));
    client.ok(end());
    assert!(matches!(client.call(xa(Xa::Prepare(xid()))), Reply::Prepared { read_only: true }));

    client.declare("q", "");
    client.fill("q", "a b");
    client.consume(consume(1, "q", Credit::Window(1)));
    client.ok(start(false));
    let first = client.received();
    client.ok(Command::Settle(Settle { transaction: Some(TX), ..settlement(&first[0], Outcome::Accept) }));
    client.ok(end());
    assert_eq!(texts(&client.received()), ["b"]);
}

#[test]
fn a_prepared_branch_keeps_its_room_in_a_queue_that_a_restart_has_filled() {
    for (decision, left) in [(commit(false), 2), (xa(Xa::Rollback(xid())), 0)] {
        let (broker, limit) = (Fixture::new(), "x-max-length=2 x-overflow=reject-publish");
        let mut holder = broker.client();
        holder.declare("out", limit);
        for body in ["held", "too"] {
            holder.fill("out", body);
            holder.fetch("out");
        }
        prepared(&broker, limit);

        let broker = broker.crash_and_restart();
        let mut client = broker.client();
        assert_eq!(client.drain("out"), ["held", "too"]);
        assert!(matches!(client.call(send(persistent("out", "promised"))), Reply::Refused(_)));
        client.ok(decision);
        assert_eq!(client.drain("out").len(), left);
        client.fill("out", "room");
        client.fill("out", "again");
        assert!(matches!(client.call(send(persistent("out", "full"))), Reply::Refused(_)));
    }
}
