//! Sums up the status of each engine's group as that of one cluster.

use crossdock_cluster::{MemberStatus, Role, Status};

use crate::{ClusterStatus, EngineStatus, Member, MemberRole};

impl ClusterStatus {
    /// From the status of each engine's group.
    pub(super) fn of(groups: Vec<Status>) -> Self {
        let Some(first) = groups.first() else { return Self::default() };
        let engine =
            |(number, group): (usize, &Status)| EngineStatus { number, leader: group.leader.clone(), term: group.term };
        Self {
            node: Some(first.node.clone()),
            leader: first.leader.clone(),
            term: first.term,
            members: first.members.iter().map(|member| Member::of(member, &groups)).collect(),
            engines: groups.iter().enumerate().filter(|_| groups.len() > 1).map(engine).collect(),
        }
    }
}

impl Member {
    fn of(MemberStatus { name, address, role, reachable, .. }: &MemberStatus, groups: &[Status]) -> Self {
        let places: Vec<_> = groups.iter().map(|group| group.members.iter().find(|it| it.name == *name)).collect();
        let lags: Vec<_> = places.iter().map(|place| place.and_then(|it| it.lag)).collect();
        let leads = (0..groups.len()).filter(|engine| groups[*engine].leader.as_ref() == Some(name)).collect();
        let lacks_a_vote = places
            .iter()
            .zip(groups)
            .any(|(place, group)| place.map_or(group.leader.is_some(), |it| it.role == Role::Joining));
        let role = match role {
            Role::Leader => MemberRole::Leader,
            Role::Follower if !lacks_a_vote => MemberRole::Follower,
            Role::Follower | Role::Joining => MemberRole::Joining,
        };
        Self {
            name: name.clone(),
            address: address.clone(),
            role,
            reachable: *reachable,
            lag: lags.iter().try_fold(0, |most, lag| lag.map(|lag| lag.max(most))),
            leads: (groups.len() > 1).then_some(leads),
            lags: (groups.len() > 1).then_some(lags),
        }
    }
}
