//! Makes queues and bindings on RabbitMQ 4, where attaching a link makes nothing.
//!
//! Requests go to its `/management` node one at a time, before the bridge's own link is attached. A queue that is there
//! is left as it is.

use crossdock_session::Destination;
use fe2o3_amqp_types::definitions::{Fields, Role, SenderSettleMode};
use fe2o3_amqp_types::messaging::{AmqpValue, MessageId, Properties, Source, Target};
use fe2o3_amqp_types::performatives::Detach;
use fe2o3_amqp_types::primitives::{OrderedMap, Value};

use super::connection::{Connection, Event, blameless, link, unique_name};
use super::dialect::{Dialect, queue_address};
use super::wire::encode;
use super::{inbound, outage};
use crate::Failure;

const MAX_REPLY_BYTES: usize = 1 << 20;
const NODE: &str = "/management";
const REQUESTS: u32 = 1;
const REPLIES: u32 = 2;
/// A queue takes the most: to look for it, to make it and to bind it.
const MAX_REQUESTS: u32 = 3;

/// Makes a `/queue/` that is missing. Other brokers do that by themselves, if they are set to.
pub(super) async fn provide(connection: &mut Connection, destination: &Destination) -> Result<(), Failure> {
    let (Dialect::RabbitMq, Destination::Queue(name)) = (connection.dialect, destination) else { return Ok(()) };
    let mut management = Management::attach(connection).await?;
    management.provide_queue(name, true).await?;
    management.detach().await
}

/// Binds a queue to an exchange, and gives its address. Without a name, it lasts as long as the connection.
pub(super) async fn subscribe(
    connection: &mut Connection,
    exchange: &str,
    key: &str,
    durable_name: Option<String>,
) -> Result<String, Failure> {
    let is_durable = durable_name.is_some();
    let queue = durable_name.unwrap_or_else(unique_name);
    let mut management = Management::attach(connection).await?;
    management.provide_queue(&queue, is_durable).await?;
    let binding = map([
        ("source", exchange.into()),
        ("destination_queue", queue.as_str().into()),
        ("binding_key", key.into()),
        ("arguments", map([])),
    ]);
    management.request("POST", "/bindings", binding, &["204"]).await?;
    management.detach().await?;
    Ok(queue_address(&queue))
}

struct Management<'a>(&'a mut Connection);

impl<'a> Management<'a> {
    async fn attach(connection: &'a mut Connection) -> Result<Self, Failure> {
        let half = |handle, role| {
            let (source, target) = (Source::builder().address(NODE).build(), Target::builder().address(NODE).build());
            let mut attach = link("management".into(), handle, role, source, target);
            attach.snd_settle_mode = SenderSettleMode::Settled;
            attach.properties = Some(Fields::from_iter([("paired".into(), true.into())]));
            attach
        };
        let replies = connection.attach(half(REPLIES, Role::Receiver)).await?;
        connection.put(&connection.flow(REPLIES, replies.initial_delivery_count.unwrap_or(0), MAX_REQUESTS));
        connection.attach(half(REQUESTS, Role::Sender)).await?;
        let mut management = Self(connection);
        while !matches!(management.event().await?, Event::Flow(flow) if flow.link_credit >= Some(MAX_REQUESTS)) {}
        Ok(management)
    }

    async fn provide_queue(&mut self, name: &str, is_durable: bool) -> Result<(), Failure> {
        let path = queue_address(name);
        if self.request("GET", &path, Value::Null, &["200", "404"]).await? == "404" {
            let queue = map([("durable", is_durable.into()), ("exclusive", (!is_durable).into())]);
            // A conflict means that another client has just made it.
            self.request("PUT", &path, queue, &["200", "201", "409"]).await?;
        }
        Ok(())
    }

    /// Gives the reply's status, which is one of `expected`.
    async fn request(&mut self, method: &str, path: &str, body: Value, expected: &[&str]) -> Result<String, Failure> {
        let properties = Properties {
            message_id: Some(MessageId::String(method.into())),
            to: Some(path.into()),
            subject: Some(method.into()),
            reply_to: Some("$me".into()),
            ..Properties::default()
        };
        let mut request =
            self.0.delivery(REQUESTS, [encode(&properties), encode(&AmqpValue(body))].concat().into(), true);
        while !self.0.transfer(&mut request) {
            self.event().await?;
        }
        let mut payload = Vec::new();
        loop {
            if let Event::Transfer(transfer, part) = self.event().await? {
                if payload.len() + part.len() > MAX_REPLY_BYTES {
                    return Err(outage(format!(
                        "the broker answered {method} {path} with over {MAX_REPLY_BYTES} bytes"
                    )));
                }
                payload.extend_from_slice(&part);
                if !transfer.more {
                    break;
                }
            }
        }
        let reply = inbound::parcel(&payload.into(), Dialect::RabbitMq);
        let status = reply.message_type.unwrap_or_default();
        if !expected.contains(&status.as_str()) {
            let cause = String::from_utf8_lossy(&reply.body);
            return Err(outage(format!("the broker answered {method} {path} with {status:?}: {cause:?}")));
        }
        Ok(status)
    }

    async fn detach(mut self) -> Result<(), Failure> {
        for handle in [REQUESTS, REPLIES] {
            self.0.put(&Detach { handle: handle.into(), closed: true, error: None });
            while !matches!(self.event().await?, Event::Detach) {}
        }
        Ok(())
    }

    async fn event(&mut self) -> Result<Event, Failure> {
        self.0.event().await.map_err(blameless)
    }
}

fn map<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(OrderedMap::from_iter(entries.map(|(key, value)| (key.into(), value))))
}
