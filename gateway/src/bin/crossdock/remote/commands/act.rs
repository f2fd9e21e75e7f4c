//! Replaying, moving and deleting the messages that wait in a queue.
//!
//! Each job is one request. In pieces, a replay would chase for ever the messages that die again.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use clap::{Args, value_parser};
use indicatif::ProgressBar;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Run;
use crate::remote::api::Api;
use crate::remote::failure::{Exit, Result};
use crate::remote::output::Output;
use crate::remote::progress;
use crate::remote::target::Target;
use crate::remote::text::counted;

const WATCH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args, Default, Serialize)]
#[group(required = true, multiple = true)]
pub(super) struct Choice {
    /// Those that this is true of, such as "region = 'north'"
    #[arg(long, short)]
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<String>,
    /// The one with this id, as it is listed; it may be repeated
    #[arg(long = "id", value_name = "ID")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ids: Vec<String>,
    /// The first so many
    #[arg(long, short = 'n', value_name = "COUNT", value_parser = value_parser!(u64).range(1..))]
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<u64>,
    /// Every one
    #[arg(long, conflicts_with_all = ["selector", "ids", "limit"])]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    all: bool,
}

#[derive(Args)]
pub(crate) struct Replay {
    /// The queue that holds the dead letters
    queue: String,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Args)]
pub(crate) struct Move {
    /// The queue that holds them
    from: String,
    /// A queue that exists
    to: String,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Args)]
pub(crate) struct Delete {
    /// The queue that holds them
    queue: String,
    #[command(flatten)]
    choice: Choice,
}

impl Run for Replay {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let job = Job { queue: &self.queue, verb: "replay", doing: "Replaying", to: None };
        job.run(&target.api()?, &self.choice).await?.report(output, "Replayed", &self.choice)
    }
}

impl Run for Move {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let job = Job { queue: &self.from, verb: "move", doing: "Moving", to: Some(&self.to) };
        job.run(&target.api()?, &self.choice).await?.report(output, "Moved", &self.choice)
    }
}

impl Run for Delete {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        delete(&target.api()?, output, &self.queue, &self.choice).await
    }
}

pub(super) async fn purge(api: &Api, output: &Output, queue: &str) -> Result<()> {
    delete(api, output, queue, &Choice { all: true, ..Choice::default() }).await
}

async fn delete(api: &Api, output: &Output, queue: &str, choice: &Choice) -> Result<()> {
    let job = Job { queue, verb: "delete", doing: "Deleting", to: None };
    job.run(api, choice).await?.report(output, "Deleted", choice)
}

pub(super) async fn cancel(api: &Api, output: &Output, choice: Choice) -> Result<()> {
    let progress = progress::waiting("Cancelling");
    let request = api.in_host(Method::POST, &["scheduled", "cancel"]).json(&json!(choice));
    let acted: Acted = request.without_timeout().fetch().await?;
    drop(progress);
    acted.report(output, "Cancelled", &choice)
}

struct Job<'a> {
    queue: &'a str,
    verb: &'static str,
    doing: &'static str,
    to: Option<&'a str>,
}

impl Job<'_> {
    async fn run(&self, api: &Api, choice: &Choice) -> Result<Acted> {
        let mut body = json!(choice);
        self.to.into_iter().for_each(|to| body["to"] = to.into());
        let request = api.in_queue(Method::POST, self.queue, &[self.verb]).json(&body).without_timeout();
        let progress = progress::waiting(self.doing);
        let at_first = if progress.is_hidden() { None } else { self.depth(api).await };
        tokio::select! {
            acted = request.fetch() => acted,
            never = self.watch(api, choice, at_first, &progress) => match never {},
        }
    }

    /// The broker reports only at the end, so progress is told from how far the queue has shrunk.
    async fn watch(&self, api: &Api, choice: &Choice, at_first: Option<u64>, progress: &ProgressBar) -> Infallible {
        let Some(at_first) = at_first else { return std::future::pending().await };
        let is_by_position = choice.selector.is_none() && choice.ids.is_empty();
        progress::count(progress, is_by_position.then(|| at_first.min(choice.limit.unwrap_or(u64::MAX))));
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            if let Some(depth) = self.depth(api).await {
                progress.set_position(at_first.saturating_sub(depth).min(progress.length().unwrap_or(u64::MAX)));
            }
        }
    }

    /// The user may lack the right to see it.
    async fn depth(&self, api: &Api) -> Option<u64> {
        let queue: Value = api.in_queue(Method::GET, self.queue, &[]).fetch().await.ok()?;
        Some(queue["ready"].as_u64()?.saturating_add(queue["delayed"].as_u64()?))
    }
}

#[derive(Deserialize, Serialize)]
struct Acted {
    done: u64,
    skipped: u64,
    cause: Option<String>,
}

impl Acted {
    fn report(self, output: &Output, done: &str, choice: &Choice) -> Result<()> {
        output.outcome(&json!(self), &format!("{done} {}", counted(self.done, "message")))?;
        if self.skipped > 0 {
            let (skipped, cause) = (counted(self.skipped, "message"), self.cause.unwrap_or_default());
            return Err(Exit::Incomplete.because(format!("{skipped} stayed behind: {cause}")));
        }
        let named = choice.ids.iter().collect::<HashSet<_>>().len() as u64;
        if choice.selector.is_none() && self.done < named.min(choice.limit.unwrap_or(u64::MAX)) {
            let exit = if self.done == 0 { Exit::NotFound } else { Exit::Incomplete };
            return Err(exit.because(format!("{} of the ids matched no waiting message", named - self.done)));
        }
        Ok(())
    }
}
