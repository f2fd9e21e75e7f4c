//! A session's sends. Consecutive ones to the same place share one routing and one lock on each queue.
//!
//! A transient message skips the log, unless it would overtake an earlier message of the session that is still there.

use std::sync::Arc;

use crossdock_message::{Message, Name};
use crossdock_session::{Error, ErrorKind, QueueSpec, Reply, Send};

use super::client::Context;
use super::session::Step;
use crate::errors::check_name_length;
use crate::mailbox::Ticket;
use crate::routing::{Probe, Targets};

struct Route {
    exchange: Name,
    routing_key: Name,
    /// Of the topology. There is none if the route holds for one message only.
    version: Option<u64>,
    targets: Targets,
}

#[derive(Default)]
pub(super) struct Sender {
    route: Option<Route>,
    /// The last queue made sure of, and the version of the topology then.
    ensured: Option<(Arc<QueueSpec>, u64)>,
    /// Transient messages for the route's queues.
    gathered: Vec<Message>,
    last_logged: Ticket,
}

impl Sender {
    /// Checks, stamps and routes a message.
    pub(super) fn prepare(&mut self, cx: &mut Context<'_, '_>, send: &mut Send) -> Result<(), Error> {
        let (size, limit) = (send.message.body().len(), cx.work.core.limits.max_message_size);
        if size > limit {
            let cause = format!("message size {size} is larger than configured max size {limit}");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        let annotations = send.message.annotations_mut();
        if let Some(claimed) = annotations.extras().claimed_user.as_ref().filter(|user| **user != cx.client.user) {
            let cause = format!("user_id property set to '{claimed}' but authenticated user was '{}'", cx.client.user);
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        annotations.identity = cx.client.next_identity();
        annotations.received_at = cx.work.now;
        if let Some(spec) = &send.create {
            self.ensure(cx, spec)?;
        }
        self.route(cx, &send.message)
    }

    fn ensure(&mut self, cx: &mut Context<'_, '_>, spec: &Arc<QueueSpec>) -> Result<(), Error> {
        let version = cx.client.host.version();
        if !self.ensured.as_ref().is_some_and(|(last, then)| Arc::ptr_eq(last, spec) && *then == version) {
            cx.client.host.ensure_queue(cx.work, spec, cx.client.owner)?;
            self.ensured = Some((Arc::clone(spec), version));
        }
        Ok(())
    }

    fn route(&mut self, cx: &mut Context<'_, '_>, message: &Message) -> Result<(), Error> {
        let (annotations, version) = (message.annotations(), cx.client.host.version());
        let has_one_key = annotations.extras.is_none() || annotations.routing_keys().count() == 1;
        if self.route.as_ref().is_some_and(|route| {
            route.version == Some(version)
                && has_one_key
                && route.routing_key == annotations.routing_key
                && route.exchange == annotations.exchange
        }) {
            return Ok(());
        }
        annotations.routing_keys().try_for_each(|key| check_name_length("routing key", key))?;
        let probe = Probe::new(message);
        let targets = cx.client.host.route(&probe)?;
        if self.route.as_ref().is_some_and(|route| !route.targets.is(&targets)) {
            self.enqueue_gathered(cx);
        }
        self.route = Some(Route {
            exchange: annotations.exchange.clone(),
            routing_key: annotations.routing_key.clone(),
            version: (has_one_key && !probe.was_opened()).then_some(version),
            targets,
        });
        Ok(())
    }

    /// Of the message that was last prepared.
    pub(super) fn targets(&self) -> &Targets {
        &self.route.as_ref().expect("a message has been prepared").targets
    }

    /// Sends the message that was last prepared.
    pub(super) fn send(&mut self, cx: &mut Context<'_, '_>, send: Send) -> Step {
        let targets = self.targets();
        if targets.is_empty() {
            return Step::Answer(if send.mandatory { Reply::Returned(send.message) } else { Reply::Done });
        }
        if targets.can_refuse() {
            return self.send_if_room(cx, send);
        }
        let stored = targets.stores(send.message.annotations().persistent);
        if stored || !cx.is_complete(self.last_logged) {
            cx.work.batch.enqueue(targets, send.message);
            self.note_logged(cx);
        } else {
            self.gathered.push(send.message);
        }
        Step::done_when_durable(stored)
    }

    fn send_if_room(&mut self, cx: &mut Context<'_, '_>, send: Send) -> Step {
        let overtakes = !cx.is_complete(self.last_logged);
        let (targets, full) = self.targets().reserve(&send.message);
        if overtakes && !full.is_empty() {
            // The room may only be taken by our own messages in the log, which a consumer is about to take.
            targets.unreserve(&send.message);
            return Step::Retry(send, self.last_logged);
        }
        full.iter().for_each(|(queue, _)| queue.refuse(cx.work, &send.message));
        let stored = targets.stores(send.message.annotations().persistent);
        if stored || overtakes {
            cx.work.batch.enqueue(&targets, send.message);
            self.note_logged(cx);
        } else {
            targets.enqueue(cx.work, vec![send.message].into_iter(), None);
        }
        Step::answer(full.into_iter().next().map_or(Reply::Done, |(_, error)| Reply::Refused(error)), stored)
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
    }

    fn enqueue_gathered(&mut self, cx: &mut Context<'_, '_>) {
        if let Some(route) = self.route.as_ref().filter(|_| !self.gathered.is_empty()) {
            route.targets.enqueue(cx.work, self.gathered.drain(..), None);
        }
    }
}
