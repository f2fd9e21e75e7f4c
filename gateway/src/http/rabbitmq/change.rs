//! Every change is audited when it is made, and answered once it is durable.

use std::pin::pin;

use axum::http::StatusCode;
use crossdock_session::Command;
use futures_util::FutureExt;

use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::session::Session;

/// Changes the topology in a session of the caller's, so that it meets the same check as over any protocol.
pub(super) async fn carry_out(caller: &Caller, host: &str, command: Command, action: &str, object: &str) -> Result<()> {
    let mut session = Session::open(caller, host).await?;
    let mut answer = pin!(session.call(command));
    // A refusal comes at once. The audit must not wait for the disk, or hanging up would evade it.
    let early = answer.as_mut().now_or_never().transpose()?;
    caller.audit(action, Some(host), object);
    if early.is_none() {
        answer.await?;
    }
    Ok(())
}

/// The answer to a `PUT`.
pub(super) async fn stored(caller: &Caller, is_new: bool) -> StatusCode {
    caller.engine.synced().await;
    if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT }
}

/// The answer to a `DELETE`.
pub(super) async fn removed(caller: &Caller) -> StatusCode {
    stored(caller, false).await
}
