//! `crossdock bridges`.

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::json;

use super::Run;
use crate::remote::failure::Result;
use crate::remote::output::Output;
use crate::remote::table::{Column, Form};
use crate::remote::target::Target;

const COLUMNS: &[Column] = &[
    Column("NAME", "/name", Form::Text),
    Column("STATE", "/state", Form::Text),
    Column("SOURCE", "/source", Form::Text),
    Column("TARGET", "/target", Form::Text),
    Column("FORWARDED", "/forwarded", Form::Count),
    Column("REFUSED", "/refused", Form::Count),
    Column("DEAD", "/dead_lettered", Form::Count),
    Column("HELD", "/held", Form::Count),
    Column("LAST ERROR", "/last_error", Form::Text),
];

#[derive(Args)]
pub(crate) struct Bridges {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the bridges, with their states and counts (the default)
    List,
    /// Let a bridge finish what it holds, and take no more
    Pause { bridge: String },
    /// Start a paused or failed bridge again
    Resume { bridge: String },
}

impl Run for Bridges {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        let (bridge, verb, done) = match self.action.unwrap_or(Action::List) {
            Action::Pause { bridge } => (bridge, "pause", "Paused"),
            Action::Resume { bridge } => (bridge, "resume", "Resumed"),
            Action::List => {
                let bridges = api.request(Method::GET, &["v1", "bridges"]).fetch().await?;
                return output.list(bridges, COLUMNS, "No bridges.");
            }
        };
        api.request(Method::POST, &["v1", "bridges", &bridge, verb]).send().await?;
        output.outcome(&json!({ "name": bridge, "paused": verb == "pause" }), &format!("{done} {bridge}"))
    }
}
