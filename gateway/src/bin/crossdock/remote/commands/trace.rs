//! `crossdock trace`.

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::json;

use super::Run;
use crate::remote::failure::Result;
use crate::remote::output::Output;
use crate::remote::table::{Column, Form};
use crate::remote::target::Target;

#[derive(Args)]
pub(crate) struct Trace {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the destinations that are traced (the default)
    List,
    /// Write a destination's messages to the broker's log
    On {
        /// A queue's name, /queue/Q, /topic/T or /exchange/X
        destination: String,
    },
    /// Stop that
    Off { destination: String },
}

impl Run for Trace {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        let (destination, is_traced) = match self.action.unwrap_or(Action::List) {
            Action::On { destination } => (destination, true),
            Action::Off { destination } => (destination, false),
            Action::List => {
                let traces = api.in_host(Method::GET, &["traces"]).fetch().await?;
                return output.list(traces, &[Column("DESTINATION", "/destination", Form::Text)], "Nothing is traced.");
            }
        };
        let destination = if destination.starts_with('/') { destination } else { format!("/queue/{destination}") };
        let (method, sentence) = match is_traced {
            true => (Method::PUT, format!("Tracing {destination} in the broker's log")),
            false => (Method::DELETE, format!("No longer tracing {destination}")),
        };
        api.in_host(method, &["traces", &destination]).send().await?;
        output.outcome(&json!({ "destination": destination, "traced": is_traced }), &sentence)
    }
}
