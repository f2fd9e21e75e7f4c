//! Follows a message through exchanges to queues.

use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind};
use foldhash::HashSet;

use super::{Topology, VirtualHost};
use crate::errors::Subject;
use crate::queue::Queue;
use crate::routing::{LinkEnd, Query, Targets, Traffic};

impl VirtualHost {
    /// Routes what a client has sent, and tells where to count it.
    pub(crate) fn route(&self, query: &Query<'_>) -> Result<(Targets, Arc<Traffic>), Error> {
        let (topology, name) = (self.topology.read(), &query.message().annotations().exchange);
        let mut traffic = &topology.default_traffic;
        if !name.is_empty() {
            let subject = Subject::exchange(name, &self.name);
            let exchange = topology.exchanges.get(name).ok_or_else(|| subject.not_found())?;
            if exchange.spec.internal {
                return Err(Error::new(ErrorKind::AccessRefused, format!("cannot publish to internal {subject}")));
            }
            traffic = &exchange.traffic;
        }
        Ok((topology.walk(query), Arc::clone(traffic)))
    }

    /// Routes what the broker sends, which may use an internal exchange. A missing one leads nowhere.
    pub(crate) fn route_internally(&self, query: &Query<'_>) -> Targets {
        self.topology.read().walk(query)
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
