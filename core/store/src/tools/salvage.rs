//! Copies what is whole of a damaged store into an empty one, and lists the messages that are not.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crossdock_engine::store::{
    Definition, MessageId, ObjectId, Record, Shelf, Snapshot, Store, StoreError, Unavailable,
};
use crossdock_message::Message;
use crossdock_session::QueueSpec;

use super::loader::Loader;
use super::{Summary, check_body, replay};

/// Messages that one queue has lost.
#[derive(Debug, PartialEq, Eq)]
pub struct Loss {
    pub holder: String,
    pub messages: u64,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has lost {} of its messages", self.holder, self.messages)
    }
}

/// `target` must not have been recovered.
pub fn salvage(damaged: Snapshot, target: &mut dyn Store) -> Result<(Summary, Vec<Loss>), StoreError> {
    let mut snapshot = Snapshot { shelf: Arc::new(Forgiving(damaged.shelf)), ..damaged };
    snapshot.holdings.objects.retain(|_, object| !matches!(*object.definition, Definition::Page(_)));
    let mut loader = Loader::begin(target, uuid::Uuid::new_v4().as_u128(), snapshot.holdings.next_object)?;
    let mut lost = BTreeMap::<_, Vec<_>>::new();
    let mut note = |id, holders: &[_]| {
        holders.iter().for_each(|holder| lost.entry(*holder).or_default().push(id));
        Ok(())
    };
    let summary = replay(&snapshot, &mut note, &mut |record| loader.add(record))?;

    let mut losses = Vec::new();
    for (id, ids) in lost {
        let object = &snapshot.holdings.objects[&id];
        let mut definition = Definition::clone(&object.definition);
        let holder = match &mut definition {
            Definition::Queue { host, spec } => format!("queue {:?} in vhost {host:?}", spec.name),
            Definition::Schedule { host } => format!("the schedule of vhost {host:?}"),
            Definition::Branch { xid, sends, .. } => {
                // It lists its messages' queues in order, so the rest would go to the wrong ones.
                let mut all = object.messages.iter().map(MessageId::of);
                sends.retain(|_| all.next().is_some_and(|id| !ids.contains(&id)));
                format!("the XA branch {xid}")
            }
            _ => format!("object {}", id.0),
        };
        loader.add(Record::Define { id, definition: Arc::new(definition) })?;
        losses.push(Loss { holder, messages: ids.len() as u64 });
    }
    loader.finish(false)?;
    Ok((summary, losses))
}

/// For the messages of a queue whose definition is gone.
pub(crate) fn stand_in_queue(id: ObjectId, findings: &mut Vec<String>) -> Arc<Definition> {
    let spec = QueueSpec { name: format!("salvaged.{}", id.0).into(), durable: true, ..QueueSpec::default() };
    findings.push(format!("a queue's definition is gone; its messages are in '{}' of vhost '/'", spec.name));
    Arc::new(Definition::Queue { host: "/".into(), spec })
}

/// Leaves out what is damaged.
struct Forgiving(Arc<dyn Shelf>);

impl Shelf for Forgiving {
    fn read(&self, mut ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        // After a failure it goes one message at a time, until it is past the damage.
        let mut count = ids.len();
        while !ids.is_empty() {
            let (part, mut passed, mut outage) = (&ids[..count.min(ids.len())], 0, Ok(()));
            let outcome = self.0.read(part, &mut |id, message| {
                passed = part.partition_point(|other| *other <= id);
                match check_body(&message) {
                    Ok(()) => visit(id, message),
                    Err(error) if error.is::<Unavailable>() => outage = Err(error),
                    Err(_) => {}
                }
            });
            outage?;
            (ids, count) = match outcome {
                Ok(()) => (&ids[part.len()..], 2 * count),
                Err(error) if error.is::<Unavailable>() => return Err(error),
                Err(_) => (&ids[passed.max(usize::from(part.len() == 1))..], 1),
            };
        }
        Ok(())
    }
}
