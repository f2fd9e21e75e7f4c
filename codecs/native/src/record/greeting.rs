//! What the two ends say of themselves. The first fields of the first and last records are the same in every version.

use std::time::Duration;

use crossdock_message::Name;

use crate::error::{ProtocolError, Result};
use crate::field::{Put, Take};

/// The kind of a client's `Hello`, and of a broker's `Welcome`.
pub(crate) const GREETING: u8 = 0;
pub(crate) const GOODBYE: u8 = 1;
pub(crate) const CLUSTER: u8 = 20;

/// The most that a frame may hold until the client has logged in and attached.
pub(crate) const MAX_EARLY_FRAME_BYTES: usize = 16 * 1024;

const MAGIC: [u8; 9] = *b"crossdock";
const VERSION: u32 = 1;
/// No optional feature is defined yet.
const FEATURES: u64 = 0;
/// A cause may quote the client at any length.
const MAX_CAUSE_BYTES: usize = 4096;

pub(crate) struct Hello {
    pub(crate) heartbeat: Duration,
}

impl Hello {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> u8 {
        out.extend(MAGIC);
        out.field(&VERSION).field(&VERSION).field(&FEATURES).field(&self.heartbeat);
        GREETING
    }

    pub(crate) fn decode(mut input: &[u8]) -> Result<Self> {
        expect_magic(&mut input)?;
        expect_version(input.field()?, input.field()?)?;
        let _features: u64 = input.field()?;
        Ok(Self { heartbeat: input.field()? })
    }
}

pub(crate) struct Welcome {
    pub(crate) heartbeat: Duration,
    pub(crate) max_message_size: usize,
}

impl Welcome {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> u8 {
        out.extend(MAGIC);
        out.field(&VERSION).field(&FEATURES).field(&self.heartbeat).field(&self.max_message_size);
        GREETING
    }

    pub(crate) fn decode(mut input: &[u8]) -> Result<Self> {
        expect_magic(&mut input)?;
        let version = input.field()?;
        expect_version(version, version)?;
        let _features: u64 = input.field()?;
        Ok(Self { heartbeat: input.field()?, max_message_size: input.field()? })
    }
}

/// What a cluster tells a client that has logged in, just before it answers `Attach`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// The node that the client has reached runs the engine.
    pub is_leader: bool,
    /// The addresses speak TLS.
    pub is_tls: bool,
    /// `HOST:PORT` of each member.
    pub addresses: Vec<Name>,
}

impl Cluster {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> u8 {
        out.flags([self.is_leader, self.is_tls]).list(&self.addresses);
        CLUSTER
    }

    pub(crate) fn decode(mut input: &[u8]) -> Result<Self> {
        let [is_leader, is_tls] = input.flags()?;
        Ok(Self { is_leader, is_tls, addresses: input.list()? })
    }
}

pub(crate) struct Goodbye<'a> {
    pub(crate) shutting_down: bool,
    pub(crate) cause: &'a str,
}

impl<'a> Goodbye<'a> {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> u8 {
        out.flags([self.shutting_down]).sized(shortened(self.cause));
        GOODBYE
    }

    pub(crate) fn decode(mut input: &'a [u8]) -> Result<Self> {
        let [shutting_down] = input.flags()?;
        Ok(Self { shutting_down, cause: input.text()? })
    }
}

pub(super) fn shortened(cause: &str) -> &[u8] {
    &cause.as_bytes()[..cause.floor_char_boundary(MAX_CAUSE_BYTES)]
}

fn expect_magic(input: &mut &[u8]) -> Result<()> {
    if input.array() == Ok(MAGIC) { Ok(()) } else { Err(ProtocolError::Foreign) }
}

fn expect_version(oldest: u32, newest: u32) -> Result<()> {
    if (oldest..=newest).contains(&VERSION) { Ok(()) } else { Err(ProtocolError::Version { oldest, newest }) }
}
