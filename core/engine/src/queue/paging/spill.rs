//! Transient messages in the spool. Nothing reads these bytes after a restart, so their layout may change.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use crossdock_message::{DecodeError, Extent, Format, Message};

use crate::engine::Core;
use crate::queue::lane::Entry;
use crate::resources::Spooled;
use crate::store::{StoreError, from_io};

/// Each message follows its position and its length.
pub(super) struct Spill {
    bytes: Extent,
    formats: Vec<&'static dyn Format>,
    /// The bodies that were on the disk already, by position.
    extents: BTreeMap<u64, Extent>,
}

impl Spill {
    pub(super) fn of(core: &Core, entries: &[Entry]) -> Self {
        let mut out = Vec::with_capacity(entries.iter().map(|entry| entry.message.weight()).sum());
        let (mut formats, mut extents) = (Vec::<&dyn Format>::new(), BTreeMap::new());
        for Entry { message, position, .. } in entries {
            if formats.iter().all(|known| known.tag() != message.format()) {
                formats.push(message.decoder());
            }
            out.put_u64_le(*position);
            out.put_u64_le(0);
            let start = out.len();
            message.encode_head(&mut out);
            match message.body().extent() {
                Some(extent) => _ = extents.insert(*position, extent.clone()),
                None => message.body().slices().for_each(|slice| out.put_slice(slice)),
            }
            let len = (out.len() - start) as u64;
            out[start - size_of::<u64>()..start].copy_from_slice(&len.to_le_bytes());
        }
        Self { bytes: Spooled::holding(core, None, out), formats, extents }
    }

    /// Visits the messages for whose positions `find` has an index. May block.
    pub(super) fn read(
        &self,
        find: impl Fn(u64) -> Option<usize>,
        mut visit: impl FnMut(usize, Message),
    ) -> Result<(), StoreError> {
        let mut bytes = Vec::with_capacity(self.bytes.len);
        while bytes.len() < self.bytes.len {
            bytes.extend_from_slice(&self.bytes.read(bytes.len()).map_err(from_io)?);
        }
        let mut input = &bytes[..];
        while !input.is_empty() {
            let (position, len) = (input.try_get_u64_le()?, input.try_get_u64_le()?);
            let mut encoded = input.split_off(..len as usize).ok_or(DecodeError::Truncated)?;
            if let Some(index) = find(position) {
                visit(index, Message::decode_with(&mut encoded, &self.formats, self.extents.get(&position).cloned())?);
            }
        }
        Ok(())
    }
}
