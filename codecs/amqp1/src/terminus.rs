//! What a link's source or target asks for, as commands to the engine, and the terminus that answers it.
//!
//! The JMS mapping spells a subscription as a link: its name is the link's, and its kind is in the source.

use std::collections::BTreeSet;

use bytes::BytesMut;
use crossdock_message::{Name, Selector, Table, Value};
use crossdock_session::{
    Binding, Bound, Command, Consume, ConsumerId, Credit, Destination, IfExists, QueueSpec, Subscription, argument,
    unique_name,
};

use crate::address::{Address, Kind};
use crate::encoding::descriptor::*;
use crate::encoding::{Item, Put};
use crate::fault::{Condition, Fault};
use crate::greeting::Terms;

const UNSETTLED_STATE: u32 = 2;
const TRANSACTIONS: [&str; 2] = ["amqp:local-transactions", "amqp:multi-txns-per-ssn"];

/// How a link is set up and taken down.
#[derive(Default)]
pub(crate) struct Plan {
    /// Each is made only if the one before has succeeded.
    pub(crate) steps: Vec<Command>,
    /// If one fails: for a queue that would have gone with its consumer.
    pub(crate) undo: Option<Command>,
    /// Our terminus, encoded.
    pub(crate) terminus: BytesMut,
    pub(crate) node: Option<OwnNode>,
}

/// What goes with its link.
pub(crate) enum OwnNode {
    Temporary(Name),
    /// Its key.
    TemporaryTopic(Name),
    /// Only if the link is closed, and not just detached (section 2.6.4).
    Subscription(Name),
}

/// The keys of a connection's temporary topics. No other connection may subscribe to them.
pub(crate) type OwnTopics = BTreeSet<Name>;

impl OwnNode {
    pub(crate) fn enrol(&self, topics: &mut OwnTopics) {
        if let Self::TemporaryTopic(key) = self {
            topics.insert(key.clone());
        }
    }

    pub(crate) fn deletion(self, is_closed: bool, topics: &mut OwnTopics) -> Option<Command> {
        match self {
            Self::TemporaryTopic(key) => {
                topics.remove(&key);
                None
            }
            Self::Temporary(name) => Some(Command::DeleteQueue { name, if_unused: false, if_empty: false }),
            Self::Subscription(name) => is_closed.then(|| delete_if_unused(name)),
        }
    }
}

fn delete_if_unused(name: Name) -> Command {
    Command::DeleteQueue { name, if_unused: true, if_empty: false }
}

/// Where a producer's messages go.
pub(crate) enum Aim {
    At(Address),
    /// Each where its `to` says.
    Anywhere,
    Coordinator,
}

fn kind_of(capabilities: Item<'_>) -> Kind {
    Kind::ALL.into_iter().find(|kind| capabilities.has_symbol(kind.capability())).unwrap_or_default()
}

impl Plan {
    pub(crate) fn for_target(target: Item<'_>) -> Result<(Self, Aim), Fault> {
        let mut plan = Self::default();
        if target.descriptor == Some(COORDINATOR) {
            Put::new(&mut plan.terminus).described(COORDINATOR).list(|put| _ = put.symbols(TRANSACTIONS));
            plan.steps.push(Command::Ping);
            return Ok((plan, Aim::Coordinator));
        } else if target.descriptor != Some(TARGET) {
            return Err(Condition::INVALID_FIELD.because("the link has no target"));
        }
        let [address, _, _, _, dynamic, _, capabilities] = target.first()?;
        let (kind, is_dynamic) = (kind_of(capabilities), dynamic.flag()?);
        let text = if is_dynamic { Some(plan.make_node(kind)) } else { address.text()?.map(Name::from) };
        let address = text.as_deref().filter(|it| !it.is_empty()).map(|it| Address::parse(it, kind)).transpose()?;
        plan.steps.push(address.as_ref().map_or(Command::Ping, Address::inspection));
        Put::new(&mut plan.terminus).described(TARGET).list(|put| {
            put.optional(text.as_deref(), Put::string).nulls(3).flag(is_dynamic).null().raw(capabilities.whole);
        });
        Ok((plan, address.map_or(Aim::Anywhere, Aim::At)))
    }

    /// Gives its address. A temporary topic is only a key that nobody can guess.
    fn make_node(&mut self, kind: Kind) -> Name {
        if matches!(kind, Kind::Topic | Kind::TemporaryTopic) {
            let (name, key) =
                (Destination::TEMP_TOPIC_EXCHANGE.into(), unique_name(Destination::TEMP_TOPIC_KEY_PREFIX));
            self.node = Some(OwnNode::TemporaryTopic(key.clone()));
            return Destination::Exchange { name, key }.to_string().into();
        }
        let spec = QueueSpec::temporary();
        let name = spec.name.clone();
        self.steps.push(Command::DeclareQueue(Box::new(spec), IfExists::MustMatch));
        (self.node, self.undo) = (Some(OwnNode::Temporary(name.clone())), Some(delete_if_unused(name.clone())));
        name
    }

