//! The bounds on what one peer may send. Codecs check them before they allocate.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest body, in bytes.
    pub max_message_size: usize,
    /// From the start of the connection to the end of the protocol's opening handshake.
    pub login_timeout: Duration,
}

impl Limits {
    /// How far behind its latest send an [identified](crate::Command::Identify) session may have one unanswered.
    pub const MAX_UNANSWERED_SENDS: u64 = 8192;

    /// The most, in bytes, that one connection may hold in unfinished messages, or in open transactions.
    pub fn max_uncommitted_size(&self) -> usize {
        self.max_message_size.saturating_mul(2).max(256 << 20)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_message_size: 128 << 20, login_timeout: Duration::from_secs(10) }
    }
}
