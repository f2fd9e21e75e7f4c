//! Declaring, finding and deleting queues.

use std::sync::Arc;

use crossdock_session::{Bound, Error, ErrorKind, IfExists, QueueSpec};

use super::{Owner, VirtualHost};
use crate::errors::{Subject, check_name_length};
use crate::queue::{Guard, Queue, SCHEDULE};
use crate::settings::{Arguments, DEFAULT_DEAD_LETTER_QUEUE};
use crate::store::{Definition, ObjectId, Record};
use crate::work::Work;

impl VirtualHost {
    pub(crate) fn queue(&self, name: &str) -> Result<Arc<Queue>, Error> {
        let found = if name == SCHEDULE {
            self.schedule.get().cloned()
        } else {
            self.topology.read().queues.get(name).cloned()
        };
        found.ok_or_else(|| Subject::queue(name, &self.name).not_found())
    }

    /// Finds a queue that `client` may read from and change.
    pub(crate) fn queue_for(&self, name: &str, client: Owner) -> Result<Arc<Queue>, Error> {
        let queue = self.queue(name)?;
        queue.check_access(client).map(|()| queue)
    }

    /// Gives the queue of that name whatever it is like and whoever owns it, making it if need be.
    pub(crate) fn ensure_queue(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        spec: &QueueSpec,
        client: Owner,
    ) -> Result<Arc<Queue>, Error> {
        if let Some(queue) = self.topology.read().queues.get(&spec.name) {
            return Ok(Arc::clone(queue));
        }
        let subject = Subject::queue(&spec.name, &self.name);
        if spec.name.is_empty() {
            return Err(Error::new(ErrorKind::InvalidArgument, "a queue needs a name"));
        }
        check_name_length("queue name", &spec.name)?;
        if !spec.generated_name || spec.name == SCHEDULE {
            subject.check_not_reserved()?;
        }
        let arguments = Arguments::parse(spec, subject)?;

        let mut edit = self.edit_unless_deleted(work.core)?;
        if let Some(queue) = edit.queues.get(&spec.name) {
            return Ok(Arc::clone(queue));
        }
        // Dead letters must have somewhere to go.
        let is_last_resort = client == Owner::NOBODY && spec.name == DEFAULT_DEAD_LETTER_QUEUE;
        work.core.queue_count.claim(work.core.access.quotas().queues.filter(|_| !is_last_resort), subject)?;
        let owner = spec.exclusive.then_some(client);
        let queue = Queue::new(work, work.core.new_object_id(), self, spec, arguments, &edit.policies, owner);
        if queue.is_stored() {
            edit.define(queue.id, Definition::Queue { host: self.name.clone(), spec: spec.clone() });
        }
        if let Some(owner) = owner {
            edit.exclusive_queues.entry(owner).or_default().insert(spec.name.clone());
        }
        edit.queues.insert(spec.name.clone(), Arc::clone(&queue));
        edit.tell_watches_of(&queue);
        drop(edit);
        Arguments::log_unknown(spec);
        queue.touch(work);
        Ok(queue)
    }

    pub(crate) fn declare_queue(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        spec: &QueueSpec,
        if_exists: IfExists,
        client: Owner,
    ) -> Result<Arc<Queue>, Error> {
        let queue = self.ensure_queue(work, spec, client)?;
        queue.check_access(client)?;
        if if_exists == IfExists::MustMatch {
            queue.check_same(spec)?;
        }
        Ok(queue)
    }

    pub(crate) fn restore_queue(self: &Arc<Self>, work: &Work<'_>, id: ObjectId, spec: &QueueSpec) -> Arc<Queue> {
        let mut topology = self.topology.write();
        let queue = Queue::new(work, id, self, spec, Arguments::parse_stored(spec), &topology.policies, None);
        topology.queues.insert(spec.name.clone(), Arc::clone(&queue));
        work.core.queue_count.claim_regardless();
        queue
    }

    /// Gives the number of waiting messages that went with the queue.
    pub(crate) fn delete_queue(&self, work: &mut Work<'_>, queue: &Arc<Queue>, guard: Guard) -> Result<u64, Error> {
        if queue.is_schedule {
            return Err(Error::new(
                ErrorKind::AccessRefused,
                format!("queue '{SCHEDULE}' can be purged, but not deleted"),
            ));
        }
        let mut edit = self.edit_unless_deleted(work.core)?;
        let Some(remains) = queue.close(work, guard)? else { return Ok(0) };
        edit.queues.remove(&queue.name);
        edit.totals_of_deleted = edit.totals_of_deleted + queue.totals();
        work.core.queue_count.release(1);
        edit.withdraw_from_watches(queue);
        if let Some(names) = queue.owner.and_then(|owner| edit.exclusive_queues.get_mut(&owner)) {
            names.remove(&queue.name);
        }
        let mut unused = Vec::new();
        edit.unlink_all(&Bound::Queue(queue.name.clone()), &mut unused);
        edit.remove_exchanges(unused);
        if queue.is_stored() {
            edit.records.push(Record::Remove { id: queue.id });
        }
        // A long backlog takes a while to free, so the lock goes first.
        drop(edit);
        Ok(remains.len())
    }

    pub(super) fn delete_queues_of(&self, work: &mut Work<'_>, owner: Owner) {
        if !self.topology.read().exclusive_queues.contains_key(&owner) {
            return;
        }
        let names = self.topology.write().exclusive_queues.remove(&owner).unwrap_or_default();
        // One may have been deleted just now, and its name taken by another client.
        for queue in names.iter().filter_map(|name| self.queue(name).ok()).filter(|it| it.owner == Some(owner)) {
            queue.delete_if(work, Guard::default());
        }
    }
}