    /// Also tells whether the link browses.
    pub(crate) fn for_source(link: &Receiver<'_>, source: Item<'_>, terms: &Terms) -> Result<(Self, bool), Fault> {
        let mut plan = Self::default();
        if source.descriptor != Some(SOURCE) {
            plan.recover_subscription(link, terms);
            return Ok((plan, false));
        }
        let [address, durable, expiry, _, dynamic, _, mode, filters, _, _, capabilities] = source.first()?;
        let (kind, is_dynamic) = (kind_of(capabilities), dynamic.flag()?);
        let text = if is_dynamic { Some(plan.make_node(kind)) } else { address.text()?.map(Name::from) };
        let text = text.ok_or_else(|| Condition::INVALID_FIELD.because("the link's source has no address"))?;
        let (filter, honoured) = read_filters(filters)?;
        let sharing = Sharing::of(capabilities, durable.number::<u32>()?.is_some_and(|level| level > 0));

        let mut consume = link.consume();
        let (mut is_durable, mut browses) = (false, false);
        match Address::parse(&text, kind)? {
            Address::Exchange { key, .. }
                if key.starts_with(Destination::TEMP_TOPIC_KEY_PREFIX)
                    && !is_dynamic
                    && !link.topics.contains(&key) =>
            {
                return Err(Condition::NOT_FOUND.because("this connection has no such temporary topic"));
            }
            Address::Exchange { name, key, .. } => {
                is_durable = sharing.is_durable;
                let key = Destination::pattern(&key).filter(|_| name == Destination::TOPIC_EXCHANGE).unwrap_or(key);
                let queue = QueueSpec { topic: Some(key.clone()), ..sharing.queue(link.name, &filter, terms)? };
                (consume.queue, consume.exclusive) = (queue.name.clone(), is_durable && !sharing.is_shared);
                plan.node = is_durable.then(|| OwnNode::Subscription(queue.name.clone())).or(plan.node);
                plan.undo = (!is_durable).then(|| delete_if_unused(queue.name.clone()));
                let bindings = vec![Binding {
                    source: name,
                    destination: Bound::Queue(queue.name.clone()),
                    key,
                    arguments: filter,
                }];
                plan.steps.push(Command::DeclareSubscription(Box::new(Subscription { queue, bindings })));
            }
            address => {
                browses = mode.text()? == Some("copy");
                filter.into_iter().for_each(|(name, value)| consume.arguments.push(name, value));
                if browses {
                    consume.arguments.push(argument::BROWSE, true);
                }
                plan.aim_at_queue(address, &mut consume);
            }
        }
        plan.steps.push(Command::Consume(Box::new(consume)));
        Put::new(&mut plan.terminus).described(SOURCE).list(|put| {
            put.string(&text).uint(if is_durable { UNSETTLED_STATE } else { 0 });
            put.optional(is_durable.then_some(expiry.whole), Put::raw).null().flag(is_dynamic).null().raw(mode.whole);
            put.optional(Some(&honoured).filter(|it| !it.is_empty()), |put, filters| {
                put.map(|put| filters.iter().for_each(|item| _ = put.raw(item.whole)))
            });
            put_outcomes(put).raw(capabilities.whole);
        });
        Ok((plan, browses))
    }

    fn aim_at_queue(&mut self, address: Address, consume: &mut Consume) {
        consume.queue = match address {
            Address::Queue(name) if let Some(pattern) = Destination::pattern(&name) => {
                consume.arguments.push(argument::WILDCARD, true);
                pattern
            }
            Address::Queue(name) => {
                self.steps
                    .push(Command::DeclareQueue(Box::new(QueueSpec::on_demand(name.clone())), IfExists::UseAsItIs));
                name
            }
            Address::ExistingQueue(name) | Address::ReplyQueue(name) | Address::Exchange { name, .. } => name,
        };
    }

    /// A link with no source asks for a durable subscription by its name alone, as a JMS client does to remove one.
    fn recover_subscription(&mut self, link: &Receiver<'_>, terms: &Terms) {
        let is_global = link.desired.has_symbol("global");
        let is_shared = is_global || link.desired.has_symbol("shared");
        let queue = Sharing { is_durable: true, is_shared, is_global }.queue_name(link.name, terms);
        Put::new(&mut self.terminus).described(SOURCE).list(|put| {
            put.string(&queue).uint(UNSETTLED_STATE).symbol("never").nulls(3).symbol("copy").null();
            put_outcomes(put).symbols([Kind::Topic.capability()]);
        });
        self.steps.push(Command::Consume(Box::new(Consume { queue: queue.clone(), ..link.consume() })));
        self.node = Some(OwnNode::Subscription(queue));
    }
}

