//! The `[[security]]` rules. The most specific one that fits a name decides alone, and with none the answer is no.

use std::cmp::Reverse;

use crossdock_message::Name;

use super::{Right, Rule};
use crate::routing::Trie;
use crate::wildcard::{covers, overlaps, specificity};

#[derive(Default)]
pub(super) struct Rules {
    /// The most specific first.
    rules: Vec<Rule>,
    by_pattern: Trie<Vec<usize>>,
}

impl Rule {
    fn grants(&self, roles: &[Name], right: Right) -> bool {
        let holders = match right {
            Right::Create => &self.create,
            Right::Read => &self.read,
            Right::Write => &self.write,
        };
        holders.iter().any(|role| roles.contains(role))
    }
}

impl Rules {
    pub(super) fn new(mut rules: Vec<Rule>) -> Self {
        rules.sort_by_cached_key(|rule| Reverse(specificity(&rule.pattern)));
        let mut by_pattern = Trie::<Vec<usize>>::default();
        rules.iter().enumerate().for_each(|(index, rule)| by_pattern.entry(&rule.pattern).push(index));
        Self { rules, by_pattern }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(super) fn grant(&self, roles: &[Name], right: Right, name: &str) -> bool {
        let mut first = usize::MAX;
        self.by_pattern.for_each_match(name, |indexes| first = first.min(indexes[0]));
        self.rules.get(first).is_some_and(|rule| rule.grants(roles, right))
    }

    /// Whether they grant it for every name that fits `pattern`.
    pub(super) fn grant_all(&self, roles: &[Name], right: Right, pattern: &str) -> bool {
        let Some(widest) = self.rules.iter().position(|rule| covers(&rule.pattern, pattern)) else { return false };
        self.rules[..=widest].iter().all(|rule| rule.grants(roles, right) || !overlaps(&rule.pattern, pattern))
    }

    /// The verdict of the rule that has just this name and no wildcard, if there is one.
    pub(super) fn verdict_on_just(&self, roles: &[Name], right: Right, name: &str) -> Option<bool> {
        self.rules.iter().find(|rule| rule.pattern == name).map(|rule| rule.grants(roles, right))
    }

    pub(super) fn grant_anything(&self, roles: &[Name]) -> bool {
        self.rules.iter().any(|rule| Right::ALL.into_iter().any(|right| rule.grants(roles, right)))
    }
}
