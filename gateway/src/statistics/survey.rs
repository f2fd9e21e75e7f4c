//! Reads every count once. The engine locks one queue at a time for it, and only to copy a few numbers.

use std::collections::HashMap;

use crossdock_engine::Engine;
use crossdock_engine::admin::Totals;
use crossdock_message::Name;

use super::series::Reading;

/// By virtual host.
pub(super) type Survey = HashMap<Name, HostSurvey>;

#[derive(Default)]
pub(super) struct HostSurvey {
    pub(super) whole: Reading,
    pub(super) queues: Vec<Finding>,
    pub(super) exchanges: Vec<Finding>,
}

pub(super) struct Finding {
    pub(super) name: Name,
    /// Tells it from an earlier one of its name.
    pub(super) id: u64,
    pub(super) reading: Reading,
}

pub(super) fn take(engine: &Engine) -> Survey {
    let mut survey = Survey::new();
    for host in engine.hosts() {
        // It may have been deleted since it was listed.
        let (Ok(totals), Ok(exchanges)) = (engine.host_totals(&host.name), engine.exchanges(&host.name)) else {
            continue;
        };
        let exchanges = exchanges.into_iter().map(|exchange| {
            let (published, delivered) = (exchange.published, exchange.published.saturating_sub(exchange.unroutable));
            Finding { name: exchange.spec.name, id: 0, reading: Reading { published, delivered, ..Reading::default() } }
        });
        survey.insert(host.name, HostSurvey { whole: of(totals), queues: Vec::new(), exchanges: exchanges.collect() });
    }
    for (host, name, counts) in engine.queue_counts() {
        let Some(host) = survey.get_mut(&host) else { continue };
        let (ready, unacknowledged, delayed) = (counts.ready, counts.unacknowledged, counts.delayed);
        host.whole.ready += ready;
        host.whole.unacknowledged += unacknowledged;
        host.whole.delayed += delayed;
        let reading = Reading { ready, unacknowledged, delayed, ..of(counts.totals) };
        host.queues.push(Finding { name, id: counts.id, reading });
    }
    survey
}

fn of(totals: Totals) -> Reading {
    let Totals { published, delivered, acknowledged, redelivered, dead_lettered, .. } = totals;
    Reading { published, delivered, acknowledged, redelivered, dead_lettered, ..Reading::default() }
}
