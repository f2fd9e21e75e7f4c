//! How one queue behaves: its own arguments, over its policy's, over those that the configuration gives its name.

mod arguments;
mod policy;
mod redelivery;
mod rules;

use std::time::Duration;

pub(crate) use arguments::Arguments;
pub use arguments::InvalidArgument;
use crossdock_message::{Annotations, Name, Timestamp};
use crossdock_session::{QueueSpec, argument};
pub(crate) use policy::{Decree, Governed, Policies};
use redelivery::RedeliveryDelay;
pub use rules::QueueRule;
pub(crate) use rules::QueueRules;
use serde::{Deserialize, Serialize};

use crate::engine::Core;
use crate::parts::OUTBOX;

/// Takes the messages that run out of attempts in a queue that names no other place.
pub(crate) const DEFAULT_DEAD_LETTER_QUEUE: &str = "DLQ";
const DEFAULT_DUPLICATE_WINDOW: usize = 20_000;
const JMS_MAX_PRIORITY: u8 = 9;
const JMS_DEFAULT_PRIORITY: u8 = 4;
/// A scheduled message is listed by when it is due, which must therefore be some time.
const LATEST_DUE: Timestamp = Timestamp::from_millis(u64::MAX - 1);

pub(crate) struct Settings {
    pub(crate) policy: Option<Name>,
    /// This is a virtual host's queue of scheduled messages, each of which "expires" when it is due.
    pub(crate) is_schedule: bool,
    /// Transient messages are stored too.
    pub(crate) stores_everything: bool,
    pub(crate) message_lifetime: Option<Duration>,
    /// The queue is deleted after this long without a consumer or a client's touch.
    pub(crate) idle_lifetime: Option<Duration>,
    pub(crate) max_ready: Load,
    pub(crate) overflow: Overflow,
    pub(crate) dead_letters: Option<DeadLetters>,
    pub(crate) expiry_queue: Option<Name>,
    /// The most deliveries that one message gets.
    pub(crate) max_attempts: Option<u64>,
    pub(crate) redelivery_delay: Option<RedeliveryDelay>,
    pub(crate) single_active_consumer: bool,
    pub(crate) duplicate_window: usize,
    /// It has a part on each further engine, if there are any.
    pub(crate) is_clustered: bool,
    max_priority: u8,
    default_priority: u8,
}

/// A number of messages, and the bytes of their bodies.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Load {
    pub(crate) count: u64,
    pub(crate) bytes: u64,
}

impl Load {
    pub(crate) fn add(&mut self, bytes: usize) {
        self.count += 1;
        self.bytes += bytes as u64;
    }

    pub(crate) fn remove(&mut self, bytes: usize) {
        self.count = self.count.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(bytes as u64);
    }

    pub(crate) fn exceeds(self, limit: Self) -> bool {
        self.count > limit.count || self.bytes > limit.bytes
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    Refuse,
    RefuseAndDeadLetter,
    /// Like `Refuse`, but a plain send waits for room.
    Block,
    /// The limit is on what stays in memory.
    Page,
}

impl Overflow {
    pub(crate) fn refuses(self) -> bool {
        matches!(self, Self::Refuse | Self::RefuseAndDeadLetter | Self::Block)
    }
}

#[derive(Clone)]
pub(crate) enum DeadLetters {
    /// Made on demand, and entered even when it is full.
    Queue(Name),
    Exchange {
        name: Name,
        routing_key: Option<Name>,
        /// Dead letters enter even a queue that is full.
        at_least_once: bool,
    },
}

impl Settings {
    fn new(spec: &QueueSpec, declared: &Arguments, policies: &Policies, rules: &QueueRules) -> Self {
        let decree = policies.choose(declared.kind(), &spec.name);
        let mut decreed = decree.map(|decree| decree.arguments.clone()).unwrap_or_default();
        if decreed.sends_to(&spec.name) {
            decreed.remove_ways_out();
        }
        let own = declared.under_policy(&decreed);
        let mut defaults = rules.defaults_for(spec.topic.as_ref().unwrap_or(&spec.name));
        if spec.name == DEFAULT_DEAD_LETTER_QUEUE || defaults.sends_to(&spec.name) {
            defaults.remove_ways_out();
        }
        let given = own.over(defaults);
        let (max_priority, default_priority) = match given.count(argument::MAX_PRIORITY) {
            // A default limit does not turn a JMS queue into one where no priority is the lowest.
            Some(max) if spec.jms_priorities && own.count(argument::MAX_PRIORITY).is_none() => {
                (max, JMS_DEFAULT_PRIORITY)
            }
            Some(max) => (max, 0),
            None if spec.jms_priorities => (JMS_MAX_PRIORITY.into(), JMS_DEFAULT_PRIORITY),
            None => (0, 0),
        };
        let exchange = given.text(argument::DEAD_LETTER_EXCHANGE).map(|name| DeadLetters::Exchange {
            name: name.clone(),
            routing_key: given.text(argument::DEAD_LETTER_ROUTING_KEY).cloned(),
            at_least_once: given.text(argument::DEAD_LETTER_STRATEGY).is_some_and(|how| how == "at-least-once"),
        });
        Self {
            policy: decree.map(|decree| decree.policy.name.clone()),
            is_schedule: false,
            stores_everything: given.is_quorum(),
            message_lifetime: given.duration(argument::MESSAGE_TTL),
            idle_lifetime: given.duration(argument::EXPIRES),
            max_ready: Load {
                count: given.count(argument::MAX_LENGTH).unwrap_or(u64::MAX),
                bytes: given.count(argument::MAX_LENGTH_BYTES).unwrap_or(u64::MAX),
            },
            overflow: match given.text(argument::OVERFLOW).map(Name::as_str) {
                Some("reject-publish" | "reject") => Overflow::Refuse,
                Some("block") => Overflow::Block,
                Some("page") => Overflow::Page,
                Some("reject-publish-dlx") => Overflow::RefuseAndDeadLetter,
                // A client that sets a limit expects RabbitMQ's dropping. One that knows of no limit must be told.
                None if given.limits_length() && !own.limits_length() => Overflow::Refuse,
                _ => Overflow::DropHead,
            },
            dead_letters: exchange.or_else(|| given.text(argument::DEAD_LETTER_QUEUE).cloned().map(DeadLetters::Queue)),
            expiry_queue: given.text(argument::EXPIRY_QUEUE).cloned(),
            max_attempts: given.max_attempts(),
            redelivery_delay: RedeliveryDelay::new(&given),
            single_active_consumer: given.flag(argument::SINGLE_ACTIVE_CONSUMER),
            duplicate_window: given.count(argument::DUPLICATE_WINDOW).map_or(DEFAULT_DUPLICATE_WINDOW, |n| n as usize),
            is_clustered: given.flag(argument::CLUSTERED),
            max_priority: max_priority.try_into().unwrap_or(u8::MAX),
            default_priority,
        }
    }

