//! Writes definitions. What the configuration file, the broker or one client owns is left out.

use std::collections::HashSet;

use crossdock_engine::Engine;
use crossdock_engine::access::Origin;
use crossdock_message::Name;
use crossdock_session::{Binding, Bound};
use serde_json::{Value, json};

use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::rabbitmq::figures::merged;
use crate::http::rabbitmq::{
    RABBITMQ_VERSION, bindings, exchanges, hosts, overview, permissions, policies, queues, users,
};

pub(super) fn everything(caller: &Caller) -> Value {
    let engine = &caller.engine;
    let (hosts, accounts) = (engine.hosts(), engine.accounts());
    let mut contents = Contents::default();
    hosts.iter().for_each(|host| contents.add(engine, &host.name));
    let stored = accounts.iter().filter(|account| account.origin == Origin::Stored);
    let built_in = accounts.iter().find(|account| account.origin == Origin::BuiltIn).map(|account| &account.name);
    let granted = engine.permissions().into_iter().filter(|permission| Some(&permission.user) != built_in);
    contents.into_file(json!({
        "vhosts": hosts.iter().map(hosts::definition).collect::<Value>(),
        "users": stored.map(users::render).collect::<Value>(),
        "permissions": granted.map(|permission| permissions::render(&permission)).collect::<Value>(),
        "topic_permissions": [],
        "global_parameters": [],
    }))
}

/// Its entries do not name the virtual host, so they can be loaded into any.
pub(super) fn host(caller: &Caller, name: &str) -> Result<Value> {
    let mut host = hosts::definition(&hosts::find(caller, name)?);
    let mut contents = Contents::default();
    contents.add(&caller.engine, name);
    let Contents { policies, exchanges, queues, bindings } = &mut contents;
    for entry in [policies, exchanges, queues, bindings].into_iter().flatten().filter_map(Value::as_object_mut) {
        entry.remove("vhost");
    }
    Ok(contents.into_file(json!({ "original_vhost_name": name, "metadata": host["metadata"].take() })))
}

#[derive(Default)]
struct Contents {
    policies: Vec<Value>,
    exchanges: Vec<Value>,
    queues: Vec<Value>,
    bindings: Vec<Value>,
}

impl Contents {
    fn add(&mut self, engine: &Engine, host: &str) {
        let is_declarable = |name: &str| !name.is_empty() && !name.starts_with("amq.");
        self.policies.extend(engine.policies(host).iter().flatten().map(policies::render));

        let exchanges = engine.exchanges(host).unwrap_or_default();
        self.exchanges.extend(exchanges.iter().filter(|it| is_declarable(&it.spec.name)).map(exchanges::definition));

        let mut queues = engine.queues(host).unwrap_or_default();
        queues.retain(|queue| is_declarable(&queue.spec.name) && !queue.spec.exclusive);
        self.queues.extend(queues.iter().map(queues::definition));

        let exported: HashSet<&Name> = queues.iter().map(|queue| &queue.spec.name).collect();
        let has_its_end = |binding: &&Binding| match &binding.destination {
            Bound::Queue(name) => exported.contains(name),
            Bound::Exchange(_) => true,
        };
        let bindings = engine.bindings(host).unwrap_or_default();
        self.bindings.extend(bindings.iter().filter(has_its_end).map(|binding| bindings::definition(host, binding)));
    }

    fn into_file(self, rest: Value) -> Value {
        let mut file = merged(overview::versions(), rest);
        file["rabbit_version"] = RABBITMQ_VERSION.into();
        file["parameters"] = json!([]);
        file["policies"] = self.policies.into();
        file["exchanges"] = self.exchanges.into();
        file["queues"] = self.queues.into();
        file["bindings"] = self.bindings.into();
        file
    }
}
