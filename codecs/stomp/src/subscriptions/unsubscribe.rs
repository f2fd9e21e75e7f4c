//! UNSUBSCRIBE: ends consumers, and removes a durable subscription only if the frame says so.

use crossdock_message::Name;
use crossdock_session::{Command, ConsumerId};

use super::jms_name::JmsName;
use super::{Backing, Subscription, Subscriptions, id_key};
use crate::fault::{Fault, quote};
use crate::frame::Head;
use crate::header::Key;
use crate::queues;
use crate::requests::Requests;

impl Subscriptions {
    pub(crate) fn unsubscribe(&mut self, head: &Head<'_>, requests: &mut Requests<'_>) -> Result<(), Fault> {
        if let Some(name) = JmsName::of(head, self.client_id.as_deref())?.filter(|name| name.durable) {
            self.remove_named(head, name.queue, requests);
            return Ok(());
        }
        let id = head.require(id_key(head))?;
        let consumers = match self.by_id.get(&*id) {
            Some(consumer) => vec![*consumer],
            None if head.has(Key::Id) => Vec::new(),
            None => {
                let destinations = head.destinations()?;
                self.consumers_where(|subscription| subscription.destinations == destinations)
            }
        };
        if consumers.is_empty() {
            let queue = absent_durable_queue(head)?.ok_or_else(|| Fault::UnknownSubscription(quote(&*id)))?;
            requests.push(delete(queue));
        }
        for consumer in consumers {
            self.retire(consumer);
            requests.cancel(consumer);
            let Subscription { destinations, backing, .. } = &self.by_consumer[&consumer];
            match backing {
                Backing::Collector(queue) if queues::is_durable(head) => requests.push(delete(queue.clone())),
                Backing::Implicit(queue) => {
                    self.temporaries.remove(&destinations[0]);
                    requests.push(delete(queue.clone()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Works whether or not the client is subscribed, and as in JMS fails if another is.
    fn remove_named(&mut self, head: &Head<'_>, queue: Name, requests: &mut Requests<'_>) {
        let (id, backing) = (head.get(Key::Id), Backing::Named(queue.clone()));
        for consumer in self.consumers_where(|found| found.backing == backing || id.as_deref() == Some(&found.id)) {
            self.retire(consumer);
            requests.cancel(consumer);
        }
        requests.push(Command::DeleteQueue { name: queue, if_unused: true, if_empty: false });
    }

    fn consumers_where(&self, is_wanted: impl Fn(&Subscription) -> bool) -> Vec<ConsumerId> {
        self.by_id.values().copied().filter(|consumer| is_wanted(&self.by_consumer[consumer])).collect()
    }
}

/// The queue of one of RabbitMQ's durable subscriptions, which the client removes without having resumed it.
fn absent_durable_queue(head: &Head<'_>) -> Result<Option<Name>, Fault> {
    if !queues::is_durable(head) {
        Ok(None)
    } else if head.has(Key::Destination) {
        queues::durable_name(head, &head.destinations()?).map(Some)
    } else {
        head.name(Key::QueueName)
    }
}

fn delete(name: Name) -> Command {
    Command::DeleteQueue { name, if_unused: false, if_empty: false }
}
