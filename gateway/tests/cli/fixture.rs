//! Runs a command as a script would, with none of the test's own environment.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::stomp::Client;
use crate::support::Broker;

pub(crate) const FAILED: i32 = 1;
pub(crate) const USAGE: i32 = 2;
pub(crate) const UNREACHABLE: i32 = 3;
pub(crate) const REFUSED: i32 = 4;
pub(crate) const NOT_FOUND: i32 = 5;
pub(crate) const INCOMPLETE: i32 = 6;
pub(crate) const NO_MESSAGE: i32 = 7;
pub(crate) const INTERRUPTED: i32 = 130;
pub(crate) const CLOSED_PIPE: i32 = 141;

#[must_use]
pub(crate) struct Call {
    command: Command,
    input: Vec<u8>,
}

pub(crate) struct Ended {
    pub(crate) code: i32,
    pub(crate) out: Vec<u8>,
    pub(crate) remarks: String,
}

impl Broker {
    /// In the broker's folder.
    pub(crate) fn call(&self, words: &str) -> Call {
        let mut call = Call::to(&format!("http://{}", self.http), words);
        call.command.current_dir(self.folder());
        call
    }

    /// `queue` and the words after it are as for `send`.
    pub(crate) fn fill(&self, queue: &str, lines: &str) {
        self.call(&format!("send --lines {queue}")).input(lines).text();
    }

    pub(crate) fn bodies(&self, queue: &str) -> Vec<String> {
        column(&self.call("browse --limit 1000").arg(queue).json(), "body")
    }

    pub(crate) fn queue(&self, name: &str) -> Value {
        self.call("queues show").arg(name).json()
    }

    /// Rejects the first `count` messages of a queue.
    pub(crate) fn reject(&self, queue: &str, count: usize) {
        let mut client = Client::tcp(self);
        client.subscribe(&format!("/queue/{queue}"), "client-individual");
        for _ in 0..count {
            let message = client.message();
            client.call(&format!("NACK\nid:{}\nrequeue:false", message.header("ack")), "");
        }
        client.call("DISCONNECT", "");
    }
}

impl Call {
    pub(crate) fn to(url: &str, words: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
        command.env_clear().env("CROSSDOCK_URL", url).args(words.split_whitespace());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, input: Vec::new() }
    }

    pub(crate) fn arg(mut self, argument: &str) -> Self {
        self.command.arg(argument);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn run_by(self, user: &str, password: &str) -> Self {
        self.env("CROSSDOCK_USER", user).env("CROSSDOCK_PASSWORD", password)
    }

    pub(crate) fn input(self, input: impl AsRef<[u8]>) -> Self {
        Self { input: input.as_ref().into(), ..self }
    }

    pub(crate) fn output(mut self, output: impl Into<Stdio>) -> Self {
        self.command.stdout(output);
        self
    }

    pub(crate) fn spawn(mut self) -> Child {
        let mut child = self.command.spawn().unwrap();
        // It may have failed already, without reading.
        let _ = child.stdin.take().unwrap().write_all(&self.input);
        child
    }

    pub(crate) fn end(self) -> Ended {
        let output = self.spawn().wait_with_output().unwrap();
        let remarks = String::from_utf8(output.stderr).unwrap();
        Ended { code: output.status.code().unwrap(), out: output.stdout, remarks }
    }

    #[track_caller]
    pub(crate) fn bytes(self) -> Vec<u8> {
        let Ended { code, out, remarks } = self.end();
        assert_eq!(code, 0, "{remarks}");
        out
    }

    #[track_caller]
    pub(crate) fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_slice(&self.arg("--json").bytes()).unwrap()
    }

    /// Gives what it wrote to standard output.
    #[track_caller]
    pub(crate) fn fails(self, expected: i32, saying: &str) -> String {
        let Ended { code, out, remarks } = self.end();
        assert!(code == expected && remarks.contains(saying), "{code}: {remarks}");
        String::from_utf8(out).unwrap()
    }
}

pub(crate) fn column(items: &Value, field: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().into()).collect()
}

/// The words of the line that has `text`.
#[track_caller]
pub(crate) fn row<'a>(table: &'a str, text: &str) -> Vec<&'a str> {
    let line = table.lines().find(|line| line.contains(text));
    line.unwrap_or_else(|| panic!("no {text} in\n{table}")).split_whitespace().collect()
}

pub(crate) fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}
