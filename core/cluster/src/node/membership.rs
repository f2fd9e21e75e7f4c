//! The leader's part in nodes' coming and going. A new node gets a vote only once it is up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use openraft::ChangeMembers;
use tokio::time::sleep;

use super::Group;
use super::seat::Seat;
use crate::net::{Answer, Petition, Standing};
use crate::status::Survey;
use crate::timing::{LEASE, SILENCE, TICK};
use crate::types::{Member, Metrics, NodeId};

/// A node that lacks at most this many entries is up to date.
pub(super) const CAUGHT_UP: u64 = 64;

pub(crate) const NOT_LEADING: &str = "the node does not lead";

type Change = ChangeMembers<NodeId, Member>;

pub(super) async fn tend(seat: &Seat) -> Infallible {
    loop {
        sleep(TICK / 2).await;
        if let Some(due) = leading(seat).ok().as_ref().and_then(next_change)
            // One that is halfway looks like an earlier leader's, and would fail if this finished it.
            && seat.changing.try_write().is_ok()
            && let Err(error) = change(seat, due).await
        {
            tracing::debug!(error, "a change of members is put off");
        }
    }
}

fn next_change(metrics: &Metrics) -> Option<Change> {
    let membership = metrics.membership_config.membership();
    if let [_, wanted] = &membership.get_joint_config()[..] {
        // An earlier leader has left this halfway.
        return Some(Change::ReplaceAllVoters(wanted.clone()));
    }
    let is_ready =
        |id: &NodeId| metrics.is_heard(*id, LEASE) && metrics.next_index(*id) > 0 && metrics.lag(*id) <= CAUGHT_UP;
    let newcomers: Vec<_> = membership.learner_ids().filter(is_ready).collect();
    let former: Vec<_> =
        newcomers.iter().flat_map(|id| membership.get_node(id)).flat_map(|it| named(metrics, &it.name)).collect();
    let voters = membership.voter_ids().filter(|id| !former.contains(id)).chain(newcomers.iter().copied());
    (!newcomers.is_empty()).then(|| Change::ReplaceAllVoters(voters.collect()))
}

pub(super) async fn hear(group: &Group, Petition { cluster, id, member, was_listed }: Petition) -> Answer<Standing> {
    let seat = &*group.seat()?;
    if cluster != seat.home.identity().cluster {
        return Err("the node belongs to another cluster".into());
    }
    let metrics = leading(seat)?;
    let former = named(&metrics, &member.name);
    let wanted = match metrics.membership_config.membership().get_node(&id) {
        Some(known) if *known == member => return Ok(Standing::Member),
        Some(_) => Change::SetNodes(BTreeMap::from([(id, member)])),
        None if was_listed => {
            // Until it is committed, a later leader may undo the removal.
            let is_final = metrics.committed_membership_config == metrics.membership_config;
            return if is_final { Ok(Standing::Removed) } else { Err("the members are changing".into()) };
        }
        None if group.first.is_some() && group.peers().iter().all(|peer| peer.name != member.name) => {
            return Err("the node is no member of the first engine's group".into());
        }
        None if former.iter().any(|id| metrics.is_heard(*id, LEASE)) => {
            tracing::warn!(
                node = member.name,
                member.address,
                "a node cannot join under the name of one that is running"
            );
            return Err(format!("a node named {:?} is running", member.name));
        }
        None => {
            tracing::info!(node = member.name, member.address, "a node is joining");
            let unfinished = former.into_iter().filter(|id| !metrics.is_voter(*id)).collect();
            Change::Batch(vec![Change::RemoveNodes(unfinished), Change::AddNodes(BTreeMap::from([(id, member)]))])
        }
    };
    change(seat, wanted).await.map(|()| Standing::Member)
}

/// For any node but the leader itself.
pub(super) async fn remove(group: &Group, name: &str) -> Answer<()> {
    let seat = &*group.seat()?;
    let metrics = leading(seat)?;
    let (voters, learners): (BTreeSet<_>, BTreeSet<_>) =
        named(&metrics, name).iter().partition(|id| metrics.is_voter(**id));
    if voters.is_empty() && learners.is_empty() {
        // An earlier order may have got this far.
        return if group.first.is_some() { Ok(()) } else { Err(format!("no member is named {name:?}")) };
    }
    check_removal(&metrics, name)?;
    change(seat, Change::Batch(vec![Change::RemoveNodes(learners), Change::RemoveVoters(voters)])).await?;
    tracing::warn!(node = name, "a node has been removed");
    Ok(())
}

/// A change whose new majority is away could neither finish nor be undone.
pub(super) fn check_removal(metrics: &Metrics, name: &str) -> Answer<()> {
    let leaving = named(metrics, name);
    let staying: Vec<_> = metrics.membership_config.voter_ids().filter(|id| !leaving.contains(id)).collect();
    if 2 * staying.iter().filter(|id| metrics.is_heard(**id, SILENCE)).count() > staying.len() {
        return Ok(());
    }
    Err(format!("without {name:?} the cluster would have no majority that is running"))
}

fn named(metrics: &Metrics, name: &str) -> BTreeSet<NodeId> {
    metrics.membership_config.nodes().filter(|(_, member)| member.name == name).map(|(id, _)| *id).collect()
}

pub(super) fn leading(seat: &Seat) -> Answer<Metrics> {
    let metrics = seat.metrics();
    if metrics.unheard_for().is_some_and(|time| time < LEASE) { Ok(metrics) } else { Err(NOT_LEADING.into()) }
}

async fn change(seat: &Seat, change: Change) -> Answer<()> {
    let _under_way = seat.changing.read().await;
    seat.raft.change_membership(change, false).await.map(drop).map_err(|error| error.to_string())
}
