//! The checkpoint: the ledger as it was when some log segment began, and the older segments that hold its messages.
//!
//! Replacing this file is the one step by which upkeep takes effect. What it names is durable before it is written, and
//! what it no longer names is deleted only afterwards.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use roaring::RoaringTreemap;

use super::Result;
use super::folder::{Folder, verified, with_checksum};
use super::record::{self, Malformed};
use super::segment::SegmentId;
use crate::ledger::{Ledger, Object};

pub(super) const FILE: &str = "checkpoint";

pub(super) struct Checkpoint {
    /// The number of the first segment to replay.
    pub(super) log_start: u64,
    /// The index of that segment's first batch.
    pub(super) next_index: u64,
    /// The older segments in order, with their lengths. Only their messages still count.
    pub(super) segments: Vec<(SegmentId, u64)>,
}

impl Checkpoint {
    pub(super) fn write(&self, folder: &Folder, encoded_ledger: &[u8]) -> Result<()> {
        let term = 0;
        let mut out = Vec::new();
        for field in [self.log_start, term, self.next_index, self.segments.len() as u64] {
            out.put_u64_le(field);
        }
        for field in self.segments.iter().flat_map(|(id, length)| [id.number, id.generation, *length]) {
            out.put_u64_le(field);
        }
        out.put_slice(encoded_ledger);
        folder.publish(FILE, &with_checksum(out))
    }

    pub(super) fn read(folder: &Folder) -> Result<(Self, Ledger)> {
        let contents = folder.read(FILE)?;
        let fields =
            verified(&contents).ok_or_else(|| folder.corrupt(FILE, 0, "the file does not match its checksum"))?;
        let mut input = fields;
        Self::decode(&mut input).map_err(|cause| folder.corrupt(FILE, (fields.len() - input.len()) as u64, cause))
    }

    fn decode(input: &mut &[u8]) -> Result<(Self, Ledger), Malformed> {
        let (log_start, _term, next_index) =
            (input.try_get_u64_le()?, input.try_get_u64_le()?, input.try_get_u64_le()?);
        let segments = take_counted(input, |input| {
            let id = SegmentId { number: input.try_get_u64_le()?, generation: input.try_get_u64_le()? };
            Ok((id, input.try_get_u64_le()?))
        })?;
        Ok((Self { log_start, next_index, segments }, decode_ledger(input)?))
    }
}

pub(super) fn encode_ledger(ledger: &Ledger) -> Vec<u8> {
    let mut out = Vec::new();
    for field in [ledger.last_object, ledger.last_message, ledger.objects.len() as u64] {
        out.put_u64_le(field);
    }
    for (id, object) in &ledger.objects {
        out.put_u64_le(id.0);
        record::put_definition(&mut out, &object.definition);
        record::put_sized(&mut out, 0, |out| object.messages.serialize_into(out).expect("a Vec takes every write"));
        out.put_u64_le(object.progress.len() as u64);
        for (id, progress) in &object.progress {
            out.put_u64_le(id.0.get());
            record::put_progress(&mut out, *progress);
        }
    }
    out
}

fn decode_ledger(input: &mut &[u8]) -> Result<Ledger, Malformed> {
    let (last_object, last_message) = (input.try_get_u64_le()?, input.try_get_u64_le()?);
    let objects = take_counted(input, |input| Ok((record::take_object_id(input)?, decode_object(input)?)))?;
    Ok(Ledger { objects, last_object, last_message })
}

fn decode_object(input: &mut &[u8]) -> Result<Object, Malformed> {
    let definition = record::decode_definition(record::take_sized(input)?)?;
    let messages = RoaringTreemap::deserialize_from(record::take_sized(input)?).ok().filter(|ids| !ids.contains(0));
    let messages = messages.ok_or(Malformed::Invalid("set of messages"))?;
    let progress: BTreeMap<_, _> =
        take_counted(input, |input| Ok((record::take_message_id(input)?, record::take_progress(input)?)))?;
    Ok(Object { definition, messages, progress })
}

fn take_counted<T, C: FromIterator<T>>(
    input: &mut &[u8],
    take_one: impl Fn(&mut &[u8]) -> Result<T, Malformed>,
) -> Result<C, Malformed> {
    (0..input.try_get_u64_le()?).map(|_| take_one(input)).collect()
}
