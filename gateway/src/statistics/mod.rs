//! Samples the engine's counts, for rates and history.
//!
//! The engine only counts. All else happens here, on a thread that carries no traffic.

mod ledger;
mod series;
mod survey;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use crossdock_engine::Engine;
use crossdock_message::Timestamp;
use ledger::Ledger;
use parking_lot::RwLock;
use tokio::time::MissedTickBehavior;

/// Messages a second, over the last few seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, utoipa::ToSchema)]
pub(crate) struct Rates {
    pub(crate) published: f64,
    pub(crate) delivered: f64,
    pub(crate) acknowledged: f64,
    pub(crate) redelivered: f64,
    pub(crate) dead_lettered: f64,
    /// How fast the number of messages grows.
    pub(crate) depth: f64,
}

/// Its rates are of the time since the sample before.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) time: Timestamp,
    pub(crate) ready: u64,
    pub(crate) unacknowledged: u64,
    pub(crate) rates: Rates,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject<'a> {
    Host(&'a str),
    Queue {
        host: &'a str,
        name: &'a str,
    },
    /// What clients send to it counts as published, and what it routes to some queue as delivered.
    Exchange {
        host: &'a str,
        name: &'a str,
    },
}

#[derive(Default)]
pub(crate) struct Statistics(Arc<RwLock<Ledger>>);

impl Statistics {
    /// Runs until it is dropped.
    pub(crate) async fn sample(&self, engine: &Engine) {
        let started = Instant::now();
        let mut interval = tokio::time::interval(timeline::INTERVAL);
        interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            interval.tick().await;
            let (ledger, engine) = (Arc::clone(&self.0), engine.clone());
            let sampling = tokio::task::spawn_blocking(move || {
                let survey = survey::take(&engine);
                ledger.write().record(started.elapsed(), SystemTime::now().into(), survey);
            });
            // A panic has been reported already, and the next sample may fare better.
            let _ = sampling.await;
        }
    }

    pub(crate) fn rates(&self, subject: Subject<'_>) -> Rates {
        self.0.read().rates(subject)
    }

    /// The oldest first.
    pub(crate) fn history(&self, subject: Subject<'_>) -> Vec<Sample> {
        self.0.read().history(subject)
    }
}
