//! Matches `LIKE` patterns in one pass over the text.
//!
//! `%` cuts a pattern into pieces of fixed length. The first and last are anchored, and taking each of the others at
//! its earliest occurrence leaves the most text for the rest, so no choice is ever revisited.

use super::error::Cause;

/// The longest piece between two `%` that may hold a `_`: its search keeps one bit per character in one integer.
pub(super) const MAX_GAPPED_CHARS: usize = u128::BITS as usize;

/// A character, or `None` for `_`.
type Slot = Option<char>;

pub(super) struct Pattern {
    prefix: Vec<Slot>,
    middle: Vec<Search>,
    /// `None` if the pattern has no `%`.
    suffix: Option<Vec<Slot>>,
}

impl Pattern {
    pub(super) fn compile(pattern: &str, escape: Option<char>) -> Result<Self, Cause> {
        let mut pieces = Vec::new();
        let mut piece = Vec::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => piece.push(Some(characters.next().ok_or(Cause::DanglingEscape)?)),
                '%' => pieces.push(std::mem::take(&mut piece)),
                '_' => piece.push(None),
                _ => piece.push(Some(character)),
            }
        }
        let mut pieces = pieces.into_iter();
        let Some(prefix) = pieces.next() else { return Ok(Self { prefix: piece, middle: Vec::new(), suffix: None }) };
        let middle = pieces.filter(|piece| !piece.is_empty()).map(|piece| Search::compile(&piece));
        Ok(Self { prefix, middle: middle.collect::<Result<_, _>>()?, suffix: Some(piece) })
    }

    /// Whether matching may read the whole text, rather than just its ends.
    pub(super) fn searches(&self) -> bool {
        !self.middle.is_empty()
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let mut rest = text.chars();
        if !self.prefix.iter().all(|slot| fills(*slot, rest.next())) {
            return false;
        }
        let Some(suffix) = &self.suffix else { return rest.next().is_none() };
        suffix.iter().rev().all(|slot| fills(*slot, rest.next_back()))
            && self.middle.iter().try_fold(rest.as_str(), |rest, search| search.text_after(rest)).is_some()
    }
}

fn fills(slot: Slot, character: Option<char>) -> bool {
    character.is_some() && (slot.is_none() || slot == character)
}

enum Search {
    Literal(String),
    /// The shift-and algorithm. Bit `n` of a mask is set if the character can fill slot `n`.
    Gapped {
        /// Sorted by character.
        masks: Vec<(char, u128)>,
        other_mask: u128,
        last_slot: u128,
    },
}

impl Search {
    fn compile(piece: &[Slot]) -> Result<Self, Cause> {
        if let Some(literal) = piece.iter().copied().collect() {
            return Ok(Self::Literal(literal));
        }
        if piece.len() > MAX_GAPPED_CHARS {
            return Err(Cause::GappedPieceTooLong);
        }
        let slots_of = |wanted: Slot| piece.iter().rev().fold(0, |mask, slot| mask << 1 | u128::from(*slot == wanted));
        let other_mask = slots_of(None);
        let mut masks: Vec<_> =
            piece.iter().flatten().map(|&named| (named, slots_of(Some(named)) | other_mask)).collect();
        masks.sort_unstable();
        masks.dedup();
        Ok(Self::Gapped { masks, other_mask, last_slot: 1 << (piece.len() - 1) })
    }

    /// What follows the piece's first occurrence.
    fn text_after<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Literal(literal) => text.split_once(literal.as_str()).map(|(_, after)| after),
            Self::Gapped { masks, other_mask, last_slot } => {
                let mut rest = text.chars();
                let mut filled = 0;
                while filled & last_slot == 0 {
                    let found = masks.binary_search_by_key(&rest.next()?, |(named, _)| *named);
                    filled = (filled << 1 | 1) & found.map_or(*other_mask, |index| masks[index].1);
                }
                Some(rest.as_str())
            }
        }
    }
}
