//! Checks a client's message, and copies what the broker acts on into its annotations.
//!
//! Whatever passes here is stored and forwarded unread.

use crossdock_message::{BodyKind, Directive, MAX_NAME_BYTES, Message, Name};
use crossdock_session::{Error, ErrorKind, Limits};

use crate::properties::{Found, MAX_PROPERTIES_BYTES, inspect};
use crate::value::decode_value;

/// Also for a message that the broker has put in this format itself, as for an HTTP client.
#[inline(always)]
pub fn admit(mut message: Message, limits: &Limits) -> Result<Message, Error> {
    if message.body().len() > limits.max_message_size {
        return Err(body_too_large(message.body().len(), limits));
    }
    if !message.encoded_properties().is_empty() {
        admit_properties(&mut message)?;
    }
    // STOMP ends a text body at its first NUL, and would take the rest for frames.
    let is_mislabelled = message.body().kind() == BodyKind::Text && !message.body().is_text();
    Ok(if is_mislabelled { message.with_body_kind(BodyKind::Bytes) } else { message })
}

pub(super) fn body_too_large(len: usize, limits: &Limits) -> Error {
    let max = limits.max_message_size;
    let cause = format!("a body of {len} bytes is over the limit of {max}; send less or raise `max-message-size`");
    Error::new(ErrorKind::LimitExceeded, cause)
}

pub(super) fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidArgument, cause.to_string())
}

fn admit_properties(message: &mut Message) -> Result<(), Error> {
    let encoded = message.encoded_properties();
    if encoded.len() > MAX_PROPERTIES_BYTES {
        let cause = format!("properties of {} bytes are over the limit of {MAX_PROPERTIES_BYTES}", encoded.len());
        return Err(Error::new(ErrorKind::LimitExceeded, cause));
    }
    let (mut user, mut directives) = (None, Vec::new());
    inspect(encoded, |found| match found {
        Found::UserId(id) => user = Some(Name::from(id)),
        Found::Header { name, mut value } => {
            if let Some(directive) = Directive::named(name.as_bytes())
                && directives.iter().all(|(earlier, _)| *earlier != directive)
            {
                directives.extend(decode_value(&mut value).map(|value| (directive, value)));
            }
        }
    })
    .map_err(|cause| invalid(format_args!("the message's properties are invalid: {cause}")))?;

    if let Some(user) = user {
        if user.len() > MAX_NAME_BYTES {
            return Err(invalid(format_args!("the user id is over {MAX_NAME_BYTES} bytes")));
        }
        message.annotations_mut().extras_mut().claimed_user = Some(user);
    }
    let mut directives = directives.into_iter();
    directives.try_for_each(|(directive, value)| directive.apply(&value, message.annotations_mut())).map_err(invalid)
}
