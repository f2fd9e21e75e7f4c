//! How one queue behaves.

use std::time::Duration;

use crossdock_message::Name;
use crossdock_session::QueueSpec;

use super::arguments::{self, Arguments};

const JMS_MAX_PRIORITY: u8 = 9;
const JMS_DEFAULT_PRIORITY: u8 = 4;

pub(crate) struct Settings {
    /// Transient messages are stored too.
    pub(super) stores_everything: bool,
    pub(super) message_lifetime: Option<Duration>,
    /// The queue is deleted after this long without a consumer or a client's touch.
    pub(super) idle_lifetime: Option<Duration>,
    pub(super) max_ready: Load,
    pub(crate) overflow: Overflow,
    pub(super) dead_letter_exchange: Option<DeadLetterExchange>,
    /// The most deliveries that one message gets.
    pub(super) max_attempts: Option<u64>,
    pub(super) single_active_consumer: bool,
    max_priority: u8,
    default_priority: u8,
}

/// A number of messages, and the bytes of their bodies.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) count: u64,
    pub(super) bytes: u64,
}

impl Load {
    pub(super) fn add(&mut self, bytes: usize) {
        self.count += 1;
        self.bytes += bytes as u64;
    }

    pub(super) fn remove(&mut self, bytes: usize) {
        self.count = self.count.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(bytes as u64);
    }

    pub(super) fn exceeds(self, limit: Self) -> bool {
        self.count > limit.count || self.bytes > limit.bytes
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    Refuse,
    RefuseAndDeadLetter,
}

impl Overflow {
    pub(crate) fn refuses(self) -> bool {
        self != Self::DropHead
    }
}

pub(super) struct DeadLetterExchange {
    pub(super) name: Name,
    pub(super) routing_key: Option<Name>,
    /// Dead letters enter even a queue that is full.
    pub(super) at_least_once: bool,
}

impl Settings {
    pub(super) fn new(spec: &QueueSpec, given: &Arguments) -> Self {
        let (max_priority, default_priority) = match given.count(arguments::MAX_PRIORITY) {
            Some(max) => (max.try_into().unwrap_or(u8::MAX), 0),
            None if spec.jms_priorities => (JMS_MAX_PRIORITY, JMS_DEFAULT_PRIORITY),
            None => (0, 0),
        };
        Self {
            stores_everything: given.is_quorum(),
            message_lifetime: given.duration(arguments::MESSAGE_TTL),
            idle_lifetime: given.duration(arguments::EXPIRES),
            max_ready: Load {
                count: given.count(arguments::MAX_LENGTH).unwrap_or(u64::MAX),
                bytes: given.count(arguments::MAX_LENGTH_BYTES).unwrap_or(u64::MAX),
            },
            overflow: match given.text(arguments::OVERFLOW).map(Name::as_str) {
                Some("reject-publish") => Overflow::Refuse,
                Some("reject-publish-dlx") => Overflow::RefuseAndDeadLetter,
                _ => Overflow::DropHead,
            },
            dead_letter_exchange: given.text(arguments::DEAD_LETTER_EXCHANGE).map(|name| DeadLetterExchange {
                name: name.clone(),
                routing_key: given.text(arguments::DEAD_LETTER_ROUTING_KEY).cloned(),
                at_least_once: given.text(arguments::DEAD_LETTER_STRATEGY).is_some_and(|how| how == "at-least-once"),
            }),
            // RabbitMQ's limit counts redeliveries, so there is one more attempt than that.
            max_attempts: given.count(arguments::DELIVERY_LIMIT).map(|limit| limit + 1),
            single_active_consumer: given.flag(arguments::SINGLE_ACTIVE_CONSUMER),
            max_priority,
            default_priority,
        }
    }

    pub(super) fn lane(&self, priority: Option<u8>) -> u8 {
        priority.unwrap_or(self.default_priority).min(self.max_priority)
    }

    pub(crate) fn attempts_matter(&self) -> bool {
        self.stores_everything || self.max_attempts.is_some()
    }
}
