//! Tests that must see inside the engine. Its promises to clients are tested in `tests/engine/`.

mod independence;
pub(crate) mod locks;
pub(crate) mod rig;
