//! A queue's `x-` arguments: which are known, what each may be, and when two declarations agree.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crossdock_message::{MAX_NAME_BYTES, Name, Value};
use crossdock_session::{Error, ErrorKind, QueueSpec};

use crate::errors::Subject;

pub(super) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(super) const DEAD_LETTER_ROUTING_KEY: &str = "x-dead-letter-routing-key";
pub(super) const DEAD_LETTER_STRATEGY: &str = "x-dead-letter-strategy";
pub(super) const DELIVERY_LIMIT: &str = "x-delivery-limit";
pub(super) const EXPIRES: &str = "x-expires";
pub(super) const MAX_LENGTH: &str = "x-max-length";
pub(super) const MAX_LENGTH_BYTES: &str = "x-max-length-bytes";
pub(super) const MAX_PRIORITY: &str = "x-max-priority";
pub(super) const MESSAGE_TTL: &str = "x-message-ttl";
pub(super) const OVERFLOW: &str = "x-overflow";
pub(super) const QUEUE_TYPE: &str = "x-queue-type";
pub(super) const SINGLE_ACTIVE_CONSUMER: &str = "x-single-active-consumer";

const KNOWN: &[(&str, Shape)] = &[
    (DEAD_LETTER_EXCHANGE, Shape::Name),
    (DEAD_LETTER_ROUTING_KEY, Shape::Name),
    (DEAD_LETTER_STRATEGY, Shape::Choice(&["at-most-once", "at-least-once"])),
    (DELIVERY_LIMIT, Shape::Integer(i64::MIN, i64::MAX)),
    (EXPIRES, Shape::Integer(1, i64::MAX)),
    (MAX_LENGTH, Shape::Integer(0, i64::MAX)),
    (MAX_LENGTH_BYTES, Shape::Integer(0, i64::MAX)),
    (MAX_PRIORITY, Shape::Integer(0, 255)),
    (MESSAGE_TTL, Shape::Integer(0, i64::MAX)),
    (OVERFLOW, Shape::Choice(&["drop-head", "reject-publish", "reject-publish-dlx"])),
    (QUEUE_TYPE, Shape::Choice(&["classic", "quorum"])),
    (SINGLE_ACTIVE_CONSUMER, Shape::Flag),
];

#[derive(Clone, Copy)]
enum Shape {
    Integer(i64, i64),
    Flag,
    Name,
    Choice(&'static [&'static str]),
}

#[derive(PartialEq)]
enum Argument {
    Integer(i64),
    Flag(bool),
    Text(Name),
}

impl Shape {
    fn read(self, value: &Value) -> Option<Argument> {
        let text = |text: &str| Argument::Text(text.into());
        match self {
            Self::Integer(min, max) => value.as_integer().filter(|n| (min..=max).contains(n)).map(Argument::Integer),
            Self::Flag => value.as_bool().map(Argument::Flag),
            Self::Name => value.as_str().filter(|name| name.len() <= MAX_NAME_BYTES).map(text),
            Self::Choice(choices) => value.as_str().filter(|choice| choices.contains(choice)).map(text),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(i64::MIN, _) => f.write_str("a whole number"),
            Self::Integer(min, i64::MAX) => write!(f, "a whole number of at least {min}"),
            Self::Integer(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Flag => f.write_str("true or false"),
            Self::Name => write!(f, "a name of at most {MAX_NAME_BYTES} bytes"),
            Self::Choice(choices) => write!(f, "one of {}", choices.join(", ")),
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// The known arguments of one declaration, checked and in one form whatever types the client chose.
pub(crate) struct Arguments(BTreeMap<&'static str, Argument>);

impl Arguments {
    pub(crate) fn parse(spec: &QueueSpec, subject: Subject<'_>) -> Result<Self, Error> {
        let arguments = Self(Self::read(spec, subject).collect::<Result<_, _>>()?);
        if arguments.text(DEAD_LETTER_ROUTING_KEY).is_some() && arguments.text(DEAD_LETTER_EXCHANGE).is_none() {
            return Err(subject.invalid_argument(DEAD_LETTER_ROUTING_KEY, format!("it needs {DEAD_LETTER_EXCHANGE}")));
        }
        let unfit =
            [("non-durable", !spec.durable), ("exclusive-owner", spec.exclusive), ("auto-delete", spec.auto_delete)];
        if let Some((property, _)) = unfit.iter().find(|(_, applies)| *applies && arguments.is_quorum()) {
            let cause = format!("invalid property '{property}' for {subject}: a quorum queue is always kept");
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        Ok(arguments)
    }

    /// Never fails: an argument that was unknown when the queue was declared must not lock its messages away.
    pub(crate) fn parse_stored(spec: &QueueSpec, subject: Subject<'_>) -> Self {
        let ignore = |error: &Error| tracing::warn!(cause = ?error.cause(), "ignoring a stored argument");
        Self(Self::read(spec, subject).filter_map(|argument| argument.inspect_err(ignore).ok()).collect())
    }

    fn read(spec: &QueueSpec, subject: Subject<'_>) -> impl Iterator<Item = Result<(&'static str, Argument), Error>> {
        KNOWN.iter().filter_map(move |&(name, shape)| {
            let value = spec.arguments.get(name)?;
            match shape.read(value) {
                Some(Argument::Text(kind)) if name == QUEUE_TYPE && kind == "classic" => None,
                Some(argument) => Some(Ok((name, argument))),
                None => Some(Err(subject.invalid_argument(name, format!("expected {shape}, not {value}")))),
            }
        })
    }

    pub(crate) fn log_unknown(spec: &QueueSpec) {
        let is_unknown = |name: &&Name| KNOWN.iter().all(|(known, _)| known != name);
        let unknown: Vec<_> = spec.arguments.iter().map(|(name, _)| name).filter(is_unknown).collect();
        if !unknown.is_empty() {
            tracing::warn!(queue = ?spec.name, arguments = ?unknown, "ignoring unknown arguments");
        }
    }

    pub(super) fn check_same(&self, received: &Self, subject: Subject<'_>) -> Result<(), Error> {
        KNOWN.iter().try_for_each(|(name, _)| subject.check_same(name, received.0.get(name), self.0.get(name)))
    }

    pub(super) fn is_quorum(&self) -> bool {
        self.text(QUEUE_TYPE).is_some()
    }

    /// A negative number stands for no limit.
    pub(super) fn count(&self, name: &str) -> Option<u64> {
        match self.0.get(name)? {
            Argument::Integer(number) => (*number).try_into().ok(),
            _ => None,
        }
    }

    pub(super) fn duration(&self, name: &str) -> Option<Duration> {
        self.count(name).map(Duration::from_millis)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Argument::Flag(true))
    }

    pub(super) fn text(&self, name: &str) -> Option<&Name> {
        match self.0.get(name)? {
            Argument::Text(text) => Some(text),
            _ => None,
        }
    }
}
