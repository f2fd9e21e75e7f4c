//! Durations, and their percentiles.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::Value;

const PERCENTILES: [(&str, f64); 5] = [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

/// To three significant figures.
pub(super) struct Latencies(Histogram<u64>);

impl Latencies {
    pub(super) fn new() -> Self {
        Self(Histogram::new(3).expect("three figures are within the five allowed"))
    }

    pub(super) fn record(&mut self, latency: Duration) {
        self.0.record(latency.as_nanos() as u64).expect("the histogram grows to fit");
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows to fit");
    }

    pub(super) fn at(&self, percentile: f64) -> Duration {
        Duration::from_nanos(self.0.value_at_percentile(percentile))
    }

    pub(super) fn to_json(&self) -> Value {
        PERCENTILES.into_iter().map(|(name, percentile)| (name, self.at(percentile).as_nanos() as f64 / 1e3)).collect()
    }

    pub(super) fn to_text(&self) -> String {
        PERCENTILES.map(|(name, percentile)| format!("{name} {:.1?}", self.at(percentile))).join("  ")
    }
}
