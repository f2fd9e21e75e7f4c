//! Translates the methods that govern a channel: consumers, prefetch, flow, transactions and confirm mode.
//!
//! A mode takes effect here at once, so it covers exactly the frames that follow its method.

use amq_protocol::protocol::{AMQPClass, access, basic, channel, confirm, tx};
use amq_protocol::types::ShortString;
use crossdock_message::{Name, Table};
use crossdock_session::{
    Command, Consume, Credit, IfExists, Outcome, Output, QueueSpec, Reach, Retry, Settle, Target, TransactionId,
    argument, unique_name,
};

use super::consumers::{DIRECT_REPLY_TO, REPLY_QUEUE_PREFIX};
use super::open::Channel;
use super::replies::Awaited;
use super::topology;
use crate::fault::{Code, Fault};
use crate::frame::check_echo;
use crate::method::MethodId;
use crate::peer::Peer;

/// A command, and what to do at its answer.
pub(super) type Translation = (Command, Option<Awaited>);

const PLACE: &str = "on an open channel";

impl Channel {
    pub(super) fn handle_control(
        &mut self,
        id: MethodId,
        method: AMQPClass,
        arguments: Table,
        peer: &mut Peer,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let translation = match method {
            AMQPClass::Exchange(method) => topology::exchange(method, arguments),
            AMQPClass::Queue(method) => topology::queue(method, arguments, &mut self.last_queue)?,
            AMQPClass::Basic(basic::AMQPMethod::Consume(consume)) => {
                Some(self.consume(id, &consume, arguments, peer, out)?)
            }
            AMQPClass::Basic(method) => self.basic(method, peer)?,
            AMQPClass::Tx(method) => self.tx(&method)?,
            AMQPClass::Confirm(confirm::AMQPMethod::Select(select)) => Some(self.select_confirms(select.nowait)?),
            AMQPClass::Channel(channel::AMQPMethod::Flow(channel::Flow { active })) => {
                let flow_ok = channel::AMQPMethod::FlowOk(channel::FlowOk { active });
                Some((Command::SetPaused(!active), Some(Awaited::method(AMQPClass::Channel(flow_ok)))))
            }
            AMQPClass::Channel(channel::AMQPMethod::Open(_)) => {
                return Err(Code::ChannelError.because("second 'channel.open' seen"));
            }
            // Late, from closes that crossed before the number was reused.
            AMQPClass::Channel(channel::AMQPMethod::CloseOk(_)) => return Ok(()),
            // Left over from 0-8: its ticket is never looked at.
            AMQPClass::Access(access::AMQPMethod::Request(_)) => {
                let request_ok = access::AMQPMethod::RequestOk(access::RequestOk {});
                Some((Command::Ping, Some(Awaited::method(AMQPClass::Access(request_ok)))))
            }
            _ => None,
        };
        let (command, awaited) = translation.ok_or_else(|| id.unexpected(PLACE))?;
        self.ask(id, command, awaited, out);
        Ok(())
    }

    fn basic(&mut self, method: basic::AMQPMethod, peer: &Peer) -> Result<Option<Translation>, Fault> {
        use basic::AMQPMethod as Basic;
        let reply = |method| Some(Awaited::method(AMQPClass::Basic(method)));
        Ok(Some(match method {
            Basic::Qos(qos) => (self.qos(&qos, peer), reply(Basic::QosOk(basic::QosOk {}))),
            Basic::Cancel(cancel) => {
                check_echo("consumer tag", cancel.consumer_tag.as_str())?;
                self.cancel(cancel)
            }
            // Some clients answer our `basic.cancel`, although it says `no-wait`.
            Basic::CancelOk(_) => (Command::Ping, None),
            Basic::Get(get) => {
                let queue = topology::queue_name(&get.queue, self.last_queue.as_ref())?;
                (Command::Fetch { queue, auto_accept: get.no_ack }, Some(Awaited::Get))
            }
            Basic::Recover(recover) => (requeue_all(recover.requeue)?, reply(Basic::RecoverOk(basic::RecoverOk {}))),
            Basic::RecoverAsync(recover) => (requeue_all(recover.requeue)?, None),
            _ => return Ok(None),
        }))
    }

    /// RabbitMQ's reading of `global`: the channel rather than each new consumer. Without it, the channel's limit ends.
    fn qos(&mut self, qos: &basic::Qos, peer: &Peer) -> Command {
        let window = (qos.prefetch_count > 0).then_some(qos.prefetch_count.into());
        if qos.global || peer.capabilities.prefetch_is_for_channel {
            return Command::SetWindow(window);
        }
        self.credit = window.map_or(Credit::Unlimited, Credit::Window);
        Command::SetWindow(None)
    }

