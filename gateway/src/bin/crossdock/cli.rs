//! The command line. Flags beat `CROSSDOCK_*` variables, which beat the file.

use std::path::PathBuf;

use clap::{Args, Parser};
use crossdock::{ClientCertificates, Config, ConfigError, ListenAddress, Listener};

const RUNNING: &str = "CROSSDOCK_LOG sets the log level.\n\
                       SIGUSR1 pauses the bridges, SIGUSR2 resumes them, and SIGHUP logs their status.";

/// A fast, durable message broker for AMQP, JMS, STOMP, browser and Rust clients.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Run the broker until SIGTERM or Ctrl-C; SIGHUP reloads its configuration file and certificates
    #[command(after_help = format!("ADDR is HOST:PORT, a port on loopback, or `off`. {RUNNING}"))]
    Serve(Box<Serve>),
    /// Run only the bridges of a configuration file, with no broker, until SIGTERM or Ctrl-C
    #[command(after_help = RUNNING)]
    Bridge {
        /// A TOML configuration file with `[[bridges]]`
        #[arg(long, env = "CROSSDOCK_CONFIG", value_name = "FILE")]
        config: PathBuf,
    },
    /// Measure a broker's throughput and latency through the Rust client
    Bench(Box<crate::bench::Options>),
    /// Look for mistakes in a configuration file
    Check {
        /// The file to check
        #[arg(long, env = "CROSSDOCK_CONFIG", value_name = "FILE")]
        config: PathBuf,
    },
    /// Check, salvage, export or import the store of a broker that is stopped
    Data(crate::data::Options),
    #[command(flatten)]
    Remote(Box<crate::remote::Command>),
}

#[derive(Args, Clone)]
pub(crate) struct Serve {
    /// A TOML configuration file
    #[arg(long, env = "CROSSDOCK_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The journal's folder [default: ./crossdock-data]
    #[arg(long, env = "CROSSDOCK_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// AMQP 0-9-1 and 1.0 [default: 127.0.0.1:5672]
    #[arg(long, env = "CROSSDOCK_AMQP", value_name = "ADDR")]
    amqp: Option<ListenAddress>,
    /// STOMP [default: 127.0.0.1:61613]
    #[arg(long, env = "CROSSDOCK_STOMP", value_name = "ADDR")]
    stomp: Option<ListenAddress>,
    /// STOMP, AMQP 1.0 or the native protocol over WebSocket, at /ws [default: 127.0.0.1:15674]
    #[arg(long, env = "CROSSDOCK_WEBSOCKET", value_name = "ADDR")]
    websocket: Option<ListenAddress>,
    /// The console, the HTTP API, /metrics and /health [default: 127.0.0.1:15672]
    #[arg(long, env = "CROSSDOCK_HTTP", value_name = "ADDR")]
    http: Option<ListenAddress>,
    /// The native protocol over TCP [default: 127.0.0.1:4747]
    #[arg(long, env = "CROSSDOCK_NATIVE", value_name = "ADDR")]
    native: Option<ListenAddress>,
    /// The native protocol or STOMP over QUIC, and WebTransport, on UDP [default: 127.0.0.1:4747]
    #[arg(long, env = "CROSSDOCK_QUIC", value_name = "ADDR")]
    quic: Option<ListenAddress>,
    /// AMQP over TLS [default: off]
    #[arg(long, env = "CROSSDOCK_AMQP_TLS", value_name = "ADDR", help_heading = "TLS")]
    amqp_tls: Option<ListenAddress>,
    /// STOMP over TLS [default: off]
    #[arg(long, env = "CROSSDOCK_STOMP_TLS", value_name = "ADDR", help_heading = "TLS")]
    stomp_tls: Option<ListenAddress>,
    /// WebSocket over TLS [default: off]
    #[arg(long, env = "CROSSDOCK_WEBSOCKET_TLS", value_name = "ADDR", help_heading = "TLS")]
    websocket_tls: Option<ListenAddress>,
    /// HTTP over TLS [default: off]
    #[arg(long, env = "CROSSDOCK_HTTP_TLS", value_name = "ADDR", help_heading = "TLS")]
    http_tls: Option<ListenAddress>,
    /// The native protocol over TLS [default: off]
    #[arg(long, env = "CROSSDOCK_NATIVE_TLS", value_name = "ADDR", help_heading = "TLS")]
    native_tls: Option<ListenAddress>,
    /// The certificate chain for TLS and QUIC, as PEM
    #[arg(long, env = "CROSSDOCK_TLS_CERTIFICATE", value_name = "FILE", requires = "tls_key", help_heading = "TLS")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, env = "CROSSDOCK_TLS_KEY", value_name = "FILE", requires = "tls_certificate", help_heading = "TLS")]
    tls_key: Option<PathBuf>,
    /// The authorities that sign clients' certificates, as PEM
    #[arg(long, env = "CROSSDOCK_TLS_CLIENT_CA", value_name = "FILE", help_heading = "TLS")]
    tls_client_ca: Option<PathBuf>,
    /// `optional` or `required` [default: required, given a client CA]
    #[arg(long, env = "CROSSDOCK_TLS_CLIENT_CERTIFICATES", value_name = "POLICY", help_heading = "TLS")]
    tls_client_certificates: Option<ClientCertificates>,
}

impl Serve {
    pub(crate) fn into_config(self) -> Result<Config, ConfigError> {
        let mut config = self.config.map(Config::from_file).transpose()?.unwrap_or_default();
        if let Some(folder) = self.data_dir {
            config = config.with_data_dir(folder);
        }
        if let Some((certificate, key)) = self.tls_certificate.zip(self.tls_key) {
            config = config.with_tls_certificate(certificate, key);
        }
        if let Some(authorities) = self.tls_client_ca {
            config = config.with_tls_client_ca(authorities);
        }
        if let Some(policy) = self.tls_client_certificates {
            config = config.with_tls_client_certificates(policy);
        }
        for (listener, address) in [
            (Listener::Amqp, self.amqp),
            (Listener::Stomp, self.stomp),
            (Listener::WebSocket, self.websocket),
            (Listener::Http, self.http),
            (Listener::Native, self.native),
            (Listener::Quic, self.quic),
            (Listener::AmqpTls, self.amqp_tls),
            (Listener::StompTls, self.stomp_tls),
            (Listener::WebSocketTls, self.websocket_tls),
            (Listener::HttpTls, self.http_tls),
            (Listener::NativeTls, self.native_tls),
        ] {
            if let Some(address) = address {
                config = config.with_listener(listener, address);
            }
        }
        Ok(config)
    }
}
