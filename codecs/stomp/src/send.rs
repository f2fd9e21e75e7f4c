//! SEND: makes a message of a frame.
//!
//! A run of sends to one destination allocates nothing but the messages, unless they have a lifetime, a `user-id` or a
//! directive. A SEND to several destinations reaches all of them or none.

use std::sync::Arc;
use std::time::Duration;

use crossdock_message::{Annotations, BodyKind, Directive, MAX_NAME_BYTES, Message, Timestamp, Value};
use crossdock_session::{Command, Destination, QueueSpec, Send, TransactionId};

use crate::fault::{Fault, quote};
use crate::format::{FORMAT, STORED_VERSION, reply_destination};
use crate::frame::{Head, Payload};
use crate::header::{Key, KeySet};
use crate::limits::IDLE_BUFFER_BYTES;
use crate::queues;
use crate::requests::Requests;
use crate::route::Route;
use crate::subscriptions::Subscriptions;
use crate::transactions;

#[derive(Debug, Default)]
pub(crate) struct Producer {
    /// The last `destination` as it was written, if it is sure to mean `targets` again.
    destination: String,
    targets: Vec<Target>,
    properties: Vec<u8>,
}

#[derive(Debug)]
struct Target {
    route: Route,
    mandatory: bool,
    create: Option<Arc<QueueSpec>>,
}

impl Target {
    #[inline(always)]
    fn send(&self, message: Message, transaction: Option<TransactionId>, requests: &mut Requests<'_>) {
        let Self { route, mandatory, create } = self;
        if transaction.is_some() && *mandatory && create.is_none() {
            // Found at the commit, a missing queue would be reported after the rest had taken effect.
            requests.push(Command::InspectQueue { name: route.key.clone(), any_owner: true });
        }
        let (mandatory, create) = (*mandatory, create.clone());
        requests.push(Command::Send(Send { message, mandatory, transaction, create, upload: None }));
    }
}

impl Producer {
    pub(crate) fn send(
        &mut self,
        head: &Head<'_>,
        payload: Payload<'_>,
        transaction: Option<TransactionId>,
        subscriptions: &mut Subscriptions,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        self.choose_targets(head, subscriptions, requests)?;
        let Route { exchange, key } = &self.targets[0].route;
        let mut annotations = Annotations::new(exchange.clone(), key.clone());
        annotate(head, &mut annotations)?;
        self.encode_properties(head, subscriptions, requests)?;
        let mut message = match payload {
            Payload::Whole(body) => Message::new(annotations, FORMAT, &self.properties, body),
            Payload::Collected(body) => Message::from_builder(annotations, FORMAT, &self.properties, body),
        };
        if !head.has(Key::ContentLength) && message.body().is_text() {
            message = message.with_body_kind(BodyKind::Text);
        }

        if let [target] = &self.targets[..] {
            target.send(message, transaction, requests);
            return Ok(());
        }
        for target in &self.targets {
            let mut copy = message.clone();
            let annotations = copy.annotations_mut();
            (annotations.exchange, annotations.routing_key) = (target.route.exchange.clone(), target.route.key.clone());
            target.send(copy, transaction.or(Some(transactions::PRIVATE)), requests);
        }
        if transaction.is_none() {
            requests.push(Command::Commit(transactions::PRIVATE));
        }
        Ok(())
    }

    /// Lets go of what an unusually large frame left behind.
    pub(crate) fn rest(&mut self) {
        self.properties.clear();
        self.properties.shrink_to(IDLE_BUFFER_BYTES);
    }

    fn choose_targets(
        &mut self,
        head: &Head<'_>,
        subscriptions: &mut Subscriptions,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let written = head.raw(Key::Destination).unwrap_or_default();
        if !written.is_empty() && written == self.destination && !queues::is_shaped_by(head) {
            return Ok(());
        }
        self.change_targets(written, head, subscriptions, requests)
    }

