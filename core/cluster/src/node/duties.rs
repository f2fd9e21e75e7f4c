//! A node's life: it arrives, takes a seat, and attends to its duties side by side until one of them ends that.

use std::sync::Arc;

use crossdock_engine::store::StoreError;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::arrival::{arrive, blocking, founders, petition};
use super::seat::Seat;
use super::{Shared, membership, office, trimming};
use crate::Tenure;
use crate::net::{Petition, Standing};
use crate::storage::is_corruption;
use crate::timing::TICK;

enum Ending {
    Stopped,
    Promoted,
}

pub(super) async fn live(shared: &Shared, offers: &mpsc::Sender<Tenure>) -> Result<(), StoreError> {
    let home = shared.home.read().clone().ok_or("the node has run already")?;
    while let Some((id, storage)) = arrive(shared, &home).await? {
        let outcome = match Seat::take(id, Arc::clone(&home), storage.clone(), Arc::clone(&shared.directory)).await {
            Ok(seat) => sit(shared, Arc::new(seat), offers).await,
            Err(error) => Err(error),
        };
        storage.close().await;
        match storage.failure.take().map_or(outcome, Err) {
            Ok(Ending::Stopped) => break,
            Ok(Ending::Promoted) => {}
            Err(error) if is_corruption(&error) => {
                blocking(&home, move |home| home.update(|it| it.damage = Some(error.to_string()))).await?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn sit(shared: &Shared, seat: Arc<Seat>, offers: &mpsc::Sender<Tenure>) -> Result<Ending, StoreError> {
    if seat.home.identity().is_founder && !seat.raft.is_initialized().await? {
        let founders = founders(&shared.directory);
        if !founders.contains_key(&seat.id) {
            seat.raft.shutdown().await?;
            return Err("`cluster.members` has changed while the cluster was founded; empty the data folder".into());
        }
        seat.raft.initialize(founders).await?;
    }
    *shared.seat.write() = Some(Arc::clone(&seat));
    let mut leading = Box::pin(office::hold(shared, &seat, offers));
    let (mut has_left_office, promoted) = (false, Ok(Ending::Promoted));
    let ending = tokio::select! {
        () = &mut leading => { has_left_office = true; Ok(Ending::Stopped) }
        () = seat.promotion.cancelled() => promoted,
        () = seat.storage.failure.happened() => Ok(Ending::Stopped),
        error = follow_leader(shared, &seat) => Err(error),
        outcome = stay_a_member(shared, &seat) => outcome.map(|()| Ending::Stopped),
        never = membership::tend(&seat) => match never {},
        never = trimming::trim(&seat) => match never {},
    };
    seat.has_ended.cancel();
    shared.seat.write().take();
    shared.leader.send_replace(None);
    if !has_left_office {
        leading.await;
    }
    seat.raft.shutdown().await?;
    // A snapshot that is coming in has a folder of its own.
    drop(seat.intake.lock().await);
    if let Ok(Ending::Promoted) = ending {
        tracing::warn!("promoted: this node goes on alone");
        seat.go_on_alone(shared.directory.own.clone()).await?;
    }
    ending
}

/// Tells the owner who leads. It ends only if Raft has failed.
async fn follow_leader(shared: &Shared, seat: &Seat) -> StoreError {
    let mut changes = seat.raft.server_metrics();
    loop {
        let (metrics, leader) = (seat.metrics(), seat.leader());
        if let Err(fatal) = metrics.running_state {
            return fatal.into();
        }
        if metrics.last_log_index > Some(0) {
            *shared.has_history.write() = Some(true);
        }
        let is_settled = leader.is_some() || metrics.current_leader.is_none();
        if *shared.leader.borrow() != leader {
            match &leader {
                Some(it) => tracing::info!(leader = it.member.name, term = it.term, "the cluster has a leader"),
                None => tracing::warn!("this node is in touch with no leader"),
            }
            shared.leader.send_replace(leader);
        }
        // A new leader's first word comes with no change of the metrics.
        let _ = timeout(if is_settled { TICK } else { TICK / 10 }, changes.changed()).await;
    }
}

/// Asks after its place whenever no leader calls. It ends once the node has been removed.
async fn stay_a_member(shared: &Shared, seat: &Seat) -> Result<(), StoreError> {
    let mut was_admitted = seat.home.identity().was_admitted;
    loop {
        let metrics = seat.metrics();
        if !was_admitted && metrics.committed_membership_config.voter_ids().any(|voter| voter == seat.id) {
            blocking(&seat.home, |home| home.update(|it| it.was_admitted = true)).await?;
            was_admitted = true;
            tracing::info!("this node is up to date, and now has a vote");
        }
        if seat.leader().is_none() {
            let known = metrics.membership_config.nodes().map(|(_, member)| member.clone()).collect();
            let plea = Petition { id: seat.id, member: shared.directory.own.clone(), was_admitted };
            if petition(&shared.directory, known, plea).await == Some(Standing::Removed) {
                tracing::warn!("this node is no longer a member, and stops; if started again, it joins as a new one");
                return Ok(());
            }
        }
        sleep(2 * TICK).await;
    }
}
