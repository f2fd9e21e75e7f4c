//! Lists of what a virtual host holds. Each queue is locked alone, and only to copy a few numbers.

use crossdock_message::Name;
use crossdock_session::{Binding, Error};

use super::{BranchView, ExchangeView, QueueCounts, QueueView, SubscriptionView, Totals};
use crate::Engine;

impl Engine {
    /// Without `amq.scheduled`, which [`Engine::queue`] finds.
    pub fn queues(&self, host: &str) -> Result<Vec<QueueView>, Error> {
        let (mut queues, now) = (self.0.host(host)?.queues(), self.0.clock.now());
        queues.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(queues.iter().map(|queue| queue.view(now)).collect())
    }

    pub fn queue(&self, host: &str, name: &str) -> Result<QueueView, Error> {
        Ok(self.0.host(host)?.queue(name)?.view(self.0.clock.now()))
    }

    /// Every queue of every virtual host but `amq.scheduled`, with the host's name and its own, in no order.
    pub fn queue_counts(&self) -> Vec<(Name, Name, QueueCounts)> {
        let (mut all, now) = (Vec::new(), self.0.clock.now());
        for host in self.0.all_hosts() {
            all.extend(host.queues().iter().map(|queue| (host.name.clone(), queue.name.clone(), queue.counts(now))));
        }
        all
    }

    /// Of all the queues that a virtual host has and has had, so they never fall.
    pub fn host_totals(&self, host: &str) -> Result<Totals, Error> {
        Ok(self.0.host(host)?.totals())
    }

    /// With the default exchange, whose name is empty.
    pub fn exchanges(&self, host: &str) -> Result<Vec<ExchangeView>, Error> {
        let mut exchanges = self.0.host(host)?.exchanges();
        exchanges.sort_unstable_by(|a, b| a.spec.name.cmp(&b.spec.name));
        Ok(exchanges)
    }

    /// By source, and then the oldest first. Without those that the default exchange implies.
    pub fn bindings(&self, host: &str) -> Result<Vec<Binding>, Error> {
        let mut bindings = self.0.host(host)?.bindings();
        bindings.sort_by(|a, b| a.source.cmp(&b.source));
        Ok(bindings)
    }

    /// Those that outlive a restart.
    pub fn subscriptions(&self, host: &str) -> Result<Vec<SubscriptionView>, Error> {
        let mut subscriptions = self.0.host(host)?.durable_subscriptions(self.0.clock.now());
        subscriptions.sort_unstable_by(|a, b| (&a.name, &a.client_id).cmp(&(&b.name, &b.client_id)));
        Ok(subscriptions)
    }

    /// The XA branches that are prepared. Its user or an administrator can decide one.
    pub fn in_doubt(&self, host: &str) -> Result<Vec<BranchView>, Error> {
        Ok(self.0.host(host)?.branches.views())
    }
}
