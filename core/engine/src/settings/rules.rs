//! Default arguments for the queues whose names fit a pattern.

use crossdock_message::{Name, Table};
use crossdock_session::argument;

use super::arguments::{Arguments, InvalidArgument};
use crate::routing::Trie;
use crate::wildcard::specificity;

#[derive(Clone, Debug)]
pub struct QueueRule {
    pattern: Name,
    arguments: Arguments,
}

impl QueueRule {
    /// In `pattern`, `*` is one word and `#` is any number.
    pub fn new(pattern: Name, arguments: &Table) -> Result<Self, InvalidArgument> {
        Ok(Self { pattern, arguments: Arguments::read_all(arguments)? })
    }

    /// Whether it makes the queues that it fits clustered.
    pub fn clusters(&self) -> bool {
        self.arguments.flag(argument::CLUSTERED)
    }

    /// Fails if the rule has a setting that means nothing without another, which none of `all` gives.
    pub fn check_among(&self, all: &[Self]) -> Result<(), InvalidArgument> {
        self.arguments.check_needs(all.iter().map(|rule| &rule.arguments))
    }
}

#[derive(Default)]
pub(crate) struct QueueRules {
    /// The least specific first. Of two that are equal, the later in the file comes later.
    rules: Vec<QueueRule>,
    by_pattern: Trie<Vec<usize>>,
}

impl QueueRules {
    pub(crate) fn new(mut rules: Vec<QueueRule>) -> Self {
        rules.sort_by_cached_key(|rule| specificity(&rule.pattern));
        let mut by_pattern = Trie::<Vec<usize>>::default();
        rules.iter().enumerate().for_each(|(index, rule)| by_pattern.entry(&rule.pattern).push(index));
        Self { rules, by_pattern }
    }

    /// Merges every rule that fits, key by key.
    pub(super) fn defaults_for(&self, name: &str) -> Arguments {
        let mut fitting = Vec::new();
        self.by_pattern.for_each_match(name, |indexes| fitting.extend_from_slice(indexes));
        fitting.sort_unstable();
        fitting.into_iter().fold(Arguments::default(), |merged, index| self.rules[index].arguments.over(merged))
    }
}
