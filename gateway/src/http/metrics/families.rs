//! The metrics' names and meanings. Dashboards and alerts rely on them, so one may be added but never renamed.

use std::fmt;
use std::time::Duration;

use Measure::{Counter, Gauge, Seconds};
use crossdock_bridge::{State, Status};
use crossdock_engine::Alarm;
use crossdock_engine::admin::{ExchangeView, QueueCounts};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::snapshot::{Broker, Connections, Host, Labels, Snapshot};

/// A name, its help, and how to read it from one thing.
struct Family<T>(&'static str, &'static str, Measure<T>);

enum Measure<T> {
    /// Its name gains `_total`.
    Counter(fn(&T) -> u64),
    Gauge(fn(&T) -> u64),
    Seconds(fn(&T) -> Duration),
}

const BROKER: &[Family<Broker>] = &[
    Family("uptime_seconds", "Time since the broker started.", Seconds(|it| it.uptime)),
    Family("memory_used_bytes", "Memory that messages take.", Gauge(|it| it.memory)),
    Family(
        "memory_limit_bytes",
        "The setting limits.memory, or the first engine's share of it.",
        Gauge(|it| it.memory_limit),
    ),
    Family(
        "memory_alarm",
        "1 while producers are blocked for lack of memory.",
        Gauge(|it| it.alarms.contains(&Alarm::Memory).into()),
    ),
    Family("disk_room_bytes", "What may be written above store.min-free-disk, or 0.", Gauge(|it| it.disk_room)),
    Family(
        "disk_alarm",
        "1 while the disk is too full for sends.",
        Gauge(|it| it.alarms.contains(&Alarm::Disk).into()),
    ),
    Family(
        "store_alarm",
        "1 while confirms wait for a store that is away.",
        Gauge(|it| it.alarms.iter().any(|alarm| matches!(alarm, Alarm::Store(_))).into()),
    ),
];

const PROTOCOL: &[Family<Connections>] = &[
    Family("connections", "Connections that have logged in.", Gauge(|it| it.open)),
    Family("connections_blocked", "Connections that may not send just now.", Gauge(|it| it.blocked)),
    Family("channels", "Open channels and sessions.", Gauge(|it| it.channels)),
];

const HOST: &[Family<Host>] = &[Family("queues", "Queues that exist.", Gauge(|it| it.queues))];

/// Of a queue, and of a virtual host's queues together.
const MESSAGES: &[Family<QueueCounts>] = &[
    Family("messages_ready", "Messages that wait for a consumer.", Gauge(|it| it.ready)),
    Family("messages_ready_bytes", "The size of the ready messages' bodies.", Gauge(|it| it.ready_bytes)),
    Family("messages_paged", "Ready messages that are on disk only.", Gauge(|it| it.paged)),
    Family("messages_delayed", "Messages that wait to be redelivered.", Gauge(|it| it.delayed)),
    Family("messages_unacknowledged", "Messages that consumers hold.", Gauge(|it| it.unacknowledged)),
    Family(
        "oldest_message_age_seconds",
        "The age of the oldest message that waits, or 0.",
        Seconds(|it| it.oldest_age.unwrap_or_default()),
    ),
    Family("consumers", "Consumers.", Gauge(|it| it.consumers)),
    Family("messages_published", "Messages that have entered.", Counter(|it| it.totals.published)),
    Family("messages_delivered", "Deliveries to consumers.", Counter(|it| it.totals.delivered)),
    Family("messages_acknowledged", "Deliveries that consumers accepted.", Counter(|it| it.totals.acknowledged)),
    Family("messages_redelivered", "Deliveries that were not the first.", Counter(|it| it.totals.redelivered)),
    Family(
        "messages_dead_lettered",
        "Messages that were rejected, expired, over a limit or out of attempts.",
        Counter(|it| it.totals.dead_lettered),
    ),
    Family("messages_expired", "Messages whose time ran out.", Counter(|it| it.totals.expired)),
    Family("messages_duplicate", "Messages that were left out as duplicates.", Counter(|it| it.totals.duplicates)),
];

