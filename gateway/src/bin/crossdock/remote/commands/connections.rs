//! `crossdock connections`.

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};

use super::Run;
use crate::remote::failure::Result;
use crate::remote::output::Output;
use crate::remote::table::{Column, Form};
use crate::remote::target::Target;

const PAGE: u64 = 10_000;

const COLUMNS: &[Column] = &[
    Column("ID", "/id", Form::Text),
    Column("PROTOCOL", "/protocol", Form::Text),
    Column("PEER", "/peer", Form::Text),
    Column("USER", "/user", Form::Text),
    Column("VHOST", "/vhost", Form::Text),
    Column("TLS", "/encrypted", Form::Text),
    Column("BLOCKED", "/blocked", Form::Text),
    Column("CONSUMERS", "/consumers", Form::Count),
    Column("SENT", "/sent", Form::Count),
    Column("DELIVERED", "/delivered", Form::Count),
    Column("SINCE", "/connected_at", Form::Time),
    Column("CLIENT", "", Form::With(client)),
];

#[derive(Args)]
pub(crate) struct Connections {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the connections to every virtual host, or to that of --vhost (the default)
    List,
    /// End a connection
    Close { id: u64 },
}

impl Run for Connections {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        if let Some(Action::Close { id }) = self.action {
            api.request(Method::DELETE, &["v1", "connections", &id.to_string()]).send().await?;
            return output.outcome(&json!({ "closed": id }), &format!("Closed connection {id}"));
        }
        let mut connections = api.request(Method::GET, &["v1", "connections"]).fetch_pages(0, u64::MAX, PAGE).await?;
        connections.retain(|connection| target.chosen_host().is_none_or(|host| connection["vhost"] == host));
        output.list(connections, COLUMNS, "No connections.")
    }
}

fn client(connection: &Value) -> String {
    connection["client_name"].as_str().or(connection["client_id"].as_str()).unwrap_or_default().into()
}