/// The default one, which is that of a connection that breaks, and those that are understood.
fn put_outcomes<'p, 'a>(put: &'p mut Put<'a>) -> &'p mut Put<'a> {
    put.described(MODIFIED).list(|put| _ = put.flag(true)).symbols([
        "amqp:accepted:list",
        "amqp:rejected:list",
        "amqp:released:list",
        "amqp:modified:list",
    ])
}

/// The fields of a receiver's `attach` that bear on its consumer.
pub(crate) struct Receiver<'a> {
    pub(crate) consumer: ConsumerId,
    pub(crate) name: &'a str,
    pub(crate) desired: Item<'a>,
    pub(crate) properties: Item<'a>,
    pub(crate) topics: &'a OwnTopics,
}

impl Receiver<'_> {
    fn consume(&self) -> Consume {
        let mut arguments = Table::new();
        if let Ok(Value::Table(properties)) = self.properties.to_value() {
            let priority = ["priority", "rabbitmq:priority"].into_iter().find_map(|name| properties.get(name));
            priority.inspect(|priority| arguments.push(argument::PRIORITY, (*priority).clone()));
        }
        let (consumer, label) = (self.consumer, Some(self.name[..self.name.floor_char_boundary(255)].into()));
        let (queue, credit) = (Name::default(), Credit::Granted(0));
        Consume { consumer, label, queue, auto_accept: false, credit, exclusive: false, arguments, further_parts: 0 }
    }
}

#[derive(Clone, Copy)]
struct Sharing {
    is_durable: bool,
    is_shared: bool,
    /// Among clients that have no client id.
    is_global: bool,
}

impl Sharing {
    fn of(capabilities: Item<'_>, is_durable: bool) -> Self {
        Self { is_durable, is_shared: capabilities.has_symbol("shared"), is_global: capabilities.has_symbol("global") }
    }

    /// The links of one shared subscription differ after a bar.
    fn queue_name(self, link: &str, terms: &Terms) -> Name {
        let name = link.split_once('|').filter(|_| self.is_shared).map_or(link, |(name, _)| name);
        Subscription::queue_name((!self.is_global).then_some(&terms.container_id), name, self.is_durable)
    }

    fn queue(self, link: &str, filter: &Table, terms: &Terms) -> Result<QueueSpec, Fault> {
        // The binding would leave out only one connection, and each other would replace it.
        if filter.get(argument::NO_LOCAL).is_some() && (self.is_shared || (self.is_durable && !terms.is_sole)) {
            let cause = "no-local needs a subscription that is not shared, and if that is durable a sole connection";
            return Err(Condition::INVALID_FIELD.because(cause));
        } else if !self.is_durable && !self.is_shared {
            return Ok(QueueSpec { auto_delete: true, ..QueueSpec::temporary() });
        }
        let (durable, auto_delete) = (self.is_durable, !self.is_durable);
        Ok(QueueSpec {
            generated_name: true,
            durable,
            auto_delete,
            ..QueueSpec::on_demand(self.queue_name(link, terms))
        })
    }
}

/// Gives the engine's arguments, and the keys and values that ask for them. The answer leaves any others out, which
/// tells the client that they are not in force (section 3.5.3).
fn read_filters(filters: Item<'_>) -> Result<(Table, Vec<Item<'_>>), Fault> {
    let (mut arguments, mut honoured) = (Table::new(), Vec::new());
    for entry in filters.entries()? {
        let (key, filter) = entry?;
        match filter.descriptor {
            Some(SELECTOR_FILTER) if arguments.get(argument::SELECTOR).is_none() => {
                if let Some(selector) = filter.text()?.filter(|text| !text.trim().is_empty()) {
                    // The engine would find the mistake only after it had made a queue.
                    let invalid = |error| Condition::INVALID_FIELD.because(format_args!("invalid selector: {error}"));
                    Selector::parse(selector).map_err(invalid)?;
                    arguments.push(argument::SELECTOR, selector);
                }
            }
            Some(NO_LOCAL_FILTER) => arguments.set(argument::NO_LOCAL, true),
            _ => {
                tracing::warn!(name = ?String::from_utf8_lossy(key.content), "ignoring a link's unknown filter");
                continue;
            }
        }
        honoured.extend([key, filter]);
    }
    Ok((arguments, honoured))
}
