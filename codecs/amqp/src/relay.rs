//! For a node that passes the broker's bytes on, and may have to end the connection in its place.

use crossdock_session::Wire;

use crate::fault::Code;
use crate::frame::{self, OVERHEAD, PREFIX_LEN};

/// The length of the frame that `output` starts with, once that can be told.
pub fn frame_len(output: &[u8]) -> Option<usize> {
    let [_, _, _, size @ ..] = *output.first_chunk::<PREFIX_LEN>()?;
    Some((u32::from_be_bytes(size) as usize).saturating_add(OVERHEAD))
}

/// May follow any frame.
pub fn farewell(cause: &str, wire: &mut Wire) {
    frame::put_method(wire, 0, Code::ConnectionForced.because(cause).into_connection_close());
}