    /// Like [`Settings::new`], and as its engine's place in a cluster bears on them.
    pub(crate) fn within(core: &Core, spec: &QueueSpec, declared: &Arguments, policies: &Policies) -> Self {
        let settings = Self::new(spec, declared, policies, &core.queue_rules.read());
        match core.outbox {
            Some(_) if spec.name == OUTBOX => Self::plain(),
            // It lasts as long as its queue.
            Some(_) => Self { is_clustered: false, idle_lifetime: None, ..settings },
            None if settings.is_clustered
                && let Some(why) = settings.bar_to_parts(core, spec) =>
            {
                // A rule for many queues will fit some that serve one client.
                if declared.flag(argument::CLUSTERED) || !core.interceptors.is_empty() {
                    tracing::warn!(queue = ?spec.name, "the queue is not clustered, because {why}");
                }
                Self { is_clustered: false, ..settings }
            }
            None => settings,
        }
    }

    fn bar_to_parts(&self, core: &Core, spec: &QueueSpec) -> Option<&'static str> {
        let bars = [
            (!spec.durable || spec.exclusive || spec.auto_delete, "it is transient, exclusive or auto-delete"),
            (spec.generated_name || spec.topic.is_some(), "it serves one client or one subscription"),
            (self.single_active_consumer, "it has a single active consumer"),
            (!core.interceptors.is_empty(), "interceptors would not see its other parts"),
        ];
        bars.into_iter().find_map(|(applies, why)| applies.then_some(why))
    }

    fn plain() -> Self {
        Self::new(&QueueSpec::default(), &Arguments::default(), &Policies::default(), &QueueRules::default())
    }

    pub(crate) fn of_schedule() -> Self {
        Self { is_schedule: true, ..Self::plain() }
    }

    /// Takes over what cannot change under a queue's messages and consumers, and tells whether any of it would have.
    pub(crate) fn keep_fixed(&mut self, running: &Self) -> bool {
        let fixed = |it: &Self| (it.stores_everything, it.single_active_consumer, it.max_priority, it.default_priority);
        let differs = fixed(self) != fixed(running);
        (self.stores_everything, self.single_active_consumer, self.max_priority, self.default_priority) =
            fixed(running);
        differs
    }

    pub(crate) fn lane(&self, priority: Option<u8>) -> u8 {
        priority.unwrap_or(self.default_priority).min(self.max_priority)
    }

    #[inline]
    pub(crate) fn sends_expired_on(&self) -> bool {
        self.is_schedule || self.expiry_queue.is_some() || self.dead_letters.is_some()
    }

    /// All that [`Settings::lane`] depends on.
    pub(crate) fn priorities(&self) -> [u8; 2] {
        [self.max_priority, self.default_priority]
    }

    #[inline]
    pub(crate) fn expiry_of(&self, annotations: &Annotations) -> Timestamp {
        self.expiry_by(self.own_expiry_of(annotations), annotations.received_at)
    }

    /// Whatever the queue's lifetime for messages.
    #[inline]
    pub(crate) fn own_expiry_of(&self, annotations: &Annotations) -> Timestamp {
        match &annotations.extras().schedule {
            Some(schedule) if self.is_schedule => schedule.due.min(LATEST_DUE),
            _ => annotations.expiry().unwrap_or(Timestamp::NEVER),
        }
    }

    #[inline]
    pub(crate) fn expiry_by(&self, own_expiry: Timestamp, arrival: Timestamp) -> Timestamp {
        self.message_lifetime.map_or(own_expiry, |lifetime| own_expiry.min(arrival + lifetime))
    }

    pub(crate) fn attempts_matter(&self) -> bool {
        self.stores_everything
            || self.max_attempts.is_some()
            || self.redelivery_delay.is_some()
            || matches!(self.dead_letters, Some(DeadLetters::Queue(_)))
    }
}
