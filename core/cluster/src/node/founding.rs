//! Whether a node with no data may found a group. Two groups for one engine would split its messages.

use std::time::{Duration, Instant};

use super::Group;
use crate::net::Acquaintance;

/// How long a majority of new nodes waits for the rest, any of which might know of an earlier group.
const WAIT_FOR_ALL: Duration = Duration::from_secs(3);

pub(super) struct Founding<'a> {
    group: &'a Group,
    lonely_at: Instant,
    has_warned: bool,
}

impl<'a> Founding<'a> {
    pub(super) fn new(group: &'a Group) -> Self {
        Self { group, lonely_at: Instant::now(), has_warned: false }
    }

    /// How many nodes this one may found the group with, having `met` those.
    pub(super) fn founders(&mut self, met: &[Acquaintance]) -> Option<usize> {
        let founders = match &self.group.first {
            None => self.of_first(met),
            Some(first) => self.of_further(first, met),
        };
        founders.filter(|_| met.iter().all(|it| !it.has_history))
    }

    /// The node with the lowest name founds it, if all have the same settings.
    fn of_first(&mut self, met: &[Acquaintance]) -> Option<usize> {
        let (directory, present) = (&self.group.directory, met.len() + 1);
        let agree = met.iter().all(|it| it.members == directory.members);
        if !agree && met.iter().all(|it| !it.has_history) && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("the nodes differ in `cluster.members`, and cannot found a cluster until they agree");
        }
        let are_enough = self.are_enough(present, directory.members.len());
        (are_enough && agree && met.iter().all(|it| it.name > directory.own.name)).then_some(present)
    }

    /// The first engine's leader founds it, and goes by that group's voters, since the nodes' settings may differ.
    fn of_further(&mut self, first: &Group, met: &[Acquaintance]) -> Option<usize> {
        let voters = first.voters();
        let present = 1 + met.iter().filter(|it| voters.contains(&it.name)).count();
        let are_enough = self.are_enough(present, voters.len());
        // A majority can be new to the cluster, while the only copy of the engine is on a node that is away.
        let may_be_elsewhere = present < voters.len() && self.group.is_known_as_established();
        let is_in_charge = first.is_led_here() && first.home.identity().founders.is_none() && !voters.is_empty();
        let is_held_up = is_in_charge && are_enough && may_be_elsewhere && met.iter().all(|it| !it.has_history);
        if is_held_up && !std::mem::replace(&mut self.has_warned, true) {
            let advice = "start it, or if its data is gone for good, start a new node under its name";
            tracing::warn!("a member that is away may have the only copy of this engine; {advice}");
        }
        (is_in_charge && are_enough && !may_be_elsewhere).then_some(present)
    }

    fn are_enough(&mut self, present: usize, all: usize) -> bool {
        if 2 * present <= all {
            self.lonely_at = Instant::now();
        }
        present == all || self.lonely_at.elapsed() > WAIT_FOR_ALL
    }
}
