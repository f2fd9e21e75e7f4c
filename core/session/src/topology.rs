//! Descriptions of queues, exchanges and bindings. The engine alone interprets their `arguments`.
//!
//! Stores keep these by their serde names, so a field may be added but never renamed.

use crossdock_message::{Name, Table};
use serde::{Deserialize, Serialize};

use crate::{Destination, unique_name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueSpec {
    pub name: Name,
    /// The name came from [`unique_name`](crate::unique_name), and so may start with the reserved `amq.`.
    pub generated_name: bool,
    pub durable: bool,
    /// Others may only send to it, and it is deleted with the connection that declared it.
    pub exclusive: bool,
    /// Deleted when its last consumer leaves.
    pub auto_delete: bool,
    /// Without `x-max-priority`, order by JMS's priorities (0 to 9, by default 4) rather than ignore priority.
    /// Left out when declarations are compared.
    pub jms_priorities: bool,
    /// For a queue that collects for a topic's subscribers: that topic. Settings match it rather than the queue's
    /// name, and wildcard consumers pass the queue by. Left out when declarations are compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Name>,
    /// See [`argument`](crate::argument). Untyped text is converted; unknown ones are logged and otherwise ignored.
    pub arguments: Table,
}

impl QueueSpec {
    /// The queue that is made when a client first names it, as in `/queue/NAME`.
    pub fn on_demand(name: Name) -> Self {
        Self { name, durable: true, jms_priorities: true, ..Self::default() }
    }

    /// A new one of the connection's own. It outlives its consumers, so that one can take over from another.
    pub fn temporary() -> Self {
        let name = unique_name(Destination::GENERATED_QUEUE_PREFIX);
        Self { generated_name: true, durable: false, exclusive: true, ..Self::on_demand(name) }
    }
}

/// What a declaration does about a queue that is already there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfExists {
    MustMatch,
    UseAsItIs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExchangeSpec {
    pub name: Name,
    /// `direct`, `fanout`, `topic` or `headers`; or `x-delayed-message`, with one of those in `x-delayed-type`.
    pub kind: Name,
    pub durable: bool,
    /// Deleted when the last binding from it is.
    pub auto_delete: bool,
    /// Only other exchanges may send to it.
    pub internal: bool,
    pub arguments: Table,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// An exchange.
    pub source: Name,
    pub destination: Bound,
    pub key: Name,
    pub arguments: Table,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bound {
    Queue(Name),
    Exchange(Name),
}
