//! Translates the methods of classes `exchange` and `queue`. Each gives `None` for a method that only servers send.
//!
//! Server-chosen names are made here rather than by the engine, so later methods can use them without waiting.

use amq_protocol::protocol::{AMQPClass, exchange, queue};
use amq_protocol::types::ShortString;
use crossdock_message::{Name, Table};
use crossdock_session::{Binding, Bound, Command, ExchangeSpec, IfExists, QueueSpec, unique_name};

use super::consumers::{DIRECT_REPLY_TO, REPLY_QUEUE_PREFIX};
use super::control::Translation;
use super::replies::Awaited;
use crate::fault::{Code, Fault};
use crate::frame::check_echo;

pub(super) fn exchange(method: exchange::AMQPMethod, arguments: Table) -> Option<Translation> {
    use exchange::AMQPMethod as Exchange;
    let binding = |source, destination, key: &ShortString, arguments| {
        let destination = Bound::Exchange(name(destination));
        Box::new(Binding { source: name(source), destination, key: key.as_str().into(), arguments })
    };
    let (command, reply, no_wait) = match &method {
        Exchange::Declare(declare) => {
            (declare_exchange(declare, arguments), Exchange::DeclareOk(exchange::DeclareOk {}), declare.nowait)
        }
        Exchange::Delete(delete) => {
            let command = Command::DeleteExchange { name: name(&delete.exchange), if_unused: delete.if_unused };
            (command, Exchange::DeleteOk(exchange::DeleteOk {}), delete.nowait)
        }
        Exchange::Bind(bind) => {
            let command = Command::Bind(binding(&bind.source, &bind.destination, &bind.routing_key, arguments));
            (command, Exchange::BindOk(exchange::BindOk {}), bind.nowait)
        }
        Exchange::Unbind(unbind) => {
            let command = Command::Unbind(binding(&unbind.source, &unbind.destination, &unbind.routing_key, arguments));
            (command, Exchange::UnbindOk(exchange::UnbindOk {}), unbind.nowait)
        }
        _ => return None,
    };
    Some((command, Awaited::method(AMQPClass::Exchange(reply)).unless(no_wait)))
}

fn declare_exchange(declare: &exchange::Declare, arguments: Table) -> Command {
    let exchange::Declare { passive, durable, auto_delete, internal, .. } = *declare;
    let (name, kind) = (name(&declare.exchange), declare.kind.as_str().into());
    if passive {
        Command::InspectExchange(name)
    } else {
        Command::DeclareExchange(Box::new(ExchangeSpec { name, kind, durable, auto_delete, internal, arguments }))
    }
}

pub(super) fn queue(
    method: queue::AMQPMethod,
    arguments: Table,
    last_queue: &mut Option<Name>,
) -> Result<Option<Translation>, Fault> {
    use queue::AMQPMethod as Queue;
    let reply = |method| Awaited::method(AMQPClass::Queue(method));
    let last = last_queue.as_ref();
    let (command, awaited, no_wait) = match method {
        Queue::Declare(declare) => {
            let (name, command, awaited) = declare_queue(&declare, arguments, last)?;
            *last_queue = Some(name);
            (command, awaited, declare.nowait)
        }
        Queue::Bind(bind) => {
            let binding = queue_binding(&bind.exchange, &bind.queue, &bind.routing_key, arguments, last)?;
            (Command::Bind(binding), reply(Queue::BindOk(queue::BindOk {})), bind.nowait)
        }
        Queue::Unbind(unbind) => {
            let binding = queue_binding(&unbind.exchange, &unbind.queue, &unbind.routing_key, arguments, last)?;
            (Command::Unbind(binding), reply(Queue::UnbindOk(queue::UnbindOk {})), false)
        }
        Queue::Purge(purge) => {
            (Command::PurgeQueue(queue_name(&purge.queue, last)?), Awaited::QueuePurgeOk, purge.nowait)
        }
        Queue::Delete(queue::Delete { queue, if_unused, if_empty, nowait }) => {
            let name = queue_name(&queue, last)?;
            (Command::DeleteQueue { name, if_unused, if_empty }, Awaited::QueueDeleteOk, nowait)
        }
        _ => return Ok(None),
    };
    Ok(Some((command, awaited.unless(no_wait))))
}

fn declare_queue(
    declare: &queue::Declare,
    arguments: Table,
    last: Option<&Name>,
) -> Result<(Name, Command, Awaited), Fault> {
    let queue::Declare { passive, durable, exclusive, auto_delete, .. } = *declare;
    let given = if passive { queue_name(&declare.queue, last)? } else { name(&declare.queue) };
    check_echo("queue name", &given)?;
    if given == DIRECT_REPLY_TO {
        // RPC libraries declare it like any reply queue. This is what RabbitMQ tells them.
        let declare_ok = queue::DeclareOk { queue: DIRECT_REPLY_TO.into(), message_count: 0, consumer_count: 1 };
        return Ok((given, Command::Ping, Awaited::method(AMQPClass::Queue(queue::AMQPMethod::DeclareOk(declare_ok)))));
    }
    // A server declares a caller's reply queue to learn whether the caller is still there.
    let any_owner = given.starts_with(REPLY_QUEUE_PREFIX);
    let generated_name = given.is_empty();
    let name = if generated_name { unique_name(crossdock_session::Destination::GENERATED_QUEUE_PREFIX) } else { given };
    let command = if passive || any_owner {
        Command::InspectQueue { name: name.clone(), any_owner }
    } else {
        let name = name.clone();
        let spec =
            QueueSpec { name, generated_name, durable, exclusive, auto_delete, arguments, ..QueueSpec::default() };
        Command::DeclareQueue(Box::new(spec), IfExists::MustMatch)
    };
    Ok((name.clone(), command, Awaited::QueueDeclareOk(name)))
}

/// If the queue's name and the key are both empty, the last queue's name stands for both.
fn queue_binding(
    exchange: &ShortString,
    queue: &ShortString,
    key: &ShortString,
    arguments: Table,
    last: Option<&Name>,
) -> Result<Box<Binding>, Fault> {
    let destination = queue_name(queue, last)?;
    let key = if queue.is_empty() && key.is_empty() { destination.clone() } else { key.as_str().into() };
    Ok(Box::new(Binding { source: name(exchange), destination: Bound::Queue(destination), key, arguments }))
}

/// An empty name means the queue that the channel declared last.
pub(super) fn queue_name(given: &ShortString, last: Option<&Name>) -> Result<Name, Fault> {
    match name(given) {
        name if name.is_empty() => last.cloned().ok_or_else(|| Code::NotFound.because("no previously declared queue")),
        name => Ok(name),
    }
}

/// RabbitMQ drops line breaks from names, and applications that read a name from a file rely on it.
fn name(given: &ShortString) -> Name {
    given.as_str().chars().filter(|character| !matches!(character, '\r' | '\n')).collect()
}
