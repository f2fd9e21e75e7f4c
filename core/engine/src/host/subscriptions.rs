//! What JMS adds to a virtual host: subscriptions, and the queue in which scheduled messages wait.

use std::sync::Arc;

use crossdock_message::{Name, Timestamp};
use crossdock_session::{Binding, Bound, Error, ErrorKind, IfExists, Subscription};

use super::{Owner, VirtualHost};
use crate::access::May;
use crate::queue::{Guard, Queue};
use crate::store::{Definition, ObjectId};
use crate::work::Work;

impl VirtualHost {
    /// Tells whether the subscription is stored. A mistake in any binding changes nothing.
    pub(crate) fn declare_subscription(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        wanted: Subscription,
        client: Owner,
        may: May<'_>,
    ) -> Result<bool, Error> {
        // Or a second subscriber could take a queue that is not yet bound for one with other bindings.
        let _one_at_a_time = self.subscribing.lock();
        let name = &wanted.queue.name;
        let replaced = self.queue_for(name, client).ok().filter(|_| !self.has_just(name, &wanted.bindings));
        may.subscribe(&wanted, replaced.is_some())?;
        let Subscription { queue: spec, bindings } = wanted;
        bindings.iter().try_for_each(|binding| self.check_binding(binding))?;
        if let Some(queue) = replaced {
            let discarded = self.delete_queue(work, &queue, Guard { if_unused: true, ..Guard::default() });
            let in_use = |_| {
                let cause = format!("subscription '{}' is in use with another topic or selector", spec.name);
                Error::new(ErrorKind::Conflict, cause)
            };
            let discarded = discarded.map_err(in_use)?;
            tracing::info!(queue = ?spec.name, discarded, "a subscription starts afresh, with another topic or selector");
        }
        let if_exists = if spec.arguments.is_empty() { IfExists::UseAsItIs } else { IfExists::MustMatch };
        let queue = self.declare_queue(work, &spec, if_exists, client)?;
        bindings.into_iter().try_for_each(|binding| self.bind(work.core, binding, client).map(drop))?;
        Ok(queue.is_stored())
    }

    fn has_just(&self, queue: &Name, bindings: &[Binding]) -> bool {
        let topology = self.topology.read();
        let wanted: Option<Vec<_>> = bindings.iter().map(|binding| Some(topology.find_link(binding)?.id)).collect();
        let existing = topology.links_to.get(&Bound::Queue(queue.clone())).into_iter().flatten();
        wanted.is_some_and(|wanted| existing.flat_map(|(_, links)| links).all(|link| wanted.contains(&link.id)))
    }

    /// Made on first use. It is no part of the topology, so nothing can be routed or bound to it.
    pub(crate) fn schedule(self: &Arc<Self>, work: &Work<'_>) -> &Arc<Queue> {
        self.schedule.get_or_init(|| {
            let id = work.core.new_object_id();
            if let Ok(mut edit) = self.edit_unless_deleted(work.core) {
                edit.define(id, Definition::Schedule { host: self.name.clone() });
            }
            Queue::for_schedule(id, self, work.now)
        })
    }

    pub(crate) fn restore_schedule(self: &Arc<Self>, id: ObjectId, now: Timestamp) -> Arc<Queue> {
        Arc::clone(self.schedule.get_or_init(|| Queue::for_schedule(id, self, now)))
    }
}
