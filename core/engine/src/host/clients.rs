//! Who is connected to a virtual host. One client may have several connections, which share what it owns.

use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind};
use foldhash::HashMap;

use super::VirtualHost;
use crate::errors::check_name_length;
use crate::work::Work;

/// A client, as the owner of exclusive queues and of a client id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner(pub(crate) u128);

impl Owner {
    /// For what the broker does of its own accord.
    pub(crate) const NOBODY: Self = Self(0);
}

/// Each with its number of connections.
#[derive(Default)]
pub(super) struct Clients {
    owners: HashMap<Owner, usize>,
    ids: HashMap<Name, (Owner, usize)>,
}

impl VirtualHost {
    pub(super) fn has_clients(&self) -> bool {
        !self.clients.lock().owners.is_empty()
    }

    /// Each success must be followed by [`VirtualHost::leave`].
    pub(crate) fn join(&self, owner: Owner, client_id: Option<&Name>) -> Result<(), Error> {
        let mut clients = self.clients.lock();
        if let Some(id) = client_id {
            check_name_length("client id", id)?;
            let (holder, connections) = clients.ids.entry(id.clone()).or_insert((owner, 0));
            if *holder != owner {
                let cause = format!("client id '{id}' is in use by another connection to vhost '{}'", self.name);
                return Err(Error::new(ErrorKind::Locked, cause));
            }
            *connections += 1;
        }
        *clients.owners.entry(owner).or_default() += 1;
        Ok(())
    }

    /// Deletes under the lock, so that a client that is reconnecting finds its queues either whole or gone.
    pub(crate) fn leave(self: &Arc<Self>, work: &mut Work<'_>, owner: Owner, client_id: Option<&Name>) {
        let is_last = |connections: &mut usize| {
            *connections -= 1;
            *connections == 0
        };
        let mut clients = self.clients.lock();
        if let Some(id) = client_id.filter(|id| clients.ids.get_mut(*id).is_some_and(|(_, count)| is_last(count))) {
            clients.ids.remove(id);
        }
        if clients.owners.get_mut(&owner).is_some_and(is_last) {
            clients.owners.remove(&owner);
            self.delete_queues_of(work, owner);
        }
    }
}
