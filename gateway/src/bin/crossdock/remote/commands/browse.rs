//! `crossdock browse` and `crossdock scheduled`: messages that wait, seen without being taken.

use clap::{Args, Parser, Subcommand, value_parser};
use reqwest::Method;
use serde_json::Value;

use super::Run;
use super::act::{self, Choice};
use crate::remote::api::Request;
use crate::remote::failure::Result;
use crate::remote::output::{Output, remark};
use crate::remote::table::{self, Column, Form, plain};
use crate::remote::target::Target;
use crate::remote::text::{escape_lines, shorten, time};

const PAGE: u64 = 1000;
/// The broker cuts short the bodies that go beyond this in one answer.
const PAGE_BYTES: u64 = 16 << 20;
const PREVIEW_CHARACTERS: usize = 60;
const PREVIEW_BYTES: u64 = 4 * (PREVIEW_CHARACTERS as u64 + 1);

const WAITING: &[Column] = &[
    Column("ID", "/id", Form::Text),
    Column("SIZE", "/size", Form::Bytes),
    Column("ATTEMPTS", "/attempts", Form::Count),
    Column("DIED IN", "/deaths/0/queue", Form::Text),
    Column("REASON", "/deaths/0/reason", Form::Text),
    Column("BODY", "", Form::With(preview)),
];

const SCHEDULED: &[Column] = &[
    Column("ID", "/id", Form::Text),
    Column("DUE", "/not_before", Form::Time),
    Column("EXCHANGE", "/exchange", Form::Text),
    Column("KEY", "/routing_key", Form::Text),
    Column("SIZE", "/size", Form::Bytes),
    Column("BODY", "", Form::With(preview)),
];

const DETAILS: &[Column] = &[
    Column("Id", "/id", Form::Text),
    Column("Message id", "/message_id", Form::Text),
    Column("Correlation id", "/correlation_id", Form::Text),
    Column("Reply to", "/reply_to", Form::Text),
    Column("Exchange", "/exchange", Form::Text),
    Column("Routing key", "/routing_key", Form::Text),
    Column("Priority", "/priority", Form::Text),
    Column("Persistent", "/persistent", Form::Text),
    Column("Timestamp", "/timestamp", Form::Time),
    Column("Expires", "/expires_at", Form::Time),
    Column("Due", "/not_before", Form::Time),
    Column("Attempts", "/attempts", Form::Count),
    Column("Deaths", "/deaths", Form::With(deaths)),
    Column("Headers", "/headers", Form::Text),
    Column("Type", "/type", Form::Text),
    Column("Sender", "/user_id", Form::Text),
    Column("Application", "/app_id", Form::Text),
    Column("Content encoding", "/content_encoding", Form::Text),
    Column("Content type", "/content_type", Form::Text),
    Column("Size", "/size", Form::Bytes),
    Column("Shown as", "/encoding", Form::Text),
];

#[derive(Args)]
pub(crate) struct Browse {
    /// The queue's name
    queue: String,
    #[command(flatten)]
    view: View,
}

#[derive(Args)]
pub(crate) struct Scheduled {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the messages that are not yet due (the default)
    List(View),
    /// Delete scheduled messages
    Cancel(Choice),
}

#[derive(Parser)]
struct View {
    /// Only what this is true of, such as "region = 'north'"
    #[arg(long, short)]
    selector: Option<String>,
    /// Only the one with this id
    #[arg(long)]
    id: Option<String>,
    /// Show at most so many
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 20, value_parser = value_parser!(u64).range(1..))]
    limit: u64,
    /// Pass over so many first
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    offset: u64,
    /// Show each message's properties, headers and body
    #[arg(long)]
    full: bool,
    /// With --full or --json, cut each body at this size
    #[arg(long, value_name = "SIZE", default_value = "64KiB")]
    max_body: bytesize::ByteSize,
}

impl Run for Browse {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        self.view.print(api.in_queue(Method::GET, &self.queue, &["messages"]), output, WAITING).await
    }
}

impl Run for Scheduled {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        match self.action.unwrap_or_else(|| Action::List(View::parse_from(["list"]))) {
            Action::List(view) => view.print(api.in_host(Method::GET, &["scheduled"]), output, SCHEDULED).await,
            Action::Cancel(choice) => act::cancel(&api, output, choice).await,
        }
    }
}

impl View {
    async fn print(&self, request: Request<'_>, output: &Output, columns: &[Column]) -> Result<()> {
        let max_body = if self.full || output.is_json { self.max_body.as_u64() } else { PREVIEW_BYTES };
        let request = request.query_if("selector", self.selector.as_ref()).query_if("id", self.id.as_ref());
        let page_size = (PAGE_BYTES / max_body.max(1)).clamp(1, PAGE);
        let messages = request.query("max_body", max_body).fetch_pages(self.offset, self.limit, page_size).await?;
        let may_be_more = messages.len() as u64 == self.limit;
        if self.full && !output.is_json && !messages.is_empty() {
            output.write(messages.iter().map(in_full).collect::<Vec<_>>().join("\n").as_bytes())?;
        } else {
            output.list(messages, columns, "No messages.")?;
        }
        if may_be_more && !output.is_json {
            remark(&format!("There may be more, from --offset {}.", self.offset.saturating_add(self.limit)));
        }
        Ok(())
    }
}

fn preview(message: &Value) -> String {
    match message["encoding"] == "base64" {
        true => "(binary)".into(),
        false => shorten(&plain(&message["body"]), PREVIEW_CHARACTERS),
    }
}

fn deaths(deaths: &Value) -> String {
    let describe = |death: &Value| {
        let [reason, queue, count] = ["reason", "queue", "count"].map(|field| plain(&death[field]));
        format!("{reason} in {queue} ({count}×, {})", death["time"].as_u64().map(time).unwrap_or_default())
    };
    deaths.as_array().into_iter().flatten().map(describe).collect::<Vec<_>>().join("; ")
}

/// The body is indented, so that it cannot pass for another message's fields.
fn in_full(message: &Value) -> String {
    let body: String = escape_lines(&plain(&message["body"])).lines().map(|line| format!("    {line}\n")).collect();
    let ending = if message["truncated"] == true { "(cut short; see --max-body)\n" } else { "" };
    format!("{}\n{body}{ending}", table::fields(message, DETAILS))
}
