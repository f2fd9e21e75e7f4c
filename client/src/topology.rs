//! Declares, inspects and deletes queues, exchanges and bindings.
//!
//! Only temporary queues and what consumers imply are made again after a break. The rest is the broker's to keep.

use crossdock_message::{Name, Table};
use crossdock_session::{
    self as broker, Bound, Command, Destination as Part, ExchangeSpec, IfExists, QueueSpec, Reply, unique_name,
};

use crate::channel::Repeat;
use crate::source::subscription_queue;
use crate::value::{check_arguments, checked_name};
use crate::{Destination, Error, Result, Session, Value};

/// Describes a queue for [`Session::declare_queue`]. By default it is durable, and orders by JMS's priorities.
///
/// ```
/// let orders = crossdock_client::Queue::new("orders").argument("x-max-delivery-attempts", 5);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Queue(QueueSpec);

impl Queue {
    /// A durable queue with no arguments.
    pub fn new(name: &str) -> Self {
        Self(QueueSpec::on_demand(name.into()))
    }

    /// It does not outlast the broker's process.
    pub fn transient(mut self) -> Self {
        self.0.durable = false;
        self
    }

    /// It is deleted when its last consumer leaves.
    pub fn auto_delete(mut self) -> Self {
        self.0.auto_delete = true;
        self
    }

    /// One of the broker's queue arguments, such as `x-max-length`.
    pub fn argument(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.arguments.set(name, value.into().into_wire());
        self
    }
}

/// Describes an exchange for [`Session::declare_exchange`]. By default it is durable.
#[derive(Clone, Debug)]
#[must_use]
pub struct Exchange(ExchangeSpec);

impl Exchange {
    /// The `kind` is `direct`, `fanout`, `topic`, `headers` or `x-delayed-message`.
    pub fn new(name: &str, kind: &str) -> Self {
        Self(ExchangeSpec { name: name.into(), kind: kind.into(), durable: true, ..ExchangeSpec::default() })
    }

    /// It does not outlast the broker's process.
    pub fn transient(mut self) -> Self {
        self.0.durable = false;
        self
    }

    /// It is deleted when the last binding from it is.
    pub fn auto_delete(mut self) -> Self {
        self.0.auto_delete = true;
        self
    }

    /// Only other exchanges may send to it.
    pub fn internal(mut self) -> Self {
        self.0.internal = true;
        self
    }

    /// An argument, such as `alternate-exchange`.
    pub fn argument(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.arguments.set(name, value.into().into_wire());
        self
    }
}

/// Describes a binding for [`Session::bind`] and [`Session::unbind`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Binding(broker::Binding);

impl Binding {
    /// Passes what fits `key` from `exchange` to `queue`.
    pub fn to_queue(exchange: &str, key: &str, queue: &str) -> Self {
        Self::new(exchange, key, Bound::Queue(queue.into()))
    }

    /// Passes what fits `key` from `exchange` to another.
    pub fn to_exchange(exchange: &str, key: &str, target: &str) -> Self {
        Self::new(exchange, key, Bound::Exchange(target.into()))
    }

    /// An argument, such as `x-selector` or one for a headers exchange to match.
    pub fn argument(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.arguments.set(name, value.into().into_wire());
        self
    }

    fn new(source: &str, key: &str, destination: Bound) -> Self {
        Self(broker::Binding { source: source.into(), destination, key: key.into(), arguments: Table::new() })
    }

    fn checked(self) -> Result<Box<broker::Binding>> {
        let broker::Binding { source, destination: Bound::Queue(target) | Bound::Exchange(target), key, arguments } =
            &self.0;
        check(&[source, target, key], arguments)?;
        Ok(Box::new(self.0))
    }
}

/// A queue's figures at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStatus {
    /// The messages that wait for a consumer.
    pub ready: u64,
    /// The consumers, without browsers.
    pub consumers: u32,
    /// How many messages it has left out for their duplicate ids since the broker started.
    pub duplicates: u64,
}

impl Session {
    /// Makes a queue, or fails as [`Conflict`](crate::ErrorKind::Conflict) if there is a different one of that name.
    pub async fn declare_queue(&self, Queue(spec): Queue) -> Result<QueueStatus> {
        check(&[&spec.name], &spec.arguments)?;
        let declare = move || Command::DeclareQueue(Box::new(spec.clone()), IfExists::MustMatch);
        status(self.channel().call(Repeat::Freely, declare).await?)
    }