    #[inline(never)]
    fn change_targets(
        &mut self,
        written: &str,
        head: &Head<'_>,
        subscriptions: &mut Subscriptions,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let mut reusable = !queues::is_shaped_by(head);
        self.destination.clear();
        let last_created = self.targets.pop().and_then(|target| target.create);
        self.targets.clear();
        for destination in head.destinations()? {
            let route = match Route::of(&destination) {
                Some(route) => route,
                None => {
                    reusable = false;
                    subscriptions.mention_temporary(&destination, head.version, requests)?
                }
            };
            let create = matches!(destination, Destination::Queue(_)).then(|| {
                let spec = queues::named(route.key.clone(), head);
                last_created.clone().filter(|last| **last == spec).unwrap_or_else(|| Arc::new(spec))
            });
            // Not so a reply queue: a caller that has gone is no fault of the replier's.
            let mandatory = matches!(destination, Destination::Queue(_) | Destination::ExistingQueue(_));
            self.targets.push(Target { route, mandatory, create });
        }
        if reusable {
            self.destination.push_str(written);
        }
        Ok(())
    }

    fn encode_properties(
        &mut self,
        head: &Head<'_>,
        subscriptions: &mut Subscriptions,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let out = &mut self.properties;
        out.clear();
        let mut seen = KeySet::default();
        for (key, name, value) in head.headers() {
            match key {
                _ if !seen.insert(key) => {}
                Key::MessageId if !head.has(Key::AmqpMessageId) => {
                    STORED_VERSION.put_header(out, Key::AmqpMessageId.name(), &value);
                }
                _ if key.is_frame_only() => {}
                Key::ReplyTo => {
                    let mut address = head.require(key)?;
                    if address.starts_with(Destination::TEMP_QUEUE) || address.starts_with(Destination::TEMP_TOPIC) {
                        let route = subscriptions.mention_temporary(&head.destination(key)?, head.version, requests)?;
                        address = route.into_reply_address().to_string().into();
                    }
                    STORED_VERSION.put_header(out, &name, &reply_destination(&address));
                }
                _ if name.len() > MAX_NAME_BYTES => {
                    return Err(Fault::TooLong { what: "the header name", text: quote(&*name), limit: MAX_NAME_BYTES });
                }
                _ => STORED_VERSION.put_header(out, &name, &value),
            }
        }
        Ok(())
    }
}

/// In place, and writing only what the frame has: copying a struct just after a narrow write to it stalls the processor.
fn annotate(head: &Head<'_>, annotations: &mut Annotations) -> Result<(), Fault> {
    if let Some(persistent) = head.flag(Key::Persistent) {
        annotations.persistent = persistent;
    }
    if let Some(priority) = head.number(Key::Priority)? {
        annotations.priority = Some(priority.try_into().unwrap_or(u8::MAX));
    }
    if let Some(millis) = head.number(Key::Expiration)? {
        annotations.extras_mut().time_to_live = Some(Duration::from_millis(millis));
    }
    // In JMS, 0 is never. On RabbitMQ the name is free for applications, so other text is theirs.
    if let Ok(Some(millis @ 1..)) = head.number(Key::Expires) {
        annotations.extras_mut().expires_at = Some(Timestamp::from_millis(millis));
    }
    if let Some(user) = head.get(Key::UserId) {
        annotations.extras_mut().claimed_user = Some(user.into());
    }
    if head.has(Key::Directive) {
        apply_directives(head, annotations)?;
    }
    Ok(())
}

fn apply_directives(head: &Head<'_>, annotations: &mut Annotations) -> Result<(), Fault> {
    let mut applied = Vec::new();
    for (_, name, value) in head.headers().filter(|(key, ..)| *key == Key::Directive) {
        if let Some(directive) = Directive::named(name.as_bytes()).filter(|directive| !applied.contains(directive)) {
            applied.push(directive);
            directive.apply(&Value::Untyped(value.into_owned()), annotations)?;
        }
    }
    Ok(())
}
