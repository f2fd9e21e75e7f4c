//! Before Raft starts: whether a node founds the cluster, joins it, carries on, or must be rebuilt.
//!
//! One node founds a cluster alone, and serves only once the others have joined it. Every cluster has a random id, to
//! which a node is bound before it takes any entry, so two histories can never mix.

use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::StoreError;
use futures_util::future::{join_all, select_ok};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::Shared;
use crate::Directory;
use crate::net::{Acquaintance, Call, Petition, Standing};
use crate::storage::{Home, Identity, Storage, is_corruption};
use crate::timing::{LOYALTY, TICK};
use crate::types::{ClusterId, Member, NodeId};

/// How long a majority of new nodes waits for the rest, any of which might know of an earlier cluster.
const WAIT_FOR_ALL: Duration = Duration::from_secs(3);

/// None if the node is stopped first.
pub(super) async fn arrive(shared: &Shared, home: &Arc<Home>) -> Result<Option<(NodeId, Storage)>, StoreError> {
    // It has forgotten which leader it was loyal to, and that one may be counting on it.
    let (loyal_until, mut is_new) = (Instant::now() + LOYALTY, false);
    loop {
        let identity = home.identity();
        let (Some(id), None) = (identity.id, &identity.damage) else {
            let Some(choice) = shared.stop.run_until_cancelled(choose(shared, &identity)).await else {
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
        let (cluster, member) = (identity.cluster, shared.directory.own.clone());
        let plea = Petition { cluster, id, member, was_listed: identity.was_admitted };
        if timeout_at(loyal_until, petition(&shared.directory, Vec::new(), plea)).await != Ok(Some(Standing::Removed)) {
            sleep_until(loyal_until).await;
            return Ok(Some((id, storage)));
        }
        storage.close().await;
        begin(home, Choice::Join(cluster), Some("the cluster has gone on without this node".into())).await?;
    }
}

pub(super) enum Choice {
    /// With so many nodes in all.
    Found(usize),
    Join(ClusterId),
}

/// Data with `damage` is given up only once the others have a leader to rebuild it from.
async fn choose(shared: &Shared, identity: &Identity) -> Result<Choice, StoreError> {
    let (damage, own) = (identity.damage.as_deref(), identity.id.map(|_| identity.cluster));
    let (directory, mut lonely_at, mut has_warned) = (&shared.directory, Instant::now(), false);
    match damage {
        Some(damage) if directory.members.len() == 1 => return Err(damage.into()),
        Some(damage) => tracing::error!(damage, "this node will be rebuilt as soon as the others have a leader"),
        None => tracing::info!("looking for the other nodes"),
    }
    loop {
        let met = meet(directory).await;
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
        let is_new = damage.is_none() && met.iter().all(|it| !it.has_history);
        let agree = met.iter().all(|it| it.members == directory.members);
        if is_new && !agree && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("the nodes differ in `cluster.members`, and cannot found a cluster until they agree");
        }
        let (present, all) = (met.len() + 1, directory.members.len());
        if 2 * present <= all {
            lonely_at = Instant::now();
        }
        let are_enough = present == all || lonely_at.elapsed() > WAIT_FOR_ALL;
        let may_found = is_new && agree && are_enough && met.iter().all(|it| it.name > directory.own.name);
        // It says so first and then looks again, so of two that decide at once at least one sees the other.
        if std::mem::replace(&mut *shared.is_founding.write(), may_found) && may_found {
            return Ok(Choice::Found(present));
        }
        if !may_found {
            sleep(TICK).await;
        }
    }
}

pub(super) async fn begin(home: &Arc<Home>, choice: Choice, damage: Option<String>) -> Result<(), StoreError> {
    if let Some(cause) = damage {
        let folder = blocking(home, move |home| home.set_aside(&cause)).await?;
        let advice = "delete it once you are sure that it holds nothing which the cluster lacks";
        tracing::warn!(folder = %folder.display(), "this node's old data is set aside; {advice}");
    }
    let (id, (cluster, founders)) = match choice {
        Choice::Found(founders) => (random_id()?, (random_id()?, Some(founders))),
        Choice::Join(cluster) => (random_id()?, (cluster, None)),
    };
    tracing::info!("{}", if founders.is_some() { "founding a cluster" } else { "joining the cluster as a new node" });
    blocking(home, move |home| home.begin(cluster, id, founders)).await
}

pub(super) fn random_id() -> Result<u64, StoreError> {
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "the system has no random numbers")?;
    Ok(u64::from_le_bytes(bytes))
}

/// Those of the nodes in the settings that answer.
pub(super) async fn meet(directory: &Arc<Directory>) -> Vec<Acquaintance> {
    let others: Vec<_> = directory.others().collect();
    let calls = others.iter().map(|member| directory.call(member, &Call::Introduce, Vec::new()));
    join_all(calls).await.into_iter().flatten().collect()
}

/// Finds the leader through the nodes of the settings and those in `known`, and gives its answer.
pub(super) async fn petition(directory: &Arc<Directory>, mut known: Vec<Member>, plea: Petition) -> Option<Standing> {
    known.retain(|member| !directory.members.contains_key(&member.name));
    known.extend(directory.others());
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
