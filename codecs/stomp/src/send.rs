//! SEND: makes a message of a frame.
//!
//! A run of sends to one destination allocates nothing but the messages, unless they have a lifetime or a `user-id`.

use std::sync::Arc;
use std::time::Duration;

use crossdock_message::{Annotations, Body, BodyKind, MAX_NAME_BYTES, Message, Name, Timestamp};
use crossdock_session::{Command, Destination, QueueSpec, Send, TransactionId};

use crate::fault::{Fault, quote};
use crate::format::{FORMAT, STORED_VERSION, reply_destination};
use crate::frame::{Head, Payload};
use crate::header::{Key, KeySet};
use crate::limits::IDLE_BUFFER_BYTES;
use crate::queues;
use crate::requests::Requests;
use crate::subscriptions::Subscriptions;

#[derive(Debug, Default)]
pub(crate) struct Producer {
    /// The last `destination` as it was written, if it is sure to mean `route` again.
    destination: String,
    route: Route,
    properties: Vec<u8>,
}

#[derive(Debug, Default)]
struct Route {
    exchange: Name,
    key: Name,
    mandatory: bool,
    create: Option<Arc<QueueSpec>>,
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
        self.choose_route(head, subscriptions, requests)?;
        let annotations = annotate(head, &self.route)?;
        self.encode_properties(head, subscriptions, requests)?;
        let mut message = match payload {
            Payload::Whole(body) => Message::new(annotations, FORMAT, &self.properties, body),
            Payload::Collected(body) => Message::from_builder(annotations, FORMAT, &self.properties, body),
        };
        if !head.has(Key::ContentLength) && is_utf8(message.body()) {
            message = message.with_body_kind(BodyKind::Text);
        }

        let Route { key, mandatory, create, .. } = &self.route;
        if transaction.is_some() && *mandatory && create.is_none() {
            // Found at the commit, a missing queue would be reported after the rest had taken effect.
            requests.push(Command::InspectQueue { name: key.clone(), any_owner: true });
        }
        requests.push(Command::Send(Send { message, mandatory: *mandatory, transaction, create: create.clone() }));
        Ok(())
    }

    /// Lets go of what an unusually large frame left behind.
    pub(crate) fn rest(&mut self) {
        self.properties.clear();
        self.properties.shrink_to(IDLE_BUFFER_BYTES);
    }

    fn choose_route(
        &mut self,
        head: &Head<'_>,
        subscriptions: &mut Subscriptions,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let written = head.raw(Key::Destination).unwrap_or_default();
        let mut reusable = !queues::is_shaped_by(head);
        if reusable && !written.is_empty() && written == self.destination {
            return Ok(());
        }
        self.route = match head.destination(Key::Destination)? {
            Destination::Queue(name) => {
                let spec = queues::named(name.clone(), head);
                let create = self.route.create.take().filter(|last| **last == spec).or_else(|| Some(Arc::new(spec)));
                Route { key: name, mandatory: true, create, ..Route::default() }
            }
            Destination::ExistingQueue(key) => Route { key, mandatory: true, ..Route::default() },
            // A caller that has gone is no fault of the replier's.
            Destination::ReplyQueue(key) => Route { key, ..Route::default() },
            Destination::TempQueue(label) => {
                reusable = false;
                Route { key: subscriptions.temp_queue(&label, head.version, requests)?, ..Route::default() }
            }
            Destination::Topic(key) => Route { exchange: Destination::TOPIC_EXCHANGE.into(), key, ..Route::default() },
            Destination::Exchange { name, key } => Route { exchange: name, key, ..Route::default() },
        };
        self.destination.clear();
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
                    if address.starts_with(Destination::TEMP_QUEUE)
                        && let Destination::TempQueue(label) = head.destination(key)?
                    {
                        address = subscriptions.temp_queue(&label, head.version, requests)?.to_string().into();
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

fn annotate(head: &Head<'_>, route: &Route) -> Result<Annotations, Fault> {
    let mut annotations = Annotations::new(route.exchange.clone(), route.key.clone());
    annotations.persistent = head.flag(Key::Persistent).unwrap_or(false);
    annotations.priority = head.number(Key::Priority)?.map(|priority| priority.try_into().unwrap_or(u8::MAX));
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
    Ok(annotations)
}

/// A character may straddle the body's pieces.
fn is_utf8(body: Body<'_>) -> bool {
    let mut straddling = Vec::new();
    for mut slice in body.slices() {
        while !straddling.is_empty()
            && let Some(byte) = slice.split_off_first()
        {
            straddling.push(*byte);
            match str::from_utf8(&straddling) {
                Ok(_) => straddling.clear(),
                Err(error) if error.error_len().is_some() => return false,
                Err(_) => {}
            }
        }
        match str::from_utf8(slice) {
            Ok(_) => {}
            Err(error) if error.error_len().is_some() => return false,
            Err(error) => straddling.extend_from_slice(&slice[error.valid_up_to()..]),
        }
    }
    straddling.is_empty()
}
