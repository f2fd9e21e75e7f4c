//! Nodes that come and go.

use std::fs;

use crossdock_client::Mode;

use crate::fixture::{in_time, ready, send, texts};
use crate::nodes::{NAMES, Nodes, order, settings};
use crate::support::{Broker, eventually};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_majority_founds_the_cluster_and_the_last_founder_joins_late() {
    let mut nodes = Nodes::planned(3);
    (0..2).for_each(|_| nodes.add(""));
    eventually(|| order(&nodes[0], &["status"]).unwrap()["leader"].as_str().map(drop));
    send(&nodes.session(1).await, "q", &["early"]).await;

    nodes.add("");
    nodes.await_whole(2, 3);
    nodes.make_leader(2);

    assert_eq!(ready(&nodes.session(2).await, "q").await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_joins_and_the_leader_is_removed_while_a_client_sends() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let session = nodes.session(one).await;
    send(&session, "q", &["three"]).await;

    nodes.add("");
    nodes.await_whole(3, 4);
    send(&session, "q", &["four"]).await;
    assert!(order(&nodes[one], &["remove", "nobody"]).unwrap_err().contains("no member is named"));
    order(&nodes[one], &["remove", NAMES[leader]]).unwrap();
    in_time(send(&session, "q", &["three again"])).await;

    assert!(nodes[leader].wait().success());
    nodes.await_whole(3, 3);
    let mut consumer = nodes.session(3).await.consumer("q").await.unwrap();
    assert_eq!(texts(&mut consumer, 3).await, ["three", "four", "three again"]);
}

#[test]
fn a_removal_that_would_leave_no_majority_is_refused() {
    let mut nodes = Nodes::start(3);
    let [leader, one, other] = nodes.roles();
    nodes[one].kill();
    eventually(|| (order(&nodes[leader], &["status"]).unwrap()["members"][one]["reachable"] == false).then_some(()));

    assert!(order(&nodes[leader], &["remove", NAMES[other]]).unwrap_err().contains("no majority"));
    assert_eq!(order(&nodes[leader], &["remove", NAMES[one]]).unwrap()["members"].as_array().unwrap().len(), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_backup_of_a_pair_is_promoted_and_the_old_live_comes_back_as_a_new_node() {
    let mut nodes = Nodes::start(2);
    let live = nodes.await_whole(0, 2);
    let backup = 1 - live;
    send(&nodes.session(live).await, "q", &["on both"]).await;
    assert!(order(&nodes[backup], &["promote"]).unwrap_err().contains("needs no promotion"));

    nodes[live].freeze();
    assert_eq!(eventually(|| order(&nodes[backup], &["promote"]).ok())["leader"], NAMES[backup]);
    send(&nodes.session(backup).await, "q", &["alone"]).await;
    nodes[live].thaw();
    assert!(nodes[live].wait().success());
    nodes[live].start_again_on_same_ports();
    nodes.await_whole(backup, 2);
    nodes.make_leader(live);

    assert_eq!(texts(&mut nodes.session(live).await.consumer("q").await.unwrap(), 2).await, ["on both", "alone"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lone_broker_grows_into_a_cluster_with_its_messages() {
    let mut lone = Broker::start();
    let client = crossdock_client::Client::connect(format!("crossdock://guest:guest@{}", lone.native)).await.unwrap();
    send(&client.session(Mode::Auto).await.unwrap(), "q", &["old"]).await;
    client.close().await.unwrap();
    lone.kill();
    lone.reconfigure(&settings(0, "127.0.0.1", &[1, 2, 3], ""));
    assert!(lone.start_again().unwrap_err().contains("only itself in `cluster.members`"));

    let (mut nodes, folder) = (Nodes::planned(1), tempfile::tempdir().unwrap());
    fs::rename(lone.data_dir(), folder.path().join("data")).unwrap();
    nodes.all.push(Broker::listening(folder, &settings(0, "127.0.0.1", &nodes.ports, ""), "native", nodes.ports[0]));
    (0..2).for_each(|_| nodes.add(""));
    nodes.await_whole(0, 3);
    nodes[0].kill();

    assert_eq!(texts(&mut nodes.session(2).await.consumer("q").await.unwrap(), 1).await, ["old"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_keeps_its_data_from_a_cluster_that_was_founded_without_it() {
    let mut nodes = Nodes::start(3);
    send(&nodes.session(0).await, "q", &["the last copy"]).await;
    nodes.await_whole(0, 3);
    nodes[2].kill();
    (0..2).for_each(|node| nodes.wipe(node));
    (0..2).for_each(|node| nodes[node].start_again_on_same_ports());
    nodes.await_whole(0, 2);

    nodes[2].start_again_on_same_ports();
    eventually(|| nodes[2].log().find("belongs to another cluster"));

    (0..2).for_each(|node| nodes[node].kill());
    order(&nodes[2], &["promote", "--accept-loss"]).unwrap();
    assert_eq!(ready(&nodes.session(2).await, "q").await, 1);
}

#[test]
fn the_half_of_a_pair_that_was_down_is_not_promoted_without_accepting_loss() {
    let mut nodes = Nodes::start(2);
    nodes.all.iter_mut().for_each(|node| node.kill());
    nodes[1].start_again_on_same_ports();

    eventually(|| order(&nodes[1], &["promote"]).unwrap_err().find("--accept-loss"));
}

#[test]
fn a_leader_with_no_successor_is_not_drained_by_an_order_to_remove_it() {
    let nodes = Nodes::start(2);
    let leader = nodes.await_whole(0, 2);
    order(&nodes[1 - leader], &["drain"]).unwrap();
    // The leader learns of it with the answer to a heartbeat.
    std::thread::sleep(std::time::Duration::from_secs(1));

    assert!(order(&nodes[leader], &["remove", NAMES[leader]]).unwrap_err().contains("fit and willing"));
    assert!(!nodes[leader].log().contains("draining"));
}
