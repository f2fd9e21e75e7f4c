//! Offers the owner a tenure whenever the node leads, and hands leadership over when it drains, stops or has an heir.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Group;
use super::arrival::blocking;
use super::membership::CAUGHT_UP;
use super::seat::Seat;
use crate::net::Condition;
use crate::status::Survey;
use crate::timing::{LEASE, SILENCE, TICK};
use crate::types::{Metrics, NodeId, Vote};
use crate::{Lease, Tenure};

const WAIT_FOR_FOUNDERS: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// Ends when the node stops or the seat has ended, and only once no engine runs.
pub(super) async fn hold(group: &Group, seat: &Seat, offers: &mpsc::Sender<Tenure>) {
    let (mut changes, started) = (seat.raft.server_metrics(), Instant::now());
    while !seat.has_ended.is_cancelled() {
        let (metrics, is_stopping) = (seat.metrics(), group.stop.is_cancelled());
        // The metrics show a vote only once it is on the disk.
        let is_elected = metrics.vote == Vote::new_committed(metrics.current_term, seat.id);
        let leads = is_elected && metrics.unheard_for().is_some_and(|time| time < LEASE);
        if let Some(successor) = successor(group, seat).filter(|_| leads) {
            hand_over(seat, successor).await;
            seat.heir.lock().take();
        } else if leads && !is_stopping && is_founded(group, seat, &metrics, started).await {
            seat.heir.lock().take();
            group.note_established();
            serve(group, seat, metrics.vote, offers).await;
            continue;
        }
        if is_stopping {
            return;
        }
        let pause = if metrics.current_leader == Some(seat.id) { POLL } else { TICK };
        group.stop.run_until_cancelled(timeout(pause, changes.changed())).await;
    }
}

/// A founder must not confirm anything alone. It waits for all who were there at the founding, or for a majority.
async fn is_founded(group: &Group, seat: &Seat, metrics: &Metrics, started: Instant) -> bool {
    let Some(founders) = seat.home.identity().founders else { return true };
    let majority = group.first.as_ref().map_or(group.directory.members.len(), |first| first.voters().len()) / 2 + 1;
    if group.first.as_ref().is_some_and(|first| first.seat().is_err()) {
        return false;
    }
    let needed = if started.elapsed() < WAIT_FOR_FOUNDERS { founders.max(majority) } else { majority };
    matches!(&metrics.committed_membership_config.get_joint_config()[..], [voters] if voters.len() >= needed)
        && blocking(&seat.home, |home| home.update(|it| it.founders = None)).await.is_ok()
}

async fn serve(group: &Group, seat: &Seat, vote: Vote, offers: &mpsc::Sender<Tenure>) {
    let (lease, resign, vacated) = (Lease::new(&seat.raft, vote), CancellationToken::new(), CancellationToken::new());
    let (raft, storage, _vacate) = (seat.raft.clone(), seat.storage.clone(), vacated.clone().drop_guard());
    let (engine, declined) = (group.engine(), CancellationToken::new());
    let tenure = Tenure {
        engine,
        raft,
        storage,
        lease: lease.clone(),
        resign: resign.clone(),
        declined: declined.clone(),
        _vacate,
    };
    if offers.send(tenure).await.is_err() {
        group.stop.cancel();
    }
    while timeout(2 * POLL, vacated.cancelled()).await.is_err() {
        if lease.is_lost() || seat.has_ended.is_cancelled() {
            lease.end();
        } else if group.stop.is_cancelled() || successor(group, seat).is_some() {
            resign.cancel();
        }
    }
    lease.end();
    if declined.is_cancelled() {
        *seat.heir.lock() = best_successor(seat, false);
    }
    if !resign.is_cancelled() {
        // An engine that cannot start must not be started without pause.
        sleep(POLL).await;
    }
}

/// A voter that could take over now, if this node is draining or has an heir.
fn successor(group: &Group, seat: &Seat) -> Option<NodeId> {
    if *group.is_draining.borrow() {
        return best_successor(seat, group.stop.is_cancelled());
    }
    let heir = *seat.heir.lock();
    heir.filter(|heir| is_fit_and_willing(seat, &seat.metrics(), *heir))
}

fn is_fit(metrics: &Metrics, id: NodeId) -> bool {
    id != metrics.id && metrics.is_voter(id) && metrics.is_heard(id, LEASE) && metrics.lag(id) <= CAUGHT_UP
}

pub(super) fn is_fit_and_willing(seat: &Seat, metrics: &Metrics, id: NodeId) -> bool {
    is_fit(metrics, id) && is_willing(&seat.unwilling.lock(), metrics, id)
}

fn is_willing(unwilling: &BTreeMap<NodeId, Condition>, metrics: &Metrics, id: NodeId) -> bool {
    unwilling.get(&id).is_none_or(|condition| *condition == Condition::CutOff && most_are_cut_off(unwilling, metrics))
}

pub(super) fn is_out_of_reach(seat: &Seat) -> bool {
    let metrics = seat.metrics();
    most_are_cut_off(&seat.unwilling.lock(), &metrics)
}

/// If most voters cannot call this node, the fault is its own.
fn most_are_cut_off(unwilling: &BTreeMap<NodeId, Condition>, metrics: &Metrics) -> bool {
    // What a silent one last said may be from an earlier term.
    let is_cut_off = |id: &NodeId| unwilling.get(id) == Some(&Condition::CutOff) && metrics.is_heard(*id, LEASE);
    let voters = || metrics.membership_config.voter_ids();
    2 * voters().filter(is_cut_off).count() > voters().count()
}

/// One that is draining too will do only if this node `must_go`.
pub(super) fn best_successor(seat: &Seat, must_go: bool) -> Option<NodeId> {
    let (metrics, unwilling) = (seat.metrics(), seat.unwilling.lock());
    best_voter(&unwilling, &metrics).filter(|best| must_go || is_willing(&unwilling, &metrics, *best))
}

fn best_voter(unwilling: &BTreeMap<NodeId, Condition>, metrics: &Metrics) -> Option<NodeId> {
    // One that can still call this node may be behind the same wall, and would hand back.
    let wanted = most_are_cut_off(unwilling, metrics).then_some(&Condition::CutOff);
    let fit = metrics.membership_config.voter_ids().filter(|id| is_fit(metrics, *id));
    fit.min_by_key(|id| (unwilling.get(id) != wanted, metrics.lag(*id)))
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use openraft::{Instant as _, TokioInstant};

    use super::*;
    use crate::types::{Membership, StoredMembership};

    /// Node 1 leads five, and hears those in `heard`.
    fn heir(cut_off: &[NodeId], heard: &[NodeId]) -> Option<NodeId> {
        let mut metrics = Metrics::new_initial(1);
        let membership = Membership::new_with_defaults(vec![BTreeSet::from_iter(1..=5)], []);
        metrics.membership_config = StoredMembership::new(None, membership).into();
        metrics.heartbeat = Some(heard.iter().map(|id| (*id, Some(TokioInstant::now().into()))).collect());
        best_voter(&cut_off.iter().map(|id| (*id, Condition::CutOff)).collect(), &metrics)
    }

    #[tokio::test(start_paused = true)]
    async fn a_voter_that_cannot_call_the_leader_succeeds_it_only_if_most_cannot() {
        assert_eq!(heir(&[3, 4, 5], &[2, 3, 4, 5]), Some(3));
        assert_eq!(heir(&[2, 3], &[2, 3, 4, 5]), Some(4));
        assert_eq!(heir(&[2, 3, 5], &[2, 3, 4]), Some(4));
    }
}
