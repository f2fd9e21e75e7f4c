//! Where a request sends to or receives from.

use crossdock_message::MAX_NAME_BYTES;
use crossdock_session::Destination;

use crate::http::error::{Failure, Result};

/// Of the keys `destination` and `queue`, exactly one must be given.
pub(super) fn read(destination: Option<&str>, queue: Option<&str>) -> Result<Destination> {
    let text = match (destination, queue) {
        (Some(text), None) => text,
        (None, Some(name)) if (1..=MAX_NAME_BYTES).contains(&name.len()) => {
            return Ok(Destination::ExistingQueue(name.into()));
        }
        (None, Some(_)) => return Err(Failure::bad_request(format!("`queue` has 1 to {MAX_NAME_BYTES} bytes"))),
        _ => return Err(Failure::bad_request("give either `destination`, such as /queue/orders, or `queue`")),
    };
    let invalid = |cause: String| Failure::bad_request(format!("invalid destination '{text}': {cause}"));
    let parts = Destination::parse_composite(text).map_err(|cause| invalid(cause.to_string()))?;
    let [only] = parts.try_into().map_err(|_| invalid("it is a list; make a request for each".into()))?;
    Ok(only)
}
