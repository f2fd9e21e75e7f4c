//! Crossdock, a message broker for AMQP 0-9-1, STOMP, WebSocket and native clients, to run inside an application.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = crossdock::Broker::builder().start().await?;
//! let client = broker.client().connect().await?;
//! # drop(client);
//! broker.shutdown().await?;
//! # Ok(()) }
//! ```
//!
//! A broker installs nothing global: no logger, signal handler, allocator or crypto provider. It logs through `tracing`.
#![warn(missing_docs)]

mod audit;
mod broker;
mod cluster;
mod config;
mod data;
mod embed;
mod error;
mod http;
mod instance;
mod login;
mod machine;
mod net;
mod reload;
mod standby;
mod statistics;
mod tls;

pub use broker::Broker;
pub use cluster::{Cluster, ClusterStatus, EngineStatus, Member};
pub use config::{ClientCertificates, Config, ConfigError, ListenAddress, Listener};
pub use crossdock_bridge as bridge;
pub use crossdock_client as client;
pub use data::{Data, DataReport};
pub use embed::{Authenticator, BrokerBuilder, Caller, Incoming, Interceptor, Login, MessageView, Refusal, User};
pub use error::Error;
pub use login::hash_password_blocking as hash_password;
pub use reload::{Reloaded, Reloader};
pub use tls::CertificateReloader;
