//! Where messages go to or come from, spelled as in RabbitMQ's STOMP: `/queue/orders`, `/topic/prices.*`.
//!
//! As there, `%2F` stands for `/` and nothing else is decoded. Only an exchange's name needs it.
//! ActiveMQ's lists and its `>` are read here too, but only on request: a destination's own text is literal.

use std::fmt;
use std::str::FromStr;

use crossdock_message::{MAX_NAME_BYTES, Name};

/// How many destinations one composite may list.
const MAX_PARTS: usize = 64;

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
    /// `/temp-topic/LABEL`: a topic that only this connection knows by that label.
    TempTopic(Name),
    /// `/reply-queue/NAME`: a caller's queue, which may have gone. The name is never decoded.
    ReplyQueue(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDestination {
    #[error(
        "it must start with /queue/, /topic/, /exchange/, /amq/queue/, /temp-queue/, /temp-topic/ or /reply-queue/"
    )]
    UnknownKind,
    #[error("it has no name")]
    NoName,
    #[error("a name or key in it is over {MAX_NAME_BYTES} bytes")]
    TooLong,
    #[error("it lists more than {MAX_PARTS} destinations")]
    TooManyParts,
}

impl Destination {
    pub const TOPIC_EXCHANGE: &str = "amq.topic";
    /// Not the topic exchange, where a subscriber to `#` would overhear them all.
    pub const TEMP_TOPIC_EXCHANGE: &str = "amq.direct";

    // What comes before the part of a name that nobody can guess.
    pub const TEMP_TOPIC_KEY_PREFIX: &str = "temp-topic-";
    pub const GENERATED_QUEUE_PREFIX: &str = "amq.gen-";
    pub const DIRECT_REPLY_PREFIX: &str = "amq.rabbitmq.reply-to.";

    pub const QUEUE: &str = "/queue/";
    pub const EXISTING_QUEUE: &str = "/amq/queue/";
    pub const TOPIC: &str = "/topic/";
    pub const EXCHANGE: &str = "/exchange/";
    pub const TEMP_QUEUE: &str = "/temp-queue/";
    pub const TEMP_TOPIC: &str = "/temp-topic/";
    pub const REPLY_QUEUE: &str = "/reply-queue/";

    /// Whether it is a name that temporary queues have.
    pub fn is_temporary_queue(name: &str) -> bool {
        name.starts_with(Self::GENERATED_QUEUE_PREFIX) || name.starts_with(Self::DIRECT_REPLY_PREFIX)
    }

    /// Tells a destination from a queue's bare name, where a reply address may be either.
    pub fn has_prefix(text: &str) -> bool {
        prefix_of(text).is_some()
    }

    /// Reads a list with commas, or a single destination. It is never empty, and has no repeats.
    ///
    /// A part without a prefix takes the one before it, which for `/exchange/X/KEY` includes the exchange. After
    /// `/amq/queue/` and `/reply-queue/` it goes on with the name instead, since AMQP's queues may have commas.
    pub fn parse_composite(text: &str) -> Result<Vec<Self>, InvalidDestination> {
        let written = split_parts(text)?;
        let (mut parts, mut prefix) = (Vec::with_capacity(written.len()), Self::QUEUE);
        for part in &written {
            let part = if written.len() > 1 { part.trim_ascii() } else { part };
            let destination = if part.starts_with('/') {
                prefix = lent_prefix(part);
                part.parse()
            } else {
                let name;
                (prefix, name) = strip_scheme(part).unwrap_or((prefix, part));
                [prefix, name].concat().parse()
            }?;
            if !parts.contains(&destination) {
                parts.push(destination);
            }
        }
        Ok(parts)
    }

    /// The engine's spelling of a name that has wildcards. ActiveMQ writes "any further words" as a final `>`.
    pub fn pattern(name: &str) -> Option<Name> {
        match name.strip_suffix('>') {
            Some(start) if start.is_empty() || start.ends_with('.') => Some(format!("{start}#").into()),
            _ => name.split('.').any(|word| matches!(word, "*" | "#")).then(|| name.into()),
        }
    }
}

fn prefix_of(text: &str) -> Option<&'static str> {
    use Destination as D;
    [D::QUEUE, D::EXISTING_QUEUE, D::TOPIC, D::EXCHANGE, D::TEMP_QUEUE, D::TEMP_TOPIC, D::REPLY_QUEUE]
        .into_iter()
        .find(|prefix| text.starts_with(prefix))
}