const QUEUE: &[Family<QueueCounts>] = &[
    Family("memory_bytes", "Memory that the queue's messages take.", Gauge(|it| it.memory)),
    Family("paused", "1 while the queue is paused.", Gauge(|it| it.is_paused.into())),
];

const EXCHANGE: &[Family<ExchangeView>] = &[
    Family("messages_published", "Messages that clients have sent to the exchange.", Counter(|it| it.published)),
    Family("messages_unroutable", "Those that no queue took.", Counter(|it| it.unroutable)),
];

const BRIDGE: &[Family<Status>] = &[
    Family("running", "1 while both ends are connected.", Gauge(|it| (it.state == State::Running).into())),
    Family("paused", "1 while the bridge is paused.", Gauge(|it| (it.state == State::Paused).into())),
    Family("failed", "1 once the bridge has given up.", Gauge(|it| (it.state == State::Failed).into())),
    Family("messages_held", "Messages that the bridge holds.", Gauge(|it| it.held)),
    Family("messages_forwarded", "Messages that the target has confirmed.", Counter(|it| it.forwarded)),
    Family("messages_refused", "Attempts that the target has refused.", Counter(|it| it.refused)),
    Family("messages_dead_lettered", "Messages sent to the dead-letter queue.", Counter(|it| it.dead_lettered)),
    Family("messages_looped", "Copies left out because they came from the target.", Counter(|it| it.looped)),
    Family("messages_possibly_lost", "Messages whose fate a break left unknown.", Counter(|it| it.possibly_lost)),
    Family("outages", "Connections that broke, or could not be made.", Counter(|it| it.outages)),
];

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let out = &mut encoder;
        let build = out.encode_descriptor("build", "The broker's version.", None, MetricType::Info);
        build?.encode_info(&[("version", env!("CARGO_PKG_VERSION"))])?;
        for Family(name, help, measure) in BROKER {
            measure.encode(&self.broker, out.encode_descriptor(name, help, None, measure.kind())?)?;
        }
        write(out, "", PROTOCOL, &self.protocols, |it| it)?;
        write(out, "vhost_", HOST, &self.hosts, |it| it)?;
        write(out, "vhost_", MESSAGES, &self.hosts, |it| &it.counts)?;
        write(out, "queue_", MESSAGES, &self.queues, |it| it)?;
        write(out, "queue_", QUEUE, &self.queues, |it| it)?;
        write(out, "exchange_", EXCHANGE, &self.exchanges, |it| it)?;
        write(out, "bridge_", BRIDGE, &self.bridges, |it| it)
    }
}

fn write<T, Part>(
    out: &mut DescriptorEncoder,
    prefix: &str,
    families: &[Family<Part>],
    things: &[(Labels, T)],
    part: fn(&T) -> &Part,
) -> fmt::Result {
    for Family(name, help, measure) in families.iter().filter(|_| !things.is_empty()) {
        let name = format!("{prefix}{name}");
        let mut family = out.encode_descriptor(&name, help, None, measure.kind())?;
        for (labels, thing) in things {
            measure.encode(part(thing), family.encode_family(labels)?)?;
        }
    }
    Ok(())
}

impl<T> Measure<T> {
    fn kind(&self) -> MetricType {
        if matches!(self, Counter(_)) { MetricType::Counter } else { MetricType::Gauge }
    }

    fn encode(&self, thing: &T, out: MetricEncoder) -> fmt::Result {
        match self {
            Counter(read) => ConstCounter::new(read(thing)).encode(out),
            Gauge(read) => ConstGauge::new(i64::try_from(read(thing)).unwrap_or(i64::MAX)).encode(out),
            Seconds(read) => ConstGauge::new(read(thing).as_secs_f64()).encode(out),
        }
    }
}
