//! Where and why a message was dead-lettered, and the `x-death` headers that say so.
//!
//! Stores keep these by their serde names, so a field may be added but never renamed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Name, Table, Timestamp, Value};

/// A message that tours ever more queues forgets its oldest deaths, so that its headers stay bounded.
const MAX_DEATHS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeathReason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl DeathReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        [Self::Rejected, Self::Expired, Self::MaxLength, Self::DeliveryLimit].into_iter().find(|r| r.as_str() == text)
    }
}

/// All the times that one queue gave a message up for one reason. Apart from `count`, it describes the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Death {
    pub queue: Name,
    pub reason: DeathReason,
    pub count: i64,
    pub time: Timestamp,
    pub exchange: Name,
    pub routing_keys: Vec<Name>,
    pub time_to_live: Option<Duration>,
}

impl Death {
    fn to_value(&self) -> Value {
        let mut table = Table::new();
        table.push("count", self.count);
        table.push("exchange", self.exchange.as_str());
        if let Some(lifetime) = self.time_to_live {
            table.push("original-expiration", Value::String(lifetime.as_millis().to_string()));
        }
        table.push("queue", self.queue.as_str());
        table.push("reason", self.reason.as_str());
        table.push("routing-keys", Value::List(self.routing_keys.iter().map(|key| key.as_str().into()).collect()));
        table.push("time", Value::Timestamp(self.time));
        Value::Table(table)
    }

    /// Clients re-encode headers with whatever types they like, so only the queue and the reason are required.
    fn from_value(value: &Value) -> Option<Self> {
        let Value::Table(table) = value else { return None };
        let text = |name| table.get(name).and_then(Value::as_str);
        Some(Self {
            queue: text("queue")?.into(),
            reason: DeathReason::parse(text("reason")?)?,
            count: table.get("count").and_then(Value::as_float).map_or(1, |count| count as i64),
            time: match table.get("time") {
                Some(Value::Timestamp(time)) => *time,
                other => Timestamp::from_secs(other.and_then(Value::as_float).unwrap_or(0.0) as u64),
            },
            exchange: text("exchange").unwrap_or_default().into(),
            routing_keys: match table.get("routing-keys") {
                Some(Value::List(keys)) => keys.iter().filter_map(Value::as_str).map(Name::from).collect(),
                _ => Vec::new(),
            },
            time_to_live: text("original-expiration").and_then(|text| text.parse().ok()).map(Duration::from_millis),
        })
    }
}

/// The queue, the reason and the exchange of one death.
type Summary = [Name; 3];
const FIRST: [&str; 3] = ["x-first-death-queue", "x-first-death-reason", "x-first-death-exchange"];
const LAST: [&str; 3] = ["x-last-death-queue", "x-last-death-reason", "x-last-death-exchange"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The latest first.
    deaths: Vec<Death>,
    first: Option<Summary>,
    last: Option<Summary>,
    /// The queues that the message has died in since a client last had a hand in it.
    unattended: Vec<Name>,
}

impl History {
    /// Takes up the headers of a message that a client has published again, so that its counts go on.
    pub fn from_headers(headers: &Table) -> Self {
        let deaths = match headers.get("x-death") {
            Some(Value::List(deaths)) => deaths.iter().filter_map(Death::from_value).take(MAX_DEATHS).collect(),
            _ => Vec::new(),
        };
        let first = match FIRST.map(|name| headers.get(name).and_then(Value::as_str)) {
            [Some(queue), Some(reason), Some(exchange)] => Some([queue, reason, exchange].map(Name::from)),
            _ => None,
        };
        Self { deaths, first, ..Self::default() }
    }

    pub fn record(&mut self, mut death: Death) {
        let summary = [death.queue.clone(), death.reason.as_str().into(), death.exchange.clone()];
        self.first.get_or_insert_with(|| summary.clone());
        self.last = Some(summary);
        match death.reason {
            DeathReason::Rejected | DeathReason::DeliveryLimit => self.unattended.clear(),
            DeathReason::Expired | DeathReason::MaxLength => self.unattended.push(death.queue.clone()),
        }
        if let Some(index) = self.deaths.iter().position(|old| old.queue == death.queue && old.reason == death.reason) {
            death = self.deaths.remove(index);
            death.count = death.count.saturating_add(1);
        }
        self.deaths.insert(0, death);
        self.deaths.truncate(MAX_DEATHS);
    }

    /// Someone has sent the message on by hand, so where it has been is no part of a cycle.
    pub fn attend(&mut self) {
        self.unattended.clear();
    }

    /// Whether going to `queue` would close a loop that could spin for ever with no client involved.
    pub fn would_cycle(&self, queue: &str) -> bool {
        self.unattended.iter().any(|visited| visited == queue)
    }

    pub fn deaths(&self) -> &[Death] {
        &self.deaths
    }

    /// The headers that replace any of the same names that the producer sent.
    pub fn to_headers(&self) -> Table {
        let mut headers = Table::new();
        headers.push("x-death", Value::List(self.deaths.iter().map(Death::to_value).collect()));
        for (names, summary) in [(FIRST, &self.first), (LAST, &self.last)] {
            for (name, value) in names.into_iter().zip(summary.iter().flatten()) {
                headers.push(name, value.as_str());
            }
        }
        headers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn death(queue: &str, reason: DeathReason) -> Death {
        Death {
            queue: queue.into(),
            reason,
            count: 1,
            time: Timestamp::from_secs(9),
            exchange: "x".into(),
            routing_keys: vec!["k".into()],
            time_to_live: Some(Duration::from_secs(1)),
        }
    }

    #[test]
    fn counts_go_on_after_a_client_publishes_the_headers_again() {
        let mut history = History::default();
        history.record(death("work", DeathReason::Rejected));
        history.record(death("wait", DeathReason::Expired));

        let mut again = History::from_headers(&history.to_headers());
        assert_eq!(again.deaths(), history.deaths());
        again.record(death("work", DeathReason::Rejected));

        let counts: Vec<_> = again.deaths().iter().map(|death| (death.queue.as_str(), death.count)).collect();
        assert_eq!(counts, [("work", 2), ("wait", 1)]);
    }

    #[test]
    fn a_loop_is_a_cycle_only_if_no_client_takes_part() {
        let mut history = History::default();
        history.record(death("wait", DeathReason::Expired));
        assert!(history.would_cycle("wait"));
        assert!(!History::from_headers(&history.to_headers()).would_cycle("wait"));
        history.record(death("work", DeathReason::Rejected));
        assert!(!history.would_cycle("wait"));
    }
}
