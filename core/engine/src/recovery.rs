//! Rebuilds topology and queues from a store's replay.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use crate::engine::Core;
use crate::queue::Queue;
use crate::store::{Definition, MessageId, ObjectId, Progress, Record, Recovery, Store, StoreError};
use crate::work::Work;

pub(crate) fn recover(core: &Core, store: &mut dyn Store) -> Result<Recovery, StoreError> {
    let mut queues: HashMap<ObjectId, Arc<Queue>> = HashMap::new();
    let mut progress_of: HashMap<(ObjectId, MessageId), Progress> = HashMap::new();
    let mut messages = 0_u64;
    let mut work = Work::new(core);
    let recovery = store.recover(&mut |record| match record {
        Record::Define { id, definition } => match &*definition {
            Definition::Exchange { host, spec } => core.add_host(host).restore_exchange(id, spec),
            Definition::Binding { host, binding } => core.add_host(host).restore_binding(id, binding),
            Definition::Queue { host, spec } => {
                queues.insert(id, core.add_host(host).restore_queue(&work, id, spec));
            }
            Definition::Schedule { host } => {
                queues.insert(id, core.add_host(host).restore_schedule(id, work.now));
            }
            Definition::DuplicateId { queue, digest } => match queues.get(&ObjectId(*queue)) {
                Some(queue) => queue.restore_duplicate_id(&mut work, id, *digest),
                None => work.batch.records.push(Record::Remove { id }),
            },
        },
        Record::Progress { queue, id, progress } => {
            progress_of.insert((queue, id), progress);
        }
        Record::Enqueue { id, message, queues: ids } => {
            messages += 1;
            for queue in ids.iter().filter_map(|queue| queues.get(queue)) {
                queue.restore(core, message.clone(), id, progress_of.remove(&(queue.id, id)));
            }
        }
        Record::Remove { .. } | Record::Settle { .. } => unreachable!("a store replays only what is live"),
    })?;
    for queue in queues.values() {
        queue.finish_recovery(&mut work, recovery.closed_cleanly);
    }
    tracing::info!(queues = queues.len(), messages, after_crash = !recovery.closed_cleanly, "recovered");
    Ok(recovery)
}
