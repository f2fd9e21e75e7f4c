//! A session's sends. Consecutive ones to the same place share one routing and one lock on each queue.
//!
//! A transient message skips the log, unless it would overtake an earlier message of the session that is still there.

use std::sync::Arc;
use std::task::Poll;

use crossdock_message::Message;
use crossdock_session::{Command, Error, ErrorKind, QueueSpec, Reply, Send};

use super::client::Context;
use super::routes::Routes;
use super::session::{Hold, Step};
use crate::engine::Core;
use crate::mailbox::Ticket;
use crate::queue::{Queue, SCHEDULE};
use crate::resources::Spooled;
use crate::routing::{Meter, Targets};
use crate::timetable;

/// Whether the disk has room for a message, and all of its body if that is spooled.
pub(super) enum Clearance {
    Granted,
    Refused(Error),
    /// The client would not learn of a refusal, and the body is lost.
    Failed(Error),
    AwaitsBody,
    AwaitsRoom,
}

#[derive(Default)]
pub(super) struct Sender {
    routes: Routes,
    /// Transient messages for the route's queues.
    gathered: Vec<Message>,
    last_logged: Ticket,
    /// The next message has been here before, so interceptors have seen it.
    is_retrying: bool,
    meter: Meter,
}

impl Sender {
    /// Checks, stamps and routes a message.
    pub(super) fn prepare(&mut self, cx: &mut Context<'_, '_>, send: &mut Send) -> Result<(), Error> {
        let is_new = !std::mem::take(&mut self.is_retrying);
        check_size(cx.work.core, send.message.body().len())?;
        let (annotations, user) = (send.message.annotations_mut(), &cx.client.caller.user);
        if let Some(claimed) = annotations.extras().claimed_user.as_ref().filter(|claimed| *claimed != user) {
            let cause = format!("user_id property set to '{claimed}' but authenticated user was '{user}'");
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        annotations.identity = cx.client.next_identity();
        annotations.received_at = cx.work.now;
        if is_new {
            cx.intercept(|interceptor, caller| interceptor.on_send(caller, &mut send.message))?;
        }
        if let Some(spec) = &send.create {
            self.ensure(cx, spec, &send.message)?;
        }
        if !self.routes.is_current(cx.client, &send.message) {
            self.route(cx, &send.message)?;
        }
        if is_new {
            self.meter.count(self.targets().is_empty());
            cx.work.core.tracer.on_send(&cx.client.caller, &send.message, self.targets());
        }
        if send.message.annotations().extras().schedule.is_some() {
            self.schedule(cx, send)?;
        }
        Ok(())
    }

    /// Sends a message to the schedule instead, unless it is due already or is to be returned.
    #[inline(never)]
    fn schedule(&mut self, cx: &mut Context<'_, '_>, send: &mut Send) -> Result<(), Error> {
        let (now, annotations) = (cx.work.now, send.message.annotations_mut());
        let Some(schedule) = &mut annotations.extras_mut().schedule else { return Ok(()) };
        timetable::begin(schedule, now)?;
        schedule.sender = cx.client.sender.clone();
        if schedule.due <= now && schedule.repeats == 0 {
            timetable::serve(annotations, now);
        } else if !(send.mandatory && self.targets().is_empty()) {
            annotations.persistent |= self.targets().stores(false);
            self.enqueue_gathered(cx);
            self.routes.divert(Targets::from_iter([Arc::clone(cx.client.host.schedule(cx.work))]));
        }
        Ok(())
    }

    fn ensure(&self, cx: &mut Context<'_, '_>, spec: &QueueSpec, message: &Message) -> Result<(), Error> {
        let is_known = self.routes.vouch_for(&spec.name, cx.client.routing_version());
        if !is_known && (cx.client.host.queue(&spec.name).is_err() || spec.name == SCHEDULE) {
            // A send that is refused must leave no queue behind.
            cx.client.may().send(message.annotations())?;
            cx.client.may().make_queue(spec)?;
            cx.client.host.ensure_queue(cx.work, spec, cx.client.owner)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn route(&mut self, cx: &mut Context<'_, '_>, message: &Message) -> Result<(), Error> {
        let route = self.routes.next(cx.client, message)?;
        self.meter.aim(&route.traffic);
        if !self.gathered.is_empty() && !self.targets().is(&route.targets) {
            self.enqueue_gathered(cx);
        }
        self.routes.follow(route);
        Ok(())
    }

    /// Of the message that was last prepared.
    pub(super) fn targets(&self) -> &Targets {
        self.routes.targets()
    }

    /// For the message that was last prepared. A send that is `answered` is refused rather than left to wait for room.
    #[inline(always)]
    pub(super) fn clear(&mut self, cx: &mut Context<'_, '_>, send: &mut Send, answered: bool) -> Clearance {
        let (core, is_stored) = (cx.work.core, self.targets().stores(send.message.annotations().persistent));
        let is_plain = send.transaction.is_none();
        let room = if is_stored && is_plain {
            core.check_disk(cx.work.batch.weight() + send.message.weight())
        } else {
            Ok(())
        };
        let clearance = match room {
            Err(error) if answered => Clearance::Refused(error),
            Err(_) => Clearance::AwaitsRoom,
            Ok(()) => match Spooled::poll_upload(core, &mut send.message, is_stored) {
                Poll::Ready(Ok(())) => return Clearance::Granted,
                Poll::Ready(Err(error)) if answered && is_plain => Clearance::Refused(error),
                Poll::Ready(Err(error)) => Clearance::Failed(error),
                Poll::Pending => Clearance::AwaitsBody,
            },
        };
        self.is_retrying = matches!(clearance, Clearance::AwaitsBody | Clearance::AwaitsRoom);
        cx.client.is_short_of_disk |= !matches!(clearance, Clearance::AwaitsBody);
        clearance
    }

    /// Sends the message that was last prepared.
    #[inline(always)]
    pub(super) fn send(&mut self, cx: &mut Context<'_, '_>, send: Send) -> Step {
        let targets = self.targets();
        if targets.is_empty() {
            return Step::Answer(if send.mandatory { Reply::Returned(send.message) } else { Reply::Done });
        }
        if targets.can_refuse() {
            return self.send_if_room(cx, send);
        }
        let logged = self.needs_log(cx, targets, &send.message);
        if logged {
            cx.work.batch.enqueue(targets, send.message);
            self.note_logged(cx);
        } else {
            self.gathered.push(send.message);
        }
        Step::done_when_durable(logged)
    }

    #[inline(never)]
    fn send_if_room(&mut self, cx: &mut Context<'_, '_>, send: Send) -> Step {
        let (targets, full) = self.targets().reserve(&send.message);
        let annotations = send.message.annotations();
        // A resend needs no room.
        let is_resend =
            |(queue, _): &(Arc<Queue>, _)| annotations.extras().duplicate_id.is_some_and(|id| queue.has_seen(id));
        let (resent, full): (Vec<_>, Vec<_>) = full.into_iter().partition(is_resend);
        if !full.is_empty() && !cx.is_complete(self.last_logged) {
            // The room may only be taken by our own messages in the log, which a consumer is about to take.
            targets.unreserve(&send.message);
            self.is_retrying = true;
            return Step::Retry(Command::Send(send), self.last_logged);
        }
        if full.iter().any(|(queue, _)| queue.block(cx.work, &send.message, &cx.client.mailbox)) {
            targets.unreserve(&send.message);
            self.is_retrying = true;
            return Step::hold(send, Hold::Queue);
        }
        full.iter().for_each(|(queue, _)| queue.refuse(cx.work, &send.message));
        resent.iter().for_each(|(queue, _)| queue.note_duplicate(cx.work));
        let logged = self.needs_log(cx, &targets, &send.message);
        if logged {
            cx.work.batch.enqueue(&targets, send.message);
            self.note_logged(cx);
        } else {
            targets.enqueue(cx.work, vec![send.message].into_iter(), None);
        }
        Step::answer(full.into_iter().next().map_or(Reply::Done, |(_, error)| Reply::Refused(error)), logged)
    }

    /// The log stores, keeps order and recognises duplicates.
    #[inline(always)]
    fn needs_log(&self, cx: &Context<'_, '_>, targets: &Targets, message: &Message) -> bool {
        targets.stores(message.annotations().persistent)
            || !cx.is_complete(self.last_logged)
            || message.annotations().extras().duplicate_id.is_some()
    }

    /// Call after putting a message in this turn's batch.
    pub(super) fn note_logged(&mut self, cx: &mut Context<'_, '_>) {
        self.last_logged = cx.ticket();
        cx.client.last_logged_send = self.last_logged;
    }

    /// Also gives up the buffer, which an idle session should not hold.
    pub(super) fn flush(&mut self, cx: &mut Context<'_, '_>) {
        self.enqueue_gathered(cx);
        self.gathered = Vec::new();
        self.meter.flush();
    }

    fn enqueue_gathered(&mut self, cx: &mut Context<'_, '_>) {
        if !self.gathered.is_empty() {
            self.routes.targets().enqueue(cx.work, self.gathered.drain(..), None);
        }
    }
}

#[inline]
pub(super) fn check_size(core: &Core, size: usize) -> Result<(), Error> {
    let limit = core.limits.max_message_size;
    if size > limit {
        let cause = format!("message size {size} is larger than configured max size {limit}");
        return Err(Error::new(ErrorKind::LimitExceeded, cause));
    }
    Ok(())
}
