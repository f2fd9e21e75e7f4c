//! The commands that manage a running broker, all but `cluster` through its HTTP API.
//!
//! Results go to standard output and remarks to standard error, and whatever came from the broker is escaped first.

mod api;
mod commands;
mod failure;
mod output;
mod progress;
mod secrets;
mod table;
mod target;
mod text;

use std::process::ExitCode;

use clap::Args;
use clap_complete::Shell;
use commands::{
    Run, act, backup, bridges, browse, cluster, connections, definitions, queues, receive, send, trace, users,
};
pub(crate) use failure::Exit;
use failure::{Failure, Result};
use output::Output;
use target::Target;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Send a message from an argument, a file or standard input
    Send(Remote<send::Send>),
    /// Take messages, write them to standard output, and then acknowledge them
    Receive(Remote<receive::Receive>),
    /// List, show, pause, resume or purge queues
    Queues(Remote<queues::Queues>),
    /// Look at a queue's messages without taking them
    Browse(Remote<browse::Browse>),
    /// Send dead letters back to the queues in which they died
    Replay(Remote<act::Replay>),
    /// Move waiting messages to another queue
    Move(Remote<act::Move>),
    /// Delete waiting messages
    Delete(Remote<act::Delete>),
    /// List or cancel scheduled messages
    Scheduled(Remote<browse::Scheduled>),
    /// List or close clients' connections
    Connections(Remote<connections::Connections>),
    /// List, pause or resume a broker's bridges
    Bridges(Remote<bridges::Bridges>),
    /// Show a cluster's members, or drain, promote or remove a node
    Cluster(cluster::Cluster),
    /// Manage users and their permissions, or hash a password
    Users(Remote<users::Users>),
    /// Write a broker's definitions: users, virtual hosts, policies, exchanges, queues and bindings
    Export(Remote<definitions::Export>),
    /// Load definitions from Crossdock or RabbitMQ, and list what was not applied
    Import(Remote<definitions::Import>),
    /// Save all that a running broker has stored, messages too, for `crossdock data import`
    Backup(Remote<backup::Backup>),
    /// Switch the logging of a destination's messages on or off
    Trace(Remote<trace::Trace>),
    /// Write a script that completes these commands in a shell
    Completions { shell: Shell },
}

// A command's own arguments, and those that all share.
#[derive(Args)]
pub(crate) struct Remote<T: Args> {
    #[command(flatten)]
    command: T,
    /// Print JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) fn main(command: Command, whole: impl FnOnce() -> clap::Command) -> ExitCode {
    let result = match command {
        Command::Send(command) => run(command),
        Command::Receive(command) => run(command),
        Command::Queues(command) => run(command),
        Command::Browse(command) => run(command),
        Command::Replay(command) => run(command),
        Command::Move(command) => run(command),
        Command::Delete(command) => run(command),
        Command::Scheduled(command) => run(command),
        Command::Connections(command) => run(command),
        Command::Bridges(command) => run(command),
        Command::Cluster(command) => block_on(command.run()),
        Command::Users(command) => run(command),
        Command::Export(command) => run(command),
        Command::Import(command) => run(command),
        Command::Backup(command) => run(command),
        Command::Trace(command) => run(command),
        Command::Completions { shell } => completions(shell, whole()),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(Remote { command, json, target }: Remote<impl Args + Run>) -> Result<()> {
    block_on(command.run(&target, &Output::open(json)?))
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    // The worker tends the connections, so a command may block on its own input and output.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::system("start a thread", &error))?;
    let result = runtime.block_on(command);
    // An interrupted write may never return.
    runtime.shutdown_background();
    result
}

fn completions(shell: Shell, mut whole: clap::Command) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut whole, "crossdock", &mut script);
    Output::open(false)?.write(&script)
}
