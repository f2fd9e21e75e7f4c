//! Offers the owner a tenure whenever the node leads, and hands leadership over when the node drains or stops.

use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::arrival::blocking;
use super::membership::CAUGHT_UP;
use super::seat::Seat;
use crate::status::Survey;
use crate::timing::{LEASE, SILENCE, TICK};
use crate::types::{Metrics, NodeId, Vote};
use crate::{Lease, Tenure};

const WAIT_FOR_FOUNDERS: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// Ends when the node stops or the seat has ended, and only once no engine runs.
pub(super) async fn hold(shared: &Shared, seat: &Seat, offers: &mpsc::Sender<Tenure>) {
    let (mut changes, started) = (seat.raft.server_metrics(), Instant::now());
    while !seat.has_ended.is_cancelled() {
        let (metrics, is_stopping) = (seat.metrics(), shared.stop.is_cancelled());
        // The metrics show a vote only once it is on the disk.
        let is_elected = metrics.vote == Vote::new_committed(metrics.current_term, seat.id);
        let leads = is_elected && metrics.unheard_for().is_some_and(|time| time < LEASE);
        if let Some(successor) = successor(shared, seat).filter(|_| leads) {
            hand_over(seat, successor).await;
        } else if leads && !is_stopping && is_founded(shared, seat, &metrics, started).await {
            serve(shared, seat, metrics.vote, offers).await;
            continue;
        }
        if is_stopping {
            return;
        }
        let pause = if metrics.current_leader == Some(seat.id) { POLL } else { TICK };
        shared.stop.run_until_cancelled(timeout(pause, changes.changed())).await;
    }
}

/// A founder must not confirm anything alone. It waits for all who were there at the founding, or for a majority.
async fn is_founded(shared: &Shared, seat: &Seat, metrics: &Metrics, started: Instant) -> bool {
    let Some(founders) = seat.home.identity().founders else { return true };
    let needed = if started.elapsed() < WAIT_FOR_FOUNDERS { founders } else { shared.directory.members.len() / 2 + 1 };
    matches!(&metrics.committed_membership_config.get_joint_config()[..], [voters] if voters.len() >= needed)
        && blocking(&seat.home, |home| home.update(|it| it.founders = None)).await.is_ok()
}

async fn serve(shared: &Shared, seat: &Seat, vote: Vote, offers: &mpsc::Sender<Tenure>) {
    let (lease, resign, vacated) = (Lease::new(&seat.raft, vote), CancellationToken::new(), CancellationToken::new());
    let (raft, storage, _vacate) = (seat.raft.clone(), seat.storage.clone(), vacated.clone().drop_guard());
    if offers.send(Tenure { raft, storage, lease: lease.clone(), resign: resign.clone(), _vacate }).await.is_err() {
        shared.stop.cancel();
    }
    while timeout(2 * POLL, vacated.cancelled()).await.is_err() {
        if lease.is_lost() || seat.has_ended.is_cancelled() {
            lease.end();
        } else if shared.stop.is_cancelled() || successor(shared, seat).is_some() {
            resign.cancel();
        }
    }
    lease.end();
    if !resign.is_cancelled() {
        // An engine that cannot start must not be started without pause.
        sleep(POLL).await;
    }
}

/// A voter that could take over now, if this node is draining.
fn successor(shared: &Shared, seat: &Seat) -> Option<NodeId> {
    let is_draining = *shared.is_draining.borrow();
    is_draining.then(|| best_successor(seat, shared.stop.is_cancelled()))?
}

/// One that is draining too will do only if this node `must_go`.
pub(super) fn best_successor(seat: &Seat, must_go: bool) -> Option<NodeId> {
    let (metrics, unwilling) = (seat.metrics(), seat.draining.lock());
    let is_fit = |id: &NodeId| *id != seat.id && metrics.is_heard(*id, LEASE) && metrics.lag(*id) <= CAUGHT_UP;
    let fit = metrics.membership_config.voter_ids().filter(is_fit);
    let best = fit.min_by_key(|id| (unwilling.contains(id), metrics.lag(*id)))?;
    (must_go || !unwilling.contains(&best)).then_some(best)
}

async fn hand_over(seat: &Seat, successor: NodeId) {
    tracing::info!("handing leadership over");
    let handing = async {
        while seat.metrics().lag(successor) > 0 {
            sleep(POLL).await;
        }
        seat.raft.trigger().transfer_leader(successor).await.ok()?;
        // The successor may need this node's vote.
        while seat.metrics().current_leader.is_none_or(|leader| leader == seat.id) {
            sleep(POLL).await;
        }
        Some(())
    };
    if timeout(SILENCE, handing).await != Ok(Some(())) {
        tracing::warn!("no other node has taken over in time");
    }
}
