//! Bindings. One is named by its ends and a `properties_key`, which stands for its key and its arguments.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use crossdock_engine::Engine;
use crossdock_message::{Name, Table};
use crossdock_session::{Binding, Bound, Command, Error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::lenient::{or_default, table};
use super::listing::Listing;
use super::scope::{Scope, require_host};
use super::{Routes, change};
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::{Payload, exchange_in_path};
use crate::http::tasks::aside;
use crate::http::values::table_to_json;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
const DIGEST_BYTES: usize = 9;

pub(super) fn routes() -> Routes {
    vec![
        ("bindings", get(list)),
        ("bindings/{vhost}", get(list)),
        ("bindings/{vhost}/e/{source}/{kind}/{destination}", get(list_between).post(bind)),
        ("bindings/{vhost}/e/{source}/{kind}/{destination}/{properties}", get(show).delete(unbind)),
        ("exchanges/{vhost}/{name}/bindings/source", get(list_from_exchange)),
        ("exchanges/{vhost}/{name}/bindings/destination", get(list_to_exchange)),
        ("queues/{vhost}/{name}/bindings", get(list_to_queue)),
    ]
}

#[derive(Deserialize)]
pub(super) struct BindingFields {
    #[serde(default, deserialize_with = "or_default")]
    routing_key: Name,
    #[serde(default, deserialize_with = "table")]
    arguments: Table,
}

impl BindingFields {
    pub(super) fn into_binding(self, source: Name, kind: Kind, destination: Name) -> Binding {
        Binding { source, destination: kind.named(destination), key: self.routing_key, arguments: self.arguments }
    }
}

/// Of a binding's destination.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    #[serde(alias = "q")]
    Queue,
    #[serde(alias = "e")]
    Exchange,
}

impl Kind {
    fn named(self, name: Name) -> Bound {
        match self {
            Self::Queue => Bound::Queue(name),
            Self::Exchange => Bound::Exchange(exchange_in_path(name)),
        }
    }
}

#[derive(Deserialize)]
struct Place {
    vhost: Name,
    source: Name,
    kind: Kind,
    destination: Name,
    #[serde(default)]
    properties: String,
}

impl Place {
    fn joins(&self) -> impl Fn(&Binding) -> bool + Send + use<> {
        let (source, destination) = (exchange_in_path(self.source.clone()), self.kind.named(self.destination.clone()));
        move |binding| binding.source == source && binding.destination == destination
    }

    fn find(&self, engine: &Engine) -> Result<Binding> {
        let mut between = all_in(engine, &self.vhost)?;
        between.retain(self.joins());
        let exact = between.iter().find(|binding| properties_key(binding) == self.properties);
        // Many clients put the routing key, or the properties key, in the path with one escaping too few.
        let loose = || between.iter().find(|it| unescaped_key(it) == self.properties);
        let missing = || Failure::not_found(format!("no binding '{}' between those two", self.properties));
        exact.or_else(loose).cloned().ok_or_else(missing)
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn properties_key(binding: &Binding) -> String {
    with_arguments(escape(&binding.key).replace("%20", "+"), &binding.arguments)
}

fn unescaped_key(binding: &Binding) -> String {
    with_arguments(binding.key.to_string(), &binding.arguments)
}

fn with_arguments(key: String, arguments: &Table) -> String {
    if arguments.is_empty() {
        return if key.is_empty() { "~".into() } else { key };
    }
    // As JSON, arguments are sorted and numbers have no width, so equivalent ones have the same digest.
    let digest = Sha256::digest(table_to_json(arguments).to_string());
    format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&digest[..DIGEST_BYTES]))
}

fn destination(binding: &Binding) -> (&'static str, &Name) {
    match &binding.destination {
        Bound::Queue(name) => ("queue", name),
        Bound::Exchange(name) => ("exchange", name),
    }
}

/// For the audit log and for reports.
pub(super) fn describe(binding: &Binding) -> String {
    let (kind, name) = destination(binding);
    format!("{} to {kind} {name}, with key '{}'", binding.source, binding.key)
}