    fn consume(
        &mut self,
        id: MethodId,
        consume: &basic::Consume,
        mut arguments: Table,
        peer: &mut Peer,
        out: &mut Output,
    ) -> Result<Translation, Fault> {
        let mut queue = topology::queue_name(&consume.queue, self.last_queue.as_ref())?;
        let tag = match consume.consumer_tag.as_str() {
            "" => unique_name("amq.ctag-"),
            tag => tag.into(),
        };
        check_echo("consumer tag", &tag)?;
        let consumer = self.consumers.add(tag.clone(), peer)?;
        if queue == DIRECT_REPLY_TO {
            queue = self.declare_reply_queue(id, consume.no_ack, out)?;
            self.consumers.set_reply_queue(consumer, queue.clone());
        }
        if consume.no_local {
            tracing::info!(?queue, "ignoring a consumer's no-local flag, as RabbitMQ does");
        }
        if self.transaction.is_some() {
            arguments.set(argument::GATHER, true);
        }
        let (auto_accept, exclusive) = (consume.no_ack, consume.exclusive);
        let label = Some(tag.clone());
        let command = Consume {
            consumer,
            label,
            queue,
            auto_accept,
            credit: self.credit,
            exclusive,
            arguments,
            further_parts: 0,
        };
        let consume_ok = basic::AMQPMethod::ConsumeOk(basic::ConsumeOk { consumer_tag: ShortString::truncated(tag) });
        Ok((Command::Consume(Box::new(command)), Awaited::method(AMQPClass::Basic(consume_ok)).unless(consume.nowait)))
    }

    /// Direct replies come through a real queue, which goes with its consumer.
    fn declare_reply_queue(&mut self, id: MethodId, no_ack: bool, out: &mut Output) -> Result<Name, Fault> {
        if !no_ack {
            return Err(Code::PreconditionFailed.because("reply consumer cannot acknowledge"));
        }
        if self.consumers.reply_queue().is_some() {
            return Err(Code::PreconditionFailed.because("reply consumer already set"));
        }
        let name = unique_name(REPLY_QUEUE_PREFIX);
        let spec = QueueSpec {
            name: name.clone(),
            generated_name: true,
            exclusive: true,
            auto_delete: true,
            ..QueueSpec::default()
        };
        self.ask(id, Command::DeclareQueue(Box::new(spec), IfExists::MustMatch), None, out);
        Ok(name)
    }

    fn cancel(&mut self, basic::Cancel { consumer_tag, nowait }: basic::Cancel) -> Translation {
        let consumer = self.consumers.cancel(consumer_tag.as_str());
        let cancel_ok = AMQPClass::Basic(basic::AMQPMethod::CancelOk(basic::CancelOk { consumer_tag }));
        let cancel_ok = (!nowait).then(|| Box::new(cancel_ok));
        match consumer {
            Some(consumer) => {
                (Command::Cancel { consumer, requeue: false }, Some(Awaited::Cancel(consumer, cancel_ok)))
            }
            None => (Command::Ping, cancel_ok.map(Awaited::Method)),
        }
    }

    fn tx(&mut self, method: &tx::AMQPMethod) -> Result<Option<Translation>, Fault> {
        use tx::AMQPMethod as Tx;
        let transaction = self.transaction.ok_or("channel is not transactional");
        let (command, reply) = match method {
            Tx::Select(_) if self.confirms.are_selected() => {
                return Err(Code::PreconditionFailed.because("cannot switch from confirm to tx mode"));
            }
            Tx::Select(_) => {
                // A channel has one transaction at a time, so one id serves them all.
                self.transaction = Some(TransactionId(0));
                (Ok(Command::Ping), Tx::SelectOk(tx::SelectOk {}))
            }
            Tx::Commit(_) => (transaction.map(Command::Commit), Tx::CommitOk(tx::CommitOk {})),
            Tx::Rollback(_) => (transaction.map(Command::Rollback), Tx::RollbackOk(tx::RollbackOk {})),
            _ => return Ok(None),
        };
        let command = command.map_err(|cause| Code::PreconditionFailed.because(cause))?;
        Ok(Some((command, Some(Awaited::method(AMQPClass::Tx(reply))))))
    }

    fn select_confirms(&mut self, no_wait: bool) -> Result<Translation, Fault> {
        if self.transaction.is_some() {
            return Err(Code::PreconditionFailed.because("cannot switch from tx to confirm mode"));
        }
        self.confirms.select();
        let select_ok = AMQPClass::Confirm(confirm::AMQPMethod::SelectOk(confirm::SelectOk {}));
        Ok((Command::Ping, Awaited::method(select_ok).unless(no_wait)))
    }
}

/// `basic.recover`, which is never part of a transaction.
fn requeue_all(requeue: bool) -> Result<Command, Fault> {
    if !requeue {
        return Err(Code::NotImplemented.because("requeue=false"));
    }
    Ok(Command::Settle(Settle {
        target: Target::All,
        reach: Reach::AndEarlierInSession,
        outcome: Outcome::Retry(Retry::Returned),
        transaction: None,
        tolerate_late: false,
    }))
}
