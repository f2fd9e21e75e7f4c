//! Some nodes, and the operator's commands.

use std::fs;
use std::net::TcpListener;
use std::ops::{Index, IndexMut};
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use crossdock_client::{Client, ClientBuilder, Mode, Session};
use serde_json::Value;

use crate::support::{Broker, eventually};

pub(crate) const NAMES: [&str; 4] = ["a", "b", "c", "d"];

pub(crate) struct Nodes {
    pub(crate) all: Vec<Broker>,
    pub(crate) ports: Vec<u16>,
}

/// Below those that the system hands out, so that it stays free while its node is down.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || 12_000 + (std::process::id() % 50) as u16 * 200 + TAKEN.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// `more` goes on from the `[cluster]` table.
pub(crate) fn settings(node: usize, host: &str, ports: &[u16], more: &str) -> String {
    let members: Vec<_> = NAMES.iter().zip(ports).map(|(name, port)| format!("{name} = '{host}:{port}'")).collect();
    format!("[cluster]\nnode = '{}'\nsecret = 'ours'\nmembers = {{ {} }}\n{more}", NAMES[node], members.join(", "))
}

/// What `crossdock cluster` prints as JSON, or its complaint.
pub(crate) fn order(node: &Broker, words: &[&str]) -> Result<Value, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    command.current_dir(node.folder()).arg("cluster").args(words).args(["--json", "--config", "crossdock.toml"]);
    let output = command.output().unwrap();
    let complaint = || String::from_utf8_lossy(&output.stderr).into_owned();
    output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap()).ok_or_else(complaint)
}

impl Nodes {
    pub(crate) fn start(count: usize) -> Self {
        Self::start_with(count, "")
    }

    pub(crate) fn start_with(count: usize, more: &str) -> Self {
        let mut nodes = Self::planned(count);
        (0..count).for_each(|_| nodes.add(more));
        nodes.await_whole(0, count);
        nodes
    }

    pub(crate) fn planned(count: usize) -> Self {
        Self { all: Vec::new(), ports: (0..count).map(|_| free_port()).collect() }
    }

    /// Starts the next of those planned, or a further one.
    pub(crate) fn add(&mut self, more: &str) {
        let node = self.all.len();
        self.ports.resize_with(self.ports.len().max(node + 1), free_port);
        let toml = settings(node, "127.0.0.1", &self.ports, more);
        self.all.push(Broker::listening(tempfile::tempdir().unwrap(), &toml, "native", self.ports[node]));
    }

    /// Waits until that node knows a leader with so many members, all up to date. Gives the leader.
    pub(crate) fn await_whole(&self, through: usize, count: usize) -> usize {
        eventually(|| {
            let status = order(&self[through], &["status"]).ok()?;
            let members = status["members"].as_array()?;
            let is_well = |it: &Value| it["role"] != "joining" && it["reachable"] == true && it["lag"] == 0;
            let is_whole = members.len() == count && members.iter().all(is_well);
            NAMES.iter().position(|name| is_whole && status["leader"] == *name)
        })
    }

    /// Of three: the leader, and then the others.
    pub(crate) fn roles(&self) -> [usize; 3] {
        let leader = self.await_whole(0, 3);
        [0, 1, 2].map(|step| (leader + step) % 3)
    }

    pub(crate) fn client(&self, node: usize) -> ClientBuilder {
        Client::builder().url(format!("crossdock://{}", self[node].native)).credentials("guest", "guest")
    }

    pub(crate) async fn session(&self, node: usize) -> Session {
        self.client(node).connect().await.unwrap().session(Mode::Client).await.unwrap()
    }

    pub(crate) fn wipe(&mut self, node: usize) {
        self[node].kill();
        fs::remove_dir_all(self[node].data_dir()).unwrap();
    }

    /// Drains the others, so that what is read afterwards is that node's own copy.
    pub(crate) fn make_leader(&self, node: usize) {
        let others = || (0..self.all.len()).filter(|other| *other != node).map(|other| &self[other]);
        others().for_each(|other| _ = order(other, &["drain"]).unwrap());
        eventually(|| (self.await_whole(node, self.all.len()) == node).then_some(()));
        others().for_each(|other| _ = order(other, &["resume"]).unwrap());
    }
}

impl Index<usize> for Nodes {
    type Output = Broker;

    fn index(&self, node: usize) -> &Broker {
        &self.all[node]
    }
}

impl IndexMut<usize> for Nodes {
    fn index_mut(&mut self, node: usize) -> &mut Broker {
        &mut self.all[node]
    }
}
