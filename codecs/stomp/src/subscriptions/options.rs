//! What a SUBSCRIBE asks of its consumer and its bindings, in any broker's spelling, as the engine's arguments.

use crossdock_message::{Selector, Table, Value};
use crossdock_session::{Credit, argument};

use crate::fault::Fault;
use crate::frame::Head;
use crate::header::Key;
use crate::queues;

pub(super) struct Options {
    pub(super) credit: Credit,
    /// Which messages are wanted. It goes on bindings, so that the rest are never stored, and on a queue's consumer.
    pub(super) filter: Table,
    /// The consumer's other arguments.
    pub(super) arguments: Table,
    /// The headers that asked for these, if any did.
    pub(super) no_local: Option<Key>,
    pub(super) browse: Option<Key>,
}

impl Options {
    pub(super) fn of(head: &Head<'_>) -> Result<Self, Fault> {
        let credit = match head.number(Key::PrefetchCount)?.or(head.number(Key::PrefetchSize)?) {
            None | Some(0) => Credit::Unlimited,
            Some(count) => Credit::Window(count.try_into().unwrap_or(u32::MAX)),
        };
        let text = |spellings| head.spelling(spellings).and_then(|key| head.get(key));

        let mut filter = Table::new();
        if let Some(selector) = text(&[Key::Selector, Key::XSelector]).filter(|text| !text.trim().is_empty()) {
            // The engine would find the mistake only after it had made a `/queue/`.
            Selector::parse(&selector)?;
            filter.push(argument::SELECTOR, &*selector);
        }
        let no_local = switched_on(head, &[Key::ActiveMqNoLocal, Key::NoLocal, Key::XNoLocal])?;
        if no_local.is_some() {
            filter.push(argument::NO_LOCAL, true);
        }

        let mut arguments = queues::consumer_arguments(head);
        let browse = switched_on(head, &[Key::Browser, Key::XBrowse])?;
        if browse.is_some() {
            arguments.set(argument::BROWSE, true);
        }
        if switched_on(head, &[Key::ActiveMqExclusive])?.is_some() {
            arguments.set(argument::EXCLUSIVE_CONSUMER, true);
        }
        if let Some(priority) = text(&[Key::ActiveMqPriority, Key::ConsumerPriority]) {
            arguments.set(argument::PRIORITY, Value::Untyped(priority.into_owned()));
        }
        Ok(Self { credit, filter, arguments, no_local, browse })
    }
}

/// Stricter than RabbitMQ's flags: a mistyped `browser` must not consume the queue.
fn switched_on(head: &Head<'_>, spellings: &[Key]) -> Result<Option<Key>, Fault> {
    let Some(key) = head.spelling(spellings) else { return Ok(None) };
    Ok(head.flag(key).ok_or_else(|| head.invalid(key, "true or false"))?.then_some(key))
}
