//! Counts and rates under RabbitMQ's names.

use crossdock_engine::admin::{QueueCounts, Totals};
use crossdock_message::Name;
use serde_json::{Value, json};

use crate::http::App;
use crate::statistics::{Rates, Subject};

/// Of one queue, or summed over several.
#[derive(Clone, Copy, Default)]
pub(super) struct Figures {
    ready: u64,
    delayed: u64,
    unacknowledged: u64,
    growth: f64,
    published: Flow,
    delivered: Flow,
    acknowledged: Flow,
    redelivered: Flow,
}

#[derive(Clone, Copy, Default)]
struct Flow {
    count: u64,
    rate: f64,
}

impl Figures {
    pub(super) fn of_queue(app: &App, host: &str, name: &str, counts: &QueueCounts) -> Self {
        let mut figures = Self::default();
        figures.add_depth(counts);
        figures.add_flows(&counts.totals, &app.statistics.rates(Subject::Queue { host, name }));
        figures
    }

    pub(super) fn of_hosts<'a>(app: &App, hosts: &[Name], queues: impl IntoIterator<Item = &'a QueueCounts>) -> Self {
        let mut figures = Self::default();
        queues.into_iter().for_each(|counts| figures.add_depth(counts));
        for host in hosts {
            let totals = app.engine.host_totals(host).unwrap_or_default();
            figures.add_flows(&totals, &app.statistics.rates(Subject::Host(host)));
        }
        figures
    }

    fn add_depth(&mut self, counts: &QueueCounts) {
        self.ready += counts.ready;
        self.delayed += counts.delayed;
        self.unacknowledged += counts.unacknowledged;
    }

    fn add_flows(&mut self, totals: &Totals, rates: &Rates) {
        self.growth += rates.depth;
        for (flow, count, rate) in [
            (&mut self.published, totals.published, rates.published),
            (&mut self.delivered, totals.delivered, rates.delivered),
            (&mut self.acknowledged, totals.acknowledged, rates.acknowledged),
            (&mut self.redelivered, totals.redelivered, rates.redelivered),
        ] {
            flow.count += count;
            flow.rate += rate;
        }
    }

    /// The fields of the overview's `queue_totals`.
    pub(super) fn depth(&self) -> Value {
        json!({
            "messages": self.ready + self.delayed + self.unacknowledged,
            "messages_details": details(self.growth),
            "messages_ready": self.ready,
            "messages_delayed": self.delayed,
            "messages_unacknowledged": self.unacknowledged,
        })
    }

    pub(super) fn message_stats(&self) -> Value {
        json!({
            "publish": self.published.count,
            "publish_details": details(self.published.rate),
            "deliver_get": self.delivered.count,
            "deliver_get_details": details(self.delivered.rate),
            "ack": self.acknowledged.count,
            "ack_details": details(self.acknowledged.rate),
            "redeliver": self.redelivered.count,
            "redeliver_details": details(self.redelivered.rate),
        })
    }

    pub(super) fn added_to(&self, item: Value) -> Value {
        let mut item = merged(item, self.depth());
        item["message_stats"] = self.message_stats();
        item
    }
}

pub(super) fn details(rate: f64) -> Value {
    json!({ "rate": rate })
}

/// One object with the fields of both.
pub(super) fn merged(mut item: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut item, more) {
        fields.extend(more);
    }
    item
}
