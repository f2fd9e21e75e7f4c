//! The journal's own tests, on a simulated disk. What every store must do is tested in `tests/stores/`.

mod crash;
pub(crate) mod fixtures;
mod folder;
mod golden;
mod handles;
mod import;
mod recovery;
mod reuse;
mod salvage;
mod simulated;
mod upkeep;
