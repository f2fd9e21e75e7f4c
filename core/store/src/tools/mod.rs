//! Checking, salvaging, exporting and importing. Each works on any store, in bounded memory.

mod export;
mod import;
mod loader;
mod salvage;

use std::fmt;

use crossdock_engine::store::{Definition, Holdings, MessageId, ObjectId, Record, Snapshot, StoreError, from_io};
use crossdock_message::Message;
pub use export::export;
#[cfg(test)]
pub(crate) use export::export_as;
pub use import::{import, verify};
pub(crate) use salvage::stand_in_queue;
pub use salvage::{Loss, salvage};

/// What a store or an export holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub queues: u64,
    /// One that several queues hold counts once.
    pub messages: u64,
    pub body_bytes: u64,
}

impl Summary {
    fn count(&mut self, record: &Record) {
        match record {
            Record::Define { definition, .. } => {
                self.queues += u64::from(matches!(**definition, Definition::Queue { .. }))
            }
            Record::Enqueue { message, .. } => {
                self.messages += 1;
                self.body_bytes += message.body().len() as u64;
            }
            _ => {}
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let (queues, messages) = (counted(self.queues, "queue"), counted(self.messages, "message"));
        write!(f, "{queues}, and {messages} with {} of bodies", counted(self.body_bytes, "byte"))
    }
}

/// Reads every message and every chunk, and fails at the first that is damaged.
pub fn check(snapshot: &Snapshot) -> Result<Summary, StoreError> {
    replay(snapshot, &mut lacking, &mut |record| match record {
        Record::Enqueue { message, .. } => check_body(&message),
        _ => Ok(()),
    })
}

fn check_body(message: &Message) -> Result<(), StoreError> {
    let Some(extent) = message.body().extent() else { return Ok(()) };
    let mut offset = 0;
    while offset < extent.len {
        offset += extent.read(offset).map_err(from_io)?.len();
    }
    Ok(())
}

type OnMissing<'a> = dyn FnMut(MessageId, &[ObjectId]) -> Result<(), StoreError> + 'a;

fn lacking(id: MessageId, _: &[ObjectId]) -> Result<(), StoreError> {
    Err(format!("the store lacks message {}; `crossdock data salvage` saves the rest", id.get()).into())
}

/// Gives the shortest log that leads to the snapshot: definitions, then messages, then progress.
fn replay(
    Snapshot { holdings, shelf }: &Snapshot,
    on_missing: &mut OnMissing<'_>,
    take: &mut dyn FnMut(Record) -> Result<(), StoreError>,
) -> Result<Summary, StoreError> {
    let (Holdings { objects, next_object, next_message, .. }, mut summary) = (holdings, Summary::default());
    let mut take = |record| {
        summary.count(&record);
        take(record)
    };
    objects
        .iter()
        .try_for_each(|(id, object)| take(Record::Define { id: *id, definition: object.definition.clone() }))?;
    holdings.read_messages(&**shelf, &mut |id, queues, message| match message {
        Some(message) => take(Record::Enqueue { id, message, queues: queues.clone() }),
        None => on_missing(id, queues),
    })?;
    for (queue, object) in objects {
        object
            .progress
            .iter()
            .try_for_each(|(id, progress)| take(Record::Progress { queue: *queue, id: *id, progress: *progress }))?;
    }
    take(Record::Reserve { next_object: *next_object, next_message: *next_message })?;
    Ok(summary)
}
