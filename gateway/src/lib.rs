//! Crossdock, a message broker for AMQP 0-9-1, STOMP and WebSocket clients.
//!
//! ```no_run
//! # async fn example() -> Result<(), crossdock::Error> {
//! let broker = crossdock::Broker::start(crossdock::Config::default()).await?;
//! broker.serve_until(async { tokio::signal::ctrl_c().await.unwrap_or(()) }).await
//! # }
//! ```
#![warn(missing_docs)]

mod broker;
mod config;
mod error;
mod http;
mod machine;
mod net;
mod tls;

pub use broker::Broker;
pub use config::{ClientCertificates, Config, ConfigError, ListenAddress, Listener};
pub use error::Error;
pub use tls::CertificateReloader;
