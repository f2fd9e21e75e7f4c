//! The counts and the history that virtual hosts, queues and exchanges have in common.

use axum::Json;
use crossdock_engine::admin;
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::App;
use crate::statistics::{Rates, Subject};

/// Messages, since the broker started.
#[derive(Serialize, ToSchema)]
pub(super) struct Totals {
    published: u64,
    delivered: u64,
    acknowledged: u64,
    redelivered: u64,
    /// Rejected, expired, over a length limit or out of attempts, whether or not another queue took them.
    dead_lettered: u64,
    expired: u64,
    /// Resends that were recognised and left out.
    duplicates: u64,
}

impl From<admin::Totals> for Totals {
    fn from(totals: admin::Totals) -> Self {
        let admin::Totals { published, delivered, acknowledged, redelivered, dead_lettered, expired, duplicates } =
            totals;
        Self { published, delivered, acknowledged, redelivered, dead_lettered, expired, duplicates }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Sample {
    time: u64,
    ready: u64,
    unacknowledged: u64,
    rates: Rates,
}

pub(super) fn history(app: &App, subject: Subject<'_>) -> Json<Vec<Sample>> {
    let samples = app.statistics.history(subject).into_iter().map(|sample| Sample {
        time: sample.time.as_millis(),
        ready: sample.ready,
        unacknowledged: sample.unacknowledged,
        rates: sample.rates,
    });
    Json(samples.collect())
}

pub(super) fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
