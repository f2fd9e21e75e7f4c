//! What the roster shows of connections, channels and consumers.

use std::net::SocketAddr;

use crossdock_message::{Name, Table, Timestamp};
use crossdock_session::{Consume, Credit};

#[derive(Clone, Debug)]
pub struct ConnectionView {
    /// Never reused while the broker runs.
    pub id: u64,
    /// As in RabbitMQ, `PEER -> LOCAL`; unique.
    pub name: String,
    /// Such as `AMQP 0-9-1`, `STOMP`, `Web STOMP`, `Native` or `HTTP`.
    pub protocol: &'static str,
    pub peer_address: Option<SocketAddr>,
    pub local_address: Option<SocketAddr>,
    pub is_encrypted: bool,
    pub user: Name,
    pub host: Name,
    pub client_id: Option<Name>,
    /// What the client says of itself, such as `connection_name`.
    pub client_properties: Table,
    pub connected_at: Timestamp,
    pub is_blocked: bool,
    /// Messages, since it connected.
    pub sent: u64,
    pub delivered: u64,
    pub channels: Vec<ChannelView>,
}

/// A session.
#[derive(Clone, Debug)]
pub struct ChannelView {
    pub number: u32,
    pub unacknowledged: u64,
    /// It has asked to be told that a message has arrived.
    pub wants_confirms: bool,
    /// Answers that wait for the log.
    pub unconfirmed: u64,
    pub consumers: Vec<ConsumerView>,
}

#[derive(Clone, Debug)]
pub struct ConsumerView {
    /// The client's name for it, or else its number.
    pub tag: Name,
    /// Or a pattern.
    pub queue: Name,
    pub acknowledges: bool,
    pub exclusive: bool,
    /// False while it stands by for another.
    pub is_active: bool,
    pub prefetch: Option<u32>,
    pub arguments: Table,
}

impl ConsumerView {
    pub(crate) fn of(consume: &Consume) -> Self {
        Self {
            tag: consume.label.clone().unwrap_or_else(|| consume.consumer.0.to_string().into()),
            queue: consume.queue.clone(),
            acknowledges: !consume.auto_accept,
            exclusive: consume.exclusive,
            is_active: true,
            prefetch: if let Credit::Window(count) = consume.credit { Some(count) } else { None },
            arguments: consume.arguments.clone(),
        }
    }
}
