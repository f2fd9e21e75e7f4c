//! The fields of each kind of record, with its encoder beside its decoder.
//!
//! A decoder ignores whatever follows the fields that it knows, which is where a later release adds its own.

pub(crate) mod event;
pub(crate) mod greeting;
mod message;
pub(crate) mod request;
mod terms;

use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::QueueSpec;

/// What the earlier records of one frame have said, and later ones need not repeat.
///
/// It never outlives the frame, so the order in which sessions' frames arrive cannot matter.
#[derive(Default)]
pub(crate) struct Recent {
    /// An exchange and a routing key.
    route: Option<(Name, Name)>,
    /// Kept past its frame only so that an equal one can share it, which spares the engine a look-up.
    queue: Option<Arc<QueueSpec>>,
    queue_is_in_frame: bool,
}

impl Recent {
    pub(crate) fn forget(&mut self) {
        self.route = None;
        self.queue_is_in_frame = false;
    }
}
