//! What sessions and operators do with a queue's other parts before they use it. Each waits for the steward.

use std::sync::Arc;

use crossdock_session::{Error, ErrorKind};

use super::rounds::Outboxes;
use crate::engine::Core;
use crate::host::VirtualHost;
use crate::queue::{Guard, Queue};
use crate::work::Work;

/// Engines take turns to fill a queue that has a limit, so a few rounds that bring nothing prove nothing.
const ROUNDS_IN_VAIN: u32 = 32;

/// Makes sure that every engine has its part, and brings the counts up to date.
pub(crate) async fn survey(core: &Core) -> Result<(), Error> {
    core.parts.rounds.next(None).await.map(drop)
}

/// Like [`survey`], and goes on until no message is between two engines.
async fn collect(core: &Core) -> Result<(), Error> {
    loop {
        match core.parts.rounds.next(None).await? {
            Outboxes::Empty => return Ok(()),
            Outboxes::Behind => {}
            Outboxes::Stuck => {
                let cause = "the disk has no room for messages from a clustered queue's other parts; consume some";
                return Err(Error::new(ErrorKind::DiskFull, cause));
            }
        }
    }
}

/// Moves ready messages here until there are `enough`, all that the parts had at the start have come, or none fits.
pub(crate) async fn gather(core: &Core, queue: &Queue, enough: u64) -> Result<(), Error> {
    let (mut goal, mut before, mut in_vain) = (None, queue.gathering().0, 0);
    while queue.has_parts(core) && queue.ask_for_more_than(enough) {
        collect(core).await?;
        let (gathered, left) = queue.gathering();
        in_vain = if std::mem::replace(&mut before, gathered) == gathered { in_vain + 1 } else { 0 };
        let is_full = in_vain > ROUNDS_IN_VAIN && queue.limits_gathering();
        if left == 0 || is_full || gathered >= *goal.get_or_insert(gathered + left) {
            break;
        }
    }
    Ok(())
}

/// The parts go first, since they may have given up messages that are on their way here.
pub(crate) async fn purge(core: &Core, queue: &Arc<Queue>) -> Result<u64, Error> {
    core.parts.rounds.next(Some(queue.id)).await?;
    collect(core).await?;
    Ok(queue.take_purged() + queue.purge(&mut Work::new(core)))
}

/// For any queue. It returns only once the parts are gone, since a part takes messages until then.
pub(crate) async fn delete(core: &Core, host: &VirtualHost, queue: &Arc<Queue>, guard: Guard) -> Result<u64, Error> {
    let has_parts = queue.has_parts(core);
    if has_parts {
        // Dead letters that are on their way still need the queue. But a deletion must work when the disk is full.
        collect(core).await.or_else(|error| {
            if error.kind() == ErrorKind::DiskFull && !guard.if_empty { Ok(()) } else { Err(error) }
        })?;
    }
    let elsewhere = queue.waiting_elsewhere();
    let discarded = host.delete_queue(&mut Work::new(core), queue, guard)?;
    if has_parts {
        // It is deleted either way, and the steward goes on trying.
        let _ = survey(core).await;
    }
    Ok(discarded + elsewhere)
}

/// For a backup, which is of this engine alone. It fails rather than leave a message out.
pub(crate) async fn gather_everything(core: &Core) -> Result<(), Error> {
    if core.parts.further_engines() == 0 {
        return Ok(());
    }
    // It may show parts of a queue that is no longer clustered.
    collect(core).await?;
    for queue in core.parts.queues() {
        gather(core, &queue, u64::MAX).await?;
        let left = queue.total_elsewhere();
        if left > 0 {
            let (name, host) = (&queue.name, queue.host_name());
            let cause = format!(
                "{left} messages of queue '{name}' in vhost '{host}' cannot be gathered; set `clustered` to \
                 false for it, and try again once its consumers have settled them"
            );
            return Err(Error::new(ErrorKind::Conflict, cause));
        }
    }
    Ok(())
}
