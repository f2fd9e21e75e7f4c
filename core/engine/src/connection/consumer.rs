//! One of a session's consumers, and its place in each queue that feeds it.
//!
//! A queue keeps the credit of a consumer that it alone feeds. With several queues the credit is kept here instead, and
//! each queue is only told how much room is left.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdock_message::{Name, Table, Value};
use crossdock_session::{Consume, Credit, Error, ErrorKind, Outcome, argument};

use super::client::Context;
use super::held::{Held, Source};
use crate::access::Right;
use crate::filters;
use crate::host::Watch;
use crate::mailbox::Address;
use crate::queue::{ConsumerKey, ConsumerOptions, Filter, Queue, Role};
use crate::store::ObjectId;

/// How many queues or patterns `x-also-from` may name.
const MAX_NAMES: usize = 256;
/// Of all the consumers of one connection.
const MAX_WEIGHT: usize = 256 << 20;
const BARE_WEIGHT: usize = 2048;
/// One byte of a selector, or of a list of queues, can become this many in memory.
const WEIGHT_PER_ARGUMENT_BYTE: usize = 32;

pub(super) struct Feed {
    pub(super) source: Arc<Source>,
    pub(super) key: ConsumerKey,
    pub(super) draining: bool,
}

pub(super) struct Consumer {
    pub(super) feeds: BTreeMap<ObjectId, Feed>,
    pub(super) auto_accept: bool,
    /// It reads large bodies in pieces.
    pub(super) withholds: bool,
    /// Tells it from earlier consumers that had the same id.
    pub(super) serial: u64,
    /// What is left of the credit that is kept here.
    pub(super) shared_credit: Credit,
    pub(super) draining: bool,
    /// What each of its queues is told.
    pub(super) options: ConsumerOptions,
    watch: Option<Arc<Watch>>,
    /// What it adds to its connection's `consumers_weight`, for as long as its session has it.
    pub(super) weight: usize,
}

