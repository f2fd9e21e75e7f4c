//! Turns one record into a request for the engine, or into the reason why it fails alone.
//!
//! A record's length is known before its fields are read, so nothing wrong inside one can garble the next. Only one
//! without an id, which cannot be answered, ends the connection.

use crossdock_session::{Answer, Error, ErrorKind, Limits, Request, RequestId, Send};

use super::admit::{admit, body_too_large, invalid};
use crate::frame::Head;
use crate::reader::{Bounds, Payload, Record};
use crate::record::request::{QUIET, decode_command, decode_send, is_always_answered};

/// The most that one request's fields may take. It leaves room for the largest properties.
const MAX_FIELDS_BYTES: usize = 256 * 1024;
/// What one byte of fields may become once decoded, as a null in a list does.
const EXPANSION: usize = 32;

pub(super) fn bounds(limits: &Limits) -> Bounds {
    let (body, unspooled) = (limits.max_message_size, limits.max_unspooled_size);
    Bounds { fields: MAX_FIELDS_BYTES, body, unspooled, unfinished: limits.max_uncommitted_size() }
}

/// The most memory that a request takes, apart from a send's cost, if this many bytes of its fields are decoded.
#[inline]
pub(super) fn weight(decoded_bytes: usize) -> usize {
    size_of::<Request>() + decoded_bytes * EXPANSION
}

/// `record` is what follows the id.
#[inline(always)]
pub(super) fn send(Record { head, mut fields, body, recent, .. }: Record<'_>, limits: &Limits) -> Result<Send, Error> {
    if matches!(body, Payload::Dropped) {
        return Err(out_of_bounds(head, limits));
    }
    let send = decode_send(&mut fields, body, recent).map_err(invalid)?;
    Ok(Send { message: admit(send.message, limits)?, ..send })
}

/// Any request but a send.
pub(super) fn request(id: RequestId, mut record: Record<'_>, limits: &Limits) -> Result<Request, Error> {
    if matches!(record.body, Payload::Dropped) {
        return Err(out_of_bounds(record.head, limits));
    }
    let command = decode_command(record.head.kind & !QUIET, &mut record.fields).map_err(invalid)?;
    let is_quiet = record.head.kind & QUIET != 0 && !is_always_answered(&command);
    let answer = if is_quiet { Answer::OnFailure } else { Answer::Always };
    Ok(Request { session: record.session, id, answer, command })
}

fn out_of_bounds(head: Head, limits: &Limits) -> Error {
    let cause = if head.body_len > limits.max_message_size {
        return body_too_large(head.body_len, limits);
    } else if head.fields_len > MAX_FIELDS_BYTES {
        format!("a request's fields of {} bytes are over the limit of {MAX_FIELDS_BYTES}", head.fields_len)
    } else {
        let max = limits.max_uncommitted_size();
        format!("the connection's unfinished messages would be over {max} bytes; send fewer large ones at once")
    };
    Error::new(ErrorKind::LimitExceeded, cause)
}
