//! Deleting and pausing queues.

use crossdock_session::Error;

use crate::Engine;
use crate::access::{Principal, Right};
use crate::parts::consulting;
use crate::queue::Guard;
use crate::work::Work;

impl Engine {
    /// Like a session's, but an administrator may delete a queue that is exclusive to a connection.
    pub async fn delete_queue(
        &self,
        who: &Principal,
        host: &str,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<u64, Error> {
        let host = self.0.host(host)?;
        self.0.access.rights(who, &host.name)?.within(&host).manage_queue(Right::Create, name)?;
        consulting::delete(&self.0, &host, &host.queue(name)?, Guard { if_unused, if_empty, if_expired: false }).await
    }

    /// A paused queue takes messages and delivers none. It stays so through a restart. Needs the right to create it.
    pub fn set_paused(&self, who: &Principal, host: &str, queue: &str, paused: bool) -> Result<(), Error> {
        let host = self.0.host(host)?;
        self.0.access.rights(who, &host.name)?.within(&host).manage_queue(Right::Create, queue)?;
        host.queue(queue)?.set_paused(&mut Work::new(&self.0), paused)
    }
}
