//! A queue's `x-` arguments: what each may be, how two sets merge, and when two declarations agree.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crossdock_message::{MAX_NAME_BYTES, Name, Table, Value};
use crossdock_session::argument::*;
use crossdock_session::{Error, ErrorKind, QueueSpec};

use super::Governed;
use crate::errors::Subject;
use crate::parts::PART_OF;

const ANY_COUNT: Shape = Shape::Integer(0, i64::MAX);

const SHAPES: [(&str, Shape); OF_QUEUES.len()] = [
    (CLUSTERED, Shape::Flag),
    (DEAD_LETTER_EXCHANGE, Shape::Name),
    (DEAD_LETTER_QUEUE, Shape::QueueName),
    (DEAD_LETTER_ROUTING_KEY, Shape::Name),
    (DEAD_LETTER_STRATEGY, Shape::Choice(&["at-most-once", "at-least-once"])),
    (DELAYED_RETRY_MAX, ANY_COUNT),
    (DELAYED_RETRY_MIN, ANY_COUNT),
    (DELAYED_RETRY_TYPE, Shape::Choice(&["disabled", "all", "failed", "returned"])),
    (DELIVERY_LIMIT, Shape::Integer(i64::MIN, i64::MAX)),
    (DUPLICATE_WINDOW, Shape::Integer(0, 1_000_000)),
    (EXPIRES, Shape::Integer(1, i64::MAX)),
    (EXPIRY_QUEUE, Shape::QueueName),
    (MAX_DELIVERY_ATTEMPTS, Shape::Attempts),
    (MAX_LENGTH, ANY_COUNT),
    (MAX_LENGTH_BYTES, ANY_COUNT),
    (MAX_PRIORITY, Shape::Integer(0, 255)),
    (MAX_REDELIVERY_DELAY, ANY_COUNT),
    (MESSAGE_TTL, ANY_COUNT),
    (
        OVERFLOW,
        Shape::Choice(&["drop-head", "drop-oldest", "reject-publish", "reject", "reject-publish-dlx", "block", "page"]),
    ),
    (QUEUE_TYPE, Shape::Choice(&["classic", "quorum"])),
    (REDELIVERY_DELAY, ANY_COUNT),
    (REDELIVERY_JITTER, Shape::Number(0.0, 1.0)),
    (REDELIVERY_MULTIPLIER, Shape::Number(1.0, 1000.0)),
    (SINGLE_ACTIVE_CONSUMER, Shape::Flag),
];

/// Two ways of saying one thing, which cannot be given together. Either sets aside a default for the other.
const RIVALS: [[&str; 2]; 3] = [
    [DEAD_LETTER_EXCHANGE, DEAD_LETTER_QUEUE],
    [DELIVERY_LIMIT, MAX_DELIVERY_ATTEMPTS],
    [DELAYED_RETRY_MIN, REDELIVERY_DELAY],
];

/// The first is meaningless without the second.
const NEEDS: [[&str; 2]; 3] = [
    [DEAD_LETTER_ROUTING_KEY, DEAD_LETTER_EXCHANGE],
    [DELAYED_RETRY_MAX, DELAYED_RETRY_MIN],
    [DELAYED_RETRY_TYPE, DELAYED_RETRY_MIN],
];

/// Where a queue and its policy both give one of these, the lower counts.
const LIMITS: [&str; 4] = [EXPIRES, MAX_LENGTH, MAX_LENGTH_BYTES, MESSAGE_TTL];

#[derive(Clone, Copy)]
enum Shape {
    Integer(i64, i64),
    Attempts,
    Number(f64, f64),
    Flag,
    Name,
    QueueName,
    Choice(&'static [&'static str]),
}

#[derive(Clone, Debug, PartialEq)]
enum Argument {
    Integer(i64),
    Number(f64),
    Flag(bool),
    Text(Name),
}