pub(super) fn definition(host: &str, binding: &Binding) -> Value {
    let (kind, name) = destination(binding);
    json!({
        "vhost": host,
        "source": binding.source,
        "destination": name,
        "destination_type": kind,
        "routing_key": binding.key,
        "arguments": table_to_json(&binding.arguments),
    })
}

fn render(host: &str, binding: &Binding) -> Value {
    let mut item = definition(host, binding);
    item["properties_key"] = properties_key(binding).into();
    item
}

/// With each queue's binding to the default exchange.
fn all_in(engine: &Engine, host: &str) -> std::result::Result<Vec<Binding>, Error> {
    let implied = engine.queues(host)?.into_iter().map(|queue| Binding {
        source: Name::default(),
        destination: Bound::Queue(queue.spec.name.clone()),
        key: queue.spec.name,
        arguments: Table::new(),
    });
    Ok(implied.chain(engine.bindings(host)?).collect())
}

async fn list_where(
    scope: Scope,
    listing: Listing,
    wanted: impl Fn(&Binding) -> bool + Send + 'static,
) -> Result<Response> {
    aside(move || {
        let bindings = scope.gather(|host| {
            let chosen = all_in(&scope.caller.engine, host)?.into_iter().filter(&wanted);
            Ok(chosen.map(|binding| (host.clone(), binding)).collect())
        });
        listing.many(bindings, |(_, binding)| destination(binding).1, |(host, binding)| render(host, binding))
    })
    .await
}

async fn list(scope: Scope, listing: Listing) -> Result<Response> {
    list_where(scope, listing, |_| true).await
}

async fn list_between(scope: Scope, Path(place): Path<Place>, listing: Listing) -> Result<Response> {
    list_where(scope, listing, place.joins()).await
}

async fn list_from_exchange(
    scope: Scope,
    Path((host, name)): Path<(Name, Name)>,
    listing: Listing,
) -> Result<Response> {
    let source = scope.caller.find_exchange(&host, &exchange_in_path(name))?.spec.name;
    list_where(scope, listing, move |binding| binding.source == source).await
}

async fn list_to_exchange(scope: Scope, Path((host, name)): Path<(Name, Name)>, listing: Listing) -> Result<Response> {
    let end = Bound::Exchange(scope.caller.find_exchange(&host, &exchange_in_path(name))?.spec.name);
    list_where(scope, listing, move |binding| binding.destination == end).await
}

async fn list_to_queue(scope: Scope, Path((host, name)): Path<(Name, Name)>, listing: Listing) -> Result<Response> {
    let end = Bound::Queue(scope.caller.engine.queue(&host, &name)?.spec.name);
    list_where(scope, listing, move |binding| binding.destination == end).await
}

async fn show(scope: Scope, Path(place): Path<Place>, listing: Listing) -> Result<Response> {
    aside(move || Ok(listing.one(render(&place.vhost, &place.find(&scope.caller.engine)?)))).await
}

async fn bind(caller: Caller, Path(place): Path<Place>, Payload(fields): Payload<BindingFields>) -> Result<Response> {
    require_host(&caller, &place.vhost)?;
    let binding = fields.into_binding(exchange_in_path(place.source), place.kind, place.destination.clone());
    let location = format!("{}/{}", escape(&place.destination), escape(&properties_key(&binding)));
    let object = describe(&binding);
    change::carry_out(&caller, &place.vhost, Command::Bind(Box::new(binding)), "bind", &object).await?;
    Ok((change::stored(&caller, true).await, [(LOCATION, location)]).into_response())
}

async fn unbind(caller: Caller, Path(place): Path<Place>) -> Result<StatusCode> {
    require_host(&caller, &place.vhost)?;
    let (engine, host) = (caller.engine.clone(), place.vhost.clone());
    let binding = aside(move || place.find(&engine)).await?;
    let object = describe(&binding);
    change::carry_out(&caller, &host, Command::Unbind(Box::new(binding)), "unbind", &object).await?;
    Ok(change::removed(&caller).await)
}
