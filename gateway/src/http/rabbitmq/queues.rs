//! Queues.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{self, get};
use crossdock_engine::admin::{Policy, QueueView};
use crossdock_message::{Name, Table};
use crossdock_session::{Command, IfExists, QueueSpec, argument};
use serde::Deserialize;
use serde_json::{Value, json};

use super::figures::{Figures, merged};
use super::lenient::{flag, table};
use super::listing::Listing;
use super::scope::{Scope, require_host};
use super::{Routes, change, channels, node};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::{Payload, Query};
use crate::http::tasks::aside;
use crate::http::values::table_to_json;

pub(super) fn routes() -> Routes {
    vec![
        ("queues", get(list)),
        ("queues/detailed", get(list)),
        ("queues/{vhost}", get(list)),
        ("queues/{vhost}/{name}", get(show).put(put).delete(delete)),
        ("queues/{vhost}/{name}/contents", routing::delete(purge)),
    ]
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct QueueFields {
    #[serde(deserialize_with = "flag")]
    durable: bool,
    #[serde(deserialize_with = "flag")]
    auto_delete: bool,
    #[serde(deserialize_with = "flag")]
    exclusive: bool,
    #[serde(deserialize_with = "table")]
    arguments: Table,
    /// Crossdock's own, so that a queue which another protocol made keeps its order through an export.
    #[serde(deserialize_with = "flag")]
    jms_priorities: bool,
}

impl QueueFields {
    pub(super) fn into_command(self, name: Name) -> Result<Command> {
        let Self { durable, auto_delete, exclusive, arguments, jms_priorities } = self;
        if exclusive {
            return Err(Failure::bad_request("an exclusive queue would end with this request; declare it as a client"));
        }
        let spec = QueueSpec { name, durable, auto_delete, arguments, jms_priorities, ..QueueSpec::default() };
        Ok(Command::DeclareQueue(Box::new(spec), IfExists::MustMatch))
    }

    pub(super) fn arguments(&self) -> &Table {
        &self.arguments
    }
}

pub(super) fn definition(queue: &QueueView) -> Value {
    let spec = &queue.spec;
    let mut definition = json!({
        "vhost": queue.host,
        "name": spec.name,
        "type": spec.arguments.get(argument::QUEUE_TYPE).and_then(|kind| kind.as_str()).unwrap_or("classic"),
        "durable": spec.durable,
        "auto_delete": spec.auto_delete,
        "arguments": table_to_json(&spec.arguments),
    });
    if spec.jms_priorities {
        definition["jms_priorities"] = true.into();
    }
    definition
}

fn render(app: &App, policies: &[Policy], queue: &QueueView) -> Value {
    let counts = &queue.counts;
    let policy = policies.iter().find(|it| Some(&it.name) == queue.policy.as_ref() && it.host == queue.host);
    let state = json!({
        "node": node::name(),
        "state": "running",
        "exclusive": queue.spec.exclusive,
        "policy": queue.policy,
        "effective_policy_definition": policy.map_or_else(|| json!({}), |policy| table_to_json(&policy.definition)),
        "consumers": counts.consumers,
        "memory": counts.memory,
        "message_bytes_ready": counts.ready_bytes,
    });
    Figures::of_queue(app, &queue.host, &queue.spec.name, counts).added_to(merged(definition(queue), state))
}

async fn list(State(app): State<App>, scope: Scope, listing: Listing) -> Result<Response> {
    aside(move || {
        let policies = scope.gather(|host| app.engine.policies(host));
        let queues = scope.gather(|host| app.engine.queues(host));
        listing.many(queues, |queue| &queue.spec.name, |queue| render(&app, &policies, queue))
    })
    .await
}

async fn show(
    State(app): State<App>,
    scope: Scope,
    Path((host, name)): Path<(Name, Name)>,
    listing: Listing,
) -> Result<Response> {
    aside(move || {
        let queue = app.engine.queue(&host, &name)?;
        let mut item = render(&app, &app.engine.policies(&host)?, &queue);
        // Autoscalers poll idle queues, and should not cost a look at every connection.
        item["consumer_details"] =
            if queue.counts.consumers == 0 { json!([]) } else { channels::consumers_of(&scope, &name) };
        Ok(listing.one(item))
    })
    .await
}

async fn put(
    caller: Caller,
    Path((host, name)): Path<(Name, Name)>,
    Payload(fields): Payload<QueueFields>,
) -> Result<StatusCode> {
    require_host(&caller, &host)?;
    let is_new = caller.engine.queue(&host, &name).is_err();
    change::carry_out(&caller, &host, fields.into_command(name.clone())?, "declare queue", &name).await?;
    Ok(change::stored(&caller, is_new).await)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Guard {
    #[serde(deserialize_with = "flag")]
    if_unused: bool,
    #[serde(deserialize_with = "flag")]
    if_empty: bool,
}

async fn delete(
    caller: Caller,
    Path((host, name)): Path<(Name, Name)>,
    Query(guard): Query<Guard>,
) -> Result<StatusCode> {
    require_host(&caller, &host)?;
    caller.engine.queue(&host, &name)?;
    caller.engine.delete_queue(&caller.who, &host, &name, guard.if_unused, guard.if_empty).await?;
    caller.audit("delete queue", Some(&host), &name);
    Ok(change::removed(&caller).await)
}

async fn purge(caller: Caller, Path((host, name)): Path<(Name, Name)>) -> Result<StatusCode> {
    require_host(&caller, &host)?;
    change::carry_out(&caller, &host, Command::PurgeQueue(name.clone()), "purge queue", &name).await?;
    Ok(change::removed(&caller).await)
}
