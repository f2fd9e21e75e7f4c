//! What operators are shown of a virtual host. Only what must agree is read under the topology's lock.

use std::sync::Arc;

use crossdock_message::{Name, Timestamp};
use crossdock_session::{Binding, Bound, ExchangeSpec, Subscription, argument};

use super::VirtualHost;
use crate::admin::{ExchangeView, SubscriptionView, Totals};
use crate::queue::Queue;
use crate::routing::Traffic;

impl VirtualHost {
    pub(crate) fn queues(&self) -> Vec<Arc<Queue>> {
        self.topology.read().queues.values().cloned().collect()
    }

    pub(crate) fn queues_and_schedule(&self) -> impl Iterator<Item = Arc<Queue>> {
        self.queues().into_iter().chain(self.schedule.get().cloned())
    }

    pub(crate) fn totals(&self) -> Totals {
        let topology = self.topology.read();
        // A queue that is deleted after this keeps its totals, so each is counted once.
        let (of_deleted, queues) = (topology.totals_of_deleted, topology.queues.values().cloned().collect::<Vec<_>>());
        drop(topology);
        queues.iter().fold(of_deleted, |sum, queue| sum + queue.totals())
    }

    pub(crate) fn exchanges(&self) -> Vec<ExchangeView> {
        let view = |spec, policy, traffic: &Traffic| ExchangeView {
            host: self.name.clone(),
            spec,
            policy,
            published: traffic.published(),
            unroutable: traffic.unroutable(),
        };
        let topology = self.topology.read();
        let default = ExchangeSpec { kind: "direct".into(), durable: true, ..ExchangeSpec::default() };
        let named = topology.exchanges.values().map(|it| view(it.spec.clone(), it.policy.clone(), &it.traffic));
        named.chain([view(default, None, &topology.default_traffic)]).collect()
    }

    /// In the order that they were made, for each source.
    pub(crate) fn bindings(&self) -> Vec<Binding> {
        let topology = self.topology.read();
        topology.exchanges.values().flat_map(|exchange| exchange.links()).map(|link| link.binding.clone()).collect()
    }

    pub(crate) fn durable_subscriptions(&self, now: Timestamp) -> Vec<SubscriptionView> {
        let view = |queue: &Arc<Queue>| {
            let topic = queue.spec.topic.clone().filter(|_| queue.is_stored())?;
            let (client_id, name) = Subscription::of_durable_queue(&queue.name).unwrap_or((None, queue.name.clone()));
            let (selector, counts) = (self.selector_of(&queue.name), queue.counts(now));
            Some(SubscriptionView { name, client_id, topic, selector, queue: queue.name.clone(), counts })
        };
        self.queues().iter().filter_map(view).collect()
    }

    pub(crate) fn bindings_to(&self, queue: &Name) -> Vec<Binding> {
        let topology = self.topology.read();
        let links = topology.links_to.get(&Bound::Queue(queue.clone())).into_iter().flatten();
        links.flat_map(|(_, links)| links).map(|link| link.binding.clone()).collect()
    }

    /// All of a subscription's bindings have the same one.
    fn selector_of(&self, queue: &Name) -> Option<String> {
        self.bindings_to(queue).iter().find_map(|it| it.arguments.get(argument::SELECTOR)?.as_str().map(String::from))
    }
}
