//! Engines by their numbers, a bit for each. Nodes store it and send it to each other.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EngineSet(u16);

impl EngineSet {
    pub fn of(engine: u8) -> Self {
        Self(1 << engine)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has_further(self) -> bool {
        self.0 > 1
    }

    pub fn contains(self, engine: u8) -> bool {
        self.0 >> engine & 1 == 1
    }

    /// Tells whether it is new.
    pub fn insert(&mut self, engine: u8) -> bool {
        std::mem::replace(self, Self(self.0 | 1 << engine)) != *self
    }

    /// Tells whether it was there.
    pub fn remove(&mut self, engine: u8) -> bool {
        std::mem::replace(self, Self(self.0 & !(1 << engine))) != *self
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..(u16::BITS - self.0.leading_zeros()) as u8).filter(move |engine| self.contains(*engine))
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.with(other) == self
    }
}
