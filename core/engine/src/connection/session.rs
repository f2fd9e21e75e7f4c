//! An open session: turns each command into calls on the virtual host and its queues.

use std::sync::Arc;
use std::task::Poll;

use crossdock_message::Message;
use crossdock_session::{
    Answer, Command, Error, ErrorKind, IfExists, OnFailure, Reply, RequestId, Send, SessionId, Settle, Xa,
};

use super::bodies::Bodies;
use super::client::Context;
use super::parts::{Detour, Then};
use super::receiver::Receiver;
use super::rights::check_rights;
use super::sender::{Clearance, Sender};
use super::transaction::Transactions;
use crate::access::{May, Right};
use crate::errors::out_of_order;
use crate::mailbox::{Address, Ticket};
use crate::producers::{Tracker, superseded};
use crate::queue::Guard;
use crate::roster::Channel;

/// What a command has come to.
pub(super) enum Step {
    Answer(Reply),
    AnswerWhenDurable(Reply),
    Committed {
        returned: Vec<(RequestId, Message)>,
    },
    /// Run it again once the ticket is complete. With the default ticket, whenever the connection is woken.
    Retry(Command, Ticket),
    /// Likewise, but there is no telling for how long.
    Hold(Command, Hold),
    Ignore,
}

/// What a command is short of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    Memory,
    Disk,
    Queue,
    /// The peer has yet to read the bodies that it has been answered with.
    Reader,
}

impl Step {
    pub(super) const DONE: Self = Self::Answer(Reply::Done);

    pub(super) fn hold(send: Send, hold: Hold) -> Self {
        Self::Hold(Command::Send(send), hold)
    }

    pub(super) fn done_when_durable(touches_store: bool) -> Self {
        Self::answer(Reply::Done, touches_store)
    }

    pub(super) fn answer(reply: Reply, touches_store: bool) -> Self {
        if touches_store { Self::AnswerWhenDurable(reply) } else { Self::Answer(reply) }
    }
}

pub(super) struct Session {
    on_failure: OnFailure,
    halted: bool,
    sender: Sender,
    receiver: Receiver,
    transactions: Transactions,
    bodies: Bodies,
    tracker: Option<Box<Tracker>>,
    /// Its `Identify` came too late, and a later session has resent whatever was pipelined behind it.
    is_superseded: bool,
    detour: Option<Detour>,
}

