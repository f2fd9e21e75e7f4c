//! Before Raft starts: whether a node founds the cluster, joins it, carries on, or must be rebuilt.
//!
//! Founders take ids that follow from their names, and so all start from the same first entry. That is safe only once,
//! so a node that finds any sign of an earlier leader joins under a random id instead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::StoreError;
use futures_util::future::join_all;
use openraft::storage::RaftLogStorage;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::Shared;
use crate::Directory;
use crate::net::{Acquaintance, Call, Petition, Standing};
use crate::storage::{Home, Storage, is_corruption};
use crate::timing::{LOYALTY, TICK};
use crate::types::{Member, NodeId};

/// How long a majority of new nodes waits for the rest, any of which might know of an earlier cluster.
const WAIT_FOR_ALL: Duration = Duration::from_secs(3);

/// None if the node is stopped first.
pub(super) async fn arrive(shared: &Shared, home: &Arc<Home>) -> Result<Option<(NodeId, Storage)>, StoreError> {
    let (own, id) = (shared.directory.own.clone(), random_id()?);
    blocking(home, move |home| home.seed(id, own)).await?;
    // It has forgotten which leader it was loyal to, and that one may be counting on it.
    let mut loyal_until = Instant::now() + LOYALTY;
    loop {
        let identity = home.identity();
        let (Some(id), None) = (identity.id, &identity.damage) else {
            let Some(choice) = shared.stop.run_until_cancelled(choose(shared, identity.damage.as_deref())).await else {
                return Ok(None);
            };
            begin(shared, home, choice?, identity.damage).await?;
            loyal_until = Instant::now();
            continue;
        };
        let storage = match blocking(home, Storage::open).await {
            Err(error) if is_corruption(&error) => {
                blocking(home, move |home| home.update(|it| it.damage = Some(error.to_string()))).await?;
                continue;
            }
            storage => storage?,
        };
        let is_untouched = storage.log.clone().get_log_state().await?.last_log_id.is_none_or(|last| last.index == 0);
        *shared.has_history.write() = Some(!(identity.is_founder && is_untouched));
        let plea = Petition { id, member: shared.directory.own.clone(), was_admitted: identity.was_admitted };
        if timeout_at(loyal_until, petition(&shared.directory, Vec::new(), plea)).await != Ok(Some(Standing::Removed)) {
            sleep_until(loyal_until).await;
            return Ok(Some((id, storage)));
        }
        storage.close().await;
        let cause = "the cluster has gone on without this node".to_owned();
        begin(shared, home, Choice::Join, Some(cause)).await?;
    }
}

enum Choice {
    Found,
    Join,
}

/// Data with `damage` is given up only once the others have a leader to rebuild it from.
async fn choose(shared: &Shared, damage: Option<&str>) -> Result<Choice, StoreError> {
    let (directory, started) = (&shared.directory, Instant::now());
    *shared.has_history.write() = Some(damage.is_some());
    match damage {
        Some(damage) if directory.members.len() == 1 => return Err(damage.into()),
        Some(damage) => tracing::error!(damage, "this node will be rebuilt as soon as the others have a leader"),
        None => tracing::info!("looking for the other nodes"),
    }
    let mut has_warned = false;
    loop {
        let met = meet(directory, directory.others().collect()).await;
        let alike = 1 + met.iter().filter(|it| it.members == directory.members).count();
        let needed =
            if started.elapsed() < WAIT_FOR_ALL { directory.members.len() } else { directory.members.len() / 2 + 1 };
        if damage.is_some() {
            if met.iter().any(|it| it.leader.as_ref().is_some_and(|leader| leader.name != directory.own.name)) {
                return Ok(Choice::Join);
            }
        } else if met.iter().any(|it| it.has_history) {
            return Ok(Choice::Join);
        } else if alike <= met.len() {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("the nodes differ in `cluster.members`, and cannot found a cluster until they agree");
            }
        } else if alike >= needed {
            return Ok(Choice::Found);
        }
        sleep(TICK).await;
    }
}

async fn begin(shared: &Shared, home: &Arc<Home>, choice: Choice, damage: Option<String>) -> Result<(), StoreError> {
    if let Some(cause) = damage {
        let folder = blocking(home, move |home| home.set_aside(&cause)).await?;
        tracing::warn!(folder = %folder.display(), "this node's old data is set aside; delete it once the node has rejoined");
    }
    let is_founder = matches!(choice, Choice::Found);
    let founder = founders(&shared.directory).into_iter().find(|(_, member)| *member == shared.directory.own);
    let id = founder.filter(|_| is_founder).map_or_else(random_id, |(id, _)| Ok(id))?;
    tracing::info!("{}", if is_founder { "founding a cluster" } else { "joining the cluster as a new node" });
    blocking(home, move |home| home.begin(id, is_founder)).await
}

pub(super) fn founders(directory: &Directory) -> BTreeMap<NodeId, Member> {
    let members =
        directory.members.iter().map(|(name, address)| Member { name: name.clone(), address: address.clone() });
    // A founder of one cluster must not pass for a founder of another.
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, format!("{:?}", directory.members).as_bytes());
    let base = digest.as_ref().iter().take(6).fold(0, |base, byte| base << 8 | u64::from(*byte)) << 8;
    (base..).zip(members).collect()
}

fn random_id() -> Result<NodeId, StoreError> {
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "the system has no random numbers")?;
    Ok(u64::from_le_bytes(bytes))
}

async fn meet(directory: &Arc<Directory>, members: Vec<Member>) -> Vec<Acquaintance> {
    let calls = members.iter().map(|member| directory.call(member, &Call::Introduce, Vec::new()));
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
    futures_util::future::select_ok(known.iter().map(through)).await.ok().map(|(standing, _)| standing)
}

pub(super) async fn blocking<T: Send + 'static>(
    home: &Arc<Home>,
    work: impl FnOnce(&Arc<Home>) -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let home = Arc::clone(home);
    spawn_blocking(move || work(&home)).await?
}