impl Shape {
    fn read(self, value: &Value) -> Option<Argument> {
        let name = value.as_str().filter(|name| name.len() <= MAX_NAME_BYTES);
        let text = |text: &str| Argument::Text(text.into());
        match self {
            Self::Integer(min, max) => value.as_integer().filter(|n| (min..=max).contains(n)).map(Argument::Integer),
            Self::Attempts => value.as_integer().filter(|n| *n > 0 || *n == -1).map(Argument::Integer),
            Self::Number(min, max) => value.as_float().filter(|n| (min..=max).contains(n)).map(Argument::Number),
            Self::Flag => value.as_bool().map(Argument::Flag),
            Self::Name => name.map(text),
            Self::QueueName => name.filter(|name| !name.is_empty() && !name.starts_with("amq.")).map(text),
            Self::Choice(choices) => name.filter(|choice| choices.contains(choice)).map(text),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(i64::MIN, _) => f.write_str("a whole number"),
            Self::Integer(min, i64::MAX) => write!(f, "a whole number of at least {min}"),
            Self::Integer(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Attempts => f.write_str("a whole number of at least 1, or -1 for no limit"),
            Self::Number(min, max) => write!(f, "a number from {min} to {max}"),
            Self::Flag => f.write_str("true or false"),
            Self::Name => write!(f, "a name of at most {MAX_NAME_BYTES} bytes"),
            Self::QueueName => write!(f, "a queue's name, of 1 to {MAX_NAME_BYTES} bytes and not starting with amq."),
            Self::Choice(choices) => write!(f, "one of {}", choices.join(", ")),
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidArgument {
    pub name: &'static str,
    pub problem: String,
}

/// The known arguments of a declaration or a rule, checked and in one form whatever types they came in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments(BTreeMap<&'static str, Argument>);

impl Arguments {
    pub(crate) fn parse(spec: &QueueSpec, subject: Subject<'_>) -> Result<Self, Error> {
        let invalid = |error: InvalidArgument| subject.invalid_argument(error.name, error.problem);
        let arguments = Self::read_all(&spec.arguments).map_err(invalid)?;
        arguments.check_needs([&arguments].into_iter()).map_err(invalid)?;
        let unfit =
            [("non-durable", !spec.durable), ("exclusive-owner", spec.exclusive), ("auto-delete", spec.auto_delete)];
        if let Some((property, _)) = unfit.iter().find(|(_, applies)| *applies && arguments.is_quorum()) {
            let cause = format!("invalid property '{property}' for {subject}: a quorum queue is always kept");
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        Ok(arguments)
    }

    /// Never fails: an argument that was unknown when the queue was declared must not lock its messages away.
    pub(crate) fn parse_stored(spec: &QueueSpec) -> Self {
        let ignore = |error: &InvalidArgument| tracing::warn!(queue = ?spec.name, ?error, "ignoring a stored argument");
        Self(Self::read(&spec.arguments).filter_map(|argument| argument.inspect_err(ignore).ok()).collect())
    }

    pub(super) fn read_all(table: &Table) -> Result<Self, InvalidArgument> {
        let arguments = Self(Self::read(table).collect::<Result<_, _>>()?);
        match RIVALS.into_iter().find(|rivals| rivals.iter().all(|name| arguments.0.contains_key(name))) {
            Some([other, name]) => {
                Err(InvalidArgument { name, problem: format!("it cannot be given together with {other}") })
            }
            None => Ok(arguments),
        }
    }

    /// Fails if one of these needs another that none of `sources` gives.
    pub(super) fn check_needs<'a>(
        &self,
        sources: impl Iterator<Item = &'a Self> + Clone,
    ) -> Result<(), InvalidArgument> {
        let is_disabled = |name: &str| name == DELAYED_RETRY_TYPE && self.text(name).is_some_and(|it| it == "disabled");
        let is_unmet = |[name, needed]: &[&str; 2]| {
            self.0.contains_key(name) && !is_disabled(name) && !sources.clone().any(|it| it.0.contains_key(needed))
        };
        NEEDS
            .into_iter()
            .find(is_unmet)
            .map_or(Ok(()), |[name, needed]| Err(InvalidArgument { name, problem: format!("it needs {needed}") }))
    }

    fn read(table: &Table) -> impl Iterator<Item = Result<(&'static str, Argument), InvalidArgument>> {
        SHAPES.into_iter().filter_map(|(name, shape)| {
            let value = table.get(name)?;
            match shape.read(value) {
                Some(Argument::Text(kind)) if name == QUEUE_TYPE && kind == "classic" => None,
                Some(argument) => Some(Ok((name, argument))),
                None => Some(Err(InvalidArgument { name, problem: format!("expected {shape}, not {value}") })),
            }
        })
    }

    pub(crate) fn log_unknown(spec: &QueueSpec) {
        let names = spec.arguments.iter().map(|(name, _)| name.as_str());
        let unknown: Vec<_> = names.filter(|name| !OF_QUEUES.contains(name) && *name != PART_OF).collect();
        if !unknown.is_empty() {
            tracing::warn!(queue = ?spec.name, arguments = ?unknown, "ignoring unknown arguments");
        }
    }

    pub(crate) fn check_same(&self, received: &Self, subject: Subject<'_>) -> Result<(), Error> {
        OF_QUEUES.iter().try_for_each(|name| subject.check_same(name, received.0.get(name), self.0.get(name)))
    }

    /// These arguments, and those of `defaults` that they leave open.
    pub(super) fn over(&self, mut defaults: Self) -> Self {
        let rivals = RIVALS.into_iter().flat_map(|[a, b]| [[a, b], [b, a]]);
        // As in RabbitMQ, a dead-letter exchange takes expired messages too: waiting queues depend on that.
        let covered = [
            [DEAD_LETTER_EXCHANGE, EXPIRY_QUEUE],
            [DEAD_LETTER_EXCHANGE, DEAD_LETTER_ROUTING_KEY],
            [REDELIVERY_DELAY, DELAYED_RETRY_TYPE],
        ];
        for [_, displaced] in rivals.chain(covered).filter(|[given, _]| self.0.contains_key(given)) {
            defaults.0.remove(displaced);
        }
        defaults.0.extend(self.0.clone());
        defaults
    }

    /// RabbitMQ's precedence: the lower of two limits, and otherwise these.
    pub(super) fn under_policy(&self, policy: &Self) -> Self {
        let mut merged = self.over(policy.clone());
        if let Some(key) = policy.0.get(DEAD_LETTER_ROUTING_KEY) {
            merged.0.entry(DEAD_LETTER_ROUTING_KEY).or_insert_with(|| key.clone());
        }
        let mut lowered: Vec<_> =
            LIMITS.into_iter().filter(|name| is_lower(policy.count(name), self.count(name))).collect();
        if is_lower(policy.max_attempts(), self.max_attempts()) {
            lowered.extend([DELIVERY_LIMIT, MAX_DELIVERY_ATTEMPTS]);
        }
        merged.0.retain(|name, _| !lowered.contains(name));
        merged.0.extend(policy.0.clone().into_iter().filter(|(name, _)| lowered.contains(name)));
        merged
    }

    /// RabbitMQ's limit counts redeliveries, so there is one more attempt than that.
    pub(super) fn max_attempts(&self) -> Option<u64> {
        self.count(DELIVERY_LIMIT).map(|limit| limit + 1).or(self.count(MAX_DELIVERY_ATTEMPTS))
    }

    /// Whether these arguments send what they give up to the queue of this name.
    pub(super) fn sends_to(&self, queue: &str) -> bool {
        let names_it = |name| self.text(name).is_some_and(|place| place == queue);
        names_it(DEAD_LETTER_QUEUE) || names_it(EXPIRY_QUEUE)
    }

    /// A rule for all queues must not make the last stop lose messages, or pass them on to itself.
    pub(super) fn remove_ways_out(&mut self) {
        for name in
            [DEAD_LETTER_QUEUE, EXPIRY_QUEUE, MAX_DELIVERY_ATTEMPTS, DELIVERY_LIMIT, MESSAGE_TTL, EXPIRES, OVERFLOW]
        {
            self.0.remove(name);
        }
    }

    pub(super) fn is_quorum(&self) -> bool {
        self.text(QUEUE_TYPE).is_some()
    }

    pub(crate) fn kind(&self) -> Governed {
        if self.is_quorum() { Governed::QuorumQueue } else { Governed::ClassicQueue }
    }

    pub(super) fn limits_length(&self) -> bool {
        self.0.contains_key(MAX_LENGTH) || self.0.contains_key(MAX_LENGTH_BYTES)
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

    pub(super) fn number(&self, name: &str) -> Option<f64> {
        match self.0.get(name)? {
            Argument::Number(number) => Some(*number),
            _ => None,
        }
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

/// `None` is no limit.
fn is_lower(limit: Option<u64>, other: Option<u64>) -> bool {
    limit.unwrap_or(u64::MAX) < other.unwrap_or(u64::MAX)
}
