//! Turns one record into a request for the engine, or into the reason why it fails alone.
//!
//! A record's length is known before its fields are read, so nothing wrong inside one can garble the next. Only one
//! without an id, which cannot be answered, ends the connection.

use crossdock_session::{Answer, Command, Error, ErrorKind, Limits, Request, RequestId};

use super::admit::{admit, body_too_large, invalid};
use crate::frame::Head;
use crate::reader::{Bounds, Payload, Record};
use crate::record::request::{QUIET, decode_command, is_always_answered};

/// The most that one request's fields may take. It leaves room for the largest properties.
const MAX_FIELDS_BYTES: usize = 256 * 1024;
/// What one byte of fields may become once decoded, as a null in a list does.
const EXPANSION: usize = 32;

pub(super) fn bounds(limits: &Limits) -> Bounds {
    Bounds { fields: MAX_FIELDS_BYTES, body: limits.max_message_size, unfinished: limits.max_uncommitted_size() }
}

/// `record` is what follows the id. Also gives the most memory that the request takes, apart from a send's cost.
#[inline]
pub(super) fn request(id: RequestId, record: Record<'_>, limits: &Limits) -> Result<(Request, usize), Error> {
    let Record { session, head, mut fields, body, recent } = record;
    if matches!(body, Payload::Dropped) {
        return Err(out_of_bounds(head, limits));
    }
    let mut expanding = head.fields_len;
    let command = match decode_command(head.kind, &mut fields, body, recent).map_err(invalid)? {
        Command::Send(mut send) => {
            send.message = admit(send.message, limits)?;
            expanding -= send.message.encoded_properties().len();
            Command::Send(send)
        }
        command => command,
    };
    let is_quiet = head.kind & QUIET != 0 && !is_always_answered(&command);
    let answer = if is_quiet { Answer::OnFailure } else { Answer::Always };
    Ok((Request { session, id, answer, command }, size_of::<Request>() + expanding * EXPANSION))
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
