//! `crossdock send`. A message is confirmed before the next is sent, so they stay in order and a failure has a place.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::Args;
use indicatif::ProgressBar;
use reqwest::Method;
use serde_json::json;

use super::Run;
use crate::remote::api::Api;
use crate::remote::failure::{Failure, Result};
use crate::remote::output::{Output, remark};
use crate::remote::progress;
use crate::remote::target::Target;
use crate::remote::text::counted;

#[derive(Args)]
pub(crate) struct Send {
    /// A queue's name, /queue/Q, /topic/T, /exchange/X/KEY, or /amq/queue/Q for a queue that must exist
    destination: String,
    /// The body [default: standard input]
    body: Option<std::ffi::OsString>,
    /// Read the body from a file
    #[arg(long, short, conflicts_with = "body")]
    file: Option<PathBuf>,
    /// Send each line as a message
    #[arg(long, short, conflicts_with = "message_id")]
    lines: bool,
    /// A header, which may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// [default: text/plain for UTF-8, or else application/octet-stream]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Do not keep it through a restart of the broker
    #[arg(long)]
    transient: bool,
    /// A higher one is delivered first, by a queue that has priorities
    #[arg(long, value_name = "NUMBER")]
    priority: Option<u8>,
    /// Let it expire after this long, such as 30s
    #[arg(long, value_name = "TIME")]
    ttl: Option<humantime::Duration>,
    /// Deliver it only after this long
    #[arg(long, value_name = "TIME")]
    delay: Option<humantime::Duration>,
    /// The sender's own id for it
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    /// The id of the request that it answers
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Where an answer should go
    #[arg(long, value_name = "DESTINATION")]
    reply_to: Option<String>,
}

impl Run for Send {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let (api, mut input) = (target.api()?, self.open()?);
        let sent = if self.lines {
            self.send_lines(&api, input).await?
        } else {
            let mut body = Vec::new();
            input.read_to_end(&mut body).map_err(|error| self.unreadable(&error))?;
            self.send(&api, body).await.map(|()| 1)?
        };
        output.outcome(&json!({ "sent": sent }), &format!("Sent {} to {}", counted(sent, "message"), self.destination))
    }
}

impl Send {
    fn open(&self) -> Result<Box<dyn BufRead>> {
        if self.is_typed() {
            remark("Reading from the terminal; Ctrl-D ends it.");
        }
        Ok(match (&self.body, &self.file) {
            (Some(body), _) => Box::new(Cursor::new(body.clone().into_vec())),
            (_, Some(path)) => Box::new(BufReader::new(File::open(path).map_err(|error| self.unreadable(&error))?)),
            _ => Box::new(io::stdin().lock()),
        })
    }

    fn is_typed(&self) -> bool {
        self.body.is_none() && self.file.is_none() && io::stdin().is_terminal()
    }

    fn unreadable(&self, error: &io::Error) -> Failure {
        let source = self.file.as_ref().map_or_else(|| "standard input".into(), |path| path.display().to_string());
        Failure::system(format!("read {source}"), error)
    }

    async fn send_lines(&self, api: &Api, input: impl BufRead) -> Result<u64> {
        let progress =
            if self.is_typed() { ProgressBar::hidden() } else { progress::counting("Sending", self.count()) };
        let mut sent = 0;
        for line in input.split(b'\n') {
            let sending = async {
                let mut line = line.map_err(|error| self.unreadable(&error))?;
                line.pop_if(|last| *last == b'\r');
                self.send(api, line).await
            };
            let place = |failure: Failure| failure.and(format!("stopped at line {}, with {sent} sent", sent + 1));
            sending.await.map_err(place)?;
            sent += 1;
            progress.inc(1);
        }
        Ok(sent)
    }

    /// The lines of a file that can be read twice, if there is a terminal to show the number on.
    fn count(&self) -> Option<u64> {
        let path = self.file.as_ref().filter(|path| io::stderr().is_terminal() && path.is_file())?;
        Some(BufReader::new(File::open(path).ok()?).split(b'\n').map_while(io::Result::ok).count() as u64)
    }

    async fn send(&self, api: &Api, body: Vec<u8>) -> Result<()> {
        let usual_type = if str::from_utf8(&body).is_ok() { "text/plain" } else { "application/octet-stream" };
        let request = api
            .in_host(Method::POST, &["send"])
            .query("destination", &self.destination)
            .query("persistent", !self.transient)
            .query_if("priority", self.priority)
            .query_if("ttl_ms", self.ttl.map(|ttl| ttl.as_millis()))
            .query_if("delay_ms", self.delay.map(|delay| delay.as_millis()))
            .query_if("message_id", self.message_id.as_ref())
            .query_if("correlation_id", self.correlation_id.as_ref())
            .query_if("reply_to", self.reply_to.as_ref())
            .body(self.content_type.as_deref().unwrap_or(usual_type), body);
        let with_headers =
            self.headers.iter().fold(request, |request, (name, value)| request.query(&format!("header.{name}"), value));
        with_headers.send().await
    }
}

fn header(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
