//! One engine's group, as one node sees it.

use std::time::Duration;

use openraft::{Instant, LogIdOptionExt, LogIndexOptionExt, ServerState};
use serde::{Deserialize, Serialize};

use crate::timing::SILENCE;
use crate::types::{Metrics, NodeId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Whose view this is.
    pub node: String,
    pub leader: Option<String>,
    pub term: u64,
    /// By name.
    pub members: Vec<MemberStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub name: String,
    pub address: String,
    pub role: Role,
    /// Only a leader knows this and the lag.
    pub reachable: Option<bool>,
    /// How many of the log's entries it lacks.
    pub lag: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Leader,
    Follower,
    /// It is being brought up to date, and cannot stand in for another voter yet.
    Joining,
}

impl Status {
    pub(crate) fn of(node: &str, leader: Option<NodeId>, metrics: &Metrics) -> Self {
        let (membership, is_leading) = (metrics.membership_config.membership(), leader == Some(metrics.id));
        // Of two sets of voters the first is the old one, whose majority is needed until the change is committed.
        let voters = match &metrics.committed_membership_config.get_joint_config()[..] {
            [old, _] => Some(old),
            _ => membership.get_joint_config().first(),
        };
        let describe = |(id, member): (&NodeId, &crate::types::Member)| MemberStatus {
            name: member.name.clone(),
            address: member.address.clone(),
            role: match voters.is_some_and(|voters| voters.contains(id)) {
                _ if leader == Some(*id) => Role::Leader,
                true => Role::Follower,
                false => Role::Joining,
            },
            reachable: is_leading.then(|| metrics.is_heard(*id, SILENCE)),
            lag: is_leading.then(|| metrics.lag(*id)),
        };
        let mut members: Vec<_> = membership.nodes().map(describe).collect();
        members.sort_by_key(|member| (member.name.clone(), member.role != Role::Joining));
        // A node that is being rebuilt stands for its former self.
        members.dedup_by(|later, earlier| later.name == earlier.name);
        let leader = leader.and_then(|id| membership.get_node(&id)).map(|member| member.name.clone());
        Self { node: node.into(), leader, term: metrics.current_term, members }
    }
}

/// Questions to openraft's metrics. Only a leader knows about the others.
pub(crate) trait Survey {
    /// How long ago it sent the last thing that a majority has answered, if it leads.
    fn unheard_for(&self) -> Option<Duration>;
    fn is_voter(&self, id: NodeId) -> bool;
    fn is_heard(&self, id: NodeId, within: Duration) -> bool;
    /// The index of the first entry that it lacks.
    fn next_index(&self, id: NodeId) -> u64;
    fn lag(&self, id: NodeId) -> u64;
}

impl Survey for Metrics {
    fn unheard_for(&self) -> Option<Duration> {
        let is_leading = self.state == ServerState::Leader && self.running_state.is_ok();
        let is_alone = self.membership_config.voter_ids().eq([self.id]);
        let unheard = self.last_quorum_acked.map(|sent| Instant::elapsed(&*sent));
        is_alone.then_some(Duration::ZERO).or(unheard).filter(|_| is_leading)
    }

    fn is_voter(&self, id: NodeId) -> bool {
        self.membership_config.voter_ids().any(|voter| voter == id)
    }

    fn is_heard(&self, id: NodeId, within: Duration) -> bool {
        let sent = self.heartbeat.as_ref().and_then(|all| *all.get(&id)?);
        id == self.id || sent.is_some_and(|sent| Instant::elapsed(&*sent) < within)
    }

    fn next_index(&self, id: NodeId) -> u64 {
        self.replication.as_ref().and_then(|all| *all.get(&id)?).next_index()
    }

    fn lag(&self, id: NodeId) -> u64 {
        if id == self.id { 0 } else { self.last_log_index.next_index().saturating_sub(self.next_index(id)) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::types::{Member, Membership, StoredMembership};

    type Voters = &'static [&'static [NodeId]];

    fn role_of_third(committed: Voters, latest: Voters) -> Role {
        let stored = |voters: Voters| {
            let member = |id: NodeId| (id, Member { name: id.to_string(), ..Member::default() });
            let voters = voters.iter().map(|ids| ids.iter().copied().collect::<BTreeSet<_>>()).collect();
            StoredMembership::new(None, Membership::new(voters, BTreeMap::from([1, 2, 3].map(member))).unwrap()).into()
        };
        let mut metrics = Metrics::new_initial(1);
        (metrics.committed_membership_config, metrics.membership_config) = (stored(committed), stored(latest));
        Status::of("1", Some(1), &metrics).members[2].role
    }

    #[test]
    fn a_node_is_joining_until_the_old_members_are_no_longer_needed() {
        let [two, both, three]: [Voters; 3] = [&[&[1, 2]], &[&[1, 2], &[1, 2, 3]], &[&[1, 2, 3]]];
        for (committed, latest) in [(two, two), (two, both), (both, both), (both, three)] {
            assert_eq!(role_of_third(committed, latest), Role::Joining, "{committed:?}, then {latest:?}");
        }
        assert_eq!(role_of_third(three, three), Role::Follower);
        assert_eq!(role_of_third(three, &[&[1, 2, 3], &[1, 2]]), Role::Follower);
    }
}
