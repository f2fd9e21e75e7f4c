//! The checkpoint: the ledger as it was when some log segment began, and the older segments that hold its messages.
//!
//! Replacing this file is the one step by which upkeep takes effect. What it names is durable before it is written, and
//! what it no longer names is deleted only afterwards.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use crossdock_engine::store::{MessageId, Object};

use super::Result;
use super::folder::Folder;
use super::index::Volume;
use super::segment::{Segment, SegmentId, SizeClass};
use crate::ledger::Ledger;
use crate::record::{self, Malformed, take_byte_count, take_serial, verified, with_checksum};

pub(super) const FILE: &str = "checkpoint";

#[derive(Default)]
pub(super) struct Checkpoint {
    /// The number of the first segment to replay.
    pub(super) log_start: u64,
    /// The index of that segment's first batch.
    pub(super) next_index: u64,
    /// The older segments in order. Only their messages still count. One with no size class has to be read.
    pub(super) segments: Vec<Segment>,
    pub(super) ledger: Ledger,
    /// The numbers of the bodies that are kept apart.
    pub(super) bodies: BTreeMap<MessageId, u64>,
}

impl Checkpoint {
    /// Gives its size.
    pub(super) fn write(&self, folder: &Folder) -> Result<u64> {
        let (mut out, term) = (Vec::new(), 0);
        put_numbers(&mut out, [self.log_start, term, self.next_index, self.segments.len() as u64]);
        put_numbers(&mut out, self.segments.iter().flat_map(|it| [it.id.number, it.id.generation, it.length]));
        let Ledger { last_object, last_message, .. } = self.ledger;
        put_numbers(&mut out, [last_object, last_message, self.ledger.objects().len() as u64]);
        for (id, object) in self.ledger.objects() {
            out.put_u64_le(id.0);
            record::put_definition(&mut out, &object.definition);
            record::put_ids(&mut out, &object.messages);
            out.put_u64_le(object.progress.len() as u64);
            for (id, progress) in &object.progress {
                out.put_u64_le(id.get());
                record::put_progress(&mut out, *progress);
            }
        }
        out.put_u64_le(self.bodies.len() as u64);
        put_numbers(&mut out, self.bodies.iter().flat_map(|(id, body)| [id.get(), *body]));
        for segment in &self.segments {
            out.put_u64_le(segment.size_classes.len() as u64);
            for (power, class) in &segment.size_classes {
                out.put_u32_le(*power);
                out.put_u64_le(class.bytes);
                record::put_ids(&mut out, &class.messages);
            }
        }
        let contents = with_checksum(out);
        folder.publish(FILE, &contents).map(|()| contents.len() as u64)
    }

    pub(super) fn read(folder: &Folder) -> Result<Self> {
        let contents = folder.read(FILE)?;
        let fields =
            verified(&contents).ok_or_else(|| folder.corrupt(FILE, 0, "the file does not match its checksum"))?;
        let mut input = fields;
        Self::decode(&mut input).map_err(|cause| folder.corrupt(FILE, (fields.len() - input.len()) as u64, cause))
    }

    fn decode(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (log_start, _term, next_index) = (take_serial(input)?, input.try_get_u64_le()?, take_serial(input)?);
        if next_index == 0 {
            return Err(Malformed::Invalid("index of a batch"));
        }
        let mut segments: Vec<_> = take_counted(input, |input| {
            let id = SegmentId { number: take_serial(input)?, generation: take_serial(input)? };
            let length = take_byte_count(input)?;
            Ok(Segment { id, length, size_classes: BTreeMap::new(), volume: Volume::filed(id, length) })
        })?;
        let (last_object, last_message) = (take_serial(input)?, take_serial(input)?);
        let objects = take_counted(input, |input| Ok((record::take_object_id(input)?, decode_object(input)?)))?;
        let mut bodies = BTreeMap::new();
        // The rest is optional.
        if !input.is_empty() {
            bodies = take_counted(input, |input| Ok((record::take_message_id(input)?, take_serial(input)?)))?;
            for segment in &mut segments {
                segment.size_classes = take_counted(input, decode_size_class)?;
            }
        }
        Ok(Self { log_start, next_index, segments, ledger: Ledger::new(objects, last_object, last_message), bodies })
    }
}

fn put_numbers(out: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    numbers.into_iter().for_each(|number| out.put_u64_le(number));
}

fn decode_object(input: &mut &[u8]) -> Result<Object, Malformed> {
    let (definition, messages) = (record::decode_definition(record::take_sized(input)?)?, record::take_ids(input)?);
    let progress = take_counted(input, |input| Ok((record::take_message_id(input)?, record::take_progress(input)?)))?;
    Ok(Object { definition, messages, progress })
}

fn decode_size_class(input: &mut &[u8]) -> Result<(u32, SizeClass), Malformed> {
    let (power, bytes, messages) = (input.try_get_u32_le()?, take_byte_count(input)?, record::take_ids(input)?);
    if messages.is_empty() { Err(Malformed::Invalid("size class")) } else { Ok((power, SizeClass { messages, bytes })) }
}

fn take_counted<T, C: FromIterator<T>>(
    input: &mut &[u8],
    take_one: impl Fn(&mut &[u8]) -> Result<T, Malformed>,
) -> Result<C, Malformed> {
    (0..input.try_get_u64_le()?).map(|_| take_one(input)).collect()
}
