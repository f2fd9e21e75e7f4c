//! Decides which segments are worth compacting, from their sizes alone.
//!
//! Only neighbours are merged, which keeps messages in order. A rewrite frees about what it copies, or an eighth of
//! that when room is short, or merges small files. So carrying out a plan leaves nothing to plan.

use std::ops::Range;

use super::disk::BLOCK;

/// Bounds one rewrite's reading, which a shutdown waits for.
const MAX_MERGED: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Usage {
    pub(super) length: u64,
    pub(super) live: u64,
}

impl Usage {
    /// What a rewrite would free. It too would have a header, and some padding.
    fn waste(self) -> u64 {
        self.length.saturating_sub(self.live + 2 * BLOCK as u64)
    }

    fn is_sparse(self, is_short: bool) -> bool {
        self.waste() > if is_short { self.live / 8 } else { self.live }
    }
}

/// Whether a busy journal must compact. Until then it waits: in a flowing queue, what is live now soon is not.
pub(super) fn is_bloated(segments: &[Usage], segment_bytes: u64) -> bool {
    let (length, live) = segments.iter().fold((0, 0), |sum, usage| (sum.0 + usage.length, sum.1 + usage.live));
    length > 2 * live + 3 * segment_bytes
}

/// Whether an idle journal would free enough to be worth the writes.
pub(super) fn is_worth_tidying(segments: &[Usage], segment_bytes: u64, is_short: bool) -> bool {
    let freed = segments.iter().filter(|usage| usage.is_sparse(is_short)).map(|usage| usage.waste());
    freed.sum::<u64>() > segment_bytes / 32
}

/// Runs of segments, each to be rewritten as one.
pub(super) fn merges(segments: &[Usage], segment_bytes: u64, is_short: bool) -> Vec<Range<usize>> {
    let may_join = |usage: &Usage| usage.is_sparse(is_short) || usage.live <= segment_bytes / 16;
    let mut merges = Vec::new();
    let mut start = 0;
    while let Some(first) = segments.get(start) {
        let mut live = 0;
        let fits = |usage: &&Usage| {
            live += usage.live;
            may_join(usage) && live <= segment_bytes
        };
        let count = segments[start..].iter().take(MAX_MERGED).take_while(fits).count().max(1);
        if count > 1 || first.is_sparse(is_short) {
            merges.push(start..start + count);
        }
        start += count;
    }
    merges
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn plan(sizes: &[(u64, u64)]) -> Vec<(usize, usize)> {
        let segments: Vec<_> = sizes.iter().map(|&(length, live)| Usage { length, live }).collect();
        merges(&segments, 32 * MIB, false).into_iter().map(|run| (run.start, run.end)).collect()
    }

    #[test]
    fn sparse_and_small_neighbours_merge_and_dense_ones_stay() {
        let (sparse, dense, small) = ((32 * MIB, MIB), (32 * MIB, 20 * MIB), (MIB, MIB - 8192));
        assert_eq!(plan(&[small, sparse, sparse, dense, sparse, dense, small]), [(0, 3), (4, 5)]);
    }

    #[test]
    fn a_merge_stays_within_a_segment_unless_one_alone_is_larger() {
        assert_eq!(plan(&[(32 * MIB, 15 * MIB); 3]), [(0, 2), (2, 3)]);
        assert_eq!(plan(&[(500 * MIB, 100 * MIB), (32 * MIB, MIB)]), [(0, 1), (1, 2)]);
    }

    #[test]
    fn when_room_is_short_a_smaller_gain_is_worth_a_rewrite() {
        let segments = [20, 30, 27].map(|live| Usage { length: 32 * MIB, live: live * MIB });
        assert_eq!([false, true].map(|is_short| merges(&segments, 32 * MIB, is_short)), [vec![], vec![0..1, 2..3]]);
    }

    #[test]
    fn a_rewritten_segment_is_left_alone_however_little_it_holds() {
        assert_eq!(plan(&[(8192, 90)]), []);
    }
}
