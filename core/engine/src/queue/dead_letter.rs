//! Sends on the messages that a queue gives up.
//!
//! A dead letter always goes through the log, in the batch that settles the original. So a crash leaves it in exactly
//! one of the two places, and a chain of full queues is followed step by step rather than by recursion.

use std::sync::Arc;

use crossdock_message::{Death, DeathReason, History, Message, Name, Timestamp};
use crossdock_session::{ErrorKind, QueueSpec};

use super::Queue;
use crate::host::{Owner, VirtualHost};
use crate::routing::{Query, Targets};
use crate::settings::{DEFAULT_DEAD_LETTER_QUEUE, DeadLetters, Settings};
use crate::work::Work;

impl Queue {
    pub(super) fn note_loss(&self, now: Timestamp, what: &str) {
        if let Some(total) = self.losses.count(now) {
            tracing::warn!(queue = ?self.name, total, "{what}");
        }
    }

    /// With none, discarding is what the rejection, the lifetime or the length limit has asked for.
    fn place_for(settings: &Settings, reason: DeathReason) -> Option<DeadLetters> {
        let named = settings.dead_letters.clone();
        match reason {
            DeathReason::Expired => settings.expiry_queue.clone().map(DeadLetters::Queue).or(named),
            DeathReason::DeliveryLimit => named.or(Some(DeadLetters::Queue(DEFAULT_DEAD_LETTER_QUEUE.into()))),
            DeathReason::Rejected | DeathReason::MaxLength => named,
        }
    }

    pub(super) fn dead_letter(
        &self,
        work: &mut Work<'_>,
        settings: &Settings,
        mut message: Message,
        reason: DeathReason,
    ) {
        let Some(place) = Self::place_for(settings, reason) else { return };
        if self.part_of.is_some() {
            return self.send_home(work, message, reason);
        }
        let Some(host) = self.host.upgrade() else { return };
        self.record_death(&mut message, reason, work.now);
        let must_enter = match place {
            DeadLetters::Exchange { name, routing_key, at_least_once } => {
                readdress(&mut message, name, routing_key);
                at_least_once
            }
            DeadLetters::Queue(name) => {
                readdress(&mut message, Name::default(), Some(self.make_sure_of(work, &host, name)));
                true
            }
        };

        let routed = host.route_internally(&Query::new(&message, ""));
        if routed.is_empty() {
            return self.note_loss(work.now, "dropping dead letters, because they are routed to no queue");
        }
        let history = message.annotations().extras().history.as_ref();
        let takes_it = |queue: &&Arc<Self>| {
            let problem = if history.is_some_and(|history| history.would_cycle(&queue.name)) {
                "dropping dead letters, because they go round in a cycle"
            } else if queue.reserve(&message).is_err() && !must_enter {
                "dropping dead letters, because their queue is full"
            } else {
                return true;
            };
            self.note_loss(work.now, problem);
            false
        };
        let targets: Targets = routed.iter().filter(takes_it).cloned().collect();
        work.batch.enqueue(&targets, message);
    }

    /// Gives `name`, or the default queue's if the quota leaves no room for another queue.
    fn make_sure_of(&self, work: &mut Work<'_>, host: &Arc<VirtualHost>, name: Name) -> Name {
        let spec = QueueSpec { name, durable: true, ..QueueSpec::default() };
        match host.ensure_queue(work, &spec, Owner::NOBODY) {
            Err(error) if error.kind() == ErrorKind::LimitExceeded => {
                self.note_loss(
                    work.now,
                    "sending dead letters to DLQ, because `limits.max-queues` forbids their own queue",
                );
                self.make_sure_of(work, host, DEFAULT_DEAD_LETTER_QUEUE.into())
            }
            // The name has been checked, so any other failure is that the virtual host has been deleted.
            _ => spec.name,
        }
    }

    fn record_death(&self, message: &mut Message, reason: DeathReason, now: Timestamp) {
        let inherited = match message.annotations().extras().history {
            Some(_) => History::default(),
            None => History::from_headers(&message.properties().headers),
        };
        let annotations = message.annotations_mut();
        annotations.received_at = now;
        annotations.persistent |= self.stores_everything;
        let death = Death {
            queue: self.name.clone(),
            reason,
            count: 1,
            time: now,
            exchange: annotations.exchange.clone(),
            routing_keys: [&annotations.routing_key]
                .into_iter()
                .chain(&annotations.extras().copy_keys)
                .cloned()
                .collect(),
            time_to_live: annotations.extras().time_to_live,
        };
        let extras = annotations.extras_mut();
        (extras.time_to_live, extras.expires_at, extras.duplicate_id) = (None, None, None);
        extras.history.get_or_insert(inherited).record(death);
    }
}

/// Without a new routing key, the message keeps all of its own.
fn readdress(message: &mut Message, exchange: Name, routing_key: Option<Name>) {
    let annotations = message.annotations_mut();
    annotations.exchange = exchange;
    if let Some(routing_key) = routing_key {
        annotations.routing_key = routing_key;
        annotations.extras_mut().copy_keys.clear();
        annotations.extras_mut().blind_copy_keys.clear();
    }
}
