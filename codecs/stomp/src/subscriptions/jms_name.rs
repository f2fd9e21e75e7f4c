//! The name of a durable or a shared subscription, by which SUBSCRIBE and UNSUBSCRIBE find the same queue.

use crossdock_message::Name;
use crossdock_session::{QueueSpec, Subscription};

use crate::fault::Fault;
use crate::frame::Head;
use crate::header::Key;
use crate::queues;

const SPELLINGS: [Key; 4] = [
    Key::SharedSubscriptionName,
    Key::ActiveMqSubscriptionName,
    Key::DurableSubscriptionName,
    Key::DurableSubscriberName,
];

pub(super) struct JmsName {
    /// The header that gave it.
    pub(super) key: Key,
    pub(super) queue: Name,
    pub(super) durable: bool,
    pub(super) shared: bool,
}

impl JmsName {
    pub(super) fn of(head: &Head<'_>, client_id: Option<&str>) -> Result<Option<Self>, Fault> {
        let Some(key) = head.spelling(&SPELLINGS) else { return Ok(None) };
        let name = head.name(key)?.ok_or_else(|| head.invalid(key, "a name"))?;
        let shared = key == Key::SharedSubscriptionName;
        let durable = !shared || queues::is_durable(head);
        let named = Self { key, queue: Subscription::queue_name(client_id, &name, durable), durable, shared };
        if !shared && client_id.is_none() {
            return Err(named.misplaced("without a `client-id` in CONNECT"));
        }
        if head.has(Key::QueueName) || (shared && head.spelling(&SPELLINGS[1..]).is_some()) {
            return Err(named.misplaced("with another name for the subscription or its queue"));
        }
        Ok(Some(named))
    }

    pub(super) fn queue_spec(&self, head: &Head<'_>) -> Result<QueueSpec, Fault> {
        let (durable, auto_delete) = (self.durable, !self.durable);
        let implied = [(Key::Durable, durable), (Key::AutoDelete, auto_delete), (Key::Exclusive, false)];
        if let Some((key, _)) = implied.into_iter().find(|(key, value)| head.flag(*key) == Some(!value)) {
            return Err(Fault::Misplaced {
                header: key.name(),
                circumstance: "to change a named subscription's lifetime",
            });
        }
        Ok(QueueSpec { generated_name: true, durable, auto_delete, ..queues::named(self.queue.clone(), head) })
    }

    pub(super) fn misplaced(&self, circumstance: &'static str) -> Fault {
        Fault::Misplaced { header: self.key.name(), circumstance }
    }
}
