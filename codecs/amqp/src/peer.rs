//! What a connection's channels share: the terms agreed with the client, and what it holds against its limits.

use crossdock_message::{Name, Table};
use crossdock_session::Limits;

/// The largest frame before `connection.tune-ok`. It leaves room for a token as the password.
const FRAME_MAX_BEFORE_TUNING: usize = 16 * 1024;

#[derive(Debug)]
pub(crate) struct Peer {
    pub(crate) limits: Limits,
    pub(crate) frame_max: usize,
    pub(crate) channel_max: u16,
    pub(crate) capabilities: Capabilities,
    /// From `connection.start-ok` until it is claimed, with the virtual host.
    pub(crate) client_id: Option<Name>,
    /// Likewise.
    pub(crate) client_properties: Table,
    pub(crate) has_certificate: bool,
    /// What has arrived of messages that are not yet whole, over all channels.
    pub(crate) unfinished_bytes: usize,
    /// Over all channels.
    pub(crate) consumers: usize,
    /// The connection has been closed in the engine, which takes no more commands for its channels.
    pub(crate) leaving: bool,
    /// Refusals that the client cannot be told of are logged, but only the first.
    pub(crate) warned_of_refusals: bool,
}

/// The extensions that a client must ask for, because they would surprise one that does not know them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Capabilities {
    pub(crate) authentication_failure_close: bool,
    pub(crate) connection_blocked: bool,
    pub(crate) consumer_cancel_notify: bool,
    /// Celery's library sets `global` only for a broker named RabbitMQ. Of any other it expects what the specification
    /// says: one limit for the channel, which it can raise while it consumes.
    pub(crate) prefetch_is_for_channel: bool,
}

impl Peer {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            frame_max: FRAME_MAX_BEFORE_TUNING,
            channel_max: 0,
            capabilities: Capabilities::default(),
            client_id: None,
            client_properties: Table::new(),
            has_certificate: false,
            unfinished_bytes: 0,
            consumers: 0,
            leaving: false,
            warned_of_refusals: false,
        }
    }
}
