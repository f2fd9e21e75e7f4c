//! Drops the log's oldest segments once the journal has their entries, and no node is likely to ask for them.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use openraft::LogIdOptionExt;
use tokio::time::sleep;

use super::seat::Seat;
use crate::status::Survey;
use crate::timing::{SILENCE, TICK};
use crate::types::Metrics;

/// The log that is kept for a node that is away. If it misses more, it is sent a snapshot.
const KEPT_FOR_ABSENT_BYTES: u64 = 256 << 20;
/// Even with the disk nearly full, a node that restarts must not need a snapshot.
const SEGMENTS_KEPT_WHEN_SHORT: usize = 2;

pub(super) async fn trim(seat: &Seat) -> Infallible {
    loop {
        sleep(TICK).await;
        let (metrics, segments) = (seat.metrics(), seat.storage.log.sealed_segments());
        if metrics.unheard_for().is_some() {
            seat.kept_from.store(first_needed(&metrics, &segments), Ordering::Relaxed);
        }
        let is_short = !segments.is_empty() && seat.home.is_short_of_disk();
        let least = segments.iter().rev().nth(SEGMENTS_KEPT_WHEN_SHORT).filter(|_| is_short).map_or(0, |(end, _)| *end);
        let needed = seat.kept_from.load(Ordering::Relaxed).max(least);
        let ends = segments.iter().map(|(end, _)| *end);
        let Some(end) = ends.filter(|end| *end <= needed.min(metrics.last_applied.next_index())).max() else {
            continue;
        };
        // These fail only once Raft has stopped.
        if metrics.snapshot.next_index() < end {
            let _ = seat.raft.trigger().snapshot().await;
        }
        if let Some(last) =
            end.min(metrics.snapshot.next_index()).checked_sub(1).filter(|last| Some(*last) > metrics.purged.index())
        {
            let _ = seat.raft.trigger().purge_log(last).await;
        }
    }
}

/// A node that answers is waited for, even through a snapshot. Otherwise it might never catch up.
fn first_needed(metrics: &Metrics, segments: &[(u64, u64)]) -> u64 {
    let mut bytes = 0;
    let too_old = segments.iter().rev().find(|(_, size)| {
        bytes += size;
        bytes > KEPT_FOR_ABSENT_BYTES
    });
    let needed_by = |id| match metrics.next_index(id) {
        next if metrics.is_heard(id, 5 * SILENCE) => next,
        next => next.max(too_old.map_or(0, |(end, _)| *end)),
    };
    metrics.membership_config.nodes().map(|(id, _)| needed_by(*id)).min().unwrap_or(0)
}
