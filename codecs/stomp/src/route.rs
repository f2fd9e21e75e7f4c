//! A destination in the engine's terms.

use crossdock_message::Name;
use crossdock_session::Destination;

#[derive(Clone, Debug)]
pub(crate) struct Route {
    /// Empty for the default exchange, where the key names a queue.
    pub(crate) exchange: Name,
    pub(crate) key: Name,
}

impl Route {
    pub(crate) fn to_queue(name: Name) -> Self {
        Self { exchange: Name::default(), key: name }
    }

    /// None for a temporary destination, whose route only its connection knows.
    pub(crate) fn of(destination: &Destination) -> Option<Self> {
        Some(match destination {
            Destination::Queue(name) | Destination::ExistingQueue(name) | Destination::ReplyQueue(name) => {
                Self::to_queue(name.clone())
            }
            Destination::Topic(key) => Self { exchange: Destination::TOPIC_EXCHANGE.into(), key: key.clone() },
            Destination::Exchange { name, key } => Self { exchange: name.clone(), key: key.clone() },
            Destination::TempQueue(_) | Destination::TempTopic(_) => return None,
        })
    }

    /// Where any connection can send to reach it, as a `reply-to`.
    pub(crate) fn into_reply_address(self) -> Destination {
        let Self { exchange, key } = self;
        if exchange.is_empty() { Destination::ReplyQueue(key) } else { Destination::Exchange { name: exchange, key } }
    }
}
