//! What any protocol can ask of a broker, and the traits that let one driver run every protocol.
//!
//! A connection carries any number of sessions. Each is an ordered stream of [`Request`]s in and [`Event`]s out:
//!
//! - Commands take effect in order, so a codec may pipeline them without waiting.
//! - Answers come in the order of their requests, and only once what they report is durable.
//! - A consumer's deliveries come after the answer that started it, and before the one that cancelled it.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

pub mod argument;
mod command;
mod destination;
mod error;
mod event;
mod heartbeat;
mod ids;
mod limits;
mod protocol;
mod subscription;
mod topology;
mod transport;
mod wire;
mod xa;

pub use command::{
    Answer, Command, Consume, Credentials, Credit, IfUnknown, OnFailure, Outcome, Reach, Request, Retry, Secret, Send,
    Settle, Target,
};
pub use destination::{Destination, InvalidDestination};
pub use error::{Error, ErrorKind, IN_EXCLUSIVE_USE};
pub use event::{Delivery, Event, EventKind, Parts, Reply, SHORTAGES};
pub use heartbeat::{Heartbeat, Pulse};
pub use ids::{
    ClientKey, ConsumerId, DeliveryId, ProducerId, RequestId, SessionId, TransactionId, UploadId, unique_name,
};
pub use limits::Limits;
pub use protocol::{Output, Protocol};
pub use subscription::Subscription;
pub use topology::{Binding, Bound, ExchangeSpec, IfExists, QueueSpec};
pub use transport::Transport;
pub use wire::{Deferred, Wire};
pub use xa::{Xa, Xid};
