//! Bounds the messages that one user has on their way in, as the other protocols do for each connection.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use crossdock_message::Name;
use crossdock_session::Limits;
use parking_lot::Mutex;

use super::error::{Failure, Result};

/// Bytes, by user.
#[derive(Default)]
pub(super) struct Uploads(Mutex<HashMap<Name, usize>>);

/// Counts against its user until it is dropped.
pub(super) struct Upload {
    uploads: Arc<Uploads>,
    user: Name,
    bytes: usize,
    limit: usize,
}

impl Uploads {
    pub(super) fn begin(self: &Arc<Self>, user: &Name, limits: &Limits) -> Upload {
        Upload { uploads: Arc::clone(self), user: user.clone(), bytes: 0, limit: limits.max_uncommitted_size() }
    }
}

impl Upload {
    pub(super) fn grow(&mut self, bytes: usize) -> Result<()> {
        let mut by_user = self.uploads.0.lock();
        let total = by_user.get(&self.user).unwrap_or(&0) + bytes;
        if total > self.limit {
            let reason = format!("a user may have {} bytes of messages on their way; send fewer at once", self.limit);
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, reason));
        }
        by_user.insert(self.user.clone(), total);
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let mut by_user = self.uploads.0.lock();
        if let Some(left) = by_user.remove(&self.user).map(|total| total - self.bytes).filter(|left| *left > 0) {
            by_user.insert(self.user.clone(), left);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_users_uploads_share_a_limit_that_holds_up_nobody_else() {
        let (uploads, limits) = (Arc::<Uploads>::default(), Limits::default());
        let [mut first, mut second, mut other] = ["ana", "ana", "bo"].map(|user| uploads.begin(&user.into(), &limits));
        first.grow(limits.max_uncommitted_size()).unwrap();
        assert!(second.grow(1).is_err() && other.grow(1).is_ok());
        drop(first);
        second.grow(1).unwrap();
        drop((second, other));
        assert!(uploads.0.lock().is_empty());
    }
}
