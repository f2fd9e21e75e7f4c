//! What one scrape reports, each thing with the labels that name it.

use std::collections::BTreeMap;
use std::time::Duration;

use crossdock_bridge::Status;
use crossdock_engine::Alarm;
use crossdock_engine::admin::{ExchangeView, QueueCounts, Totals};
use crossdock_message::Name;

use crate::http::App;
use crate::net::PROTOCOLS;

pub(super) type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub(super) struct Snapshot {
    pub(super) broker: Broker,
    pub(super) protocols: Vec<(Labels, Connections)>,
    pub(super) hosts: Vec<(Labels, Host)>,
    pub(super) queues: Vec<(Labels, QueueCounts)>,
    pub(super) exchanges: Vec<(Labels, ExchangeView)>,
    pub(super) bridges: Vec<(Labels, Status)>,
}

#[derive(Debug)]
pub(super) struct Broker {
    pub(super) uptime: Duration,
    pub(super) memory: u64,
    pub(super) memory_limit: u64,
    pub(super) disk_room: u64,
    pub(super) alarms: Vec<Alarm>,
}

#[derive(Debug, Default)]
pub(super) struct Connections {
    pub(super) open: u64,
    pub(super) blocked: u64,
    pub(super) channels: u64,
}

#[derive(Debug, Default)]
pub(super) struct Host {
    pub(super) queues: u64,
    /// Of its queues together. The totals include those of queues that have gone.
    pub(super) counts: QueueCounts,
}

impl Snapshot {
    pub(super) fn take(app: &App, with_destinations: bool) -> Self {
        let engine = &app.engine;
        // A virtual host may be deleted at any moment, and is then left out.
        let with_totals = |name: Name| Some((name.clone(), Host::new(engine.host_totals(&name).ok()?)));
        let mut hosts: BTreeMap<_, _> = engine.hosts().into_iter().filter_map(|host| with_totals(host.name)).collect();
        let (mut queues, mut exchanges) = (Vec::new(), Vec::new());
        for (host, name, counts) in engine.queue_counts() {
            hosts.get_mut(&host).into_iter().for_each(|whole| whole.add(&counts));
            queues.extend(with_destinations.then(|| (labels([("vhost", &host), ("queue", &name)]), counts)));
        }
        queues.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        for host in hosts.keys().filter(|_| with_destinations) {
            let label = |it: ExchangeView| (labels([("vhost", host), ("exchange", &it.spec.name)]), it);
            exchanges.extend(engine.exchanges(host).into_iter().flatten().map(label));
        }
        Self {
            broker: Broker {
                uptime: app.started.elapsed(),
                memory: engine.memory_used() as u64,
                memory_limit: engine.memory_limit() as u64,
                disk_room: engine.disk_room().and_then(|room| room.try_into().ok()).unwrap_or(0),
                alarms: engine.alarms(),
            },
            protocols: by_protocol(app),
            hosts: hosts.into_iter().map(|(name, host)| (labels([("vhost", &name)]), host)).collect(),
            queues,
            exchanges,
            bridges: app.bridges.read().iter().map(|it| (labels([("bridge", it.name())]), it.status())).collect(),
        }
    }
}

impl Host {
    fn new(totals: Totals) -> Self {
        Self { queues: 0, counts: QueueCounts { totals, ..QueueCounts::default() } }
    }

    fn add(&mut self, queue: &QueueCounts) {
        let whole = &mut self.counts;
        self.queues += 1;
        whole.ready += queue.ready;
        whole.ready_bytes += queue.ready_bytes;
        whole.paged += queue.paged;
        whole.delayed += queue.delayed;
        whole.unacknowledged += queue.unacknowledged;
        whole.consumers += queue.consumers;
        whole.oldest_age = whole.oldest_age.max(queue.oldest_age);
    }
}

fn by_protocol(app: &App) -> Vec<(Labels, Connections)> {
    // Even with no connection, so that a graph falls to zero rather than ending.
    let mut protocols = BTreeMap::from(PROTOCOLS.map(|protocol| (protocol, Connections::default())));
    for connection in app.engine.connections() {
        let counts = protocols.entry(connection.protocol).or_default();
        counts.open += 1;
        counts.blocked += u64::from(connection.is_blocked);
        counts.channels += connection.channels.len() as u64;
    }
    protocols.into_iter().map(|(protocol, counts)| (labels([("protocol", protocol)]), counts)).collect()
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}
