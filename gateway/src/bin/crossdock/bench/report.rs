//! A run's figures, for people and as JSON. Only they go to standard output.

use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::Options;
use super::latencies::Latencies;

pub(super) trait Report {
    fn to_json(&self, options: &Options) -> Value;

    fn to_text(&self, options: &Options) -> String;

    fn render(&self, options: &Options) -> String {
        if options.json { format!("{:#}", self.to_json(options)) } else { self.to_text(options) }
    }
}

pub(super) struct Flow {
    pub(super) messages: u64,
    pub(super) elapsed: Duration,
    pub(super) connections: usize,
    /// From send to receipt.
    pub(super) latencies: Latencies,
}

pub(super) struct Opening {
    pub(super) count: u64,
    pub(super) session: Stages,
    pub(super) connection: Stages,
    /// On a session that is already open.
    pub(super) request: Latencies,
}

pub(super) struct Stages {
    pub(super) returned: Latencies,
    pub(super) first_answer: Latencies,
}

impl Flow {
    fn rate(&self) -> f64 {
        self.messages as f64 / self.elapsed.as_secs_f64()
    }
}

impl Report for Flow {
    fn to_json(&self, options: &Options) -> Value {
        json!({
            "target": options.target(),
            "size": options.size,
            "persistent": options.persistent,
            "producers": options.producers,
            "consumers": options.consumers,
            "connections": self.connections,
            "messages": self.messages,
            "seconds": self.elapsed.as_secs_f64(),
            "messages_per_second": self.rate().round(),
            "bytes_per_second": (self.rate() * options.size as f64).round(),
            "latency_microseconds": self.latencies.to_json(),
        })
    }

    fn to_text(&self, options: &Options) -> String {
        let (size, durability) =
            (ByteSize(options.size as u64), if options.persistent { "persistent" } else { "transient" });
        let parties = [(options.producers.into(), "producer"), (options.consumers.into(), "consumer")];
        let parties = parties.into_iter().chain([(self.connections, "connection")]);
        let parties = parties.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        let (rate, bytes) =
            (HumanCount(self.rate().round() as u64), ByteSize((self.rate() * options.size as f64) as u64));
        let hint = if options.rate.is_none() { " (at full load; see --rate)" } else { "" };
        [
            format!("target      {}", options.target()),
            format!("load        {size}, {durability}; {}", parties.collect::<Vec<_>>().join(", ")),
            format!("messages    {} in {:.2?}, each received once", HumanCount(self.messages), self.elapsed),
            format!("throughput  {rate} a second, {bytes}/s"),
            format!("latency     {}{hint}", self.latencies.to_text()),
        ]
        .join("\n")
    }
}

impl Opening {
    /// A session's median as a share of a connection's.
    fn ratio(&self, stage: impl Fn(&Stages) -> &Latencies) -> f64 {
        stage(&self.session).at(50.0).div_duration_f64(stage(&self.connection).at(50.0))
    }
}

impl Report for Opening {
    fn to_json(&self, options: &Options) -> Value {
        let compare = |stage: fn(&Stages) -> &Latencies| {
            json!({
                "session_microseconds": stage(&self.session).to_json(),
                "connection_microseconds": stage(&self.connection).to_json(),
                "ratio": self.ratio(stage),
            })
        };
        json!({
            "target": options.target(),
            "count": self.count,
            "returned": compare(|stages| &stages.returned),
            "first_answer": compare(|stages| &stages.first_answer),
            "request_microseconds": self.request.to_json(),
        })
    }

    fn to_text(&self, options: &Options) -> String {
        let compare = |title: &str, stage: fn(&Stages) -> &Latencies| {
            let (session, connection) = (stage(&self.session).to_text(), stage(&self.connection).to_text());
            let share = 100.0 * self.ratio(stage);
            format!("{title}, a session takes {share:.1}% as long\n  session     {session}\n  connection  {connection}")
        };
        [
            format!("{}: {} of each, one at a time", options.target(), HumanCount(self.count)),
            compare("until the call returns", |stages| &stages.returned),
            compare("until the broker has answered a first request", |stages| &stages.first_answer),
            format!("that request alone, on an open session\n  round trip  {}", self.request.to_text()),
        ]
        .join("\n")
    }
}
