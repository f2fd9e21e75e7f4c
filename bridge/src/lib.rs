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
//!
//! # Stability
//!
//! What is documented here is kept by every later release. A type that may gain variants or fields is
//! `#[non_exhaustive]`, a trait gains only methods that have defaults, and the words of errors and statuses may change.
//! Of other crates, the interface names only [`Bytes`] and the [`client`].

#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod address;
mod endpoint;
mod endpoints;
mod handle;
mod parcel;
mod pump;
mod remote;
mod settings;

pub use crossdock_client::{self as client, BodyKind, Bytes, Value};
pub use endpoint::{
    Abilities, BoxFuture, Confirmation, Endpoint, Failure, Received, Source, SourceOptions, Target, TargetOptions,
    Token,
};
pub use endpoints::crossdock::CrossdockEndpoint;
pub use handle::{BridgeHandle, Place, State, Status};
pub use parcel::Parcel;
pub use remote::Remote;
pub use settings::{Bridge, BridgeBuilder, Quality, SettingsError};
