//! A binding that is in force, and what it asks of a message beyond its routing key.

use std::cell::Cell;
use std::sync::Arc;

use crossdock_message::{Message, Name, Probe, Selector};
use crossdock_session::{Binding, Error, argument};

use super::headers::HeadersMatch;
use crate::filters;
use crate::queue::Queue;
use crate::store::ObjectId;

pub(crate) struct Link {
    pub(crate) id: ObjectId,
    pub(crate) binding: Binding,
    pub(crate) stored: bool,
}

/// The part of a link that routing needs. Indexes hold it in place: with many bindings, each pointer is a cache miss.
pub(super) struct Hop {
    pub(super) link: ObjectId,
    pub(super) end: LinkEnd,
    pub(super) conditions: Option<Box<Conditions>>,
}

pub(crate) enum LinkEnd {
    Queue(Arc<Queue>),
    Exchange(Name),
}

pub(crate) struct Conditions {
    headers: Option<HeadersMatch>,
    selector: Option<Selector>,
    not_from: Option<Name>,
}

impl Conditions {
    /// `x-no-local` must by now name the sender to leave out.
    pub(super) fn new(binding: &Binding, headers: Option<HeadersMatch>) -> Result<Option<Box<Self>>, Error> {
        let selector = filters::selector(&binding.arguments)?;
        let not_from = binding.arguments.get(argument::NO_LOCAL).and_then(|sender| sender.as_str()).map(Name::from);
        let is_needed = headers.is_some() || selector.is_some() || not_from.is_some();
        Ok(is_needed.then(|| Box::new(Self { headers, selector, not_from })))
    }

    pub(super) fn are_met_by(&self, query: &Query<'_>) -> bool {
        self.not_from.as_deref() != Some(query.sender)
            && self.headers.as_ref().is_none_or(|wanted| wanted.matches(&query.open().properties().headers))
            && self.selector.as_ref().is_none_or(|selector| selector.matches(query.open()))
    }
}

/// A message being routed.
pub(crate) struct Query<'a> {
    probe: Probe<'a>,
    sender: &'a str,
    opened: Cell<bool>,
}

impl<'a> Query<'a> {
    pub(crate) fn new(message: &'a Message, sender: &'a str) -> Self {
        Self { probe: Probe::new(message), sender, opened: Cell::new(false) }
    }

    pub(crate) fn message(&self) -> &'a Message {
        self.probe.message
    }

    /// If not, any message from the same sender with the same exchange and keys would have gone the same way.
    pub(crate) fn was_opened(&self) -> bool {
        self.opened.get()
    }

    fn open(&self) -> &Probe<'a> {
        self.opened.set(true);
        &self.probe
    }
}
