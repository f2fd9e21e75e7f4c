//! Keeps the process's last file descriptors from connections, so that the store can always open its files.
//!
//! The system hands out the lowest descriptor that is free. So a socket's own number tells how few are left, whoever
//! has taken the others.

use std::os::fd::AsRawFd;

use rustix::process::{Resource, getrlimit};

const MAX_RESERVE: usize = 128;

/// As it is now, since an operator may raise it while the broker runs.
pub(super) fn limit() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// The privileged may use half of the reserve, so that an operator and a cluster's other nodes can still get in.
pub(super) fn can_spare(socket: &impl AsRawFd, is_privileged: bool) -> bool {
    let limit = limit();
    let reserve = (limit / 4).min(MAX_RESERVE) / if is_privileged { 2 } else { 1 };
    usize::try_from(socket.as_raw_fd()).is_ok_and(|number| number < limit - reserve)
}
