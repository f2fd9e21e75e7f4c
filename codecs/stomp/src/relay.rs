//! For a node that passes the broker's bytes on, and may have to end the connection in its place.

use crossdock_session::Wire;
use memchr::memmem;

/// Where a frame ends.
pub enum FrameEnd {
    After(usize),
    /// With a NUL that has not come yet.
    AtNul,
}

/// Of the frame or heart-beat that `output` starts with, once that can be told.
pub fn frame_end(output: &[u8]) -> Option<FrameEnd> {
    if output.starts_with(b"\n") {
        return Some(FrameEnd::After(1));
    }
    let (head, rest) = output.split_at(memmem::find(output, b"\n\n")? + 2);
    let length = head.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"content-length:"));
    let length =
        length.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).or_else(|| memchr::memchr(0, rest));
    Some(length.map_or(FrameEnd::AtNul, |length: usize| FrameEnd::After(length.saturating_add(head.len() + 1))))
}

/// May follow any frame. The version is unknown, so `cause` must need no escaping.
pub fn farewell(cause: &str, wire: &mut Wire) {
    let length = cause.len();
    wire.put(
        format!("ERROR\nmessage:{cause}\ncontent-type:text/plain\ncontent-length:{length}\n\n{cause}\0").as_bytes(),
    );
}
