//! XA branches.

use std::time::Duration;

use crossdock_client::{ErrorKind, Mode, Vote, Xid};

use crate::fixture::{Transport, counted, counts, failure, next, ready, send, until};

over_every_transport! {
    a_branch_is_prepared_by_one_session_and_decided_by_another,
    a_branch_may_be_joined_and_committed_in_one_phase,
    a_branch_that_fails_or_times_out_is_rolled_back,
}

pub(crate) fn xid(name: &str) -> Xid {
    Xid::new(1, name, "branch").unwrap()
}

async fn a_branch_is_prepared_by_one_session_and_decided_by_another(transport: Transport) {
    let broker = transport.start().await;
    let (worker, manager) =
        (broker.client().await.xa_session().await.unwrap(), broker.client().await.xa_session().await.unwrap());
    send(&manager, "in", &["kept", "undone"]).await;
    let mut consumer = worker.consumer("in").prefetch(1).await.unwrap();

    for branch in [xid("kept"), xid("undone")] {
        worker.start(&branch).await.unwrap();
        worker.send("out", next(&mut consumer).await.message().clone()).await.unwrap();
        worker.end(&branch).await.unwrap();
        assert_eq!(worker.prepare(&branch).await.unwrap(), Vote::Prepared);
    }
    worker.client().close().await.unwrap();

    let mut in_doubt = manager.recover().await.unwrap();
    in_doubt.sort();
    assert_eq!(in_doubt, [xid("kept"), xid("undone")]);
    assert_eq!((ready(&manager, "in").await, ready(&manager, "out").await), (0, 0));
    assert_eq!(failure(manager.start(&xid("kept")).await).0, ErrorKind::Conflict);
    manager.commit(&xid("kept")).await.unwrap();
    manager.rollback(&xid("undone")).await.unwrap();

    assert_eq!(ready(&manager, "out").await, 1);
    assert_eq!(counted(&mut manager.consumer("in").await.unwrap(), 1).await, counts(&[("undone", 2)]));
    assert_eq!(failure(manager.commit(&xid("kept")).await).0, ErrorKind::NotFound);
}

async fn a_branch_may_be_joined_and_committed_in_one_phase(transport: Transport) {
    let broker = transport.start().await;
    let (client, branch, idle) = (broker.client().await, xid("shared"), xid("idle"));
    let (first, second) = (client.xa_session().await.unwrap(), client.xa_session().await.unwrap());

    first.start(&branch).await.unwrap();
    assert_eq!(failure(first.start(&idle).await).0, ErrorKind::InvalidState);
    second.join(&branch).await.unwrap();
    for session in [&first, &second] {
        session.send("out", "part").await.unwrap();
        session.end(&branch).await.unwrap();
    }
    first.commit_one_phase(&branch).await.unwrap();
    assert_eq!(ready(&first, "out").await, 2);

    first.start(&idle).await.unwrap();
    first.end(&idle).await.unwrap();
    assert_eq!(first.prepare(&idle).await.unwrap(), Vote::ReadOnly);
}

async fn a_branch_that_fails_or_times_out_is_rolled_back(transport: Transport) {
    let broker = transport.start().await;
    let (session, observer) = (broker.client().await.xa_session().await.unwrap(), broker.session(Mode::Auto).await);
    let (failed, spoiled, slow) = (xid("failed"), xid("spoiled"), xid("slow"));

    session.start(&failed).await.unwrap();
    session.send("out", "lost").await.unwrap();
    session.fail(&failed).await.unwrap();
    assert_eq!(failure(session.prepare(&failed).await).0, ErrorKind::RolledBack);

    session.start(&spoiled).await.unwrap();
    session.send("out,/exchange/absent/key", "lost").await.unwrap();
    assert_eq!(failure(session.end(&spoiled).await).0, ErrorKind::NotFound);
    session.forget(&spoiled).await.unwrap();

    send(&observer, "in", &["job"]).await;
    let mut consumer = session.consumer("in").await.unwrap();
    session.start_with_timeout(&slow, Duration::from_secs(3)).await.unwrap();
    next(&mut consumer).await;
    session.end(&slow).await.unwrap();
    consumer.close().await.unwrap();
    until(async || ready(&observer, "in").await == 1).await;
    assert_eq!(failure(session.prepare(&slow).await).0, ErrorKind::RolledBack);
    assert_eq!(ready(&observer, "out").await, 0);
}
