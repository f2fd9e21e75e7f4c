//! Sends on a scheduled message that is due.
//!
//! It is routed only now, so it reaches the subscribers of this moment. Its leaving the schedule, its delivery and its
//! next repeat are one batch, so a crash neither loses nor doubles one.

use std::sync::Arc;
use std::time::Duration;

use crossdock_message::Message;

use super::Queue;
use crate::routing::{Query, Targets};
use crate::timetable;
use crate::work::Work;

/// How long a repeating message waits while memory, the disk or a queue is full: no blocking of its producer would stop it.
const PAUSE: Duration = Duration::from_secs(1);
/// Gives each repeat an identity of its own, far from any that its connection will use.
const NEXT_IDENTITY: u64 = 1 << 40 | 1;

impl Queue {
    pub(super) fn send_scheduled(self: &Arc<Self>, work: &mut Work<'_>, mut message: Message) {
        let Some(host) = self.host.upgrade() else { return };
        let Some(mut schedule) = message.annotations().extras().schedule.clone() else { return };
        let mut repeat = timetable::advance(&mut schedule, work.now).then(|| message.clone());
        timetable::serve(message.annotations_mut(), work.now);
        let targets = host.route_internally(&Query::new(&message, &schedule.sender));
        // It was confirmed long ago, so it enters even a queue that is full, unless there are more to come.
        let (reserved, full) = targets.reserve(&message);
        let is_short = work.core.memory.is_alarmed() || work.core.disk.is_low();
        if let Some(mut paused) = repeat.take_if(|_| !full.is_empty() || is_short) {
            reserved.unreserve(&message);
            paused.annotations_mut().extras_mut().schedule.iter_mut().for_each(|it| it.due = work.now + PAUSE);
            return self.schedule_again(work, paused);
        }

        let annotations = message.annotations();
        let is_for_a_queue = annotations.exchange.is_empty();
        if targets.is_empty() {
            if let Some(total) = self.losses.count(work.now) {
                let (exchange, key) = (&annotations.exchange, &annotations.routing_key);
                tracing::warn!(?exchange, ?key, total, "dropping scheduled messages that no queue takes");
            }
            repeat.take_if(|_| is_for_a_queue || host.inspect_exchange(&annotations.exchange).is_err());
        }
        repeat.take_if(|_| annotations.extras().expires_at.is_some_and(|end| end <= schedule.due));
        work.batch.enqueue(&targets, message);

        if let Some(mut repeat) = repeat {
            let annotations = repeat.annotations_mut();
            annotations.identity.sequence = annotations.identity.sequence.wrapping_add(NEXT_IDENTITY);
            let extras = annotations.extras_mut();
            // A repeat is no duplicate of the last delivery, but it is one of the same repeat of a resend.
            extras.duplicate_id = extras.duplicate_id.map(|digest| digest.wrapping_add(1));
            extras.schedule = Some(schedule);
            self.schedule_again(work, repeat);
        }
    }

    fn schedule_again(self: &Arc<Self>, work: &mut Work<'_>, mut message: Message) {
        let annotations = message.annotations_mut();
        annotations.received_at = work.now;
        annotations.extras_mut().schedule.iter_mut().for_each(|schedule| schedule.is_admitted = true);
        work.batch.enqueue(&Targets::from_iter([Arc::clone(self)]), message);
    }
}
