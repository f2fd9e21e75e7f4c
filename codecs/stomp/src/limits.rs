//! What one connection may make the codec hold. `docs/stomp.md` states each of these that binds a client.

/// A frame's command and headers.
pub(crate) const MAX_HEAD_BYTES: usize = 64 * 1024;
/// Leaves room for a token in place of a password.
pub(crate) const MAX_LOGIN_HEAD_BYTES: usize = 16 * 1024;
pub(crate) const MAX_HEADERS: usize = 256;
/// In a frame from another broker, whose limits may be higher than ours.
pub(crate) const MAX_BROKER_HEAD_BYTES: usize = 1024 * 1024;
pub(crate) const MAX_BROKER_HEADERS: usize = 4096;
/// Only SEND should have a body, but some clients pad other frames.
pub(crate) const MAX_IGNORED_BODY_BYTES: usize = 1024;

/// The name of a subscription or a transaction. Some clients use a whole destination.
pub(crate) const MAX_ID_BYTES: usize = 1024;
pub(crate) const MAX_SUBSCRIPTIONS: usize = 10_000;
/// Queues and topics together.
pub(crate) const MAX_TEMPORARIES: usize = 10_000;
pub(crate) const MAX_TRANSACTIONS: usize = 1000;

/// Beyond this, reading pauses until the engine has answered some.
pub(crate) const MAX_PENDING_RECEIPT_BYTES: usize = 256 * 1024;

/// The most that a reusable buffer keeps between batches, so that an idle connection stays small.
pub(crate) const IDLE_BUFFER_BYTES: usize = 1024;
