//! Clusters with several engines, each a Raft group of its own.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::fixture::{ready, send};
use crate::nodes::{NAMES, Nodes, order, settings};
use crate::support::{Broker, eventually};

const THREE: &str = "engines = 3\n";
const TWO: &str = "engines = 2\n";

/// Each engine's leader, as that node knows it.
fn leaders(status: &Value) -> Vec<Option<&str>> {
    status["engines"].as_array().into_iter().flatten().map(|engine| engine["leader"].as_str()).collect()
}

/// Waits until the members lead so many engines each, and all are up to date in every one.
fn await_loads(node: &Broker, loads: &[usize]) -> Value {
    eventually(|| {
        let status = order(node, &["status"]).ok()?;
        let load =
            |it: &Value| Some(it["leads"].as_array()?.len()).filter(|_| it["role"] != "joining" && it["lag"] == 0);
        let found: Vec<_> = status["members"].as_array()?.iter().map(load).collect::<Option<_>>()?;
        (found == loads).then_some(status)
    })
}

fn foundings(nodes: &Nodes) -> usize {
    nodes.all.iter().map(|node| node.log().matches("founding a cluster").count()).sum()
}

fn crossdock(node: &Broker, words: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    let output = command.current_dir(node.folder()).args(words.split(' ')).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn leaders_spread_over_the_nodes_and_the_first_engine_stays_where_it_is() {
    let nodes = Nodes::start_with(3, THREE);
    let before = order(&nodes[0], &["status"]).unwrap();

    let after = await_loads(&nodes[0], &[1, 1, 1]);

    assert_eq!(after["engines"][0], before["engines"][0]);
    eventually(|| nodes[2].http_get("/v1/cluster").contains(r#""lags":[0,0,0]"#).then_some(()));
    let shown = crossdock(&nodes[1], "cluster status --config crossdock.toml");
    assert!(shown.contains("LAG BY ENGINE") && shown.contains("ENGINE  LEADER  TERM"), "{shown}");
}

#[test]
fn a_killed_node_is_given_an_engine_again_when_it_returns() {
    let mut nodes = Nodes::start_with(3, THREE);
    await_loads(&nodes[0], &[1, 1, 1]);
    nodes[2].kill();
    eventually(|| {
        let status = order(&nodes[0], &["status"]).unwrap();
        leaders(&status).iter().all(|leader| leader.is_some_and(|name| name != NAMES[2])).then_some(())
    });

    nodes[2].start_again_on_same_ports();

    await_loads(&nodes[2], &[1, 1, 1]);
}

#[test]
fn a_count_that_one_node_raises_reaches_all_and_never_falls() {
    let mut nodes = Nodes::start(3);
    let [_, one, other] = nodes.roles();
    assert!(order(&nodes[one], &["status"]).unwrap().get("engines").is_none());

    nodes[one].reconfigure(&settings(one, "127.0.0.1", &nodes.ports, TWO));
    nodes[one].hang_up();
    eventually(|| (leaders(&order(&nodes[other], &["status"]).unwrap()).len() == 2).then_some(()));
    nodes.await_whole(other, 3);

    nodes.all.iter_mut().for_each(|node| node.kill());
    nodes[one].reconfigure(&settings(one, "127.0.0.1", &nodes.ports, "engines = 1"));
    nodes[one].start_again_on_same_ports();
    assert_eq!(leaders(&order(&nodes[one], &["status"]).unwrap()).len(), 2);
    eventually(|| nodes[one].log().find("below the number in use"));
}

#[test]
fn the_memory_limit_is_divided_anew_when_the_count_rises() {
    let nodes = Nodes::start_with(2, "[limits]\nmemory = '64MiB'");
    let (follower, limit) =
        (1 - nodes.await_whole(0, 2), |mebibytes: usize| format!("\"mem_limit\":{}", mebibytes << 20));
    eventually(|| nodes[0].http_get("/api/nodes").find(&limit(64)));

    nodes[follower].reconfigure(&settings(follower, "127.0.0.1", &nodes.ports, TWO));
    nodes[follower].hang_up();

    eventually(|| nodes[0].http_get("/api/nodes").find(&limit(32)));
}

#[test]
fn a_wiped_node_regains_every_engine() {
    let mut nodes = Nodes::start_with(3, THREE);
    nodes.wipe(0);
    nodes[0].reconfigure(&settings(0, "127.0.0.1", &nodes.ports, ""));

    nodes[0].start_again_on_same_ports();

    eventually(|| (nodes[0].log().matches("now has a vote").count() == 3).then_some(()));
    assert_eq!(foundings(&nodes), 0);
}

#[test]
fn a_corrupt_engine_is_found_by_a_check_and_rebuilt_alone() {
    let mut nodes = Nodes::start_with(3, TWO);
    nodes[2].terminate();
    assert!(nodes[2].wait().success());
    assert!(crossdock(&nodes[2], "data check --data-dir data").contains("in engine 1"));
    fs::write(nodes[2].data_dir().join("engine-1/journal-0/checkpoint"), "damaged").unwrap();
    assert!(crossdock(&nodes[2], "data check --data-dir data").contains("engine-1/journal-0/checkpoint"));

    nodes[2].start_again_on_same_ports();

    eventually(|| nodes[2].log().find("now has a vote"));
    assert_eq!(nodes[2].log().matches("old data is set aside").count(), 1);
}

#[test]
fn a_drained_node_leads_no_engine() {
    let nodes = Nodes::start_with(2, THREE);

    let status = order(&nodes[0], &["drain"]).unwrap();

    assert!(!leaders(&status).contains(&Some(NAMES[0])), "{status}");
    await_loads(&nodes[0], &[0, 3]);
}

#[test]
fn the_rest_of_a_pair_serves_every_engine_after_a_removal() {
    let mut nodes = Nodes::start_with(2, TWO);
    await_loads(&nodes[0], &[1, 1]);

    order(&nodes[0], &["remove", NAMES[0]]).unwrap();

    assert!(nodes[0].wait().success());
    await_loads(&nodes[1], &[2]);
    // Only one that needs no other's vote is elected after a restart.
    nodes[1].crash_and_restart_on_same_ports();
    await_loads(&nodes[1], &[2]);
}

#[test]
fn promoting_the_rest_of_a_pair_covers_every_engine_and_the_other_is_rebuilt() {
    let mut nodes = Nodes::start_with(2, TWO);
    await_loads(&nodes[0], &[1, 1]);
    nodes[0].kill();

    let status = eventually(|| order(&nodes[1], &["promote"]).ok());

    assert_eq!(leaders(&status), [Some(NAMES[1]); 2]);
    nodes[0].start_again_on_same_ports();
    await_loads(&nodes[1], &[1, 1]);
    assert_eq!(foundings(&nodes), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lone_broker_grows_into_a_cluster_with_one_group_for_each_engine() {
    let mut lone = Broker::start();
    let client = crossdock_client::Client::connect(format!("crossdock://guest:guest@{}", lone.native)).await.unwrap();
    send(&client.session(crossdock_client::Mode::Auto).await.unwrap(), "q", &["old"]).await;
    client.close().await.unwrap();
    lone.kill();
    let (mut nodes, folder) = (Nodes::planned(1), tempfile::tempdir().unwrap());
    fs::rename(lone.data_dir(), folder.path().join("data")).unwrap();

    nodes.all.push(Broker::listening(folder, &settings(0, "127.0.0.1", &nodes.ports, TWO), "native", nodes.ports[0]));
    (0..2).for_each(|_| nodes.add(THREE));

    await_loads(&nodes[0], &[1, 1, 1]);
    assert_eq!(foundings(&nodes), 2);
    assert_eq!(ready(&nodes.session(2).await, "q").await, 1);
}

#[test]
fn an_engine_is_not_founded_again_while_its_only_copy_is_away() {
    let mut nodes = Nodes::start_with(3, TWO);
    // By the time that the engine has moved, every node has been told that it is established.
    eventually(|| order(&nodes[0], &["status"]).ok().filter(|it| it["engines"][1]["term"] != 1));
    nodes.all.iter_mut().for_each(|node| node.kill());
    for node in [1, 2] {
        fs::remove_dir_all(nodes[node].data_dir().join("engine-1")).unwrap();
        nodes[node].start_again_on_same_ports();
    }

    eventually(|| [1, 2].into_iter().find_map(|node| nodes[node].log().find("may have the only copy")));

    assert_eq!(leaders(&order(&nodes[1], &["status"]).unwrap())[1], None);
}

#[test]
fn a_node_that_cannot_read_a_file_of_its_settings_lets_another_lead() {
    let mut nodes = Nodes::start(2);
    let leader = nodes.await_whole(0, 2);
    let (other, password) = (1 - leader, nodes[1 - leader].folder().join("password"));
    fs::write(&password, "secret").unwrap();
    nodes[other].reconfigure(&settings(
        other,
        "127.0.0.1",
        &nodes.ports,
        "[[users]]\nname = 'u'\npassword-file = 'password'",
    ));
    nodes[other].hang_up();
    eventually(|| nodes[other].log().find("reloaded the settings"));
    fs::remove_file(password).unwrap();

    order(&nodes[leader], &["drain"]).unwrap();
    order(&nodes[leader], &["resume"]).unwrap();

    eventually(|| nodes[other].log().find("cannot lead until"));
    eventually(|| (nodes.await_whole(other, 2) == leader).then_some(()));
    nodes[other].terminate();
    assert!(nodes[other].wait().success());
}
