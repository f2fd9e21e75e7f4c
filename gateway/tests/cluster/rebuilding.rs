//! Nodes that have lost their data, or cannot trust it.

use std::fs;
use std::path::Path;
use std::process::Command;

use crossdock_client::Session;

use crate::fixture::{in_time, next, ready, send, texts};
use crate::nodes::Nodes;
use crate::support::eventually;

const MIB: usize = 1 << 20;

fn body(index: usize) -> Vec<u8> {
    // The first is kept apart from its record.
    vec![index as u8; if index == 0 { 5 * MIB } else { MIB / 8 }]
}

async fn fill(session: &Session, count: usize) {
    for index in 0..count {
        in_time(session.send("q", body(index))).await.unwrap();
    }
    in_time(session.flush()).await.unwrap();
}

fn bytes_in(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len() as usize)).sum()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_wiped_node_is_rebuilt_from_a_snapshot_that_it_never_holds_in_memory() {
    const COUNT: usize = 2400;
    let mut nodes = Nodes::start_with(3, "[limits]\nmemory = '16MiB'");
    let [leader, one, _] = nodes.roles();
    fill(&nodes.session(leader).await, COUNT).await;
    eventually(|| nodes.all.iter().all(|node| bytes_in(&node.data_dir().join("log")) < 40 * MIB).then_some(()));

    nodes.wipe(one);
    nodes[one].start_again_on_same_ports();
    eventually(|| nodes[one].log().find("now has a vote"));
    assert!(nodes[one].log().contains("receiving a snapshot"));
    assert!(nodes[one].peak_heap() < COUNT * MIB / 8 / 3, "{} bytes", nodes[one].peak_heap());

    nodes.make_leader(one);
    let mut consumer = nodes.session(one).await.consumer("q").prefetch(20).await.unwrap();
    for index in 0..COUNT {
        let delivery = next(&mut consumer).await;
        assert!(delivery.as_bytes() == body(index), "message {index}");
        delivery.ack().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_with_a_corrupt_journal_sets_it_aside_and_is_rebuilt() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    send(&nodes.session(leader).await, "q", &["kept"]).await;
    nodes[one].terminate();
    assert!(nodes[one].wait().success());
    fs::write(nodes[one].data_dir().join("journal-0/checkpoint"), "damaged").unwrap();

    nodes[one].start_again_on_same_ports();
    eventually(|| nodes[one].log().find("now has a vote"));
    nodes.make_leader(one);

    assert_eq!(texts(&mut nodes.session(one).await.consumer("q").await.unwrap(), 1).await, ["kept"]);
    let is_aside = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().path().join("journal-0/checkpoint").exists();
    assert!(fs::read_dir(nodes[one].data_dir()).unwrap().any(is_aside));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_wiped_node_cannot_help_a_stale_one_to_lead() {
    let mut nodes = Nodes::start(3);
    let [leader, stale, wiped] = nodes.roles();
    nodes[stale].kill();
    send(&nodes.session(leader).await, "q", &["on two disks"]).await;
    nodes[leader].kill();
    nodes.wipe(wiped);

    [stale, wiped].into_iter().for_each(|node| nodes[node].start_again_on_same_ports());
    assert!(nodes.client(stale).learn_members(false).connect().await.is_err());
    nodes[leader].start_again_on_same_ports();
    nodes.await_whole(leader, 3);

    assert_eq!(ready(&nodes.session(wiped).await, "q").await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn all_nodes_die_at_once_and_the_tools_read_a_stopped_one() {
    let mut nodes = Nodes::start(3);
    send(&nodes.session(0).await, "q", &["kept"]).await;
    nodes.all.iter_mut().for_each(|node| node.kill());
    nodes.all.iter_mut().for_each(|node| node.start_again_on_same_ports());
    assert_eq!(ready(&nodes.session(1).await, "q").await, 1);

    let [_, one, _] = nodes.roles();
    nodes[one].terminate();
    nodes[one].wait();
    let mut check = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    let output = check.args(["data", "check", "--data-dir"]).arg(nodes[one].data_dir()).output().unwrap();
    assert!(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains("1 queue, and 1 message"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_that_has_been_mended_serves_again_and_leaves_an_operators_copy_alone() {
    let mut nodes = Nodes::start(1);
    send(&nodes.session(0).await, "q", &["kept"]).await;
    nodes[0].kill();
    let (format, copy) = (nodes[0].data_dir().join("journal-0/format"), nodes[0].data_dir().join("journal-0.bak"));
    fs::create_dir(&copy).unwrap();
    fs::rename(&format, copy.join("format")).unwrap();
    let _ = nodes[0].start_again();
    assert!(!nodes[0].wait().success() && nodes[0].log().contains("the file is missing"));

    fs::copy(copy.join("format"), format).unwrap();
    nodes[0].start_again().unwrap();

    assert_eq!(ready(&nodes.session(0).await, "q").await, 1);
    assert!(copy.exists());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg(target_os = "linux")]
async fn a_leader_that_runs_out_of_file_handles_waits_until_it_has_some() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let nodes = Nodes::start(1);
    let (session, pid) = (nodes.session(0).await, Pid::from_raw(nodes[0].pid() as i32));
    send(&session, "other", &["first"]).await;
    let usual = prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) }).unwrap();
    let filling = tokio::spawn(async move {
        for _ in 0..200 {
            session.send("q", body(1)).await.unwrap();
        }
        in_time(session.flush()).await.unwrap();
    });

    eventually(|| nodes[0].log().find("stores nothing until"));
    prlimit(pid, Resource::Nofile, usual).unwrap();

    filling.await.unwrap();
    assert_eq!(ready(&nodes.session(0).await, "q").await, 200);
}
