//! RabbitMQ's policies: arguments that an operator gives to the queues and exchanges whose names fit a pattern.
//!
//! At most one applies to each. They are never merged.

use std::cmp::Reverse;

use crossdock_message::{MAX_NAME_BYTES, Name, Table};
use crossdock_session::argument::{MAX_PRIORITY, OF_QUEUES, QUEUE_TYPE, SINGLE_ACTIVE_CONSUMER};
use crossdock_session::{Error, ErrorKind};

use super::Arguments;
use crate::admin::Policy;
use crate::errors::check_name_length;
use crate::name_pattern::NamePattern;
use crate::routing::ALTERNATE;
use crate::store::ObjectId;

/// A queue cannot change these once it has messages or consumers. RabbitMQ's policies do not have them either.
const FIXED: [&str; 3] = [MAX_PRIORITY, QUEUE_TYPE, SINGLE_ACTIVE_CONSUMER];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Governed {
    ClassicQueue,
    QuorumQueue,
    Exchange,
}

/// A policy that has been checked.
pub(crate) struct Decree {
    pub(crate) policy: Policy,
    /// The keys that mean something, spelled as in a declaration.
    pub(crate) as_declared: Table,
    pub(crate) ignored_keys: Vec<Name>,
    pub(crate) alternate: Option<Name>,
    pub(super) arguments: Arguments,
    governs: &'static [Governed],
    pattern: NamePattern,
}

impl Decree {
    pub(crate) fn new(mut policy: Policy) -> Result<Self, Error> {
        check_name_length("policy name", &policy.name)?;
        if policy.name.is_empty() {
            return Err(Error::new(ErrorKind::InvalidArgument, "a policy needs a name"));
        } else if policy.apply_to.is_empty() {
            policy.apply_to = "all".into();
        }
        let invalid = |key: &str, problem: &str| {
            let cause = format!("invalid '{key}' for policy '{}' in vhost '{}': {problem}", policy.name, policy.host);
            Error::new(ErrorKind::InvalidArgument, cause)
        };
        let governs = governed_by(&policy.apply_to)
            .ok_or_else(|| invalid("apply-to", "expected all, queues, classic_queues, quorum_queues or exchanges"))?;
        let pattern = NamePattern::new(&policy.pattern).map_err(|problem| invalid("pattern", &problem))?;

        let (mut as_declared, mut ignored_keys) = (Table::new(), Vec::new());
        for (key, value) in policy.definition.iter() {
            match argument_for(key, governs) {
                Some(name) => as_declared.push(name, value.clone()),
                None => ignored_keys.push(key.clone()),
            }
        }
        let arguments = Arguments::read_all(&as_declared)
            .map_err(|error| invalid(error.name.trim_start_matches("x-"), &error.problem))?;
        let alternate = as_declared.get(ALTERNATE).map(|value| {
            let name = value.as_str().filter(|name| name.len() <= MAX_NAME_BYTES);
            name.map(Name::from).ok_or_else(|| invalid(ALTERNATE, &format!("expected a name, not {value}")))
        });
        let alternate = alternate.transpose()?;
        Ok(Self { policy, as_declared, ignored_keys, alternate, arguments, governs, pattern })
    }

    pub(crate) fn fits(&self, kind: Governed, name: &str) -> bool {
        self.governs.contains(&kind) && self.pattern.matches(name)
    }

    fn rank(&self) -> (Reverse<i64>, &Name) {
        (Reverse(self.policy.priority), &self.policy.name)
    }
}

fn governed_by(apply_to: &str) -> Option<&'static [Governed]> {
    use Governed::*;
    Some(match apply_to {
        "all" => &[ClassicQueue, QuorumQueue, Exchange],
        "queues" => &[ClassicQueue, QuorumQueue],
        "classic_queues" => &[ClassicQueue],
        "quorum_queues" => &[QuorumQueue],
        "exchanges" => &[Exchange],
        _ => return None,
    })
}

fn argument_for(key: &str, governs: &[Governed]) -> Option<&'static str> {
    if key == ALTERNATE {
        return governs.contains(&Governed::Exchange).then_some(ALTERNATE);
    }
    let name = OF_QUEUES.iter().copied().find(|name| name.strip_prefix("x-") == Some(key))?;
    (governs != [Governed::Exchange] && !FIXED.contains(&name)).then_some(name)
}

/// One virtual host's, the highest priority first and then by name.
#[derive(Default)]
pub(crate) struct Policies(Vec<(ObjectId, Decree)>);

impl Policies {
    pub(crate) fn choose(&self, kind: Governed, name: &str) -> Option<&Decree> {
        self.0.iter().map(|(_, decree)| decree).find(|decree| decree.fits(kind, name))
    }

    /// Its name must be new.
    pub(crate) fn insert(&mut self, stored_as: ObjectId, decree: Decree) {
        let index = self.0.partition_point(|(_, other)| other.rank() < decree.rank());
        self.0.insert(index, (stored_as, decree));
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<(ObjectId, Decree)> {
        let index = self.0.iter().position(|(_, decree)| decree.policy.name == name)?;
        Some(self.0.remove(index))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(ObjectId, Decree)> {
        self.0.iter()
    }
}
