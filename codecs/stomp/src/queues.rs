//! Describes the queues that frames imply, from RabbitMQ's headers. The engine judges the descriptions.

use crossdock_message::{MAX_NAME_BYTES, Name, Table, Value};
use crossdock_session::{Destination, IfExists, QueueSpec, Subscription, unique_name};

use crate::fault::Fault;
use crate::frame::Head;
use crate::header::Key;

/// Whether the frame says what its queue should be like.
pub(crate) fn is_shaped_by(head: &Head<'_>) -> bool {
    [Key::QueueArgument, Key::Durable, Key::AutoDelete, Key::Exclusive].into_iter().any(|key| head.has(key))
}

/// A subscriber that does not care takes the queue as another client made it.
pub(crate) fn if_exists(head: &Head<'_>) -> IfExists {
    if is_shaped_by(head) { IfExists::MustMatch } else { IfExists::UseAsItIs }
}

/// The queue behind `/queue/NAME`.
pub(crate) fn named(name: Name, head: &Head<'_>) -> QueueSpec {
    QueueSpec {
        name,
        generated_name: false,
        durable: head.flag(Key::Durable).unwrap_or(true),
        exclusive: head.flag(Key::Exclusive).unwrap_or(false),
        auto_delete: head.flag(Key::AutoDelete).unwrap_or(false),
        jms_priorities: true,
        topic: None,
        arguments: arguments(head, |key, _| key == Key::QueueArgument),
    }
}

/// The queue that collects from topics and exchanges, unless the subscription has a JMS name.
pub(crate) fn for_subscription(head: &Head<'_>, destinations: &[Destination]) -> Result<QueueSpec, Fault> {
    let durable = is_durable(head);
    let chosen = if durable { Some(durable_name(head, destinations)?) } else { head.name(Key::QueueName)? };
    Ok(QueueSpec {
        durable,
        exclusive: head.flag(Key::Exclusive).unwrap_or(chosen.is_none()),
        auto_delete: head.flag(Key::AutoDelete).unwrap_or(!durable),
        ..named(chosen.unwrap_or_else(|| unique_name(Subscription::STOMP_QUEUE_PREFIX)), head)
    })
}

/// `persistent` is RabbitMQ's older spelling.
pub(crate) fn is_durable(head: &Head<'_>) -> bool {
    head.flag(Key::Durable).or(head.flag(Key::Persistent)).unwrap_or(false)
}

/// The same for every connection that gives the same id and destination. Stored queues have it, so it cannot change.
pub(crate) fn durable_name(head: &Head<'_>, destinations: &[Destination]) -> Result<Name, Fault> {
    if let Some(name) = head.name(Key::QueueName)? {
        return Ok(name);
    }
    let destinations: Vec<_> = destinations.iter().map(Destination::to_string).collect();
    let name = format!("{}{}@{}", Subscription::STOMP_QUEUE_PREFIX, head.require(Key::Id)?, destinations.join(","));
    if name.len() > MAX_NAME_BYTES { Err(Fault::DurableNameTooLong) } else { Ok(name.into()) }
}

/// The `x-` headers of a SUBSCRIBE that are not about the queue, such as `x-priority`.
pub(crate) fn consumer_arguments(head: &Head<'_>) -> Table {
    arguments(head, |key, name| {
        matches!(key, Key::Other | Key::Directive) && name.starts_with("x-") && name.len() <= MAX_NAME_BYTES
    })
}

fn arguments(head: &Head<'_>, is_wanted: impl Fn(Key, &str) -> bool) -> Table {
    let mut arguments = Table::new();
    for (key, name, value) in head.headers() {
        if is_wanted(key, &name) && arguments.get(&name).is_none() {
            arguments.push(name, Value::Untyped(value.into_owned()));
        }
    }
    arguments
}