    /// Fails as [`NotFound`](crate::ErrorKind::NotFound) if there is no such queue.
    pub async fn queue_status(&self, name: &str) -> Result<QueueStatus> {
        let name = checked_name("a queue's name", name)?;
        let inspect = move || Command::InspectQueue { name: name.clone(), any_owner: false };
        status(self.channel().call(Repeat::Freely, inspect).await?)
    }

    /// Removes the messages that are ready, and tells how many.
    pub async fn purge_queue(&self, name: &str) -> Result<u64> {
        let name = checked_name("a queue's name", name)?;
        removed(self.channel().call(Repeat::Never, move || Command::PurgeQueue(name.clone())).await?)
    }

    /// Deletes a queue if there is one, temporary or not, and tells how many messages were ready in it.
    pub async fn delete_queue(&self, name: &str) -> Result<u64> {
        let name = checked_name("a queue's name", name)?;
        self.client().pool.profile.temporary_queues.lock().remove(&name);
        self.delete(name, false).await
    }

    /// Ends a durable subscription, and discards its messages. It fails while the subscription has a consumer.
    pub async fn unsubscribe(&self, name: &str) -> Result<()> {
        self.delete(subscription_queue(self, name, true)?, true).await.map(drop)
    }

    async fn delete(&self, name: Name, if_unused: bool) -> Result<u64> {
        let delete = move || Command::DeleteQueue { name: name.clone(), if_unused, if_empty: false };
        removed(self.channel().call(Repeat::Never, delete).await?)
    }

    /// Makes a queue that anyone who is told of it can send to, and only this client can consume from. It lasts until
    /// the client closes or [deletes](Session::delete_queue) it. A break may empty it.
    pub async fn temporary_queue(&self) -> Result<Destination> {
        let (spec, registry) = (QueueSpec::temporary(), &self.client().pool.profile.temporary_queues);
        let name = spec.name.clone();
        // First, so that a reconnection cannot fall between the two.
        registry.lock().insert(name.clone());
        let declare = move || Command::DeclareQueue(Box::new(spec.clone()), IfExists::UseAsItIs);
        self.channel().call(Repeat::Freely, declare).await.inspect_err(|_| _ = registry.lock().remove(&name))?;
        Ok(Destination::of(Part::ReplyQueue(name)))
    }

    /// Names a topic that nobody can guess, and that no wildcard covers. It needs no deleting.
    pub fn temporary_topic(&self) -> Destination {
        Destination::exchange(Part::TEMP_TOPIC_EXCHANGE, &unique_name(Part::TEMP_TOPIC_KEY_PREFIX))
    }

    /// Makes an exchange, or fails as [`Conflict`](crate::ErrorKind::Conflict) if there is a different one.
    pub async fn declare_exchange(&self, Exchange(spec): Exchange) -> Result<()> {
        check(&[&spec.name, &spec.kind], &spec.arguments)?;
        self.channel().call(Repeat::Freely, move || Command::DeclareExchange(Box::new(spec.clone()))).await.map(drop)
    }

    /// Deletes an exchange if there is one, with its bindings.
    pub async fn delete_exchange(&self, name: &str) -> Result<()> {
        let name = checked_name("an exchange's name", name)?;
        let delete = move || Command::DeleteExchange { name: name.clone(), if_unused: false };
        self.channel().call(Repeat::Never, delete).await.map(drop)
    }

    /// Makes a binding, unless it is there already.
    pub async fn bind(&self, binding: Binding) -> Result<()> {
        let binding = binding.checked()?;
        self.channel().call(Repeat::Freely, move || Command::Bind(binding.clone())).await.map(drop)
    }

    /// Removes a binding if there is one.
    pub async fn unbind(&self, binding: Binding) -> Result<()> {
        let binding = binding.checked()?;
        self.channel().call(Repeat::Freely, move || Command::Unbind(binding.clone())).await.map(drop)
    }
}

fn check(names: &[&Name], arguments: &Table) -> Result<()> {
    names.iter().try_for_each(|name| checked_name("a name or a key", name).map(drop))?;
    check_arguments(arguments)
}

fn status(reply: Reply) -> Result<QueueStatus> {
    match reply {
        Reply::Queue { ready, consumers, duplicates } => Ok(QueueStatus { ready, consumers, duplicates }),
        other => Err(Error::unexpected(&other)),
    }
}

fn removed(reply: Reply) -> Result<u64> {
    if let Reply::Removed(count) = reply { Ok(count) } else { Err(Error::unexpected(&reply)) }
}
