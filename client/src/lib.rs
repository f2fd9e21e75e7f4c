//! The Rust client for the Crossdock message broker.
//!
//! ```no_run
//! use crossdock_client::{Client, Mode};
//!
//! # async fn run() -> crossdock_client::Result<()> {
//! let client = Client::connect("crossdock://guest:guest@localhost").await?;
//! let session = client.session(Mode::Client).await?;
//!
//! let producer = session.producer("/queue/orders").await?;
//! let confirmation = producer.send("two pallets").await?; // waits only for credit
//! confirmation.await?; // now it is on disk
//!
//! let mut consumer = session.consumer("/queue/orders").await?;
//! let delivery = consumer.receive().await?;
//! assert_eq!(delivery.as_text()?, "two pallets");
//! delivery.ack()?;
//! client.close().await
//! # }
//! ```
//!
//! A [`Client`] is what JMS calls a connection. Its [`Session`]s share a few sockets, each session with credit of its
//! own, and come back by themselves when a socket breaks. Every future may be dropped at any point: that never loses
//! a message or leaves a session unusable. Every [`Error`] says whether to [`Retry`].
//!
//! The client needs a Tokio runtime with I/O and time, on which it spawns one task for each socket.
//!
//! # Stability
//!
//! What is documented here is kept by every later release. A type that may gain variants or fields is
//! `#[non_exhaustive]`, and the words of errors and of `Debug` may change. Of other crates, the interface names only
//! [`Bytes`], [`Stream`], Tokio 1's `AsyncRead` and `AsyncWrite`, and Serde 1's two traits.

#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

pub mod blocking;
#[doc(hidden)]
pub mod internal;

mod builder;
mod channel;
mod client;
mod confirmation;
mod consumer;
mod delivery;
mod destination;
mod download;
mod error;
mod link;
mod message;
mod pool;
mod producer;
mod request;
mod session;
mod source;
mod topology;
mod upload;
mod value;
mod worker;
mod xa;

pub use builder::ClientBuilder;
pub use bytes::Bytes;
pub use client::Client;
pub use confirmation::Confirmation;
pub use consumer::{Browser, Consumer};
pub use delivery::Delivery;
pub use destination::{Destination, IntoDestination};
pub use download::{Download, Downloads};
pub use error::{Error, ErrorKind, Result, Retry};
pub use futures_util::Stream;
pub use message::{BodyKind, Message, MessageParts};
pub use producer::Producer;
pub use session::{Mode, Session};
pub use source::{BrowserBuilder, ConsumerBuilder};
pub use topology::{Binding, Exchange, Queue, QueueStatus};
pub use value::Value;
pub use worker::{Job, JobError, Worker, WorkerBuilder};
pub use xa::{Vote, XaSession, Xid};