impl Session {
    pub(super) fn open(cx: &Context<'_, '_>, id: SessionId, on_failure: OnFailure) -> Result<Self, Error> {
        let (member, quota) = (&cx.client.member, cx.work.core.access.quotas().channels_per_connection);
        if let Some(most) = quota.filter(|most| member.channel_count() >= *most) {
            let cause = format!("the connection has reached its channel limit ({most}); see `limits.max-channels`");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        let receiver = Receiver::new(id, member.open_channel(id), cx.work.core);
        let (halted, sender, transactions, bodies, tracker, is_superseded, detour) = <_>::default();
        Ok(Self { on_failure, halted, sender, receiver, transactions, bodies, tracker, is_superseded, detour })
    }

    /// Fails if one of its consumers reads what it may no longer.
    pub(super) fn check_consumers(&self, may: May<'_>) -> Result<(), Error> {
        self.receiver.queues().try_for_each(|queue| may.use_queue(Right::Read, &queue.name))
    }

    pub(super) fn execute(
        &mut self,
        cx: &mut Context<'_, '_>,
        request: RequestId,
        answer: Answer,
        command: Command,
    ) -> Step {
        if self.halted {
            return Step::Ignore;
        }
        if !matches!(command, Command::Send(_) | Command::Settle(_)) {
            self.flush(cx);
        }
        let result = match command {
            Command::Send(send) => return self.execute_send(cx, request, answer, send),
            Command::Commit(_) => self.track(request, |session| session.execute_control(cx, command)),
            Command::Settle(settle) => self.settle(cx, settle),
            other => self.execute_control(cx, other),
        };
        result.unwrap_or_else(|error| self.fail(cx, error))
    }

    #[inline(always)]
    pub(super) fn execute_send(
        &mut self,
        cx: &mut Context<'_, '_>,
        request: RequestId,
        answer: Answer,
        send: Send,
    ) -> Step {
        if self.halted {
            return Step::Ignore;
        }
        let result = if send.transaction.is_some() || (self.tracker.is_none() && !self.is_superseded) {
            self.send(cx, request, answer, send)
        } else {
            self.track(request, |session| session.send(cx, request, answer, send))
        };
        result.unwrap_or_else(|error| self.fail(cx, error))
    }

    #[cold]
    fn fail(&mut self, cx: &mut Context<'_, '_>, error: Error) -> Step {
        if self.on_failure == OnFailure::Halt {
            self.halted = true;
            self.receiver.set_paused(cx, true);
        }
        Step::Answer(Reply::Failed(error))
    }

    /// Hands the sends and settlements that have been gathered to their queues.
    pub(super) fn flush(&mut self, cx: &mut Context<'_, '_>) {
        self.receiver.flush(cx);
        self.receiver.show();
        self.sender.flush(cx);
        if let Some(tracker) = &mut self.tracker {
            tracker.end_turn(cx.work, &cx.client.host.name);
        }
    }

    /// Whether it is a drain that has to gather first.
    pub(super) fn waits_for_parts(&self, cx: &Context<'_, '_>, command: &Command) -> bool {
        matches!(command, Command::Grant { consumer, drain: true, .. } if self.receiver.gathered_for(cx, *consumer).is_some())
    }

    pub(super) fn holds_deliveries(&self) -> bool {
        self.receiver.unsettled.len() > 0
    }

    pub(super) fn answers_to(&self, address: Address) -> bool {
        self.receiver.answers_to(address)
    }

    /// Its entry in the roster.
    pub(super) fn shown(&self) -> &Channel {
        &self.receiver.shown
    }

    /// Gives the weight that was delivered.
    pub(super) fn deliver(&mut self, cx: &mut Context<'_, '_>, address: Address, budget: usize) -> usize {
        self.receiver.deliver(cx, address, budget)
    }

    /// `on_purpose` is false if the session goes with its connection.
    pub(super) fn close(mut self, cx: &mut Context<'_, '_>, on_purpose: bool) {
        self.flush(cx);
        if let Some(tracker) = &self.tracker {
            cx.client.host.producers.release(cx.work, tracker, on_purpose);
        }
        self.transactions.roll_back_all(cx, &mut self.receiver);
        self.bodies.close(cx);
        self.receiver.close(cx);
    }

    /// Notes whether a request took effect, for a producer that may have to ask after a reconnection.
    fn track(&mut self, request: RequestId, run: impl FnOnce(&mut Self) -> Result<Step, Error>) -> Result<Step, Error> {
        match &mut self.tracker {
            Some(tracker) => tracker.permit()?,
            None if self.is_superseded => return Err(superseded()),
            None => {}
        }
        let result = run(self);
        if let Some(tracker) = &mut self.tracker {
            match &result {
                Ok(Step::Retry(..) | Step::Hold(..)) => {}
                Ok(Step::Answer(Reply::Done)) => tracker.note(request, true, false),
                Ok(Step::AnswerWhenDurable(Reply::Done) | Step::Committed { .. }) => tracker.note(request, true, true),
                // Some of its queues have stored it.
                Ok(Step::AnswerWhenDurable(_)) => tracker.note(request, false, true),
                _ => tracker.note(request, false, false),
            }
        }
        result
    }

    /// Even a failure waits for the log: "no such branch" must not get ahead of the decision that removed it.
    fn execute_xa(&mut self, cx: &mut Context<'_, '_>, xa: Xa) -> Result<Step, Error> {
        let branches = Arc::clone(&cx.client.host.branches);
        let user = Some(cx.client.rights.user.clone()).filter(|_| !cx.client.rights.is_administrator);
        xa.xid().zip(user.as_ref()).map_or(Ok(()), |(xid, user)| branches.check_owner(xid, user))?;
        let reply = match xa {
            Xa::Start { xid, transaction, join, timeout } => {
                return self.transactions.start_branch(cx, transaction, xid, join, timeout).map(|()| Step::DONE);
            }
            Xa::End { xid, failed } => {
                return self.transactions.end_branch(cx, &xid, failed, &mut self.receiver).map(|()| Step::DONE);
            }
            Xa::Prepare(xid) => branches.prepare(cx.work, &xid).map(|read_only| Reply::Prepared { read_only }),
            Xa::Commit { xid, one_phase } => branches.commit(cx.work, &xid, one_phase).map(|()| {
                self.sender.note_logged(cx);
                Reply::Done
            }),
            Xa::Rollback(xid) => branches.roll_back(cx.work, &xid).map(|()| Reply::Done),
            Xa::Recover => Ok(Reply::InDoubt(branches.in_doubt(user.as_ref()))),
            Xa::Forget(xid) => branches.forget(cx.work, &xid).map(|()| Reply::Done),
        };
        Ok(Step::AnswerWhenDurable(reply.unwrap_or_else(Reply::Failed)))
    }

    #[inline(always)]
    fn send(
        &mut self,
        cx: &mut Context<'_, '_>,
        request: RequestId,
        answer: Answer,
        mut send: Send,
    ) -> Result<Step, Error> {
        if let Some(upload) = send.upload.take() {
            send.message = self.bodies.attach(cx, upload, &send.message)?;
        }
        self.sender.prepare(cx, &mut send)?;
        match self.sender.clear(cx, &mut send, answer == Answer::Always) {
            Clearance::Granted => {}
            Clearance::Refused(error) => return Ok(Step::Answer(Reply::Refused(error))),
            Clearance::Failed(error) => return Err(error),
            Clearance::AwaitsBody => return Ok(Step::Retry(Command::Send(send), Ticket::default())),
            Clearance::AwaitsRoom => return Ok(Step::hold(send, Hold::Disk)),
        }
        match send.transaction {
            Some(id) => self.transactions.add_send(cx, id, request, send, self.sender.targets()).map(|()| Step::DONE),
            None => Ok(self.sender.send(cx, send)),
        }
    }

    fn settle(&mut self, cx: &mut Context<'_, '_>, settle: Settle) -> Result<Step, Error> {
        match settle.transaction {
            Some(id) => self.transactions.add_settle(id, &settle, &mut self.receiver).map(|()| Step::DONE),
            None => self.receiver.settle(cx, &settle).map(Step::done_when_durable),
        }
    }

    fn execute_control(&mut self, cx: &mut Context<'_, '_>, command: Command) -> Result<Step, Error> {
        check_rights(cx.client.may(), &command)?;
        if cx.work.core.parts.further_engines() == 0 {
            return self.carry_out(cx, command);
        }
        match self.detour.take().map_or_else(|| Detour::of(cx, &self.receiver, command), Ok) {
            Ok(detour) => self.follow(cx, detour),
            Err(command) => self.carry_out(cx, command),
        }
    }

    fn follow(&mut self, cx: &mut Context<'_, '_>, mut detour: Detour) -> Result<Step, Error> {
        match detour.poll(cx)? {
            Poll::Ready(Then::Answer(reply)) => Ok(Step::AnswerWhenDurable(reply)),
            Poll::Ready(Then::Run(command)) => self.carry_out(cx, command),
            Poll::Pending => {
                self.detour = Some(detour);
                Ok(Step::Retry(Command::Ping, Ticket::default()))
            }
        }
    }

    fn carry_out(&mut self, cx: &mut Context<'_, '_>, command: Command) -> Result<Step, Error> {
        let (host, client, core) = (Arc::clone(&cx.client.host), cx.client.owner, cx.work.core);
        // A command that finds its work already done still waits for the log, where that work may yet be waiting.
        Ok(match command {
            Command::Ping => Step::DONE,
            Command::Locate { .. } => Step::Answer(Reply::Empty),
            Command::DeclareExchange(spec) => {
                let durable = spec.durable;
                host.declare_exchange(core, *spec)?;
                Step::done_when_durable(durable)
            }
            Command::InspectExchange(name) => host.inspect_exchange(&name).map(|()| Step::DONE)?,
            Command::DeleteExchange { name, if_unused } => {
                host.delete_exchange(core, &name, if_unused)?;
                Step::done_when_durable(true)
            }
            Command::DeclareQueue(spec, if_exists) => {
                let has_parts = host.queue(&spec.name).is_ok_and(|queue| queue.has_parts(core));
                let queue = match cx.client.may().make_queue(&spec) {
                    Ok(()) => host.declare_queue(cx.work, &spec, if_exists, client)?,
                    Err(refusal) if if_exists == IfExists::MustMatch => return Err(refusal),
                    Err(refusal) => {
                        cx.client.may().see_queue(&spec.name)?;
                        let queue = host.queue(&spec.name).map_err(|_| refusal)?;
                        queue.check_access(client).map(|()| queue)?
                    }
                };
                if has_parts {
                    let detour = Detour::describe(cx, queue);
                    return self.follow(cx, detour);
                }
                Step::answer(queue.touch(cx.work), queue.is_stored())
            }
            Command::InspectQueue { name, any_owner } => {
                let queue = if any_owner { host.queue(&name) } else { host.queue_for(&name, client) }?;
                Step::Answer(queue.touch(cx.work))
            }
            Command::DeleteQueue { name, if_unused, if_empty } => {
                let guard = Guard { if_unused, if_empty, ..Guard::default() };
                Step::AnswerWhenDurable(Reply::Removed(match host.queue_for(&name, client) {
                    Err(error) if error.kind() == ErrorKind::NotFound => 0,
                    found => host.delete_queue(cx.work, &found?, guard)?,
                }))
            }
            Command::PurgeQueue(name) => {
                let queue = host.queue_for(&name, client)?;
                Step::answer(Reply::Removed(queue.purge(cx.work)), queue.is_stored())
            }
            Command::DeclareSubscription(mut subscription) => {
                subscription.bindings.iter_mut().try_for_each(|binding| cx.client.resolve(binding))?;
                Step::done_when_durable(host.declare_subscription(cx.work, *subscription, client, cx.client.may())?)
            }
            Command::Bind(mut binding) => {
                cx.client.resolve(&mut binding)?;
                Step::done_when_durable(host.bind(core, *binding, client)?)
            }
            Command::Unbind(mut binding) => {
                cx.client.resolve(&mut binding)?;
                host.unbind(core, &binding, client)?;
                Step::done_when_durable(true)
            }
            Command::Consume(consume) => self.receiver.consume(cx, &consume).map(|()| Step::DONE)?,
            Command::Cancel { consumer, requeue } => {
                self.receiver.cancel(cx, consumer, requeue);
                Step::DONE
            }
            Command::Fetch { .. } | Command::Read { .. } if cx.client.answer_room == 0 => {
                Step::Hold(command, Hold::Reader)
            }
            Command::Fetch { ref queue, auto_accept } => {
                cx.intercept(|interceptor, caller| interceptor.on_consume(caller, queue))?;
                match self.receiver.fetch(cx, host.queue_for(queue, client)?, auto_accept)? {
                    Poll::Ready(reply) => Step::Answer(reply),
                    Poll::Pending => Step::Retry(command, Ticket::default()),
                }
            }
            Command::Read { delivery, offset } => {
                let Poll::Ready(chunk) = self.bodies.read(cx, self.receiver.unsettled.message(delivery), offset)?
                else {
                    return Ok(Step::Retry(command, Ticket::default()));
                };
                cx.client.answer_room = cx.client.answer_room.saturating_sub(chunk.len());
                Step::Answer(Reply::Chunk(chunk))
            }
            Command::Append { upload, offset, bytes } => {
                self.bodies.append(cx, upload, offset, &bytes).map(|()| Step::DONE)?
            }
            Command::Discard(upload) => {
                self.bodies.remove(cx, upload);
                Step::DONE
            }
            Command::Grant { consumer, credit, drain } => {
                self.receiver.grant(cx, consumer, credit, drain).map(|()| Step::DONE)?
            }
            Command::SetWindow(window) => {
                self.receiver.set_window(cx, window);
                Step::DONE
            }
            Command::SetPaused(paused) => {
                self.receiver.set_paused(cx, paused);
                Step::DONE
            }
            Command::Commit(id) => {
                // `Resumed` could not say that a commit took effect without one of its messages.
                if self.tracker.is_some() {
                    self.transactions.roll_back_if_unroutable(cx, id, &mut self.receiver)?;
                }
                let returned = self.transactions.commit(cx, id, &mut self.sender, &mut self.receiver)?;
                Step::Committed { returned }
            }
            Command::Rollback(id) => self.transactions.roll_back(cx, id, &mut self.receiver).map(|()| Step::DONE)?,
            Command::Xa(xa) => self.execute_xa(cx, *xa)?,
            Command::Identify { .. } if self.tracker.is_some() => {
                return Err(out_of_order("the session is already identified"));
            }
            Command::Identify { producer, epoch } => {
                match host.producers.resume(cx.work, producer, epoch).inspect_err(|_| self.is_superseded = true)? {
                    Some(tracker) => Step::Answer(self.tracker.insert(Box::new(tracker)).resumed()),
                    None => Step::Retry(Command::Identify { producer, epoch }, cx.ticket()),
                }
            }
            Command::Open(_) => return Err(out_of_order("the session is already open")),
            Command::LogIn(_) | Command::JoinClient(_) | Command::Attach { .. } | Command::UpdateSecret(_) => {
                return Err(out_of_order("that command is for the connection"));
            }
            Command::Send(_) | Command::Settle(_) | Command::Close => unreachable!("these have paths of their own"),
        })
    }
}