/// What a part of a composite passes on to the next.
fn lent_prefix(part: &str) -> &str {
    match part.strip_prefix(Destination::EXCHANGE).and_then(|rest| rest.split_once('/')) {
        Some((_, key)) => &part[..part.len() - key.len()],
        None => prefix_of(part).unwrap_or_default(),
    }
}

/// Gives our prefix for ActiveMQ's, and the name.
fn strip_scheme(part: &str) -> Option<(&'static str, &str)> {
    [("queue://", Destination::QUEUE), ("topic://", Destination::TOPIC)]
        .into_iter()
        .find_map(|(scheme, prefix)| Some((prefix, part.strip_prefix(scheme)?)))
}

fn split_parts(text: &str) -> Result<Vec<&str>, InvalidDestination> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (comma, _) in text.match_indices(',') {
        let (part, next) = (&text[start..comma], text[comma + 1..].trim_ascii_start());
        let is_literal =
            matches!(prefix_of(part.trim_ascii_start()), Some(Destination::EXISTING_QUEUE | Destination::REPLY_QUEUE));
        if !is_literal || prefix_of(next).is_some() || strip_scheme(next).is_some() {
            parts.push(part);
            start = comma + 1;
        } else if part.len() > Destination::REPLY_QUEUE.len() + 3 * MAX_NAME_BYTES {
            return Err(InvalidDestination::TooLong);
        }
        if parts.len() == MAX_PARTS {
            return Err(InvalidDestination::TooManyParts);
        }
    }
    parts.push(&text[start..]);
    Ok(parts)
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
        } else if let Some(label) = text.strip_prefix(Self::TEMP_TOPIC) {
            decode_name(label).map(Self::TempTopic)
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
            Self::TempTopic(label) => (Self::TEMP_TOPIC, label),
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
            ("/temp-topic/t", Destination::TempTopic("t".into())),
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
    fn a_part_of_a_composite_takes_the_prefix_before_it() {
        for (text, expected) in [
            ("/queue/ a ", "/queue/ a "),
            ("a,b,a", "/queue/a|/queue/b"),
            ("/queue/a, b,/topic/c,d", "/queue/a|/queue/b|/topic/c|/topic/d"),
            ("/queue/a,topic://b,c,queue://d", "/queue/a|/topic/b|/topic/c|/queue/d"),
            ("/exchange/x,y", "/exchange/x|/exchange/y"),
            ("/exchange/x/a,b", "/exchange/x/a|/exchange/x/b"),
            ("/amq/queue/a, b,/reply-queue/c,d", "/amq/queue/a, b|/reply-queue/c,d"),
        ] {
            let parts = Destination::parse_composite(text).unwrap();
            assert_eq!(parts.iter().map(Destination::to_string).collect::<Vec<_>>().join("|"), expected);
        }
        assert_eq!(Destination::parse_composite("/queue/a,"), Err(InvalidDestination::NoName));
        assert_eq!(Destination::parse_composite("/queue/a,/qeue/b"), Err(InvalidDestination::UnknownKind));
        assert_eq!(Destination::parse_composite(&["q"; 65].join(",")), Err(InvalidDestination::TooManyParts));
    }

    #[test]
    fn only_a_whole_word_is_a_wildcard_and_an_angle_only_at_the_end() {
        for (name, pattern) in [("a.>", "a.#"), (">", "#"), ("*.b", "*.b"), ("a.#.b", "a.#.b")] {
            assert_eq!(Destination::pattern(name).as_deref(), Some(pattern));
        }
        assert_eq!(["a>", "a.>.b", "a*", "a.b"].map(Destination::pattern), [None, None, None, None]);
    }

    #[test]
    fn mistakes_are_told_apart() {
        let parse = |text: &str| text.parse::<Destination>().unwrap_err();
        assert_eq!(parse("/qeue/a"), InvalidDestination::UnknownKind);
        assert_eq!([parse(""), parse("/queue/"), parse("/exchange/")], [InvalidDestination::NoName; 3]);
        assert_eq!(parse(&format!("/exchange/x/{}", "k".repeat(256))), InvalidDestination::TooLong);
    }
}
