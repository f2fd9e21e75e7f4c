//! Follows a message through exchanges to queues.

use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind};
use foldhash::HashSet;

use super::{Topology, VirtualHost};
use crate::errors::Subject;
use crate::queue::Queue;
use crate::routing::{LinkEnd, Query, Targets};

impl VirtualHost {
    /// Routes what a client has sent.
    pub(crate) fn route(&self, query: &Query<'_>) -> Result<Targets, Error> {
        let (topology, name) = (self.topology.read(), &query.message().annotations().exchange);
        if !name.is_empty() {
            let subject = Subject::exchange(name, &self.name);
            if topology.exchanges.get(name).ok_or_else(|| subject.not_found())?.spec.internal {
                return Err(Error::new(ErrorKind::AccessRefused, format!("cannot publish to internal {subject}")));
            }
        }
        Ok(topology.walk(query))
    }

    /// Routes what the broker sends, which may use an internal exchange. A missing one leads nowhere.
    pub(crate) fn route_internally(&self, query: &Query<'_>) -> Targets {
        self.topology.read().walk(query)
    }

    pub(crate) fn add_traffic(&self, exchange: &str, published: u64, unroutable: u64) {
        let topology = self.topology.read();
        if exchange.is_empty() {
            topology.default_traffic.add(published, unroutable);
        } else if let Some(exchange) = topology.exchanges.get(exchange) {
            exchange.traffic.add(published, unroutable);
        }
    }
}

impl Topology {
    fn walk(&self, query: &Query<'_>) -> Targets {
        let annotations = query.message().annotations();
        let mut queues = Vec::new();
        // Neither allocates unless one exchange leads to another.
        let (mut seen, mut unvisited) = (HashSet::<&Name>::default(), Vec::new());
        let mut next = Some(&annotations.exchange);
        while let Some(name) = next {
            let mut visit = |other| {
                if other != &annotations.exchange && seen.insert(other) {
                    unvisited.push(other);
                }
            };
            if name.is_empty() {
                queues.extend(annotations.routing_keys().filter_map(|key| self.queues.get(key)));
            } else if let Some(exchange) = self.exchanges.get(name) {
                let mut alternate = exchange.alternate.as_ref();
                exchange.for_each_match(query, |end| {
                    alternate = None;
                    match end {
                        LinkEnd::Queue(queue) => {
                            // Many keys may find many bindings, all to the same few queues.
                            if queues.len() > 2 * self.queues.len() {
                                deduplicate(&mut queues);
                            }
                            queues.push(queue);
                        }
                        LinkEnd::Exchange(other) => visit(other),
                    }
                });
                alternate.into_iter().for_each(visit);
            }
            next = unvisited.pop();
        }
        deduplicate(&mut queues);
        queues.into_iter().map(Arc::clone).collect()
    }
}

fn deduplicate(queues: &mut Vec<&Arc<Queue>>) {
    queues.sort_unstable_by_key(|queue| queue.id);
    queues.dedup_by_key(|queue| queue.id);
}
