//! A `crossdock bridge` process, and a client's view of the brokers at its ends.

use std::fs::{self, File};
use std::ops::Range;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use crossdock_client::{Client, Consumer, Message, Mode, Queue, Session};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::support::{Broker, PATIENCE, eventually};

pub(crate) struct Bridges {
    folder: TempDir,
    process: Child,
}

impl Bridges {
    pub(crate) fn start(toml: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("bridges.toml"), toml).unwrap();
        let bridges = Self { process: spawn(&folder), folder };
        bridges.await_log(" ready");
        bridges
    }

    pub(crate) fn running(toml: &str) -> Self {
        let bridges = Self::start(toml);
        bridges.await_log("state=running");
        bridges
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap()).into_owned()
    }

    pub(crate) fn await_log(&self, text: &str) {
        eventually(|| self.log().contains(text).then_some(()));
    }

    /// Asks for statuses until one has `text`.
    pub(crate) fn await_status(&self, text: &str) {
        eventually(|| {
            self.signal(Signal::HUP);
            self.log().lines().any(|line| line.contains("status of") && line.contains(text)).then_some(())
        });
    }

    pub(crate) fn files(&self) -> usize {
        fs::read_dir(self.folder.path()).unwrap().count()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually(|| self.process.try_wait().unwrap())
    }

    pub(crate) fn kill(&mut self) {
        self.process.kill().unwrap();
        self.wait();
    }

    pub(crate) fn start_again(&mut self) {
        self.process = spawn(&self.folder);
        self.await_log(" ready");
    }
}

impl Drop for Bridges {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the bridges' log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

fn spawn(folder: &TempDir) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    command.current_dir(folder).args(["bridge", "--config", "bridges.toml"]);
    command.env("RIGHT_PASSWORD", "guest").env("WRONG_PASSWORD", "hunter2");
    command.stdin(Stdio::null()).stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap()
}

/// A `[[bridges]]` table, which `more` goes on from.
pub(crate) fn table(name: &str, source: &str, target: &str, more: &str) -> String {
    format!("[[bridges]]\nname = '{name}'\nsource = {{ {source} }}\ntarget = {{ {target} }}\n{more}\n")
}

pub(crate) fn here(destination: &str) -> String {
    format!("destination = '{destination}'")
}

pub(crate) fn on(broker: &Broker, destination: &str) -> String {
    format!("url = 'crossdock://guest:guest@{}', {}", broker.native, here(destination))
}

/// From `out` on one broker to `in` on the other.
pub(crate) fn between(source: &Broker, target: &Broker, more: &str) -> String {
    let more = format!("max-reconnect-interval = '200ms'\n{more}");
    table("across", &on(source, "/queue/out"), &on(target, "/queue/in"), &more)
}

pub(crate) async fn session(broker: &Broker) -> Session {
    let client = Client::connect(format!("crossdock://{}", broker.native)).await.unwrap();
    client.session(Mode::Auto).await.unwrap()
}

pub(crate) async fn consumer(broker: &Broker, source: &str) -> Consumer {
    session(broker).await.consumer(source).await.unwrap()
}

pub(crate) async fn send(broker: &Broker, destination: &str, messages: impl IntoIterator<Item = impl Into<Message>>) {
    let session = session(broker).await;
    let producer = session.producer(destination).await.unwrap();
    for message in messages {
        producer.send(message).await.unwrap();
    }
    session.flush().await.unwrap();
}

pub(crate) fn numbers(range: Range<u32>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

pub(crate) async fn next(consumer: &mut Consumer) -> Message {
    timeout(PATIENCE, consumer.receive()).await.expect("a message comes").unwrap().message().clone()
}

pub(crate) async fn texts(consumer: &mut Consumer, count: usize) -> Vec<String> {
    let mut texts = Vec::new();
    while texts.len() < count {
        texts.push(next(consumer).await.as_text().unwrap().to_owned());
    }
    texts
}

pub(crate) async fn assert_quiet(consumer: &mut Consumer) {
    let extra = timeout(Duration::from_millis(300), consumer.receive()).await;
    assert!(extra.is_err(), "{extra:?}");
}

/// Waits until the number of ready messages is as wanted.
pub(crate) async fn await_depth(broker: &Broker, queue: &str, wanted: impl Fn(u64) -> bool) {
    let session = session(broker).await;
    let reached = async {
        while !session.queue_status(queue).await.is_ok_and(|status| wanted(status.ready)) {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(PATIENCE, reached).await.expect("the queue reaches that depth");
}

pub(crate) async fn declare(broker: &Broker, queue: Queue) {
    session(broker).await.declare_queue(queue).await.unwrap();
}

pub(crate) fn text_property(message: &Message, name: &str) -> String {
    message.property(name).unwrap().as_str().unwrap().to_owned()
}
