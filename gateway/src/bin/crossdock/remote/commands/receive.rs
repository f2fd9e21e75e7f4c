//! `crossdock receive`. A message is acknowledged only once it has been written out; any other is given back.

use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use clap::{Args, value_parser};
use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Run;
use crate::remote::api::Api;
use crate::remote::failure::{Exit, Failure, Result};
use crate::remote::output::Output;
use crate::remote::progress;
use crate::remote::target::Target;
use crate::remote::text::{escape_json, escape_lines};

const BATCH: u64 = 32;
/// Acknowledgements that are on their way together share a sync.
const REQUESTS_AT_ONCE: usize = 8;
/// Proxies give up on a longer request.
const LONGEST_POLL: Duration = Duration::from_secs(20);

#[derive(Args)]
pub(crate) struct Receive {
    /// The name of a queue that exists, or /queue/Q for one that is made if need be
    destination: String,
    /// Take up to this many [default: 1]
    #[arg(long, short = 'n', value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Go on until no more come
    #[arg(long, conflicts_with = "count")]
    all: bool,
    /// Wait for ever, and go on until --count or Ctrl-C
    #[arg(long, conflicts_with_all = ["all", "wait"])]
    follow: bool,
    /// How long to wait whenever there is none, such as 10s
    #[arg(long, short, value_name = "TIME", default_value = "0s")]
    wait: humantime::Duration,
    /// Take only what this is true of, such as "region = 'north'"
    #[arg(long, short)]
    selector: Option<String>,
    /// Write no newline after a body
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// How soon the broker takes messages back if this command is killed
    #[arg(long, value_name = "TIME", default_value = "30s")]
    lease: humantime::Duration,
}

#[derive(Deserialize)]
struct Delivery {
    lease: String,
    #[serde(flatten)]
    message: Map<String, Value>,
}

type Stop<'a> = Pin<&'a mut dyn Future<Output = ()>>;

impl Run for Receive {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        let stop = crate::process::stop_signal().map_err(|error| Failure::system("listen for signals", &error))?;
        let mut stop: Stop<'_> = pin!(stop);
        let wanted = self.count.or((!self.all && !self.follow).then_some(1));
        let shows_progress = wanted != Some(1) && output.is_file;
        let progress = if shows_progress { progress::counting("Receiving", wanted) } else { ProgressBar::hidden() };
        let mut received = 0;
        while wanted != Some(received) {
            let most = wanted.map_or(BATCH, |wanted| BATCH.min(wanted - received));
            let batch = tokio::select! {
                biased;
                () = &mut stop => return Err(interrupted()),
                batch = self.take(&api, most) => batch?,
            };
            if batch.is_empty() {
                break;
            }
            self.hand_over(&api, output, &batch, stop.as_mut()).await?;
            received += batch.len() as u64;
            progress.set_position(received);
        }
        if received == 0 && !self.all {
            return Err(Exit::NoMessage.because(format!("No message came from {}.", self.destination)));
        }
        Ok(())
    }
}

impl Receive {
    /// Empty only once the wait is over.
    async fn take(&self, api: &Api, most: u64) -> Result<Vec<Delivery>> {
        // A slip in a bare name should not make a queue.
        let kind = if self.destination.starts_with('/') { "destination" } else { "queue" };
        let (started, patience) = (Instant::now(), if self.follow { Duration::MAX } else { *self.wait });
        loop {
            let left = patience.saturating_sub(started.elapsed());
            let wait = left.min(LONGEST_POLL);
            let request = api
                .in_host(Method::POST, &["receive"])
                .query(kind, &self.destination)
                .query("max", most)
                .query("wait_ms", wait.as_millis())
                .query("lease_ms", self.lease.as_millis())
                .query_if("selector", self.selector.as_ref());
            let batch: Vec<Delivery> = request.waiting(wait).fetch().await?;
            if !batch.is_empty() || wait == left {
                return Ok(batch);
            }
        }
    }

    async fn hand_over(&self, api: &Api, output: &Output, batch: &[Delivery], stop: Stop<'_>) -> Result<()> {
        let mut written = 0;
        let writing = async {
            for delivery in batch {
                let (bytes, output) = (self.render(delivery, output)?, output.clone());
                unblocked(move || output.write(&bytes)).await?;
                written += 1;
            }
            Ok(())
        };
        let writing = tokio::select! {
            writing = self.holding(api, batch, writing) => writing,
            () = stop => Err(interrupted()),
        };
        let file = output.clone();
        let syncing = self.holding(api, batch, unblocked(move || file.sync())).await;
        let (safe, rest) = batch.split_at(if syncing.is_ok() { written } else { 0 });
        let acknowledging = self.to_each(api, safe, "ack").await;
        // If this fails, they come back when their leases lapse.
        let _ = self.to_each(api, rest, "release").await;
        acknowledging.map_err(|failure| failure.and("what was last written out may be delivered again"))?;
        writing.and(syncing)
    }

    /// Keeps the leases for as long as a slow reader or disk takes.
    async fn holding<T>(&self, api: &Api, batch: &[Delivery], work: impl Future<Output = T>) -> T {
        let extending = async {
            loop {
                tokio::time::sleep(*self.lease / 3).await;
                // A lease that is lost shows when it is acknowledged.
                let _ = self.to_each(api, batch, "extend").await;
            }
        };
        tokio::select! {
            done = work => done,
            never = extending => never,
        }
    }

    /// Tries them all, and gives the first failure.
    async fn to_each(&self, api: &Api, deliveries: &[Delivery], verb: &str) -> Result<()> {
        let requests = deliveries.iter().map(|delivery| {
            let request = api.request(Method::POST, &["v1", "leases", &delivery.lease, verb]);
            request.query_if("lease_ms", (verb == "extend").then(|| self.lease.as_millis())).send()
        });
        let results: Vec<_> = stream::iter(requests).buffer_unordered(REQUESTS_AT_ONCE).collect().await;
        results.into_iter().collect()
    }

    fn render(&self, Delivery { message, .. }: &Delivery, output: &Output) -> Result<Vec<u8>> {
        if output.is_json {
            let line = serde_json::to_string(message).expect("it came from JSON") + "\n";
            return Ok(escape_json(&line).into());
        }
        let mut bytes =
            body(message).ok_or_else(|| Exit::Failed.because("the broker sent a body that cannot be read"))?;
        if output.is_terminal {
            bytes = escape_lines(&String::from_utf8_lossy(&bytes)).into();
        }
        if !self.raw {
            bytes.push(b'\n');
        }
        Ok(bytes)
    }
}

fn body(message: &Map<String, Value>) -> Option<Vec<u8>> {
    let text = message.get("body")?.as_str()?;
    if message.get("encoding")? == "base64" { BASE64_STANDARD.decode(text).ok() } else { Some(text.into()) }
}

async fn unblocked(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Exit::Failed.because(error.to_string()))?
}

fn interrupted() -> Failure {
    Exit::Interrupted.because("interrupted")
}
