//! A queue in key order that can also lose an item from the middle.
//!
//! Removal leaves a hole, so that nothing shifts. Neither end is ever a hole, and holes never outnumber items by much.

use std::collections::VecDeque;

/// An emptied deque gives back its memory if it had room for more items than this.
const KEPT_CAPACITY: usize = 4096;

pub(crate) trait Keyed {
    fn key(&self) -> u64;
}

enum Slot<T> {
    Full(T),
    Hole(u64),
}

impl<T: Keyed> Slot<T> {
    fn key(&self) -> u64 {
        match self {
            Self::Full(item) => item.key(),
            Self::Hole(key) => *key,
        }
    }

    fn item(&self) -> Option<&T> {
        match self {
            Self::Full(item) => Some(item),
            Self::Hole(_) => None,
        }
    }

    fn into_item(self) -> Option<T> {
        match self {
            Self::Full(item) => Some(item),
            Self::Hole(_) => None,
        }
    }
}

pub(crate) struct SparseDeque<T> {
    slots: VecDeque<Slot<T>>,
    holes: usize,
}

impl<T> Default for SparseDeque<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), holes: 0 }
    }
}

impl<T: Keyed> SparseDeque<T> {
    pub(crate) fn len(&self) -> usize {
        self.slots.len() - self.holes
    }

    pub(crate) fn front(&self) -> Option<&T> {
        self.slots.front().and_then(Slot::item)
    }

    /// The key must be above every other.
    #[inline(always)]
    pub(crate) fn push_back(&mut self, item: T) {
        debug_assert!(self.slots.back().is_none_or(|last| last.key() < item.key()));
        self.slots.push_back(Slot::Full(item));
    }

    #[inline(always)]
    pub(crate) fn pop_front(&mut self) -> Option<T> {
        let item = self.slots.pop_front()?.into_item();
        if self.holes > 0 || self.slots.is_empty() {
            self.tidy();
        }
        item
    }

    pub(crate) fn get(&self, key: u64) -> Option<&T> {
        self.slots[self.index_of(key)?].item()
    }

    /// The key must stay as it is.
    pub(crate) fn get_mut(&mut self, key: u64) -> Option<&mut T> {
        let index = self.index_of(key)?;
        if let Slot::Full(item) = &mut self.slots[index] { Some(item) } else { None }
    }

    pub(crate) fn remove(&mut self, key: u64) -> Option<T> {
        let index = self.index_of(key)?;
        if index == 0 {
            return self.pop_front();
        }
        let item = std::mem::replace(&mut self.slots[index], Slot::Hole(key)).into_item()?;
        self.holes += 1;
        self.tidy();
        Some(item)
    }

    /// Puts back items that were removed, in any order.
    pub(crate) fn restore(&mut self, items: impl Iterator<Item = T>) {
        self.drop_holes();
        self.slots.extend(items.map(Slot::Full));
        self.slots.make_contiguous().sort_by_key(Slot::key);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(Slot::item)
    }

    /// Like [`SparseDeque::iter_from`]. Keys must stay as they are.
    pub(crate) fn iter_mut_from(&mut self, key: u64) -> impl Iterator<Item = &mut T> {
        let first = self.slots.partition_point(|slot| slot.key() < key);
        self.slots.range_mut(first..).filter_map(|slot| if let Slot::Full(item) = slot { Some(item) } else { None })
    }

    /// From the first key that is not below `key`.
    pub(crate) fn iter_from(&self, key: u64) -> impl Iterator<Item = &T> {
        self.slots.range(self.slots.partition_point(|slot| slot.key() < key)..).filter_map(Slot::item)
    }

    pub(crate) fn into_items(self) -> impl Iterator<Item = T> {
        self.slots.into_iter().filter_map(Slot::into_item)
    }

    fn index_of(&self, key: u64) -> Option<usize> {
        if self.slots.front()?.key() == key {
            return Some(0);
        }
        self.slots.binary_search_by_key(&key, Slot::key).ok()
    }

    fn tidy(&mut self) {
        while self.slots.pop_front_if(|slot| slot.item().is_none()).is_some()
            || self.slots.pop_back_if(|slot| slot.item().is_none()).is_some()
        {
            self.holes -= 1;
        }
        if self.holes > 16 && self.holes > self.slots.len() / 2 {
            self.drop_holes();
        }
        if self.slots.is_empty() && self.slots.capacity() > KEPT_CAPACITY {
            self.slots.shrink_to(KEPT_CAPACITY);
        }
    }

    fn drop_holes(&mut self) {
        self.slots.retain(|slot| slot.item().is_some());
        self.holes = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    impl Keyed for u64 {
        fn key(&self) -> u64 {
            *self
        }
    }

    #[test]
    fn one_stuck_item_does_not_keep_the_holes_behind_it() {
        let mut deque = SparseDeque::default();
        deque.push_back(0);
        for key in 1..10_000 {
            deque.push_back(key);
            deque.remove((key - 1).max(1));
        }
        assert!(deque.slots.len() < 40);
    }

    proptest! {
        #[test]
        fn behaves_as_a_sorted_set(steps in prop::collection::vec((0..4_u8, 0..200_u64), 0..400)) {
            let (mut deque, mut model) = (SparseDeque::default(), BTreeSet::new());
            for (next, (step, key)) in (0..).zip(steps) {
                match step {
                    0 => prop_assert_eq!(deque.pop_front(), model.pop_first()),
                    1 => prop_assert_eq!(deque.remove(key), model.take(&key)),
                    _ => {
                        deque.push_back(next);
                        model.insert(next);
                    }
                }
                prop_assert_eq!(deque.front(), model.first());
            }
            prop_assert!(deque.iter().eq(&model));
        }
    }
}
