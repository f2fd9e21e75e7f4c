//! Compares dotted patterns, in which `*` is one word and `#` is any number.

use std::cmp::Reverse;

/// More literal words are more specific, then fewer `#`, then more `*`, then an earlier literal word.
pub(crate) fn specificity(pattern: &str) -> impl Ord + use<> {
    let rank = |word| match word {
        "#" => 0,
        "*" => 1,
        _ => 2,
    };
    let ranks: Vec<u8> = pattern.split('.').map(rank).collect();
    let count = |wanted| ranks.iter().filter(|rank| **rank == wanted).count();
    (count(2), Reverse(count(0)), count(1), ranks)
}

/// Whether every name that fits `inner` fits `outer`. It may miss an odd case, such as `*.#` around `#.a`.
pub(crate) fn covers(outer: &str, inner: &str) -> bool {
    can_align(outer, inner, false, |outer, inner| outer == inner || (outer == "*" && inner != "#"))
}

/// Whether some name fits both.
pub(crate) fn overlaps(one: &str, other: &str) -> bool {
    can_align(one, other, true, |one, other| one == other || one == "*" || other == "*")
}

/// The empty name has no words, but `a.` has two.
pub(crate) fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split('.').skip(usize::from(name.is_empty()))
}

/// Whether both can be used up, a pair of words at a time, where a `#` takes any of the other side's words.
fn can_align(left: &str, right: &str, right_stretches: bool, pairs: impl Fn(&str, &str) -> bool) -> bool {
    let (left, right): (Vec<_>, Vec<_>) = (words(left).collect(), words(right).collect());
    let mut reached = vec![vec![false; right.len() + 2]; left.len() + 2];
    reached[0][0] = true;
    for (i, j) in (0..=left.len()).flat_map(|i| (0..=right.len()).map(move |j| (i, j))) {
        match (left.get(i), right.get(j)) {
            _ if !reached[i][j] => {}
            (one, other) if one == Some(&"#") || (right_stretches && other == Some(&"#")) => {
                (reached[i + 1][j], reached[i][j + 1]) = (true, true);
            }
            (Some(one), Some(other)) => reached[i + 1][j + 1] |= pairs(one, other),
            _ => {}
        }
    }
    reached[left.len()][right.len()]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::routing::Trie;

    fn pattern() -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(&["a", "b", "*", "#"][..]), 0..4).prop_map(|words| words.join("."))
    }

    /// For every name of up to six words, whether it fits.
    fn fits(pattern: &str) -> Vec<bool> {
        let mut trie = Trie::<()>::default();
        trie.entry(pattern);
        let name =
            |length, code: u32| (0..length).map(|i| ["a", "b", "c"][(code / 3_u32.pow(i) % 3) as usize]).collect();
        let names = (0..=6).flat_map(|length| (0..3_u32.pow(length)).map(move |code| name(length, code)));
        let fits = |words: Vec<&str>| {
            let mut found = false;
            trie.for_each_match(&words.join("."), |()| found = true);
            found
        };
        names.map(fits).collect()
    }

    #[test]
    fn a_wider_pattern_covers_a_narrower_one() {
        for (outer, inner) in [("#", "a.*.#"), ("a.#", "a"), ("a.*", "a.b"), ("a.#", "a.#"), ("*.b", "*.b")] {
            assert!(covers(outer, inner), "{outer} {inner}");
        }
    }

    proptest! {
        #[test]
        fn agrees_with_trying_every_name(one in pattern(), other in pattern()) {
            let both: Vec<_> = fits(&one).into_iter().zip(fits(&other)).collect();
            prop_assert_eq!(overlaps(&one, &other), both.contains(&(true, true)));
            prop_assert!(!(covers(&one, &other) && both.contains(&(false, true))));
        }
    }
}
