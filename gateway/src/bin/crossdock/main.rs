//! The `crossdock` command.

mod bench;
mod cli;
mod data;
mod process;
mod remote;
mod whole_file;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use cli::{Cli, Serve, Subcommand};
use crossdock::bridge::{Bridge, BridgeHandle, State};
use crossdock::{Broker, Config, Error};
use futures_util::FutureExt;
use futures_util::future::join_all;

/// Messages are made on one thread and freed on another, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let succeed = |()| ExitCode::SUCCESS;
    let result = match Cli::parse().subcommand {
        Subcommand::Serve(arguments) => serve(*arguments).map(succeed),
        Subcommand::Bridge { config } => bridge(&config).map(succeed),
        Subcommand::Data(options) => data::run(options),
        Subcommand::Bench(options) => return bench::main(&options),
        Subcommand::Remote(command) => return remote::main(*command, Cli::command),
        Subcommand::Check { config } => {
            let checked = Config::from_file(&config).and_then(|settings| settings.check());
            checked.map(|()| println!("{}: no mistakes", config.display())).map(succeed).map_err(Error::from)
        }
    };
    match result {
        Ok(status) => return status,
        // Editors jump to FILE:LINE only at the start of a line.
        Err(Error::Config(mistake)) => eprintln!("{mistake}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

fn serve(arguments: Serve) -> Result<(), Error> {
    process::start_logging().map_err(Error::Internal)?;
    let config = arguments.clone().into_config()?;
    process::raise_descriptor_limit();
    process::runtime().map_err(internal)?.block_on(async {
        let mut stop = std::pin::pin!(process::stop_signal().map_err(internal)?);
        let hang_ups = process::reload_signal().map_err(internal)?;
        let orders = process::BridgeSignals::listen().map_err(internal)?;
        let broker = Broker::start_unless(config, &mut stop).await?;
        let Some(broker) = broker else {
            tracing::info!("stopped");
            return Ok(());
        };
        let reloader = broker.reloader();
        tokio::spawn(orders.pass_to(move || reloader.bridges()));
        tokio::spawn(process::reload_on(hang_ups, broker.reloader(), arguments));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "ready");
        broker.serve_until(stop).await?;
        tracing::info!("stopped");
        Ok(())
    })
}

fn bridge(path: &Path) -> Result<(), Error> {
    process::start_logging().map_err(Error::Internal)?;
    let bridges = Config::from_file(path)?.standalone_bridges()?;
    process::runtime().map_err(internal)?.block_on(async {
        let stop = process::stop_signal().map_err(internal)?;
        let orders = process::BridgeSignals::listen().map_err(internal)?;
        let bridges: Vec<_> = bridges.into_iter().map(Bridge::start).collect();
        let steered = bridges.clone();
        tokio::spawn(orders.pass_to(move || steered.clone()));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), bridges = bridges.len(), "ready");
        tokio::select! {
            () = stop => {}
            () = all_failed(&bridges) => return Err(Error::Internal("every bridge has failed".into())),
        }
        join_all(bridges.iter().map(BridgeHandle::stop)).await;
        tracing::info!("stopped");
        Ok(())
    })
}

async fn all_failed(bridges: &[BridgeHandle]) {
    let each_fails = || join_all(bridges.iter().map(|bridge| bridge.wait_for(|status| status.state == State::Failed)));
    // One may have been resumed while another was awaited.
    while each_fails().now_or_never().is_none() {
        each_fails().await;
    }
}

fn internal(error: std::io::Error) -> Error {
    Error::Internal(error.to_string())
}
