//! The bounds on what one peer may send. Codecs check them before they allocate.

use std::time::Duration;

use crossdock_message::MAX_UNSPOOLED_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest body, in bytes.
    pub max_message_size: usize,
    /// The most of one body that is held in memory. The rest of a larger one is spooled.
    pub max_unspooled_size: usize,
    /// From the start of the connection to the end of the protocol's opening handshake.
    pub login_timeout: Duration,
}

impl Limits {
    /// How far behind its latest send an [identified](crate::Command::Identify) session may have one unanswered.
    pub const MAX_UNANSWERED_SENDS: u64 = 8192;

    /// The most, in bytes, that a way which cannot stream ever carries.
    pub const MAX_WHOLE_SIZE: usize = 128 << 20;

    #[must_use]
    pub fn spooling(self, has_spool: bool) -> Self {
        Self { max_unspooled_size: if has_spool { MAX_UNSPOOLED_BYTES } else { usize::MAX }, ..self }
    }

    /// The most, in bytes, that one connection may hold in unfinished messages, or in open transactions.
    pub fn max_uncommitted_size(&self) -> usize {
        self.max_message_size.min(self.max_unspooled_size).saturating_mul(2).max(256 << 20)
    }

    /// The largest body, in bytes, by a way that cannot stream: HTTP, or one WebSocket message.
    pub fn max_whole_size(&self) -> usize {
        self.max_message_size.min(Self::MAX_WHOLE_SIZE)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_message_size: 128 << 20, max_unspooled_size: usize::MAX, login_timeout: Duration::from_secs(10) }
    }
}
