//! `crossdock queues`.

use clap::{Args, Subcommand, ValueEnum};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Run, act};
use crate::remote::api::Api;
use crate::remote::failure::Result;
use crate::remote::output::{Output, remark};
use crate::remote::table::{self, Column, Form};
use crate::remote::target::Target;

const PAGE: usize = 10_000;

const LIST: &[Column] = &[
    Column("NAME", "/name", Form::Text),
    Column("READY", "/ready", Form::Count),
    Column("UNACKED", "/unacknowledged", Form::Count),
    Column("DELAYED", "/delayed", Form::Count),
    Column("CONSUMERS", "/consumers", Form::Count),
    Column("OLDEST", "/oldest_age_ms", Form::Span),
    Column("IN/S", "/rates/published", Form::Rate),
    Column("OUT/S", "/rates/delivered", Form::Rate),
    Column("STATE", "/paused", Form::With(state)),
];

const DETAILS: &[Column] = &[
    Column("Name", "/name", Form::Text),
    Column("State", "/paused", Form::With(state)),
    Column("Durable", "/durable", Form::Text),
    Column("Exclusive", "/exclusive", Form::Text),
    Column("Auto-delete", "/auto_delete", Form::Text),
    Column("Arguments", "/arguments", Form::Text),
    Column("Policy", "/policy", Form::Text),
    Column("Ready", "/ready", Form::Count),
    Column("Ready bytes", "/ready_bytes", Form::Bytes),
    Column("Unacknowledged", "/unacknowledged", Form::Count),
    Column("Delayed", "/delayed", Form::Count),
    Column("Oldest", "/oldest_age_ms", Form::Span),
    Column("Consumers", "/consumers", Form::Count),
];

const TOTALS: [&str; 7] =
    ["published", "delivered", "acknowledged", "redelivered", "dead_lettered", "expired", "duplicates"];

const TRAFFIC: &[Column] = &[
    Column("MESSAGES", "/name", Form::Text),
    Column("TOTAL", "/total", Form::Count),
    Column("PER SECOND", "/rate", Form::Rate),
];

const CONSUMERS: &[Column] = &[
    Column("CONSUMER", "/tag", Form::Text),
    Column("PROTOCOL", "/protocol", Form::Text),
    Column("USER", "/user", Form::Text),
    Column("PREFETCH", "/prefetch", Form::Count),
    Column("CONNECTION", "/connection", Form::Text),
];

#[derive(Args)]
pub(crate) struct Queues {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the queues of the virtual host (the default)
    List(List),
    /// Show a queue's settings, counts, rates and consumers
    Show { queue: String },
    /// Let a queue take messages but deliver none
    Pause { queue: String },
    /// Let a paused queue deliver again
    Resume { queue: String },
    /// Delete all of a queue's waiting messages
    Purge { queue: String },
}

#[derive(Args, Default)]
struct List {
    /// Only those with this in their names
    search: Option<String>,
    /// By anything but the name, the highest come first
    #[arg(long, value_enum, default_value_t, value_name = "BY")]
    sort: Order,
    /// Only the first so many
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Order {
    #[default]
    Name,
    Ready,
    Unacked,
    Consumers,
    Oldest,
    In,
    Out,
}

#[derive(Deserialize)]
struct Page {
    total: usize,
    items: Vec<Value>,
}

impl Run for Queues {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        match self.action.unwrap_or_else(|| Action::List(List::default())) {
            Action::List(list) => list.print(&api, output).await,
            Action::Show { queue } => show(&api, output, &queue).await,
            Action::Pause { queue } => set_paused(&api, output, &queue, true).await,
            Action::Resume { queue } => set_paused(&api, output, &queue, false).await,
            Action::Purge { queue } => act::purge(&api, output, &queue).await,
        }
    }
}

impl List {
    async fn print(self, api: &Api, output: &Output) -> Result<()> {
        let sort = match self.sort {
            Order::Name => "name",
            Order::Ready => "ready",
            Order::Unacked => "unacknowledged",
            Order::Consumers => "consumers",
            Order::Oldest => "oldest_age_ms",
            Order::In => "published_rate",
            Order::Out => "delivered_rate",
        };
        let (mut queues, limit) = (Vec::new(), self.limit.unwrap_or(usize::MAX));
        let total = loop {
            let request = api
                .in_host(Method::GET, &["queues"])
                .query_if("search", self.search.as_ref())
                .query("sort", sort)
                .query("descending", self.sort != Order::Name)
                .query("offset", queues.len())
                .query("limit", PAGE.min(limit - queues.len()));
            let Page { total, items } = request.fetch().await?;
            let is_past_the_end = items.is_empty();
            queues.extend(items);
            if is_past_the_end || queues.len() >= limit.min(total) {
                break total;
            }
        };
        let shown = queues.len();
        output.list(queues, LIST, "No queues.")?;
        if shown < total && !output.is_json {
            remark(&format!("That is {shown} of {total}."));
        }
        Ok(())
    }
}

async fn show(api: &Api, output: &Output, name: &str) -> Result<()> {
    let queue: Value = api.in_queue(Method::GET, name, &[]).fetch().await?;
    if output.is_json {
        return output.json(&queue);
    }
    let traffic = TOTALS.map(
        |name| json!({ "name": name.replace('_', "-"), "total": queue["totals"][name], "rate": queue["rates"][name] }),
    );
    let mut parts = vec![table::fields(&queue, DETAILS), table::rows(&traffic, TRAFFIC)];
    let consumers = queue["consumer_details"].as_array().filter(|consumers| !consumers.is_empty());
    parts.extend(consumers.map(|consumers| table::rows(consumers, CONSUMERS)));
    output.write(parts.join("\n").as_bytes())
}

async fn set_paused(api: &Api, output: &Output, queue: &str, is_paused: bool) -> Result<()> {
    let (verb, done) = if is_paused { ("pause", "Paused") } else { ("resume", "Resumed") };
    api.in_queue(Method::POST, queue, &[verb]).send().await?;
    output.outcome(&json!({ "name": queue, "paused": is_paused }), &format!("{done} {queue}"))
}

fn state(is_paused: &Value) -> String {
    if *is_paused == true { "paused" } else { "running" }.into()
}
