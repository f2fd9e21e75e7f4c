//! Goes through a log's segments in order, and checks that no batch which was synced is missing.

use super::Result;
use super::disk::Access;
use super::folder::Folder;
use super::marker::Marker;
use super::reader::{SegmentReader, Tail};
use super::segment::SegmentId;

pub(super) struct Replay<'a> {
    /// Of the segment that it has got to.
    pub(super) reader: SegmentReader,
    folder: &'a Folder,
    last_segment: u64,
    marker: Marker,
}

impl<'a> Replay<'a> {
    /// `names` are those of the folder's files.
    pub(super) fn begin(folder: &'a Folder, names: &[String], marker: Marker, first_segment: u64) -> Result<Self> {
        let present = names.iter().filter_map(|name| SegmentId::from_file_name(name)).map(|id| id.number);
        let last_segment = present.fold(first_segment.max(marker.segment), u64::max);
        // A batch whose sync has failed may look whole in the cache, where no later sync would write it.
        folder.open(&SegmentId::in_log(last_segment).file_name(), Access::Read)?.drop_cache();
        let reader = SegmentReader::open(folder, SegmentId::in_log(first_segment))?;
        Ok(Self { reader, folder, last_segment, marker })
    }

    /// Call once the reader gives no more batches. Moves on to the next segment, or gives what follows the log's end.
    pub(super) fn end_segment(&mut self) -> Result<Option<Tail>> {
        let Self { reader, folder, last_segment, marker } = self;
        if reader.header.id.number == *last_segment {
            let tail = reader.examine_tail()?;
            let is_whole = reader.next_index > tail.synced.max(marker.synced);
            return if is_whole { Ok(Some(tail)) } else { Err(reader.lost_batch()) };
        }
        // A segment is made only once the one before it is wholly synced.
        let next = SegmentReader::open(folder, SegmentId::in_log(reader.header.id.number + 1))?;
        if next.next_index != reader.next_index {
            return Err(reader.lost_batch());
        }
        *reader = next;
        Ok(None)
    }
}
