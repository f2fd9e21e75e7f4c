//! The `crossdock` command.

mod bench;
mod cli;
mod process;

use std::process::ExitCode;

use clap::Parser;
use cli::{Cli, Serve, Subcommand};
use crossdock::{Broker, Config, Error};

/// Messages are made on one thread and freed on another, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let result = match Cli::parse().subcommand {
        Subcommand::Serve(arguments) => serve(*arguments),
        Subcommand::Bench(options) => return bench::main(&options),
        Subcommand::Check { config } => {
            let checked = Config::from_file(&config).and_then(|settings| settings.check());
            checked.map(|()| println!("{}: no mistakes", config.display())).map_err(Error::from)
        }
    };
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        // Editors jump to FILE:LINE only at the start of a line.
        Err(Error::Config(mistake)) => eprintln!("{mistake}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

fn serve(arguments: Serve) -> Result<(), Error> {
    let internal = |error: std::io::Error| Error::Internal(error.to_string());
    process::start_logging().map_err(Error::Internal)?;
    let config = arguments.into_config()?;
    process::raise_descriptor_limit();
    tokio::runtime::Runtime::new().map_err(internal)?.block_on(async {
        let stop = process::stop_signal().map_err(internal)?;
        let hang_ups = process::reload_signal().map_err(internal)?;
        let broker = Broker::start(config).await?;
        tokio::spawn(process::reload_on(hang_ups, broker.certificate_reloader()));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "ready");
        broker.serve_until(stop).await?;
        tracing::info!("stopped");
        Ok(())
    })
}
