//! Crossdock, a message broker for AMQP, STOMP, WebSocket and native clients, to run inside an application.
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
//!
//! # Cargo features
//!
//! All are on by default. With `default-features = false` a broker still has every protocol, the journal and the
//! console. A setting that needs a feature which is off is a [`ConfigError`] that names the feature.
//!
//! | Feature | Adds |
//! |---|---|
//! | `sql` | The store in PostgreSQL, MySQL, MariaDB or SQLite |
//! | `ldap` | Logins through a directory |
//! | `cluster` | Replication, and `Cluster` to operate it |
//! | `cli` | The `crossdock` command. It turns `cluster` on. |
//!
//! # What is promised
//!
//! Every documented item follows semantic versioning, and so do [`client`] and [`bridge`]. This crate's own signatures
//! name only those, the standard library and `serde`'s traits. Hidden items and implementations of `utoipa`'s traits
//! are for the command and the HTTP API, and may change.
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]
// What only a feature uses stays in without it, which spares a `cfg` on each. The full build finds what is really dead.
#![cfg_attr(not(all(feature = "cluster", feature = "ldap", feature = "sql")), allow(dead_code, unused_imports))]

mod audit;
mod broker;
#[cfg_attr(not(feature = "cluster"), path = "left_out/cluster.rs")]
mod cluster;
mod cluster_status;
mod config;
mod data;
#[cfg_attr(not(feature = "sql"), path = "left_out/database.rs")]
mod database;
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
#[cfg(feature = "cluster")]
pub use cluster::Cluster;
pub use cluster_status::{ClusterStatus, EngineStatus, Member, MemberRole};
pub use config::{ClientCertificates, Config, ConfigError, ListenAddress, Listener};
/// The bridge to other brokers, at the version that goes with this crate.
pub use crossdock_bridge as bridge;
/// The Rust client, at the version that goes with this crate.
pub use crossdock_client as client;
pub use data::{Data, DataReport};
pub use embed::{Authenticator, BrokerBuilder, Caller, Incoming, Interceptor, Login, MessageView, Refusal, User};
pub use error::Error;
pub use login::hash_password_blocking as hash_password;
pub use reload::{Reloaded, Reloader};
