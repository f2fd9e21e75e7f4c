//! A JMS subscription, spelled as a queue and its bindings.

use crossdock_message::Name;

use crate::{Binding, QueueSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    pub queue: QueueSpec,
    pub bindings: Vec<Binding>,
}

impl Subscription {
    /// The queue of a named subscription, in a part of the namespace that no client's own queue can take.
    ///
    /// Stored queues have these names, so they cannot change.
    pub fn queue_name(client_id: Option<&str>, name: &str, durable: bool) -> Name {
        let escape = |part: &str| part.replace('%', "%25").replace('.', "%2E");
        let kind = if durable { "durable" } else { "shared" };
        format!("amq.{kind}.{}.{}", escape(client_id.unwrap_or_default()), escape(name)).into()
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
