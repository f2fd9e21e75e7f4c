//! Makes a node go on alone in each group that has no leader.
//!
//! The first engine comes last: until it is promoted the cluster serves nobody, and the order can be given again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::timeout;

use super::Group;
use super::seat::Seat;
use crate::net::Answer;
use crate::timing::LEASE;
use crate::types::NodeId;

const PATIENCE: Duration = Duration::from_secs(8);

pub(super) async fn promote(groups: &[Arc<Group>], may_lose: bool) -> Answer<()> {
    let (mut leaderless, mut leader, mut is_in_doubt) = (Vec::new(), None, false);
    for group in groups {
        let seat = group.seat().ok();
        match seat.as_ref().and_then(|seat| seat.contact()) {
            Some((its_leader, silence)) => {
                leader.get_or_insert(its_leader.member.name);
                // Its leader may have died too, and it would be left out.
                is_in_doubt |= silence > LEASE;
            }
            None => leaderless.push((group, seat)),
        }
    }
    if let Some(leader) = leader.filter(|_| is_in_doubt || leaderless.is_empty()) {
        let advice = "if a node has only just died, try again in two seconds";
        return Err(format!("node {leader:?} leads the cluster, which needs no promotion; {advice}"));
    }
    leaderless.iter().try_for_each(|(group, seat)| check(group, seat.as_deref(), may_lose))?;
    // A further engine that the node has no part in is founded once the first has a leader.
    let seated = leaderless.into_iter().filter_map(|(group, seat)| Some((group, seat?)));
    let (further, first): (Vec<_>, Vec<_>) = seated.partition(|(group, _)| group.first.is_some());
    for stage in [further, first] {
        stage.iter().for_each(|(_, seat)| seat.promotion.cancel());
        timeout(PATIENCE, async {
            for (group, seat) in stage {
                _ = group
                    .leader()
                    .wait_for(|it| it.as_ref().is_some_and(|it| it.is_this_node && it.id != seat.id))
                    .await;
            }
        })
        .await
        .map_err(|_| "it does not lead yet; give the order again")?;
    }
    Ok(())
}

fn check(group: &Group, seat: Option<&Seat>, may_lose: bool) -> Answer<()> {
    let (identity, is_first) = (group.home.identity(), group.first.is_none());
    let has_all = match seat {
        None if is_first => return group.seat().map(drop),
        None if identity.id.is_some() && identity.damage.is_none() => {
            return Err(format!("engine {} is not running on this node yet; try again", group.engine()));
        }
        None => identity.is_blank() && !group.is_known_as_established(),
        Some(_) if is_first && !identity.was_admitted => {
            return Err("this node has not finished joining, so it lacks the cluster's data".into());
        }
        Some(seat) => {
            let is_in_every_majority = |voters: &BTreeSet<NodeId>| voters.len() <= 2 && voters.contains(&seat.id);
            // One that was down does not know whether the other has been promoted meanwhile.
            seat.metrics().membership_config.get_joint_config().iter().all(is_in_every_majority)
                && identity.was_admitted
                && seat.has_known_leader.load(Ordering::Relaxed)
        }
    };
    if has_all || may_lose {
        return Ok(());
    }
    let advice = "if their data is gone for good, add --accept-loss";
    Err(format!("the others may have confirmed messages that this node lacks; {advice}"))
}