impl Consumer {
    /// `address` names no queue. `room` is what the session has.
    pub(super) fn start(
        cx: &mut Context<'_, '_>,
        consume: &Consume,
        address: Address,
        serial: u64,
        room: usize,
    ) -> Result<Self, Error> {
        let weight = BARE_WEIGHT + WEIGHT_PER_ARGUMENT_BYTE * size_of_table(&consume.arguments);
        if cx.client.consumers_weight + weight > MAX_WEIGHT {
            let cause = format!("a connection's consumers may take {MAX_WEIGHT} bytes; cancel some, or open another");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        let credit = consume.credit_here();
        let mut options = read_options(cx, consume, address)?;
        let withholds = filters::flag(&consume.arguments, argument::WITHHOLD)?;
        if withholds && (consume.auto_accept || !cx.client.is_multiplexed) {
            let cause = format!("{} needs the native protocol, and a consumer that settles", argument::WITHHOLD);
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        let (patterns, names) = read_names(consume)?;
        let host = &cx.client.host;
        names.iter().try_for_each(|name| cx.client.may().use_queue(Right::Read, name))?;
        let queues = names.iter().map(|name| host.queue_for(name, cx.client.owner)).collect::<Result<Vec<_>, _>>()?;
        let watch = (!patterns.is_empty()).then(|| host.watch(&patterns, Arc::clone(&cx.client.mailbox), address));
        let mut shared_credit = credit;
        if queues.len() == 1 && watch.is_none() {
            (options.credit, shared_credit) = (credit, Credit::Unlimited);
        }

        let (feeds, auto_accept) = (BTreeMap::new(), consume.auto_accept);
        let mut consumer =
            Self { feeds, auto_accept, withholds, serial, shared_credit, draining: false, options, watch, weight };
        if let Err(error) = queues.into_iter().try_for_each(|queue| consumer.add_feed(cx, queue, room, false)) {
            Self::stop_all(cx, [consumer], Vec::new(), Outcome::Release);
            return Err(error);
        }
        consumer.discover(cx, room);
        if consumer.is_browser() {
            consumer.watch = None;
        }
        if consumer.has_ended() {
            cx.ready.push_back(address);
        }
        Ok(consumer)
    }

    pub(super) fn is_browser(&self) -> bool {
        self.options.role == Role::Browser
    }

    pub(super) fn has_ended(&self) -> bool {
        self.feeds.is_empty() && self.watch.is_none()
    }

    pub(super) fn takes_grants(&self) -> bool {
        matches!((self.options.credit, self.shared_credit), (Credit::Granted(_), _) | (_, Credit::Granted(_)))
    }

    pub(super) fn room(&self, of_session: usize) -> usize {
        match self.shared_credit {
            Credit::Window(left) | Credit::Granted(left) => of_session.min(left as usize),
            Credit::Unlimited => of_session,
        }
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = Address> {
        self.feeds.keys().map(|queue| Address { queue: Some(*queue), ..self.options.address })
    }

    /// Joins the queues that have come to fit its patterns.
    pub(super) fn discover(&mut self, cx: &mut Context<'_, '_>, room: usize) {
        for queue in self.watch.as_ref().map(|watch| watch.take_found()).unwrap_or_default() {
            if let Err(error) = self.add_feed(cx, queue, room, true) {
                tracing::info!(cause = ?error.cause(), "a wildcard consumer passes a queue by");
            }
        }
    }

    fn add_feed(
        &mut self,
        cx: &mut Context<'_, '_>,
        queue: Arc<Queue>,
        room: usize,
        by_wildcard: bool,
    ) -> Result<(), Error> {
        if self.feeds.contains_key(&queue.id) {
            return Ok(());
        }
        cx.client.may().use_queue(Right::Read, &queue.name)?;
        cx.intercept(|interceptor, caller| interceptor.on_consume(caller, &queue.name))?;
        let (address, room) = (Address { queue: Some(queue.id), ..self.options.address }, self.room(room));
        let is_passing = by_wildcard || !cx.client.member.is_listed;
        let key = queue.add_consumer(cx.work, ConsumerOptions { address, room, is_passing, ..self.options.clone() })?;
        if room == 0 {
            // The visit notes that it is waiting for room.
            cx.ready.push_back(address);
        }
        let window = matches!(self.options.credit, Credit::Window(_)).then_some(key);
        let (id, consumer) = (queue.id, Some(address.consumer));
        let source = Arc::new(Source { queue, consumer, serial: self.serial, window });
        self.feeds.insert(id, Feed { source, key, draining: false });
        Ok(())
    }

    /// Visits each queue once, so that what goes back to it is in order before anyone else is served.
    pub(super) fn stop_all(
        cx: &mut Context<'_, '_>,
        consumers: impl IntoIterator<Item = Self>,
        held: Vec<Held>,
        outcome: Outcome,
    ) {
        let mut by_queue = BTreeMap::new();
        let nothing_for = |source: &Source| (Arc::clone(&source.queue), Vec::new(), Vec::new());
        for (id, feed) in consumers.into_iter().flat_map(|consumer| consumer.feeds) {
            by_queue.entry(id).or_insert_with(|| nothing_for(&feed.source)).1.push(feed.key);
        }
        for Held { source, entry, .. } in held {
            by_queue.entry(source.queue.id).or_insert_with(|| nothing_for(&source)).2.push(entry);
        }
        for (queue, keys, entries) in by_queue.into_values() {
            queue.remove_consumers(cx.work, &keys, entries, outcome);
        }
    }
}

/// About as many bytes as it takes to send.
fn size_of_table(table: &Table) -> usize {
    table.iter().map(|(name, value)| name.len() + size_of_value(value)).sum()
}

fn size_of_value(value: &Value) -> usize {
    1 + match value {
        Value::String(text) | Value::Untyped(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(size_of_value).sum(),
        Value::Table(table) => size_of_table(table),
        _ => 0,
    }
}

fn read_options(cx: &Context<'_, '_>, consume: &Consume, address: Address) -> Result<ConsumerOptions, Error> {
    let arguments = &consume.arguments;
    let names = arguments.iter().map(|(name, _)| name.as_str());
    let unknown: Vec<_> = names.filter(|name| !argument::OF_CONSUMERS.contains(name)).collect();
    if !unknown.is_empty() {
        tracing::warn!(queue = ?consume.queue, arguments = ?unknown, "ignoring a consumer's unknown arguments");
    }
    let not_a_number = |value| filters::invalid(argument::PRIORITY, "a whole number", value);
    let priority = arguments.get(argument::PRIORITY).map(|value| value.as_integer().ok_or_else(|| not_a_number(value)));
    // It is the client's node that acts on this one.
    filters::flag(arguments, argument::GATHER)?;
    let role = match (filters::flag(arguments, argument::BROWSE)?, consume.exclusive) {
        (true, _) => Role::Browser,
        (false, true) => Role::Sole,
        (false, false) if filters::flag(arguments, argument::EXCLUSIVE_CONSUMER)? => Role::ActiveOrStandby,
        (false, false) => Role::Competing,
    };
    Ok(ConsumerOptions {
        mailbox: Arc::clone(&cx.client.mailbox),
        address,
        role,
        credit: Credit::Unlimited,
        priority: priority.transpose()?.unwrap_or(0),
        filter: Filter {
            selector: filters::selector(arguments)?.map(Arc::new),
            selector_len: arguments.get(argument::SELECTOR).and_then(Value::as_str).map_or(0, str::len),
            not_from: filters::flag(arguments, argument::NO_LOCAL)?.then_some(cx.client.origin),
        },
        room: 0,
        is_passing: false,
        further_parts: consume.further_parts,
    })
}

/// Gives the patterns, and the plain names.
fn read_names(consume: &Consume) -> Result<(Vec<Name>, Vec<Name>), Error> {
    let mut names = vec![consume.queue.clone()];
    if let Some(value) = consume.arguments.get(argument::ALSO_FROM) {
        let listed = match value {
            Value::List(items) if items.len() <= MAX_NAMES => {
                items.iter().map(|it| it.as_str().map(Name::from)).collect()
            }
            _ => None::<Vec<_>>,
        };
        let expected = format!("a list of at most {MAX_NAMES} names");
        names.extend(listed.ok_or_else(|| filters::invalid(argument::ALSO_FROM, &expected, value))?);
    }
    names.iter().try_for_each(|name| crate::errors::check_name_length("queue name", name))?;
    let wildcards = filters::flag(&consume.arguments, argument::WILDCARD)?;
    Ok(names.into_iter().partition(|name| wildcards && name.split('.').any(|word| word == "*" || word == "#")))
}
