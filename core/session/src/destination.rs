//! Where messages go to or come from, spelled as in RabbitMQ's STOMP: `/queue/orders`, `/topic/prices.*`.
//!
//! As there, `%2F` stands for `/` and nothing else is decoded. Only an exchange's name needs it.

use std::fmt;
use std::str::FromStr;

use crossdock_message::{MAX_NAME_BYTES, Name};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// `/queue/NAME`, or a bare name: a queue that is made on first use.
    Queue(Name),
    /// `/amq/queue/NAME`: a queue that must exist.
    ExistingQueue(Name),
    /// `/topic/KEY`: a routing key or a pattern on [`Destination::TOPIC_EXCHANGE`].
    Topic(Name),
    /// `/exchange/NAME` or `/exchange/NAME/KEY`.
    Exchange { name: Name, key: Name },
    /// `/temp-queue/LABEL`: a queue of the connection's own. The label means nothing to other connections.
    TempQueue(Name),
    /// `/reply-queue/NAME`: a caller's queue, which may have gone. The name is never decoded.
    ReplyQueue(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDestination {
    #[error("it must start with /queue/, /topic/, /exchange/, /amq/queue/, /temp-queue/ or /reply-queue/")]
    UnknownKind,
    #[error("it has no name")]
    NoName,
    #[error("a name or key in it is over {MAX_NAME_BYTES} bytes")]
    TooLong,
}

impl Destination {
    pub const TOPIC_EXCHANGE: &str = "amq.topic";

    pub const QUEUE: &str = "/queue/";
    pub const EXISTING_QUEUE: &str = "/amq/queue/";
    pub const TOPIC: &str = "/topic/";
    pub const EXCHANGE: &str = "/exchange/";
    pub const TEMP_QUEUE: &str = "/temp-queue/";
    pub const REPLY_QUEUE: &str = "/reply-queue/";

    /// Tells a destination from a queue's bare name, where a reply address may be either.
    pub fn has_prefix(text: &str) -> bool {
        [Self::QUEUE, Self::EXISTING_QUEUE, Self::TOPIC, Self::EXCHANGE, Self::TEMP_QUEUE, Self::REPLY_QUEUE]
            .iter()
            .any(|prefix| text.starts_with(prefix))
    }
}

impl FromStr for Destination {
    type Err = InvalidDestination;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(name) = text.strip_prefix(Self::QUEUE) {
            decode_name(name).map(Self::Queue)
        } else if let Some(key) = text.strip_prefix(Self::TOPIC) {
            decode_name(key).map(Self::Topic)
        } else if let Some(name) = text.strip_prefix(Self::EXISTING_QUEUE) {
            decode_name(name).map(Self::ExistingQueue)
        } else if let Some(label) = text.strip_prefix(Self::TEMP_QUEUE) {
            decode_name(label).map(Self::TempQueue)
        } else if let Some(name) = text.strip_prefix(Self::REPLY_QUEUE) {
            bounded(not_empty(name)?).map(Self::ReplyQueue)
        } else if let Some(rest) = text.strip_prefix(Self::EXCHANGE) {
            let (name, key) = not_empty(rest)?.split_once('/').unwrap_or((rest, ""));
            Ok(Self::Exchange { name: decode(name)?, key: decode(key)? })
        } else if text.starts_with('/') {
            Err(InvalidDestination::UnknownKind)
        } else {
            decode_name(text).map(Self::Queue)
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, name) = match self {
            Self::Queue(name) => (Self::QUEUE, name),
            Self::ExistingQueue(name) => (Self::EXISTING_QUEUE, name),
            Self::Topic(key) => (Self::TOPIC, key),
            Self::TempQueue(label) => (Self::TEMP_QUEUE, label),
            Self::ReplyQueue(name) => (Self::REPLY_QUEUE, name),
            Self::Exchange { name, key } => {
                let separator = if key.is_empty() && !name.is_empty() { "" } else { "/" };
                return write!(f, "{}{}{separator}{key}", Self::EXCHANGE, name.replace('/', "%2F"));
            }
        };
        write!(f, "{prefix}{name}")
    }
}

fn decode_name(text: &str) -> Result<Name, InvalidDestination> {
    decode(not_empty(text)?)
}

fn decode(text: &str) -> Result<Name, InvalidDestination> {
    if text.contains('%') { bounded(&text.replace("%2F", "/")) } else { bounded(text) }
}

fn not_empty(text: &str) -> Result<&str, InvalidDestination> {
    if text.is_empty() { Err(InvalidDestination::NoName) } else { Ok(text) }
}

fn bounded(text: &str) -> Result<Name, InvalidDestination> {
    if text.len() > MAX_NAME_BYTES { Err(InvalidDestination::TooLong) } else { Ok(text.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_reads_back_as_it_is_written() {
        for (text, destination) in [
            ("/queue/50%", Destination::Queue("50%".into())),
            ("/amq/queue/q", Destination::ExistingQueue("q".into())),
            ("/topic/a/b.*", Destination::Topic("a/b.*".into())),
            ("/exchange/x", Destination::Exchange { name: "x".into(), key: "".into() }),
            ("/exchange/a%2Fb/c/d", Destination::Exchange { name: "a/b".into(), key: "c/d".into() }),
            ("/temp-queue/t", Destination::TempQueue("t".into())),
            ("/reply-queue/a%2Fb", Destination::ReplyQueue("a%2Fb".into())),
        ] {
            assert_eq!(destination.to_string(), text);
            assert_eq!(text.parse(), Ok(destination));
        }
    }

    #[test]
    fn a_bare_name_is_a_queue_and_a_slash_may_be_encoded() {
        assert_eq!("a%2Fb".parse(), Ok(Destination::Queue("a/b".into())));
    }

    #[test]
    fn mistakes_are_told_apart() {
        let parse = |text: &str| text.parse::<Destination>().unwrap_err();
        assert_eq!(parse("/qeue/a"), InvalidDestination::UnknownKind);
        assert_eq!([parse(""), parse("/queue/"), parse("/exchange/")], [InvalidDestination::NoName; 3]);
        assert_eq!(parse(&format!("/exchange/x/{}", "k".repeat(256))), InvalidDestination::TooLong);
    }
}
