//! Crossdock's message and its typed properties. No I/O.
//!
//! A [`Message`] keeps the bytes that its producer sent. The broker adds typed [`Annotations`] beside them, and
//! decodes the rest through the message's [`Format`] only when it must look inside or change protocol.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod amendments;
mod annotations;
mod blob;
mod body;
mod directive;
mod encoding;
mod history;
mod message;
mod parcel;
mod probe;
mod properties;
mod schedule;
mod selector;
mod text;
mod time;
mod value;

pub use amendments::Amendments;
pub use annotations::{Annotations, Extras, Identity};
pub use blob::{Blob, CHUNK_BYTES, Draft, Extent, MAX_UNSPOOLED_BYTES, Spool};
pub use body::{Body, BodyBuilder, BodyKind, SHARE_FROM};
pub use directive::{Directive, InvalidDirective};
pub use encoding::DecodeError;
pub use history::{Death, DeathReason, History};
pub use message::Message;
pub use parcel::Parcel;
pub use probe::Probe;
pub use properties::{Format, FormatTag, Properties};
pub use schedule::Schedule;
pub use selector::{Selector, SelectorError};
pub use time::Timestamp;
pub use value::{MAX_NESTING, Table, Value};

/// The name of a queue, an exchange or a header, or a routing key. Cheap to clone; short ones do not allocate.
pub type Name = smol_str::SmolStr;

/// The longest name or routing key, in bytes: the most that every protocol can carry.
pub const MAX_NAME_BYTES: usize = 255;
