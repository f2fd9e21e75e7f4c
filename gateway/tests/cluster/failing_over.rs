//! What outlasts a leader.

use std::time::Duration;

use crossdock_client::{Message, Mode, Queue, Vote, Xid};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::fixture::{counted, counts, in_time, next, ready, send, texts, until};
use crate::nodes::{Nodes, order};
use crate::support::Broker;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_client_that_knew_only_the_leader_goes_on_with_no_loss_and_no_duplicate() {
    const COUNT: usize = 6000;
    let mut nodes = Nodes::start(3);
    let [leader, ..] = nodes.roles();
    let session = nodes.session(leader).await;
    let (producer, mut confirmations) = (session.producer("q").await.unwrap(), Vec::new());

    for index in 0..COUNT {
        confirmations.push(in_time(producer.send(index.to_string())).await.unwrap());
        if index == COUNT / 2 {
            (&mut confirmations[10]).await.unwrap();
            nodes[leader].kill();
        }
    }

    assert!(in_time(join_all(confirmations)).await.iter().all(Result::is_ok));
    assert_eq!(ready(&session, "q").await, COUNT as u64);
    let stored = texts(&mut session.consumer("q").await.unwrap(), COUNT).await;
    assert!(stored.into_iter().eq((0..COUNT).map(|index| index.to_string())));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn schedules_attempts_duplicate_ids_subscriptions_and_prepared_branches_fail_over() {
    let mut nodes = Nodes::start(3);
    let [leader, one, other] = nodes.roles();
    let (session, branch) = (nodes.session(one).await, Xid::new(1, "global", "branch").unwrap());
    let xa = session.client().xa_session().await.unwrap();
    xa.start(&branch).await.unwrap();
    xa.send("prepared", "in doubt").await.unwrap();
    xa.end(&branch).await.unwrap();
    assert_eq!(xa.prepare(&branch).await.unwrap(), Vote::Prepared);
    session.consumer("/topic/news").shared_durable("reader").await.unwrap().close().await.unwrap();
    send(&session, "/topic/news", &["headline"]).await;
    send(&session, "tried", &["twice"]).await;
    let mut consumer = session.consumer("tried").await.unwrap();
    next(&mut consumer).await.retry().unwrap();
    next(&mut consumer).await.retry().unwrap();
    consumer.close().await.unwrap();
    session.send("once", Message::from("first").with_duplicate_id("id")).await.unwrap();
    session.send("later", Message::from("due").with_delay(Duration::from_secs(2))).await.unwrap().await.unwrap();

    nodes[leader].kill();

    let session = nodes.session(other).await;
    session.send("once", Message::from("second").with_duplicate_id("id")).await.unwrap().await.unwrap();
    assert_eq!(ready(&session, "once").await, 1);
    assert!(next(&mut session.consumer("tried").await.unwrap()).await.delivery_count() >= 3);
    assert_eq!(texts(&mut session.consumer("later").await.unwrap(), 1).await, ["due"]);
    assert_eq!(
        texts(&mut session.consumer("/topic/news").shared_durable("reader").await.unwrap(), 1).await,
        ["headline"]
    );
    let xa = session.client().xa_session().await.unwrap();
    assert_eq!(xa.recover().await.unwrap(), std::slice::from_ref(&branch));
    xa.commit(&branch).await.unwrap();
    assert_eq!(ready(&session, "prepared").await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_planned_stop_hands_over_first_and_marks_nothing_redelivered() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    send(&nodes.session(one).await, "q", &["waiting"]).await;

    nodes[leader].terminate();
    assert!(nodes[leader].wait().success());

    let log = nodes[leader].log();
    assert!(log.contains("handing leadership over") && !log.contains("taken over in time"), "{log}");
    let mut consumer = nodes.session(one).await.consumer("q").await.unwrap();
    assert_eq!(counted(&mut consumer, 1).await, counts(&[("waiting", 1)]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_leader_without_a_majority_confirms_nothing_until_it_has_one_again() {
    let nodes = Nodes::start(3);
    let [leader, one, other] = nodes.roles();
    let client = nodes.client(leader).learn_members(false).connect().await.unwrap();
    let producer = client.session(Mode::Auto).await.unwrap().producer("q").await.unwrap();

    [one, other].into_iter().for_each(|follower| nodes[follower].freeze());
    let mut confirmation = producer.send("held").await.unwrap();
    assert!(timeout(Duration::from_secs(3), &mut confirmation).await.is_err());
    assert!(order(&nodes[leader], &["promote"]).unwrap_err().contains("--accept-loss"));

    nodes[one].thaw();
    in_time(confirmation).await.unwrap();
    assert_eq!(ready(&nodes.session(one).await, "q").await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_bridge_runs_on_the_leader_alone_and_moves_with_it() {
    let outside = Broker::start();
    let target = format!("{{ url = 'crossdock://guest:guest@{}', destination = '/queue/in' }}", outside.native);
    let bridge = format!("[[bridges]]\nname = 'out'\nsource = {{ destination = '/queue/out' }}\ntarget = {target}");
    let mut nodes = Nodes::start_with(3, &format!("{bridge}\nquality = 'exactly-once'"));
    let [leader, one, _] = nodes.roles();
    let session = nodes.session(one).await;
    session.declare_queue(Queue::new("out")).await.unwrap();
    let far = crossdock_client::Client::connect(format!("crossdock://guest:guest@{}", outside.native)).await.unwrap();
    let mut arrivals = far.session(Mode::Client).await.unwrap().consumer("in").await.unwrap();

    send(&session, "out", &["before"]).await;
    assert_eq!(texts(&mut arrivals, 1).await, ["before"]);
    assert_eq!(session.queue_status("out").await.unwrap().consumers, 1);
    nodes[leader].kill();
    in_time(send(&session, "out", &["after"])).await;

    assert_eq!(texts(&mut arrivals, 1).await, ["after"]);
    until(async || ready(&session, "out").await == 0).await;
}
