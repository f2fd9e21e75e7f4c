//! `crossdock cluster`. It speaks to a node as the other nodes do, so that it works when there is no leader.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use crossdock::{Config, Error};
use serde_json::{Value, json};

use crate::remote::failure::{Exit, Failure, Result};
use crate::remote::output::{Output, remark};
use crate::remote::table::{Column, Form};

const COLUMNS: &[Column] = &[
    Column("NAME", "/name", Form::Text),
    Column("ADDRESS", "/address", Form::Text),
    Column("ROLE", "/role", Form::Text),
    Column("REACHABLE", "/reachable", Form::Text),
    Column("LAG", "/lag", Form::Count),
    Column("LEADS", "/leads", Form::Text),
    Column("LAG BY ENGINE", "/lags", Form::With(lags)),
];
/// The rest are for a cluster with several engines.
const COLUMNS_OF_ONE_ENGINE: usize = 5;

const ENGINE_COLUMNS: &[Column] = &[
    Column("ENGINE", "/number", Form::Text),
    Column("LEADER", "/leader", Form::Text),
    Column("TERM", "/term", Form::Count),
];

#[derive(Args)]
pub(crate) struct Cluster {
    #[command(subcommand)]
    action: Option<Action>,
    /// A node's configuration file, for its `[cluster]`
    #[arg(long, global = true, env = "CROSSDOCK_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the members, with their roles and lag, and any further engines (the default)
    Status,
    /// Make this node hand leadership over and let its clients go
    Drain,
    /// Make this node take clients again
    Resume,
    /// Make this node, one of a pair, go on without the other
    Promote {
        /// Do it in a larger cluster too, losing whatever the others confirmed without this node
        #[arg(long)]
        accept_loss: bool,
    },
    /// Take a member out of the cluster, and stop it if it is running
    Remove { name: String },
}

impl Cluster {
    pub(in crate::remote) async fn run(self) -> Result<()> {
        let path = self.config.ok_or_else(|| Exit::Usage.because("name a node's configuration file with --config"))?;
        let cluster = Config::from_file(path).map_err(Error::from).and_then(|it| crossdock::Cluster::of(&it));
        let cluster = cluster.map_err(failed)?;
        let status = match self.action.unwrap_or(Action::Status) {
            Action::Status => cluster.status().await,
            Action::Drain => cluster.drain().await,
            Action::Resume => cluster.resume().await,
            Action::Promote { accept_loss: false } => cluster.promote().await,
            Action::Promote { accept_loss: true } => cluster.promote_accepting_loss().await,
            Action::Remove { name } => cluster.remove(&name).await,
        };
        let (status, output) = (status.map_err(failed)?, Output::open(self.json)?);
        if self.json {
            return output.json(&json!(status));
        }
        if status.leader.is_none() {
            remark("This node is in touch with no leader.");
        }
        let columns = if status.engines.is_empty() { &COLUMNS[..COLUMNS_OF_ONE_ENGINE] } else { COLUMNS };
        output.list(
            status.members.iter().map(|it| json!(it)).collect(),
            columns,
            "It has not joined a cluster yet.",
        )?;
        if status.engines.is_empty() {
            return Ok(());
        }
        output.write(b"\n")?;
        output.list(status.engines.iter().map(|it| json!(it)).collect(), ENGINE_COLUMNS, "")
    }
}

fn failed(error: Error) -> Failure {
    let exit = match error {
        Error::Unreachable { .. } => Exit::Unreachable,
        Error::Denied { .. } => Exit::Refused,
        _ => Exit::Failed,
    };
    exit.because(error.to_string())
}

fn lags(lags: &Value) -> String {
    let lag = |lag: &Value| lag.as_u64().map_or_else(|| "-".into(), |lag| lag.to_string());
    lags.as_array().into_iter().flatten().map(lag).collect::<Vec<_>>().join(", ")
}
