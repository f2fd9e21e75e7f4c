//! For a node that passes the broker's bytes on, and may have to end the connection in its place.

use std::io::Cursor;

use crossdock_session::Wire;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::frame::{CloseFrame, Frame, FrameHeader};

/// The length of the frame that `output` starts with, once that can be told. The answer to the upgrade counts as one.
pub fn frame_len(output: &[u8]) -> Option<usize> {
    // As a frame's first byte, `H` would set a reserved bit.
    if output.starts_with(b"H") {
        return output.windows(4).position(|bytes| bytes == b"\r\n\r\n").map(|end| end + 4);
    }
    let mut cursor = Cursor::new(output);
    let (_, payload) = FrameHeader::parse(&mut cursor).ok()??;
    usize::try_from(cursor.position().saturating_add(payload)).ok()
}

/// May follow any frame. A close frame has room for 123 bytes of `cause`.
pub fn farewell(cause: &str, wire: &mut Wire) {
    let mut bytes = Vec::new();
    let close = CloseFrame { code: CloseCode::Restart, reason: cause[..cause.floor_char_boundary(123)].into() };
    Frame::close(Some(close)).format(&mut bytes).expect("a Vec takes every write");
    wire.put(&bytes);
}
