//! The one check: whether someone has a right to a thing in a virtual host. A rule or a permission may grant it.

use std::fmt;
use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Destination, Error, ErrorKind};

use super::rules::Rules;
use super::{Permission, Right};
use crate::name_pattern::NamePattern;
use crate::queue::SCHEDULE;

/// A rule for just this name decides on temporary queues and topics, whose own names no rule could foresee.
const TEMPORARY: &str = "amq.temp";
/// What RabbitMQ's permissions call the default exchange.
const DEFAULT_EXCHANGE: &str = "amq.default";

#[derive(Clone, Copy)]
pub(super) enum Resource<'a> {
    Queue(&'a str),
    /// It is exclusive, and has a name that nobody can guess.
    TemporaryQueue(&'a str),
    /// Rules go by its topics instead.
    SubscriptionQueue(&'a str),
    /// It holds messages for any destination.
    Schedule,
    Everything,
    Exchange(&'a str),
    /// Rules go by the queues that it leads to instead.
    DefaultExchange,
    Topic(&'a str),
    /// Every topic that fits the pattern.
    Topics(&'a str),
    TemporaryTopic,
    /// Whichever queue a message's routing key may name.
    AnyQueue,
}

impl<'a> Resource<'a> {
    fn name_in_permissions(self) -> &'a str {
        match self {
            Self::Queue(name) | Self::TemporaryQueue(name) | Self::SubscriptionQueue(name) | Self::Exchange(name) => {
                name
            }
            Self::Schedule | Self::Everything => SCHEDULE,
            Self::DefaultExchange | Self::AnyQueue => DEFAULT_EXCHANGE,
            Self::Topic(_) | Self::Topics(_) => Destination::TOPIC_EXCHANGE,
            Self::TemporaryTopic => Destination::TEMP_TOPIC_EXCHANGE,
        }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Topic(name) | Self::Topics(name) => return write!(f, "topic '{name}'"),
            Self::AnyQueue | Self::Everything => return f.write_str("every queue"),
            Self::Queue(_) | Self::TemporaryQueue(_) | Self::SubscriptionQueue(_) | Self::Schedule => "queue",
            Self::Exchange(_) | Self::DefaultExchange | Self::TemporaryTopic => "exchange",
        };
        write!(f, "{kind} '{}'", self.name_in_permissions())
    }
}

/// A [`Permission`], compiled.
pub(super) struct Grant {
    pub(super) permission: Permission,
    /// For each right. As in RabbitMQ, an empty expression grants nothing.
    patterns: [Option<NamePattern>; 3],
}

impl Grant {
    pub(super) fn new(permission: Permission) -> Result<Self, Error> {
        let compile = |key, text: &str| {
            let invalid = |why| Error::new(ErrorKind::InvalidArgument, format!("`{key}` is no valid pattern: {why}"));
            (!text.is_empty()).then(|| NamePattern::new(text).map_err(invalid)).transpose()
        };
        let Permission { configure, read, write, .. } = &permission;
        let patterns = [compile("configure", configure)?, compile("read", read)?, compile("write", write)?];
        Ok(Self { permission, patterns })
    }

    fn covers_all(&self, right: Right) -> bool {
        let Permission { configure, read, write, .. } = &self.permission;
        [configure, read, write][right as usize].trim_start_matches('^').trim_end_matches('$') == ".*"
    }

    fn covers(&self, right: Right, name: &str) -> bool {
        self.patterns[right as usize].as_ref().is_some_and(|pattern| pattern.matches(name))
    }
}

/// What one user may do in one virtual host, as things stood when it was made.
pub(crate) struct Rights {
    pub(crate) user: Name,
    pub(super) host: Name,
    pub(crate) is_administrator: bool,
    /// With none, nothing is refused.
    pub(super) limits: Option<Limits>,
}

#[derive(Default)]
pub(super) struct Limits {
    pub(super) roles: Vec<Name>,
    pub(super) rules: Arc<Rules>,
    pub(super) grant: Option<Arc<Grant>>,
}

impl Rights {
    /// For a connection that is being ended.
    pub(crate) fn withdraw(&mut self) {
        (self.is_administrator, self.limits) = (false, Some(Limits::default()));
    }

    pub(super) fn check(&self, right: Right, resource: Resource<'_>) -> Result<(), Error> {
        if self.limits.as_ref().is_none_or(|it| it.by_permission(right, resource) || it.by_rule(right, resource)) {
            return Ok(());
        }
        let Self { user, host, .. } = self;
        let cause = format!("{right} access to {resource} in vhost '{host}' refused for user '{user}'");
        Err(Error::new(ErrorKind::AccessRefused, cause))
    }
}

impl Limits {
    fn by_permission(&self, right: Right, resource: Resource<'_>) -> bool {
        let Some(grant) = &self.grant else { return false };
        match resource {
            // In RabbitMQ a direct reply has no queue, so there is none to make or to read.
            Resource::TemporaryQueue(name) if name.starts_with(Destination::DIRECT_REPLY_PREFIX) => {
                right != Right::Write || grant.covers(right, name)
            }
            Resource::Schedule | Resource::Everything => grant.covers_all(right),
            _ => grant.covers(right, resource.name_in_permissions()),
        }
    }

    fn by_rule(&self, right: Right, resource: Resource<'_>) -> bool {
        let Self { roles, rules, .. } = self;
        match resource {
            Resource::Queue(name) | Resource::Exchange(name) | Resource::Topic(name) => rules.grant(roles, right, name),
            Resource::Topics(pattern) => rules.grant_all(roles, right, pattern),
            Resource::AnyQueue | Resource::Everything => rules.grant_all(roles, right, "#"),
            Resource::Schedule => {
                rules.verdict_on_just(roles, right, SCHEDULE).unwrap_or_else(|| rules.grant_all(roles, right, "#"))
            }
            Resource::TemporaryQueue(_) | Resource::TemporaryTopic => {
                rules.verdict_on_just(roles, right, TEMPORARY).unwrap_or_else(|| rules.grant_anything(roles))
            }
            Resource::SubscriptionQueue(_) | Resource::DefaultExchange => false,
        }
    }
}
