//! Default arguments for the queues whose names fit a pattern.

use std::cmp::Reverse;

use crossdock_message::{Name, Table};

use super::arguments::{Arguments, InvalidArgument};
use crate::routing::Trie;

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

    /// Fails if the rule has a setting that means nothing without another, which none of `all` gives.
    pub fn check_among(&self, all: &[Self]) -> Result<(), InvalidArgument> {
        self.arguments.check_needs(all.iter().map(|rule| &rule.arguments))
    }

    /// More literal words are more specific, then fewer `#`, then more `*`, then an earlier literal word.
    fn specificity(&self) -> impl Ord + use<> {
        let rank = |word| match word {
            "#" => 0,
            "*" => 1,
            _ => 2,
        };
        let ranks: Vec<u8> = self.pattern.split('.').map(rank).collect();
        let count = |wanted| ranks.iter().filter(|rank| **rank == wanted).count();
        (count(2), Reverse(count(0)), count(1), ranks)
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
        rules.sort_by_cached_key(QueueRule::specificity);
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
