//! A node's life in one group: it arrives, takes a seat, and attends to its duties side by side until one of them ends that.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossdock_engine::store::StoreError;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::arrival::{Choice, arrive, begin, blocking, follow_first, meet, petition, random_id};
use super::seat::Seat;
use super::{Group, membership, office, trimming};
use crate::Tenure;
use crate::net::{Acquaintance, Call, Petition, Standing};
use crate::storage::{Identity, is_corruption};
use crate::timing::{SILENCE, TICK};

const JOINING_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_AROUND_EVERY: Duration = Duration::from_secs(10);
/// A node leaves the further groups before the first, and must not join them again meanwhile. If it is still running
/// after this long, its removal has been given up.
const STAY_OUT: Duration = Duration::from_secs(30);

enum Ending {
    Stopped,
    Removed,
    Promoted,
    Outgrown,
    /// It holds nothing, and its cluster has come to nothing.
    Forsaken,
}

pub(super) async fn live(group: &Group, offers: &mpsc::Sender<Tenure>) -> Result<(), StoreError> {
    if !follow_first(group).await? {
        return Ok(());
    }
    let home = Arc::clone(&group.home);
    let (own, ids) = (group.directory.own.clone(), (random_id()?, random_id()?));
    blocking(&home, move |home| home.seed(ids, own).and_then(|()| home.review_damage())).await?;
    while let Some((id, storage)) = arrive(group, &home).await? {
        let outcome = match Seat::take(id, group, storage.clone()).await {
            Ok(seat) => sit(group, Arc::new(seat), offers).await,
            Err(error) => Err(error),
        };
        storage.close().await;
        match storage.failure.take().map_or(outcome, Err) {
            Ok(Ending::Stopped) => break,
            Ok(Ending::Removed) if group.first.is_none() => {
                tracing::warn!("this node is no longer a member, and stops; if started again, it joins as a new one");
                break;
            }
            Ok(Ending::Removed) => {
                tracing::warn!(
                    "this node has been removed from the engine's group, and joins again if it stays a member"
                );
                if group.stop.run_until_cancelled(sleep(STAY_OUT)).await.is_none() {
                    break;
                }
            }
            Ok(Ending::Promoted) => {}
            Ok(Ending::Forsaken) => {
                *group.is_founding.write() = false;
                blocking(&home, |home| home.update(|identity| *identity = Identity::default())).await?;
            }
            Ok(Ending::Outgrown) => {
                tracing::warn!(
                    "the disk has no room for a snapshot beside this node's outdated copy, so that is deleted"
                );
                let cluster = home.identity().cluster;
                blocking(&home, |home| home.update(|it| it.damage = Some("its data was being deleted".into()))).await?;
                begin(&home, Choice::Join(cluster), None).await?;
            }
            Err(error) if is_corruption(&error) => {
                blocking(&home, move |home| home.update(|it| it.damage = Some(error.to_string()))).await?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn sit(group: &Group, seat: Arc<Seat>, offers: &mpsc::Sender<Tenure>) -> Result<Ending, StoreError> {
    if seat.home.identity().founders.is_some() && !seat.raft.is_initialized().await? {
        seat.raft.initialize(BTreeMap::from([(seat.id, group.directory.own.clone())])).await?;
    }
    *group.seat.write() = Some(Arc::clone(&seat));
    group.has_arrived.cancel();
    let mut leading = Box::pin(office::hold(group, &seat, offers));
    let (mut has_left_office, promoted) = (false, Ok(Ending::Promoted));
    let ending = tokio::select! {
        () = &mut leading => { has_left_office = true; Ok(Ending::Stopped) }
        () = seat.promotion.cancelled() => promoted,
        () = seat.outgrown.cancelled() => Ok(Ending::Outgrown),
        () = seat.storage.failure.happened() => Ok(Ending::Stopped),
        error = follow_leader(group, &seat) => Err(error),
        outcome = stay_a_member(group, &seat) => outcome,
        never = membership::tend(&seat) => match never {},
        () = look_around(group, &seat) => Ok(Ending::Forsaken),
        never = call_leader(group, &seat) => match never {},
        never = trimming::trim(&seat) => match never {},
    };
    seat.has_ended.cancel();
    group.seat.write().take();
    group.leader.send_replace(None);
    if !has_left_office {
        leading.await;
    }
    seat.storage.failure.stop_waiting();
    seat.raft.shutdown().await?;
    // A snapshot that is coming in has a folder of its own.
    drop(seat.intake.lock().await);
    if let Ok(Ending::Promoted) = ending {
        tracing::warn!("promoted: this node goes on alone");
        seat.go_on_alone(group.directory.own.clone()).await?;
    }
    ending
}

/// Tells the owner who leads. It ends only if Raft has failed.
async fn follow_leader(group: &Group, seat: &Seat) -> StoreError {
    let mut changes = seat.raft.server_metrics();
    loop {
        let (metrics, leader) =
            (seat.metrics(), seat.leader().filter(|it| seat.out_of_reach.lock().as_ref() != Some(it)));
        if let Err(fatal) = metrics.running_state {
            return fatal.into();
        }
        seat.has_known_leader.fetch_or(leader.is_some(), Ordering::Relaxed);
        let is_settled = leader.is_some() || metrics.current_leader.is_none();
        if *group.leader.borrow() != leader {
            match &leader {
                Some(it) => tracing::info!(leader = it.member.name, term = it.term, "the cluster has a leader"),
                None => tracing::warn!("this node is in touch with no leader"),
            }
            group.leader.send_replace(leader);
        }
        // A new leader's first word comes with no change of the metrics.
        let _ = timeout(if is_settled { TICK } else { TICK / 10 }, changes.changed()).await;
    }
}

/// A node's clients go by links that it opens, and Raft's calls by the leader's. So Raft cannot tell if those are dead.
async fn call_leader(group: &Group, seat: &Seat) -> Infallible {
    let (mut called, mut reached_at) = (None, Instant::now());
    loop {
        let leader = seat.leader().filter(|leader| !leader.is_this_node);
        if std::mem::replace(&mut called, leader.clone()) != leader {
            (*seat.out_of_reach.lock(), reached_at) = (None, Instant::now());
        }
        if let Some(leader) = leader {
            if group.directory.call::<Acquaintance>(&leader.member, &Call::Introduce, Vec::new()).await.is_ok() {
                reached_at = Instant::now();
            }
            *seat.out_of_reach.lock() = (reached_at.elapsed() > SILENCE).then_some(leader);
        }
        sleep(5 * TICK).await;
    }
}

/// Asks after its place whenever no leader calls. It ends once the node has been removed.
async fn stay_a_member(group: &Group, seat: &Seat) -> Result<Ending, StoreError> {
    let Identity { cluster, mut was_admitted, .. } = seat.home.identity();
    let (mut was_listed, started) = (was_admitted, Instant::now());
    loop {
        let metrics = seat.metrics();
        if !was_admitted && metrics.committed_membership_config.voter_ids().any(|voter| voter == seat.id) {
            blocking(&seat.home, |home| home.update(|it| it.was_admitted = true)).await?;
            was_admitted = true;
            tracing::info!("this node is up to date, and now has a vote");
        }
        if seat.leader().is_some_and(|leader| !leader.is_this_node) && seat.home.identity().founders.is_some() {
            blocking(&seat.home, |home| home.update(|it| it.founders = None)).await?;
        }
        if was_admitted && seat.home.identity().founders.is_none() {
            group.note_established();
        }
        if seat.leader().is_none() {
            let known = metrics.membership_config.nodes().map(|(_, member)| member.clone()).collect();
            let plea = Petition { cluster, id: seat.id, member: group.directory.own.clone(), was_listed };
            match petition(group, known, plea).await {
                Some(Standing::Removed) => return Ok(Ending::Removed),
                None if !was_admitted && metrics.last_log_index.is_none() && started.elapsed() > JOINING_PATIENCE => {
                    return Ok(Ending::Forsaken);
                }
                standing => was_listed |= standing.is_some(),
            }
        }
        sleep(if was_admitted { 2 * TICK } else { TICK / 2 }).await;
    }
}

/// Tells the operator of settings that could cost data later. It ends if the others have founded without this founder.
async fn look_around(group: &Group, seat: &Seat) {
    let (cluster, mut has_warned) = (seat.home.identity().cluster, false);
    loop {
        for other in meet(group).await.iter().filter(|it| it.cluster.is_some_and(|id| id != cluster)) {
            let is_alone = seat.metrics().membership_config.voter_ids().all(|voter| voter == seat.id);
            if other.is_established && is_alone && seat.home.identity().founders.is_some() {
                return;
            }
            let advice = "stop the nodes of the one whose data you do not want, and empty their data folders";
            tracing::error!(node = other.name, "a node in `cluster.members` belongs to another cluster; {advice}");
        }
        let members = seat.metrics().membership_config;
        let lacks_one = members.nodes().any(|(_, it)| !group.directory.members.contains_key(&it.name));
        if lacks_one && group.first.is_none() && !has_warned {
            has_warned = true;
            tracing::warn!(
                "`cluster.members` lacks a member; add it, or this node may not find its cluster once wiped"
            );
        }
        sleep(LOOK_AROUND_EVERY).await;
    }
}
