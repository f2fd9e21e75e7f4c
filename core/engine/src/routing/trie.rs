//! Topic patterns: words between dots, where `*` is one word and `#` is any number.
//!
//! Matching follows every live branch at once and visits a node at most once for each word, so no pattern can make it
//! backtrack. Names are short, which bounds the recursion.

use crossdock_message::Name;
use foldhash::HashMap;

use crate::wildcard::words;

pub(crate) struct Trie<T> {
    value: Option<T>,
    words: Words<T>,
    one: Option<Box<Trie<T>>>,
    many: Option<Box<Trie<T>>>,
    /// Reached by `#`, so it may swallow more words.
    repeats: bool,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { value: None, words: Words::None, one: None, many: None, repeats: false }
    }
}

/// Most nodes have one literal child or none, and a table for each would crowd the processor's cache.
enum Words<T> {
    None,
    One(Box<(Name, Trie<T>)>),
    Many(Box<HashMap<Name, Trie<T>>>),
}

impl<T> Words<T> {
    fn get(&self, word: &str) -> Option<&Trie<T>> {
        match self {
            Self::None => None,
            Self::One(only) => (only.0 == word).then_some(&only.1),
            Self::Many(all) => all.get(word),
        }
    }

    fn entry(&mut self, word: &str) -> &mut Trie<T> {
        *self = match std::mem::replace(self, Self::None) {
            Self::None => Self::One(Box::new((word.into(), Trie::default()))),
            Self::One(only) if only.0 != word => Self::Many(Box::new([*only].into_iter().collect())),
            enough => enough,
        };
        match self {
            Self::None => unreachable!("it has just been given a child"),
            Self::One(only) => &mut only.1,
            Self::Many(all) => all.entry(word.into()).or_default(),
        }
    }

    fn remove_if(&mut self, word: &str, is_spent: impl FnOnce(&mut Trie<T>) -> bool) {
        let is_empty = match self {
            Self::None => true,
            Self::One(only) => only.0 == word && is_spent(&mut only.1),
            Self::Many(all) => all.get_mut(word).is_some_and(is_spent) && all.remove(word).is_some() && all.is_empty(),
        };
        if is_empty {
            *self = Self::None;
        }
    }
}

/// A run of `#` means what one does, and would cost more to follow.
fn pattern_words(pattern: &str) -> impl Iterator<Item = &str> {
    let mut previous = "";
    words(pattern).filter(move |word| std::mem::replace(&mut previous, word) != "#" || *word != "#")
}

impl<T: Default> Trie<T> {
    /// Patterns that differ only in runs of `#` share a value.
    pub(crate) fn entry(&mut self, pattern: &str) -> &mut T {
        let node = pattern_words(pattern).fold(self, |node, word| match word {
            "*" => node.one.get_or_insert_default(),
            "#" => node.many.get_or_insert_with(|| Box::new(Self { repeats: true, ..Self::default() })),
            _ => node.words.entry(word),
        });
        node.value.get_or_insert_default()
    }

    pub(crate) fn remove(&mut self, pattern: &str) {
        self.remove_at(&mut pattern_words(pattern));
    }

    /// Tells whether this node is left with no purpose.
    fn remove_at<'a>(&mut self, rest: &mut impl Iterator<Item = &'a str>) -> bool {
        match rest.next() {
            None => self.value = None,
            Some("*") => drop(self.one.take_if(|child| child.remove_at(rest))),
            Some("#") => drop(self.many.take_if(|child| child.remove_at(rest))),
            Some(word) => self.words.remove_if(word, |child| child.remove_at(rest)),
        }
        self.value.is_none() && matches!(self.words, Words::None) && self.one.is_none() && self.many.is_none()
    }

    /// Calls `found` once for each pattern that matches.
    pub(crate) fn for_each_match<'a>(&'a self, key: &str, found: impl FnMut(&'a T)) {
        let (mut live, mut next) = (Vec::new(), Vec::new());
        self.enter(&mut live);
        for word in words(key) {
            for node in live.drain(..) {
                let children = [node.repeats.then_some(node), node.words.get(word), node.one.as_deref()];
                children.into_iter().flatten().for_each(|child| child.enter(&mut next));
            }
            next.sort_unstable_by_key(|node| std::ptr::from_ref(*node));
            next.dedup_by(|a, b| std::ptr::eq(*a, *b));
            std::mem::swap(&mut live, &mut next);
        }
        live.into_iter().filter_map(|node| node.value.as_ref()).for_each(found);
    }

    /// Adds this node, and those that `#` reaches from it by matching no word.
    fn enter<'a>(&'a self, live: &mut Vec<&'a Self>) {
        live.extend(std::iter::successors(Some(self), |node| node.many.as_deref()));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn plain_match(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            ([], _) => key.is_empty(),
            (["#", rest @ ..], _) => (0..=key.len()).any(|skipped| plain_match(rest, &key[skipped..])),
            ([word, rest @ ..], [first, others @ ..]) => (*word == "*" || word == first) && plain_match(rest, others),
            (_, []) => false,
        }
    }

    fn dotted(words: &'static [&'static str]) -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(words), 0..6).prop_map(|words| words.join("."))
    }

    #[test]
    fn a_pattern_made_to_backtrack_is_still_answered() {
        let mut trie = Trie::<()>::default();
        trie.entry(&format!("{}b", "#.a.".repeat(60)));
        let mut matches = 0;
        trie.for_each_match(&format!("{}c", "a.".repeat(127)), |()| matches += 1);
        trie.for_each_match(&format!("{}b", "a.".repeat(127)), |()| matches += 1);
        assert_eq!(matches, 1);
    }

    proptest! {
        #[test]
        fn agrees_with_a_plain_matcher(
            added in prop::collection::btree_set(dotted(&["a", "b", "", "*", "#"]), 0..30),
            removed in prop::collection::btree_set(dotted(&["a", "b", "", "*", "#"]), 0..30),
            key in dotted(&["a", "b", "", "*"]),
        ) {
            let mut trie = Trie::<BTreeSet<&String>>::default();
            added.iter().for_each(|pattern| _ = trie.entry(pattern).insert(pattern));
            for pattern in &removed {
                trie.entry(pattern).remove(pattern);
                if trie.entry(pattern).is_empty() {
                    trie.remove(pattern);
                }
            }

            let mut found = Vec::new();
            trie.for_each_match(&key, |patterns| found.extend(patterns.iter().copied()));
            found.sort();
            let key: Vec<_> = words(&key).collect();
            let matches = |pattern: &&String| plain_match(&words(pattern).collect::<Vec<_>>(), &key);
            prop_assert_eq!(found, BTreeSet::difference(&added, &removed).filter(matches).collect::<Vec<_>>());

            added.iter().for_each(|pattern| trie.remove(pattern));
            prop_assert!(trie.remove_at(&mut words("absent")), "nodes were left behind");
        }
    }
}
