//! Keeps a virtual host's queues and exchanges in step with its policies and with the configuration.

use crossdock_session::{Error, ErrorKind};

use super::{Topology, VirtualHost};
use crate::admin::{Policy, Stored};
use crate::settings::{Decree, Governed};
use crate::store::{Definition, ObjectId, Record};
use crate::work::Work;

/// Each is tried on every new queue.
const MAX_POLICIES: usize = 10_000;

impl VirtualHost {
    pub(crate) fn policies(&self) -> Vec<Policy> {
        self.topology.read().policies.iter().map(|(_, decree)| decree.policy.clone()).collect()
    }

    /// Tells whether it is new.
    pub(crate) fn put_policy(&self, work: &mut Work<'_>, decree: Decree) -> Result<bool, Error> {
        let mut edit = self.edit_unless_deleted(work.core)?;
        let old = edit.policies.remove(&decree.policy.name);
        if edit.policies.iter().count() >= MAX_POLICIES {
            let cause = format!("vhost '{}' has {MAX_POLICIES} policies; delete some", self.name);
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        let id = old.as_ref().map_or_else(|| work.core.new_object_id(), |(id, _)| *id);
        edit.define(id, Definition::Admin(Stored::Policy(decree.policy.clone())));
        edit.enact(work, id, decree, old.as_ref().map(|(_, old)| old));
        Ok(old.is_none())
    }

    pub(crate) fn restore_policy(&self, work: &mut Work<'_>, id: ObjectId, decree: Decree) {
        self.topology.write().enact(work, id, decree, None);
    }

    pub(crate) fn delete_policy(&self, work: &mut Work<'_>, name: &str) -> Result<(), Error> {
        let mut edit = self.edit(work.core);
        let missing = || Error::new(ErrorKind::NotFound, format!("no policy '{name}' in vhost '{}'", self.name));
        let (id, old) = edit.policies.remove(name).ok_or_else(missing)?;
        edit.records.push(Record::Remove { id });
        for queue in edit.queues.values().filter(|queue| old.fits(queue.kind(), &queue.name)) {
            queue.reconfigure(work, &edit.policies);
        }
        edit.govern_exchanges();
        Ok(())
    }

    /// For when the configuration's queue settings have changed.
    pub(crate) fn reconfigure_queues(&self, work: &mut Work<'_>) {
        let edit = self.edit(work.core);
        edit.queues.values().for_each(|queue| queue.reconfigure(work, &edit.policies));
    }
}

impl Topology {
    fn enact(&mut self, work: &mut Work<'_>, id: ObjectId, new: Decree, old: Option<&Decree>) {
        let is_affected = |kind, name: &str| new.fits(kind, name) || old.is_some_and(|old| old.fits(kind, name));
        let affected: Vec<_> = self.queues.values().filter(|queue| is_affected(queue.kind(), &queue.name)).collect();
        self.policies.insert(id, new);
        affected.into_iter().for_each(|queue| queue.reconfigure(work, &self.policies));
        self.govern_exchanges();
    }

    fn govern_exchanges(&mut self) {
        for (name, exchange) in &mut self.exchanges {
            exchange.follow(self.policies.choose(Governed::Exchange, name));
        }
    }
}
