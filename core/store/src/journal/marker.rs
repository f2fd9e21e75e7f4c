//! The marker: how far the log is known to be synced, and whether it was closed.
//!
//! Each batch vouches for those before it, and the marker vouches for the last. It is a file of its own so that damage
//! to the end of the log cannot take the evidence with it. It never claims what is not yet synced, and holds no data,
//! so it can be overwritten in place: a torn one only means that less is known.

use bytes::{Buf, BufMut};

use super::disk::Access;
use super::folder::{File, Folder};
use super::{JournalError, Result};
use crate::record::{take_serial, verified, with_checksum};

pub(super) const FILE: &str = "marker";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Marker {
    /// The number of a log segment that exists.
    pub(super) segment: u64,
    /// The index of a batch that is synced.
    pub(super) synced: u64,
    pub(super) closed: bool,
}

impl Marker {
    /// A marker that is torn or missing vouches for nothing.
    pub(super) fn read(folder: &Folder) -> Result<Self> {
        let contents = match folder.read(FILE) {
            Err(JournalError::Corrupt { .. }) => Vec::new(),
            contents => contents?,
        };
        Ok(verified(&contents).and_then(Self::decode).unwrap_or_else(|| {
            let file = folder.root().join(FILE);
            tracing::warn!(file = %file.display(), "the marker is unreadable, so a lost last batch would go unnoticed");
            Self::default()
        }))
    }

    fn decode(mut input: &[u8]) -> Option<Self> {
        let (segment, synced) = (take_serial(&mut input).ok()?, take_serial(&mut input).ok()?);
        Some(Self { segment, synced, closed: input.try_get_u8().ok()? == 1 })
    }

    fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u64_le(self.segment);
        out.put_u64_le(self.synced);
        out.put_u8(self.closed.into());
        with_checksum(out)
    }
}

pub(super) struct MarkerFile {
    file: File,
    written: Option<Marker>,
}

impl MarkerFile {
    pub(super) fn open(folder: &Folder) -> Result<Self> {
        let file = folder.open(FILE, Access::Write)?;
        file.truncate(Marker::default().encode().len() as u64)?;
        Ok(Self { file, written: None })
    }

    /// Leaves the disk alone if it has this already.
    pub(super) fn write(&mut self, marker: Marker) -> Result<()> {
        if self.written != Some(marker) {
            self.file.write(0, &marker.encode())?;
            self.file.sync()?;
            self.written = Some(marker);
        }
        Ok(())
    }
}
