//! The command line. Flags beat `CROSSDOCK_*` variables, which beat the file.

use std::path::PathBuf;

use clap::{Args, Parser};
use crossdock::{Config, ConfigError, ListenAddress, Listener};

/// A fast, durable message broker for AMQP 0-9-1, STOMP and WebSocket clients.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Run the broker until SIGTERM or Ctrl-C
    #[command(after_help = "ADDR is HOST:PORT, a port on loopback, or `off`. CROSSDOCK_LOG sets the log level.")]
    Serve(Serve),
    /// Look for mistakes in a configuration file
    Check {
        /// The file to check
        #[arg(long, env = "CROSSDOCK_CONFIG", value_name = "FILE")]
        config: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct Serve {
    /// A TOML configuration file
    #[arg(long, env = "CROSSDOCK_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The journal's folder [default: ./crossdock-data]
    #[arg(long, env = "CROSSDOCK_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// AMQP 0-9-1 [default: 127.0.0.1:5672]
    #[arg(long, env = "CROSSDOCK_AMQP", value_name = "ADDR")]
    amqp: Option<ListenAddress>,
    /// STOMP [default: 127.0.0.1:61613]
    #[arg(long, env = "CROSSDOCK_STOMP", value_name = "ADDR")]
    stomp: Option<ListenAddress>,
    /// STOMP over WebSocket, at /ws [default: 127.0.0.1:15674]
    #[arg(long, env = "CROSSDOCK_WEBSOCKET", value_name = "ADDR")]
    websocket: Option<ListenAddress>,
    /// Health checks, at /health [default: 127.0.0.1:15672]
    #[arg(long, env = "CROSSDOCK_HTTP", value_name = "ADDR")]
    http: Option<ListenAddress>,
}

impl Serve {
    pub(crate) fn into_config(self) -> Result<Config, ConfigError> {
        let mut config = self.config.map(Config::from_file).transpose()?.unwrap_or_default();
        if let Some(folder) = self.data_dir {
            config = config.with_data_dir(folder);
        }
        for (listener, address) in [
            (Listener::Amqp, self.amqp),
            (Listener::Stomp, self.stomp),
            (Listener::WebSocket, self.websocket),
            (Listener::Http, self.http),
        ] {
            if let Some(address) = address {
                config = config.with_listener(listener, address);
            }
        }
        Ok(config)
    }
}
