//! What each target does with one input. A target fails by a panic, by a hang, or by using too much memory.

mod audience;
mod broker;
mod export;
mod journal;
mod protocols;
mod selector;
#[path = "../../../core/store/src/tests/simulated.rs"]
mod simulated;
mod transports;

pub use audience::deliver;
use crossdock_message::Format;
use crossdock_store::{Formats, disk};
pub use export::export;
pub use journal::journal;
pub use protocols::{amqp, amqp1, native, stomp};
pub use selector::selector;
pub use transports::{Arrivals, at_once, transports};

pub static ALL_FORMATS: [&dyn Format; 4] =
    [crossdock_amqp::FORMAT, crossdock_stomp::FORMAT, crossdock_native::FORMAT, crossdock_amqp1::FORMAT];
static FORMATS: Formats = &ALL_FORMATS;

/// Stands between the parts of an input. `seeds.py` has it too.
const SEPARATOR: &[u8] = b"~|~";

pub fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}
