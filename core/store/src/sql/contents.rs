//! Reads what a node's tables hold, apart from the messages.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use crossdock_engine::store::{MessageId, Object, ObjectId, Progress};
use crossdock_message::Timestamp;
use roaring::RoaringTreemap;

use super::Result;
use super::link::{Link, Row};
use super::schema::{BODIES, OBJECTS, PROGRESS, REFERENCES};
use super::statement::Table;
use crate::ledger::Ledger;
use crate::record::{self, Malformed};
use crate::tools::stand_in_queue;

pub(super) struct Contents {
    pub(super) ledger: Ledger,
    pub(super) is_closed: bool,
    /// Dead messages whose rows are yet to be deleted.
    pub(super) garbage: RoaringTreemap,
    pub(super) bodies: BTreeMap<MessageId, u64>,
}

/// Takes a row's numbers and its bytes.
type TakeRow<'a> = dyn FnMut(&[u64], &[u8]) -> Result<(), Malformed> + 'a;

impl Contents {
    /// A row that makes no sense is left out, and described in `damage`.
    pub(super) fn read(link: &mut Link, node: i64, damage: &mut Vec<String>) -> Result<Self> {
        let query =
            format!("SELECT last_object, last_message, is_closed, garbage FROM crossdock_nodes WHERE node = {node}");
        let own = link.query(&query.into(), 3)?.pop().ok_or_else(|| link.database.corrupt("the node's row is gone"))?;
        let (mut objects, mut bodies, mut rescues) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let mut each = |table: &Table, numbers, take: &mut TakeRow<'_>| {
            for Row { numbers, bytes } in link.query(&table.select(node, ""), numbers)? {
                let numbers: Vec<_> = numbers.into_iter().map(i64::cast_unsigned).collect();
                let key = &numbers[..table.key.len()];
                damage.extend(
                    take(&numbers, &bytes).err().map(|cause| format!("row {key:?} of {}: {cause}", table.name)),
                );
            }
            Result::<()>::Ok(())
        };
        each(&OBJECTS, 1, &mut |numbers, mut bytes| {
            let (definition, (messages, progress)) =
                (record::decode_definition(record::take_sized(&mut bytes)?)?, <_>::default());
            objects.insert(ObjectId(numbers[0]), Object { definition, messages, progress });
            Ok(())
        })?;
        each(&REFERENCES, 2, &mut |numbers, mut bytes| {
            let (id, ids, (messages, progress)) = (ObjectId(numbers[0]), record::take_ids(&mut bytes)?, <_>::default());
            let stand_in = || Object { definition: stand_in_queue(id, &mut rescues), messages, progress };
            objects.entry(id).or_insert_with(stand_in).messages |= ids;
            Ok(())
        })?;
        each(&PROGRESS, 4, &mut |numbers, _| {
            let progress = Progress { attempts: numbers[2] as u32, not_before: Timestamp::from_millis(numbers[3]) };
            queue(&mut objects, numbers[0])?.progress.insert(message_id(numbers[1])?, progress);
            Ok(())
        })?;
        each(&BODIES, 2, &mut |numbers, _| message_id(numbers[0]).map(|id| _ = bodies.insert(id, numbers[1])))?;
        damage.append(&mut rescues);
        Ok(Self {
            ledger: Ledger::new(objects, own.numbers[0].cast_unsigned(), own.numbers[1].cast_unsigned()),
            is_closed: own.numbers[2] == 1,
            // A new node's is empty.
            garbage: record::take_ids(&mut &own.bytes[..]).unwrap_or_default(),
            bodies,
        })
    }
}

fn queue(objects: &mut BTreeMap<ObjectId, Object>, id: u64) -> Result<&mut Object, Malformed> {
    objects.get_mut(&ObjectId(id)).ok_or(Malformed::Invalid("queue, which is not defined"))
}

fn message_id(number: u64) -> Result<MessageId, Malformed> {
    NonZeroU64::new(number).map(MessageId).ok_or(Malformed::Invalid("message id"))
}
