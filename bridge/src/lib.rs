//! Forwards messages from a destination on one broker to a destination on another.
//!
//! ```no_run
//! use crossdock_bridge::{Bridge, Remote};
//!
//! # async fn run() -> Result<(), crossdock_bridge::SettingsError> {
//! let legacy = Remote::new("stomp://guest:guest@127.0.0.1:61613")?.into_endpoint()?;
//! let crossdock = Remote::new("crossdock://127.0.0.1")?.into_endpoint()?;
//! let bridge = Bridge::builder("orders", legacy, "/queue/out", crossdock, "/queue/in").build()?.start();
//! println!("{}", bridge.status());
//! bridge.stop().await;
//! # Ok(()) }
//! ```
//!
//! A broken connection is retried, and costs no message anything. A message that the target refuses is retried on its
//! own, and in the end dead-lettered. Implement [`Endpoint`] to reach a broker that speaks something else.
#![warn(missing_docs)]

mod endpoint;
mod endpoints;
mod handle;
mod parcel;
mod pump;
mod remote;
mod settings;

pub use crossdock_client::{BodyKind, Value};
pub use endpoint::{Abilities, Confirmation, Endpoint, Failure, Received, Source, SourceOptions, Target, Token};
pub use endpoints::crossdock::CrossdockEndpoint;
pub use futures_util::future::BoxFuture;
pub use handle::{BridgeHandle, Place, State, Status};
pub use parcel::Parcel;
pub use remote::Remote;
pub use settings::{Bridge, BridgeBuilder, Quality, SettingsError};
