//! A message's properties. Scheduling, groups and duplicate ids are properties too, under the names that every
//! protocol uses for them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crossdock_message::{self as wire, Properties};
use crossdock_session::Destination as Part;

use super::Message;
use crate::value::{map_of, system_time};
use crate::{Destination, Value};

const GROUP: &str = "JMSXGroupID";

impl Message {
    fn decoded(&self) -> &Properties {
        self.properties
            .get_or_init(|| Box::new(self.received.as_ref().map(wire::Message::properties).unwrap_or_default()))
    }

    fn edit(mut self, change: impl FnOnce(&mut Properties)) -> Self {
        self.decoded();
        change(self.properties.get_mut().expect("they have just been decoded"));
        self
    }

    /// Sets a property of the application's own, which selectors can test.
    #[must_use]
    pub fn with_property(self, name: &str, value: impl Into<Value>) -> Self {
        self.edit(|properties| properties.headers.set(name, value.into().into_wire()))
    }

    /// Removes a property, as before passing a received message on.
    #[must_use]
    pub fn without_property(self, name: &str) -> Self {
        self.edit(|properties| properties.headers.remove(name))
    }

    /// The property of that name.
    pub fn property(&self, name: &str) -> Option<Value> {
        self.decoded().headers.get(name).map(Value::from_wire)
    }

    /// All the properties that have no method of their own.
    pub fn properties(&self) -> BTreeMap<String, Value> {
        map_of(&self.decoded().headers)
    }

    /// Gives the message an id of the application's choosing.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        self.edit(|properties| properties.message_id = Some(wire::Value::String(id.into())))
    }

    /// The id that the producer gave, or else the broker's own, which is the same on every redelivery.
    pub fn id(&self) -> Option<String> {
        let given = self.decoded().message_id.as_ref().and_then(text_of).map(str::to_owned);
        given.or_else(|| self.broker_id())
    }

    /// Ties the message to another.
    #[must_use]
    pub fn with_correlation_id(self, id: impl Into<String>) -> Self {
        self.edit(|properties| properties.correlation_id = Some(wire::Value::String(id.into())))
    }

    /// See [`Message::with_correlation_id`].
    pub fn correlation_id(&self) -> Option<&str> {
        text_of(self.decoded().correlation_id.as_ref()?)
    }

    /// Says where a reply should go.
    #[must_use]
    pub fn with_reply_to(self, destination: &Destination) -> Self {
        // A bare name is what a replier over AMQP can publish to.
        let address = match &destination.parts[..] {
            [Part::ReplyQueue(name)] if !Part::has_prefix(name) => name.to_string(),
            _ => destination.to_string(),
        };
        self.edit(|properties| properties.reply_to = Some(address))
    }

    /// Where a reply should go, if the message names a valid destination.
    pub fn reply_to(&self) -> Option<Destination> {
        match self.decoded().reply_to.as_deref()? {
            "" => None,
            address if Part::has_prefix(address) => address.parse().ok(),
            queue => Some(Destination::of(Part::ReplyQueue(queue.into()))),
        }
    }

    /// The application's name for this kind of message: JMS's `JMSType`.
    #[must_use]
    pub fn with_type(self, name: impl Into<String>) -> Self {
        self.edit(|properties| properties.message_type = Some(name.into()))
    }

    /// See [`Message::with_type`].
    pub fn message_type(&self) -> Option<&str> {
        self.decoded().message_type.as_deref()
    }

    /// The MIME type of the body.
    #[must_use]
    pub fn with_content_type(self, content_type: impl Into<String>) -> Self {
        self.edit(|properties| properties.content_type = Some(content_type.into()))
    }

    /// See [`Message::with_content_type`].
    pub fn content_type(&self) -> Option<&str> {
        self.decoded().content_type.as_deref()
    }

    /// Says when the message was made.
    #[must_use]
    pub fn with_timestamp(self, time: SystemTime) -> Self {
        self.edit(|properties| properties.timestamp = Some(time.into()))
    }

    /// The time that the producer gave, or else when the broker took the message.
    pub fn timestamp(&self) -> Option<SystemTime> {
        system_time(self.decoded().timestamp.or_else(|| Some(self.received.as_ref()?.annotations().received_at))?)
    }

    /// Holds the message back for this long.
    #[must_use]
    pub fn with_delay(self, delay: Duration) -> Self {
        self.with_property("AMQ_SCHEDULED_DELAY", millis(delay))
    }

    /// Holds the message back until then.
    #[must_use]
    pub fn with_delivery_time(self, time: SystemTime) -> Self {
        self.with_property("AMQ_SCHEDULED_TIME", time)
    }

    /// Delivers the message `repeats` more times, `period` apart.
    #[must_use]
    pub fn with_repeats(self, repeats: u32, period: Duration) -> Self {
        self.with_property("AMQ_SCHEDULED_REPEAT", repeats).with_property("AMQ_SCHEDULED_PERIOD", millis(period))
    }

    /// Delivers the message at each time that a cron expression names, in UTC.
    #[must_use]
    pub fn with_cron(self, expression: &str) -> Self {
        self.with_property("AMQ_SCHEDULED_CRON", expression)
    }

    /// A queue delivers the messages of one group in order, to one consumer at a time.
    #[must_use]
    pub fn with_group(self, group: &str) -> Self {
        self.with_property(GROUP, group)
    }

    /// Lets the group's next message go to another consumer.
    #[must_use]
    pub fn ending_group(self) -> Self {
        self.with_property("JMSXGroupSeq", -1)
    }

    /// See [`Message::with_group`].
    pub fn group(&self) -> Option<&str> {
        let headers = &self.decoded().headers;
        text_of(headers.get(GROUP).or_else(|| headers.get("_AMQ_GROUP_ID"))?)
    }

    /// A queue that has lately taken a message with this id leaves this one out.
    ///
    /// The client's own resends need none. It is for those of the application, as after its own restart.
    #[must_use]
    pub fn with_duplicate_id(self, id: &str) -> Self {
        self.with_property("_AMQ_DUPL_ID", id)
    }

    /// Gives the correlation id of `request`, or else its id, exactly as it came.
    pub(crate) fn answering(self, request: &Self) -> Self {
        let Properties { correlation_id, message_id, .. } = request.decoded();
        let id =
            correlation_id.clone().or_else(|| message_id.clone()).or_else(|| request.id().map(wire::Value::String));
        self.edit(|properties| properties.correlation_id = id)
    }
}

fn text_of(value: &wire::Value) -> Option<&str> {
    match value {
        wire::Value::Bytes(bytes) => str::from_utf8(bytes).ok(),
        other => other.as_str(),
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
