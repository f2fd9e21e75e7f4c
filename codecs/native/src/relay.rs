//! For a node that passes the broker's bytes on.

use crate::frame::HEADER_BYTES;
use crate::record::event::DONE;

/// The length of the frame that `output` starts with, once that can be told.
pub fn frame_len(output: &[u8]) -> Option<usize> {
    Some((u32::from_le_bytes(*output.first_chunk()?) as usize).saturating_add(HEADER_BYTES))
}

/// Whether the frame starts by granting a request. The first to do so answers a login.
pub fn grants(frame: &[u8]) -> bool {
    frame.get(HEADER_BYTES) == Some(&DONE)
}
