//! A JMS subscription, spelled as a queue and its bindings.

use crossdock_message::Name;
use serde::{Deserialize, Serialize};

use crate::{Binding, Destination, QueueSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub queue: QueueSpec,
    pub bindings: Vec<Binding>,
}

impl Subscription {
    /// As in RabbitMQ, for the queue of a STOMP subscription that has no JMS name.
    pub const STOMP_QUEUE_PREFIX: &str = "stomp-subscription-";

    /// Whether it is a name that a protocol gives to a subscription's queue.
    pub fn is_queue_name(name: &str) -> bool {
        let prefixes = ["amq.durable.", "amq.shared.", Destination::GENERATED_QUEUE_PREFIX, Self::STOMP_QUEUE_PREFIX];
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    /// The queue of a named subscription, in a part of the namespace that no client's own queue can take.
    ///
    /// Stored queues have these names, so they cannot change.
    pub fn queue_name(client_id: Option<&str>, name: &str, durable: bool) -> Name {
        let escape = |part: &str| part.replace('%', "%25").replace('.', "%2E");
        let kind = if durable { "durable" } else { "shared" };
        format!("amq.{kind}.{}.{}", escape(client_id.unwrap_or_default()), escape(name)).into()
    }

    /// The client id and the name that [`Subscription::queue_name`] has made a durable queue's name from.
    pub fn of_durable_queue(queue: &str) -> Option<(Option<Name>, Name)> {
        let unescape = |part: &str| Name::from(part.replace("%2E", ".").replace("%25", "%"));
        let (client_id, name) = queue.strip_prefix("amq.durable.")?.split_once('.')?;
        Some(((!client_id.is_empty()).then(|| unescape(client_id)), unescape(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_cannot_make_two_subscriptions_one() {
        assert_eq!(Subscription::queue_name(Some("a.b"), "c", true), "amq.durable.a%2Eb.c");
        assert_eq!(Subscription::queue_name(Some("a"), "b.c", true), "amq.durable.a.b%2Ec");
        assert_eq!(Subscription::queue_name(None, "c", false), "amq.shared..c");
    }
}
