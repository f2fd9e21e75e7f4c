//! Which rights each of a session's commands needs.

use crossdock_session::{Command, Error};

use crate::access::{May, Right};

/// There is no catch-all, so that a new command cannot go unchecked by oversight.
pub(super) fn check_rights(may: May<'_>, command: &Command) -> Result<(), Error> {
    use Command as C;
    match command {
        C::DeclareExchange(spec) => may.make_exchange(spec),
        C::InspectExchange(name) => may.see_exchange(name),
        C::DeleteExchange { name, .. } => may.delete_exchange(name),
        C::InspectQueue { name, .. } => may.see_queue(name),
        C::DeleteQueue { name, .. } => may.use_queue(Right::Create, name),
        C::PurgeQueue(name) | C::Fetch { queue: name, .. } => may.use_queue(Right::Read, name),
        C::Bind(binding) | C::Unbind(binding) => may.bind(binding),
        // These are checked where it is known what they come to.
        C::DeclareQueue(..) | C::DeclareSubscription(_) | C::Send(_) | C::Consume(_) | C::Xa(_) => Ok(()),
        C::Locate { .. } => Ok(()),
        // These reach only what is the connection's own.
        C::LogIn(_) | C::JoinClient(_) | C::Attach { .. } | C::UpdateSecret(_) | C::Identify { .. } => Ok(()),
        C::Open(_) | C::Close | C::Ping | C::Commit(_) | C::Rollback(_) | C::Cancel { .. } | C::Settle(_) => Ok(()),
        C::Grant { .. } | C::SetWindow(_) | C::SetPaused(_) => Ok(()),
        C::Append { .. } | C::Discard(_) | C::Read { .. } => Ok(()),
    }
}
