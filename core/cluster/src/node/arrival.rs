//! Before Raft starts: whether a node founds the cluster, joins it, carries on, or must be rebuilt.
//!
//! One node founds a cluster alone, and serves only once the others have joined it. Every cluster has a random id, to
//! which a node is bound before it takes any entry, so two histories can never mix.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossdock_engine::store::StoreError;
use futures_util::future::{join_all, select_ok};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::Group;
use super::founding::Founding;
use crate::net::{Acquaintance, Call, Petition, Standing};
use crate::storage::{Home, Identity, Storage, is_corruption};
use crate::timing::{LOYALTY, TICK};
use crate::types::{ClusterId, Member, NodeId};

const LEFT_BEHIND: &str = "the cluster has gone on without this node";

/// A further engine waits for the first, since a node that the cluster has gone on without has no say in any group.
/// False if the node is stopped meanwhile.
pub(super) async fn follow_first(group: &Group) -> Result<bool, StoreError> {
    let Some(first) = &group.first else { return Ok(true) };
    if group.stop.run_until_cancelled(first.has_arrived.cancelled()).await.is_none() {
        return Ok(false);
    }
    if first.was_left_behind.load(Ordering::Relaxed) && !group.home.identity().is_blank() {
        set_aside(&group.home, LEFT_BEHIND.into()).await?;
        blocking(&group.home, |home| home.update(|identity| *identity = Identity::default())).await?;
    }
    Ok(true)
}

/// None if the node is stopped first.
pub(super) async fn arrive(group: &Group, home: &Arc<Home>) -> Result<Option<(NodeId, Storage)>, StoreError> {
    // It has forgotten which leader it was loyal to, and that one may be counting on it.
    let (loyal_until, mut is_new) = (Instant::now() + LOYALTY, false);
    loop {
        let identity = home.identity();
        let (Some(id), None) = (identity.id, &identity.damage) else {
            let Some(choice) = group.stop.run_until_cancelled(choose(group, &identity)).await else {
                return Ok(None);
            };
            begin(home, choice?, identity.damage).await?;
            is_new = true;
            continue;
        };
        let storage = match blocking(home, Storage::open).await {
            Err(error) if is_corruption(&error) => {
                blocking(home, move |home| home.update(|it| it.damage = Some(error.to_string()))).await?;
                continue;
            }
            storage if is_new => return Ok(Some((id, storage?))),
            storage => storage?,
        };
        let (cluster, member) = (identity.cluster, group.directory.own.clone());
        let plea = Petition { cluster, id, member, was_listed: identity.was_admitted };
        if timeout_at(loyal_until, petition(group, Vec::new(), plea)).await != Ok(Some(Standing::Removed)) {
            sleep_until(loyal_until).await;
            return Ok(Some((id, storage)));
        }
        storage.close().await;
        group.was_left_behind.store(true, Ordering::Relaxed);
        begin(home, Choice::Join(cluster), Some(LEFT_BEHIND.into())).await?;
    }
}

pub(super) enum Choice {
    /// With so many nodes in all.
    Found(usize),
    Join(ClusterId),
}

/// Data with `damage` is given up only once the others have a leader to rebuild it from.
async fn choose(group: &Group, identity: &Identity) -> Result<Choice, StoreError> {
    let (damage, own) = (identity.damage.as_deref(), identity.id.map(|_| identity.cluster));
    let (directory, mut founding) = (&group.directory, Founding::new(group));
    // The first engine's group may know of nodes that the settings do not.
    let is_alone = || directory.members.len() == 1 && group.peers().is_empty();
    match damage {
        Some(damage) if is_alone() => return Err(damage.into()),
        Some(damage) => tracing::error!(damage, "this node will be rebuilt as soon as the others have a leader"),
        None => tracing::info!("looking for the other nodes"),
    }
    loop {
        let met = meet(group).await;
        let is_led = |it: &&Acquaintance| it.leader.as_ref().is_some_and(|leader| leader.name != directory.own.name);
        // Where two clusters have the same members, it is for the operator to choose.
        let is_undisputed = |cluster: &ClusterId| {
            own.map_or_else(
                || met.iter().all(|it| !it.is_established || it.cluster == Some(*cluster)),
                |own| own == *cluster,
            )
        };
        if let Some(cluster) = met.iter().filter(is_led).filter_map(|it| it.cluster).find(is_undisputed) {
            return Ok(Choice::Join(cluster));
        }
        let founders = if damage.is_none() { founding.founders(&met) } else { None };
        // It says so first and then looks again, so of two that decide at once at least one sees the other.
        let has_said_so = std::mem::replace(&mut *group.is_founding.write(), founders.is_some());
        if let Some(founders) = founders.filter(|_| has_said_so) {
            return Ok(Choice::Found(founders));
        }
        if founders.is_none() {
            sleep(TICK).await;
        }
    }
}

pub(super) async fn begin(home: &Arc<Home>, choice: Choice, damage: Option<String>) -> Result<(), StoreError> {
    if let Some(cause) = damage {
        set_aside(home, cause).await?;
    }
    let (id, (cluster, founders)) = match choice {
        Choice::Found(founders) => (random_id()?, (random_id()?, Some(founders))),
        Choice::Join(cluster) => (random_id()?, (cluster, None)),
    };
    tracing::info!("{}", if founders.is_some() { "founding a cluster" } else { "joining the cluster as a new node" });
    blocking(home, move |home| home.begin(cluster, id, founders)).await
}

async fn set_aside(home: &Arc<Home>, cause: String) -> Result<(), StoreError> {
    let folder = blocking(home, move |home| home.set_aside(&cause)).await?;
    let advice = "delete it once you are sure that it holds nothing which the cluster lacks";
    tracing::warn!(folder = %folder.display(), "this node's old data is set aside; {advice}");
    Ok(())
}

pub(super) fn random_id() -> Result<u64, StoreError> {
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "the system has no random numbers")?;
    Ok(u64::from_le_bytes(bytes))
}

/// Those of the group's peers that answer.
pub(super) async fn meet(group: &Group) -> Vec<Acquaintance> {
    let (directory, others) = (&group.directory, group.peers());
    let calls = others.iter().map(|member| directory.call(member, &Call::Introduce, Vec::new()));
    join_all(calls).await.into_iter().flatten().collect()
}

/// Finds the leader through the group's peers and the nodes in `known`, and gives its answer.
pub(super) async fn petition(group: &Group, mut known: Vec<Member>, plea: Petition) -> Option<Standing> {
    let (directory, peers) = (&group.directory, group.peers());
    known.retain(|member| member.name != directory.own.name && peers.iter().all(|peer| peer.name != member.name));
    known.extend(peers);
    let call = &Call::Petition(plea);
    let through = |member| {
        Box::pin(async move {
            let met: Acquaintance = directory.call(member, &Call::Introduce, Vec::new()).await.map_err(drop)?;
            directory.call(&met.leader.ok_or(())?, call, Vec::new()).await.map_err(drop)
        })
    };
    if known.is_empty() {
        return None;
    }
    select_ok(known.iter().map(through)).await.ok().map(|(standing, _)| standing)
}

pub(super) async fn blocking<T: Send + 'static>(
    home: &Arc<Home>,
    work: impl FnOnce(&Arc<Home>) -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let home = Arc::clone(home);
    spawn_blocking(move || work(&home)).await?
}
