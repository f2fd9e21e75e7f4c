//! Turns a commit's records into the statements that bring the tables level with the ledger.
//!
//! Records only say which rows to look at. So a message that is settled within its own commit is never written, and a
//! queue's references take one row for thousands of messages.

use std::collections::{BTreeMap, BTreeSet};

use crossdock_engine::store::{MessageId, ObjectId, Record, StoreError};
use crossdock_message::MAX_UNSPOOLED_BYTES;
use roaring::RoaringTreemap;

use super::dialect::Dialect;
use super::schema::{BLOCK_BITS, BODIES, MESSAGES, OBJECTS, PROGRESS, REFERENCES};
use super::statement::{Statement, Table, Value};
use crate::bodies::{Bodies, Placement};
use crate::ledger::Ledger;
use crate::record::{self, with_checksum};

/// The rows that a commit has touched.
#[derive(Default)]
pub(super) struct Change {
    objects: BTreeSet<u64>,
    /// By queue.
    blocks: BTreeMap<ObjectId, BTreeSet<u64>>,
    progress: BTreeMap<ObjectId, BTreeSet<u64>>,
    messages: Vec<(u64, Vec<u8>)>,
    bodies: Vec<(u64, u64)>,
    /// The messages that have no reference left.
    pub(super) dead: RoaringTreemap,
}

impl Change {
    /// Applies the records to the ledger, unless it fails.
    pub(super) fn of(records: &[Record], ledger: &mut Ledger, bodies: &Bodies) -> Result<Self, StoreError> {
        let mut change = Self::default();
        records.iter().try_for_each(|record| change.encode_message(record, bodies))?;
        let mut touched: RoaringTreemap = change.messages.iter().map(|(id, _)| *id).collect();
        for record in records {
            change.note(record, ledger);
            let queue = match record {
                Record::Remove { id: queue } | Record::Settle { queue, .. } | Record::Purge { queue, .. } => *queue,
                _ => ObjectId(0),
            };
            ledger.apply(record, |released| {
                touched.insert(released);
                change.blocks.entry(queue).or_default().insert(released >> BLOCK_BITS);
            });
        }
        change.dead = ledger.dead_among(touched);
        Ok(change)
    }

    fn encode_message(&mut self, record: &Record, bodies: &Bodies) -> Result<(), StoreError> {
        let Record::Enqueue { id, message, .. } = record else { return Ok(()) };
        let placement = bodies.place(message, MAX_UNSPOOLED_BYTES)?;
        let mut out = Vec::with_capacity(message.weight().min(MAX_UNSPOOLED_BYTES));
        record::encode_enqueue(*id, &[], message, placement.number(), &mut out);
        self.bodies.extend(placement.number().map(|body| (id.get(), body)));
        match placement {
            Placement::InMemory => message.body().slices().for_each(|slice| out.extend_from_slice(slice)),
            Placement::Fetched(body) => out.extend(body),
            Placement::Apart(body) => bodies.in_use.lock().hold(*id, body),
        }
        self.messages.push((id.get(), with_checksum(out)));
        Ok(())
    }

    /// Call before the record is applied.
    fn note(&mut self, record: &Record, ledger: &Ledger) {
        let mut note_progress = |queue: &ObjectId, concerns: &dyn Fn(u64) -> bool| {
            let known = ledger.objects().get(queue).into_iter().flat_map(|object| object.progress.keys());
            self.progress.entry(*queue).or_default().extend(known.map(|id| id.get()).filter(|id| concerns(*id)));
        };
        match record {
            Record::Define { id, .. } => _ = self.objects.insert(id.0),
            Record::Remove { id } => {
                note_progress(id, &|_| true);
                self.objects.insert(id.0);
            }
            Record::Enqueue { id, queues, .. } => {
                queues
                    .iter()
                    .for_each(|queue| _ = self.blocks.entry(*queue).or_default().insert(id.get() >> BLOCK_BITS));
            }
            Record::Settle { queue, id }
                if !ledger.objects().get(queue).is_some_and(|it| it.progress.contains_key(id)) => {}
            Record::Progress { queue, id, .. } | Record::Settle { queue, id } => {
                self.progress.entry(*queue).or_default().insert(id.get());
            }
            Record::Purge { queue, ids } => note_progress(queue, &|id| ids.contains(id)),
            Record::Reserve { .. } => {}
        }
    }

    /// Deleting the dead messages' own rows is left to the caller, since there may be millions.
    pub(super) fn statements(
        &mut self,
        ledger: &Ledger,
        bodies: &Bodies,
        dialect: Dialect,
        node: i64,
    ) -> Vec<Statement> {
        let mut out = Vec::new();
        let (mut rows, mut gone) = (Vec::new(), Vec::new());
        for id in &self.objects {
            let Some(object) = ledger.objects().get(&ObjectId(*id)) else {
                gone.push(*id);
                continue;
            };
            rows.push(vec![(*id).into(), encoded(|out| record::put_definition(out, &object.definition))]);
        }
        out.extend(OBJECTS.insert(dialect, node, rows).into_iter().chain(OBJECTS.delete(node, "", "id", &gone)));

        let mut by_queue =
            |table: &Table, touched: &BTreeMap<_, BTreeSet<_>>, row: &dyn Fn(ObjectId, u64) -> Option<Vec<Value>>| {
                let mut rows = Vec::new();
                for (queue, keys) in touched {
                    let mut gone = Vec::new();
                    for key in keys {
                        let ObjectId(number) = *queue;
                        match row(*queue, *key) {
                            Some(rest) => rows.push([vec![number.into(), (*key).into()], rest].concat()),
                            None => gone.push(*key),
                        }
                    }
                    out.extend(table.delete(node, &format!("queue = {} AND ", queue.0), table.key[1], &gone));
                }
                out.extend(table.insert(dialect, node, rows));
            };
        by_queue(&REFERENCES, &self.blocks, &|queue, block| {
            let mut ids = ledger.objects().get(&queue)?.messages.iter();
            ids.advance_to(block << BLOCK_BITS);
            let ids = RoaringTreemap::from_sorted_iter(ids.take_while(|id| id >> BLOCK_BITS == block)).ok()?;
            (!ids.is_empty()).then(|| vec![encoded(|out| record::put_ids(out, &ids))])
        });
        by_queue(&PROGRESS, &self.progress, &|queue, id| {
            let progress = ledger.objects().get(&queue)?.progress.get(&MessageId::of(id))?;
            Some(vec![u64::from(progress.attempts).into(), progress.not_before.as_millis().into()])
        });

        let live = self.messages.drain(..).filter(|(id, _)| !self.dead.contains(*id));
        out.extend(MESSAGES.insert(
            dialect,
            node,
            live.map(|(id, bytes)| vec![id.into(), Value::Bytes(bytes)]).collect(),
        ));
        let live = self.bodies.iter().filter(|(id, _)| !self.dead.contains(*id));
        out.extend(BODIES.insert(dialect, node, live.map(|(id, body)| vec![(*id).into(), (*body).into()]).collect()));
        let in_use = bodies.in_use.lock();
        let had_bodies: Vec<_> = self.dead.iter().filter(|id| in_use.contains(*id)).collect();
        out.extend(BODIES.delete(node, "", "message", &had_bodies));
        out
    }
}

fn encoded(fill: impl FnOnce(&mut Vec<u8>)) -> Value {
    let mut out = Vec::new();
    fill(&mut out);
    Value::Bytes(out)
}
