//! Where messages go to or come from, spelled as over STOMP. A destination has at least one part.

use std::fmt;
use std::str::FromStr;

use crossdock_message::{Annotations, Name};
use crossdock_session::Destination as Part;

use crate::value::checked_name;
use crate::{Error, Result};

/// A queue, a topic, an exchange, or several of them.
///
/// | Text | Means |
/// |---|---|
/// | `/queue/NAME`, or a bare name | A durable queue, which is made on first use |
/// | `/amq/queue/NAME` | A queue that must exist |
/// | `/topic/KEY` | A topic |
/// | `/exchange/NAME/KEY` | An exchange, and a routing or binding key |
/// | `/queue/a,/topic/b` | Each of them |
///
/// A consumer may use `*` for one word of a queue or a topic, and `#` or a final `>` for any number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub(crate) parts: Vec<Part>,
}

impl Destination {
    /// The queue of that name, in which a comma is only a comma.
    pub fn queue(name: &str) -> Self {
        Self::of(Part::Queue(name.into()))
    }

    /// The topic of that name.
    pub fn topic(name: &str) -> Self {
        Self::of(Part::Topic(name.into()))
    }

    /// An exchange, with the key to send or to bind by.
    pub fn exchange(name: &str, key: &str) -> Self {
        Self::of(Part::Exchange { name: name.into(), key: key.into() })
    }

    /// The name of the queue, if this is one queue.
    pub fn queue_name(&self) -> Option<&str> {
        match &self.parts[..] {
            [Part::Queue(name) | Part::ExistingQueue(name) | Part::ReplyQueue(name)] => Some(name),
            _ => None,
        }
    }

    pub(crate) fn of(part: Part) -> Self {
        Self { parts: vec![part] }
    }

    pub(crate) fn sent_to(Annotations { exchange, routing_key, .. }: &Annotations) -> Self {
        match exchange.as_str() {
            "" => Self::queue(routing_key),
            Part::TOPIC_EXCHANGE => Self::topic(routing_key),
            _ => Self::exchange(exchange, routing_key),
        }
    }
}

/// The exchange, which is empty for a queue, and the key.
pub(crate) fn route_of(part: &Part) -> Result<(Name, Name)> {
    let (exchange, key) = match part {
        Part::Queue(name) | Part::ExistingQueue(name) | Part::ReplyQueue(name) => ("", name),
        Part::Topic(key) => (Part::TOPIC_EXCHANGE, key),
        Part::Exchange { name, key } => (name.as_str(), key),
        Part::TempQueue(_) | Part::TempTopic(_) => {
            let cause = "labels mean something only to STOMP; use `Session::temporary_queue` or `temporary_topic`";
            return Err(Error::invalid(format_args!("{part}: {cause}")));
        }
    };
    if exchange.is_empty() && key.is_empty() {
        return Err(Error::invalid("a queue must have a name"));
    }
    Ok((checked_name("an exchange's name", exchange)?, checked_name("a destination's name", key)?))
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause| Error::invalid(format_args!("{text:?} is not a destination: {cause}"));
        let parts = Part::parse_composite(text).map_err(invalid)?;
        parts.iter().try_for_each(|part| route_of(part).map(drop))?;
        Ok(Self { parts })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts.iter().map(Part::to_string).collect::<Vec<_>>().join(","))
    }
}

/// A [`Destination`], or its text.
pub trait IntoDestination {
    /// Fails if it is text that spells no destination.
    fn into_destination(self) -> Result<Destination>;
}

impl IntoDestination for Destination {
    fn into_destination(self) -> Result<Destination> {
        Ok(self)
    }
}

impl IntoDestination for &Destination {
    fn into_destination(self) -> Result<Destination> {
        Ok(self.clone())
    }
}

impl IntoDestination for &str {
    fn into_destination(self) -> Result<Destination> {
        self.parse()
    }
}

impl IntoDestination for String {
    fn into_destination(self) -> Result<Destination> {
        self.parse()
    }
}

impl IntoDestination for &String {
    fn into_destination(self) -> Result<Destination> {
        self.parse()
    }
}
