//! Channels, which are any protocol's sessions, and their consumers.

use axum::extract::Path;
use axum::response::Response;
use axum::routing::get;
use crossdock_engine::access::Duty;
use crossdock_engine::roster::{ChannelView, ConnectionView, ConsumerView};
use serde_json::{Value, json};

use super::figures::merged;
use super::listing::Listing;
use super::scope::Scope;
use super::{Routes, connections, node};
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::tasks::aside;
use crate::http::values::table_to_json;

pub(super) fn routes() -> Routes {
    vec![
        ("channels", get(list)),
        ("channels/{name}", get(show)),
        ("connections/{name}/channels", get(list_of_connection)),
        ("vhosts/{vhost}/channels", get(list)),
        ("consumers", get(list_consumers)),
        ("consumers/{vhost}", get(list_consumers)),
    ]
}

struct Channel<'a> {
    name: String,
    connection: &'a ConnectionView,
    view: &'a ChannelView,
}

fn channels(connections: &[ConnectionView]) -> Vec<Channel<'_>> {
    let pairs = connections.iter().flat_map(|connection| connection.channels.iter().map(move |it| (connection, it)));
    pairs
        .map(|(connection, view)| Channel { name: format!("{} ({})", connection.name, view.number), connection, view })
        .collect()
}

fn consumers<'a>(channels: &'a [Channel<'a>]) -> impl Iterator<Item = (&'a Channel<'a>, &'a ConsumerView)> {
    channels.iter().flat_map(|channel| channel.view.consumers.iter().map(move |consumer| (channel, consumer)))
}

impl Channel<'_> {
    fn identity(&self) -> Value {
        json!({ "name": self.name, "number": self.view.number, "node": node::name(), "user": self.connection.user })
    }

    fn render(&self) -> Value {
        let Self { connection, view, .. } = self;
        let state = json!({
            "vhost": connection.host,
            "state": "running",
            "connection_details": merged(json!({ "name": connection.name }), connections::peer(connection)),
            "consumer_count": view.consumers.len(),
            "messages_unacknowledged": view.unacknowledged,
            "messages_unconfirmed": view.unconfirmed,
            "confirm": view.wants_confirms,
            "prefetch_count": view.consumers.last().and_then(|consumer| consumer.prefetch).unwrap_or(0),
        });
        merged(self.identity(), state)
    }

    fn render_consumer(&self, consumer: &ConsumerView) -> Value {
        let connection = merged(json!({ "connection_name": self.connection.name }), connections::peer(self.connection));
        json!({
            "consumer_tag": consumer.tag,
            "queue": { "name": consumer.queue, "vhost": self.connection.host },
            "channel_details": merged(self.identity(), connection),
            "ack_required": consumer.acknowledges,
            "active": consumer.is_active,
            "activity_status": if consumer.is_active { "up" } else { "waiting" },
            "exclusive": consumer.exclusive,
            "prefetch_count": consumer.prefetch.unwrap_or(0),
            "arguments": table_to_json(&consumer.arguments),
            // Strict clients need it. No consumer times out.
            "consumer_timeout": 0,
        })
    }
}

/// As in RabbitMQ, whoever may see a queue sees who consumes from it.
fn in_scope(scope: &Scope) -> Vec<ConnectionView> {
    scope.caller.engine.connections().into_iter().filter(|connection| scope.includes(&connection.host)).collect()
}

pub(super) fn consumers_of(scope: &Scope, queue: &str) -> Value {
    let connections = in_scope(scope);
    let channels = channels(&connections);
    let theirs = consumers(&channels).filter(|(_, consumer)| consumer.queue == queue);
    theirs.map(|(channel, consumer)| channel.render_consumer(consumer)).collect()
}

fn list_on(connections: &[ConnectionView], listing: &Listing) -> Result<Response> {
    listing.many(channels(connections), |channel| &channel.name, Channel::render)
}

async fn list(scope: Scope, listing: Listing) -> Result<Response> {
    aside(move || list_on(&connections::visible(&scope), &listing)).await
}

async fn list_of_connection(caller: Caller, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    aside(move || list_on(&[connections::find(&caller, &name, Duty::Monitor)?], &listing)).await
}

async fn show(caller: Caller, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    aside(move || {
        let connection = name.rsplit_once(" (").map_or("", |(connection, _)| connection);
        let connection = [connections::find(&caller, connection, Duty::Monitor)?];
        let found = channels(&connection).into_iter().find(|channel| channel.name == name);
        let channel = found.ok_or_else(|| Failure::not_found(format!("no channel '{name}'")))?;
        let mut item = channel.render();
        item["consumer_details"] = channel.view.consumers.iter().map(|it| channel.render_consumer(it)).collect();
        Ok(listing.one(item))
    })
    .await
}

async fn list_consumers(scope: Scope, listing: Listing) -> Result<Response> {
    aside(move || {
        let connections = in_scope(&scope);
        let channels = channels(&connections);
        let consumers = consumers(&channels).collect();
        listing.many(consumers, |(_, consumer)| &consumer.queue, |(channel, it)| channel.render_consumer(it))
    })
    .await
}
