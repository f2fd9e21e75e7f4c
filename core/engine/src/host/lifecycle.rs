//! A virtual host's own record, and its end.
//!
//! Recovery makes any virtual host that a definition names. So one that is deleted must leave no definition behind, and
//! take no new one from the connections that have yet to learn of it.

use std::sync::Arc;

use crossdock_session::Error;

use super::{Edit, Topology, VirtualHost};
use crate::admin::{HostSpec, Stored};
use crate::engine::{Core, unknown_host};
use crate::queue::Guard;
use crate::store::{Definition, ObjectId, Record};
use crate::work::Work;

impl VirtualHost {
    pub(crate) fn spec(&self) -> HostSpec {
        let stored = self.topology.read().record.as_ref().map(|(_, spec)| spec.clone());
        stored.unwrap_or_else(|| HostSpec { name: self.name.clone(), ..HostSpec::default() })
    }

    pub(crate) fn store_spec(&self, core: &Core, spec: HostSpec) -> Result<(), Error> {
        let mut edit = self.edit_unless_deleted(core)?;
        let id = edit.record.as_ref().map_or_else(|| core.new_object_id(), |(id, _)| *id);
        edit.define(id, Definition::Admin(Stored::Host(spec.clone())));
        edit.record = Some((id, spec));
        Ok(())
    }

    pub(crate) fn restore_spec(&self, id: ObjectId, spec: &HostSpec) {
        self.topology.write().record = Some((id, spec.clone()));
    }

    pub(super) fn edit_unless_deleted<'a>(&'a self, core: &'a Core) -> Result<Edit<'a>, Error> {
        Some(self.edit(core)).filter(|edit| !edit.is_deleted).ok_or_else(|| unknown_host(&self.name))
    }

    /// Whether it has no client, and nothing that anyone has made. If so, nothing can be made in it any more.
    pub(crate) fn close_if_vacant(&self) -> bool {
        let is_idle = !self.has_clients() && self.schedule.get().is_none() && self.branches.in_doubt(None).is_empty();
        let mut topology = self.topology.write();
        topology.is_deleted = is_idle
            && topology.record.is_none()
            && topology.queues.is_empty()
            && topology.policies.iter().next().is_none()
            && topology.links_to.is_empty()
            && topology.exchanges.keys().all(|name| name.starts_with("amq."));
        topology.is_deleted
    }

    /// Every removal goes in `work`, so that a crash leaves all of the virtual host or none of it.
    pub(crate) fn delete(self: &Arc<Self>, work: &mut Work<'_>) {
        let Topology { queues, exchanges, policies, record, .. } =
            std::mem::replace(&mut *self.edit(work.core), Topology { is_deleted: true, ..Topology::default() });
        work.core.queue_count.release(queues.len());
        // This waits for a schedule that is just being made. One that is made now is not stored.
        let schedule = Arc::clone(self.schedule(work));
        let mut stored: Vec<ObjectId> = policies.iter().map(|(id, _)| *id).chain(record.map(|(id, _)| id)).collect();
        for queue in queues.values().chain([&schedule]) {
            queue.close(work, Guard::default()).expect("there is no guard to fail");
            stored.extend(queue.is_stored().then_some(queue.id));
        }
        for exchange in exchanges.values() {
            stored.extend(exchange.links().filter(|link| link.stored).map(|link| link.id).chain(exchange.stored_as));
        }
        work.batch.records.extend(stored.into_iter().map(|id| Record::Remove { id }));
        self.branches.close(work);
        self.producers.forget_all(work);
    }
}
