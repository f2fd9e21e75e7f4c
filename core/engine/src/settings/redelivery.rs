//! How long a message that has come back waits before it is delivered again.

use std::time::Duration;

use crossdock_session::{Outcome, Retry, argument};

use super::arguments::Arguments;

pub(crate) struct RedeliveryDelay {
    first: Duration,
    growth: Growth,
    max: Duration,
    jitter: f64,
    after_failure: bool,
    after_release: bool,
}

enum Growth {
    /// RabbitMQ's.
    Linear,
    Exponential(f64),
}

impl RedeliveryDelay {
    pub(super) fn new(given: &Arguments) -> Option<Self> {
        let jitter = given.number(argument::REDELIVERY_JITTER).unwrap_or(0.0);
        let kind = given.text(argument::DELAYED_RETRY_TYPE).map_or("all", |kind| kind.as_str());
        let delay = match given.duration(argument::DELAYED_RETRY_MIN) {
            _ if kind == "disabled" => return None,
            Some(first) => Self {
                first,
                growth: Growth::Linear,
                max: given.duration(argument::DELAYED_RETRY_MAX).unwrap_or(Duration::MAX),
                jitter,
                after_failure: kind != "returned",
                after_release: kind != "failed",
            },
            None => Self {
                first: given.duration(argument::REDELIVERY_DELAY)?,
                growth: Growth::Exponential(given.number(argument::REDELIVERY_MULTIPLIER).unwrap_or(1.0)),
                max: given.duration(argument::MAX_REDELIVERY_DELAY).unwrap_or(Duration::MAX),
                jitter,
                after_failure: true,
                after_release: false,
            },
        };
        (!delay.first.is_zero()).then_some(delay)
    }

    /// `attempts` includes the one that has just ended, if that counts.
    pub(crate) fn after(&self, outcome: Outcome, attempts: u32) -> Duration {
        let applies = match outcome {
            Outcome::Retry(Retry::Returned) => true,
            Outcome::Retry(Retry::Failed) => self.after_failure,
            _ => self.after_release,
        };
        if !applies {
            return Duration::ZERO;
        }
        let factor = match self.growth {
            Growth::Linear => f64::from(attempts.max(1)),
            Growth::Exponential(multiplier) => multiplier.powf(f64::from(attempts.saturating_sub(1))),
        };
        // Capped before the jitter too, or every message at the cap would come back at the same moment.
        let max = self.max.as_millis() as f64;
        let steady = (self.first.as_millis() as f64 * factor).min(max);
        let spread = 1.0 + self.jitter * (2.0 * fastrand::f64() - 1.0);
        Duration::from_millis((steady * spread).min(max).round() as u64)
    }
}
