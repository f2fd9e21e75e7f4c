//! A definitions file, as any release of RabbitMQ writes it.

use std::collections::BTreeMap;

use crossdock_message::Name;
use serde::Deserialize;
use serde_json::Value;

use super::topics::TopicPermission;
use crate::http::rabbitmq::bindings::{BindingFields, Kind};
use crate::http::rabbitmq::exchanges::ExchangeFields;
use crate::http::rabbitmq::hosts::HostFields;
use crate::http::rabbitmq::lenient::or_default;
use crate::http::rabbitmq::permissions::PermissionFields;
use crate::http::rabbitmq::policies::PolicyFields;
use crate::http::rabbitmq::queues::QueueFields;
use crate::http::rabbitmq::users::UserFields;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct File {
    #[serde(deserialize_with = "or_default")]
    pub(super) vhosts: Vec<HostEntry>,
    #[serde(deserialize_with = "or_default")]
    pub(super) users: Vec<UserEntry>,
    #[serde(deserialize_with = "or_default")]
    pub(super) permissions: Vec<PermissionEntry>,
    #[serde(deserialize_with = "or_default")]
    pub(super) topic_permissions: Vec<TopicPermission>,
    #[serde(deserialize_with = "or_default")]
    pub(super) parameters: Vec<Entry<Parameter>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) global_parameters: Vec<GlobalParameter>,
    #[serde(deserialize_with = "or_default")]
    pub(super) policies: Vec<Entry<PolicyFields>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) exchanges: Vec<Entry<ExchangeFields>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) queues: Vec<Entry<QueueFields>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) bindings: Vec<BindingEntry>,
    /// Versions and the like, and any section that is unknown.
    #[serde(flatten)]
    pub(super) rest: BTreeMap<String, Value>,
}

impl File {
    /// Whether it has nothing that a broker would export, as when an error was saved in its place.
    pub(super) fn is_something_else(&mut self) -> bool {
        let is_global = !(self.vhosts.is_empty()
            && self.users.is_empty()
            && self.permissions.is_empty()
            && self.topic_permissions.is_empty()
            && self.global_parameters.is_empty());
        let has_version = ["rabbit_version", "rabbitmq_version"].iter().any(|key| self.rest.contains_key(*key));
        !(is_global || has_version || self.rest.is_empty() || self.places().next().is_some())
    }

    /// The virtual host of each thing that is in one.
    pub(super) fn places(&mut self) -> impl Iterator<Item = &mut Option<Name>> {
        (self.parameters.iter_mut().map(|entry| &mut entry.vhost))
            .chain(self.policies.iter_mut().map(|entry| &mut entry.vhost))
            .chain(self.exchanges.iter_mut().map(|entry| &mut entry.vhost))
            .chain(self.queues.iter_mut().map(|entry| &mut entry.vhost))
            .chain(self.bindings.iter_mut().map(|entry| &mut entry.vhost))
    }
}

#[derive(Deserialize)]
pub(super) struct Entry<T> {
    pub(super) name: Name,
    pub(super) vhost: Option<Name>,
    #[serde(flatten)]
    pub(super) fields: T,
}

#[derive(Deserialize)]
pub(super) struct HostEntry {
    pub(super) name: Name,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) metadata: HostFields,
    #[serde(default)]
    pub(super) limits: Value,
    #[serde(flatten)]
    pub(super) fields: HostFields,
}

#[derive(Deserialize)]
pub(super) struct UserEntry {
    pub(super) name: Name,
    #[serde(default)]
    pub(super) limits: Value,
    #[serde(flatten)]
    pub(super) fields: UserFields,
}

#[derive(Deserialize)]
pub(super) struct PermissionEntry {
    pub(super) user: Name,
    pub(super) vhost: Name,
    #[serde(flatten)]
    pub(super) fields: PermissionFields,
}

#[derive(Deserialize)]
pub(super) struct BindingEntry {
    pub(super) vhost: Option<Name>,
    pub(super) source: Name,
    pub(super) destination: Name,
    pub(super) destination_type: Kind,
    #[serde(flatten)]
    pub(super) fields: BindingFields,
}

/// Its value is never read: a shovel's holds passwords.
#[derive(Deserialize)]
pub(super) struct Parameter {
    pub(super) component: Name,
}

#[derive(Deserialize)]
pub(super) struct GlobalParameter {
    pub(super) name: Name,
}

/// Whether a value is a list or an object with something in it.
pub(super) fn has_entries(value: &Value) -> bool {
    value.as_array().is_some_and(|items| !items.is_empty()) || value.as_object().is_some_and(|it| !it.is_empty())
}
