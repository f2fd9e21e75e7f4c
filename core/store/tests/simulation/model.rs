//! What a broker must hold, from what its one client has asked and been told. It knows nothing of the journal.
//!
//! A change is applied whole or not at all, so contents that match one of the model's states split no transaction.

use std::collections::{BTreeMap, VecDeque};

use crate::letter::Letter;

pub(crate) const QUEUES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    /// Takes what `Work` rejects.
    Dead,
    Work,
    /// These two are bound to the fan-out exchange.
    Left,
    Right,
    /// Nothing consumes from it until the end, so its messages outlive their segments.
    Parked,
}

impl Queue {
    pub(crate) const ALL: [Self; QUEUES] = [Self::Dead, Self::Work, Self::Left, Self::Right, Self::Parked];

    pub(crate) fn name(self) -> &'static str {
        ["dead", "work", "left", "right", "parked"][self as usize]
    }
}

pub(crate) type Reference = (Queue, Letter);

#[derive(Clone, Debug, Default)]
pub(crate) struct Work {
    pub(crate) added: Vec<Reference>,
    pub(crate) removed: Vec<Reference>,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    Nothing,
    Declare(Queue),
    Delete(Queue),
    Apply(Work),
    Prepare(u32, Work),
    Commit(u32),
    RollBack(u32),
}

/// What a client can see: the ready messages of each queue that exists, and the branches that are in doubt.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Contents {
    pub(crate) queues: [Option<Vec<Letter>>; QUEUES],
    pub(crate) in_doubt: Vec<u32>,
}

#[derive(Clone, Default)]
pub(crate) struct State {
    /// With the messages that are delivered and not yet settled.
    queues: [Option<Vec<Letter>>; QUEUES],
    pub(crate) branches: BTreeMap<u32, Work>,
}

impl State {
    /// In order, with those that the client holds, but without those that a branch does.
    pub(crate) fn available(&self, queue: Queue) -> impl Iterator<Item = Letter> {
        let is_in_doubt = move |letter| self.branches.values().any(|work| work.removed.contains(&(queue, letter)));
        self.queues[queue as usize].iter().flatten().copied().filter(move |letter| !is_in_doubt(*letter))
    }

    /// Tells whether a restart would show the change.
    fn apply(&mut self, change: &Change) -> bool {
        match change {
            Change::Nothing => false,
            Change::Declare(queue) => {
                self.queues[*queue as usize].get_or_insert_default();
                true
            }
            Change::Delete(queue) => {
                self.queues[*queue as usize] = None;
                self.branches.values_mut().for_each(|work| work.added.retain(|(target, _)| target != queue));
                true
            }
            Change::Apply(Work { added, removed }) => {
                for (queue, letter) in removed {
                    self.queues[*queue as usize].iter_mut().for_each(|letters| letters.retain(|it| it != letter));
                }
                for (queue, letter) in added {
                    self.queues[*queue as usize].iter_mut().for_each(|letters| letters.push(*letter));
                }
                added.iter().chain(removed).any(|(_, letter)| letter.is_persistent)
            }
            Change::Prepare(branch, work) => self.branches.insert(*branch, work.clone()).is_none(),
            Change::Commit(branch) => {
                let work = self.branches.remove(branch).expect("only a prepared branch is decided");
                self.apply(&Change::Apply(work));
                true
            }
            Change::RollBack(branch) => self.branches.remove(branch).is_some(),
        }
    }

    fn restarted(mut self) -> Self {
        self.queues.iter_mut().flatten().for_each(|letters| letters.retain(|letter| letter.is_persistent));
        self.branches.values_mut().for_each(|work| work.added.retain(|(_, letter)| letter.is_persistent));
        self
    }

    fn contents(&self) -> Contents {
        let ready = |queue: Queue| self.queues[queue as usize].as_ref().map(|_| self.available(queue).collect());
        Contents { queues: Queue::ALL.map(ready), in_doubt: self.branches.keys().copied().collect() }
    }
}

/// How what a restart has found relates to what was promised.
pub(crate) enum Finding {
    /// All that was confirmed, and maybe some of what was not.
    Kept { has_unconfirmed: bool },
    /// An earlier state, which lacks no more than the last synced batch.
    LastBatchLost,
}

pub(crate) struct Model {
    /// The state after each change that is known to have taken effect.
    history: Vec<State>,
    /// The latest that is known to be durable, and what that was before the latest batch was synced.
    confirmed: usize,
    confirmed_before_last_batch: usize,
    unanswered: VecDeque<Change>,
}

impl Model {
    pub(crate) fn new() -> Self {
        let history = vec![State::default()];
        Self { history, confirmed: 0, confirmed_before_last_batch: 0, unanswered: VecDeque::new() }
    }

    pub(crate) fn state(&self) -> &State {
        &self.history[self.history.len() - 1]
    }

    pub(crate) fn ask(&mut self, change: Change) {
        self.unanswered.push_back(change);
    }

    /// The oldest change that was asked for has taken effect. If it `is_confirmed`, so has all before it, for good.
    pub(crate) fn grant(&mut self, is_confirmed: bool) {
        let change = self.unanswered.pop_front().expect("an answer follows a request");
        if matches!(change, Change::Nothing) {
            return;
        }
        let mut state = self.state().clone();
        if state.apply(&change) && is_confirmed {
            self.confirm(state);
        } else {
            self.history.push(state);
        }
    }

    pub(crate) fn refuse(&mut self) {
        self.unanswered.pop_front();
    }

    /// Call before the answers that the batch has released.
    pub(crate) fn note_batch(&mut self) {
        self.confirmed_before_last_batch = self.confirmed;
    }

    /// A clean stop confirms everything.
    pub(crate) fn note_clean_stop(&mut self) {
        self.confirmed = self.history.len() - 1;
    }

    fn confirm(&mut self, state: State) {
        self.confirmed = self.history.len();
        self.history.push(state);
    }

    /// Takes up what a restart has found, which from then on counts as confirmed. Otherwise tells what is wrong.
    pub(crate) fn reconcile(&mut self, found: &Contents) -> Result<Finding, String> {
        let mut states = self.history[self.confirmed_before_last_batch..].to_vec();
        let confirmed = self.confirmed - self.confirmed_before_last_batch;
        for change in std::mem::take(&mut self.unanswered) {
            let mut state = states[states.len() - 1].clone();
            if !may_have_been_refused(&change, found) {
                state.apply(&change);
                states.push(state);
            }
        }
        let matching = |at: usize| Some((at, states[at].clone().restarted())).filter(|it| it.1.contents() == *found);
        let Some((at, state)) = (confirmed..states.len()).chain((0..confirmed).rev()).find_map(matching) else {
            return Err(difference(&states[confirmed].clone().restarted().contents(), found));
        };
        self.confirm(state);
        Ok(if at < confirmed { Finding::LastBatchLost } else { Finding::Kept { has_unconfirmed: at > confirmed } })
    }
}

/// A send that found the disk full leaves a gap among the others, and its answer may not have come yet.
fn may_have_been_refused(change: &Change, found: &Contents) -> bool {
    let is_found = |(queue, letter): &Reference| found.queues[*queue as usize].iter().any(|it| it.contains(letter));
    matches!(change, Change::Apply(work) if work.removed.is_empty() && !work.added.iter().any(is_found))
}

fn difference(confirmed: &Contents, found: &Contents) -> String {
    let numbers =
        |letters: &Option<Vec<Letter>>| letters.as_ref().map(|it| Vec::from_iter(it.iter().map(|it| it.number)));
    let mut lines = vec!["a restart found what no run of the unconfirmed requests leads to".to_owned()];
    for ((queue, confirmed), found) in Queue::ALL.iter().zip(&confirmed.queues).zip(&found.queues) {
        if confirmed != found {
            lines.push(format!("{}: confirmed {:?}, found {:?}", queue.name(), numbers(confirmed), numbers(found)));
        }
    }
    lines.push(format!("in doubt: confirmed {:?}, found {:?}", confirmed.in_doubt, found.in_doubt));
    lines.join("\n    ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letter(number: u32) -> Letter {
        Letter { number, len: 8, is_persistent: true }
    }

    /// Of a queue that has had 1, 2 and 3 confirmed and 1 acknowledged, with a transaction from 2 to 4 under way.
    fn is_accepted(numbers: &[u32]) -> bool {
        let references = |numbers: &[u32]| numbers.iter().map(|number| (Queue::Work, letter(*number))).collect();
        let work = |added, removed| Change::Apply(Work { added: references(added), removed: references(removed) });
        let mut model = Model::new();
        for change in [Change::Declare(Queue::Work), work(&[1, 2, 3], &[]), work(&[], &[1])] {
            model.ask(change);
            model.note_batch();
            model.grant(true);
        }
        model.ask(work(&[4], &[2]));
        let mut found = Contents::default();
        found.queues[Queue::Work as usize] = Some(numbers.iter().copied().map(letter).collect());
        matches!(model.reconcile(&found), Ok(Finding::Kept { .. }))
    }

    #[test]
    fn an_unconfirmed_transaction_may_go_either_way_and_nothing_else_may_differ() {
        assert!(is_accepted(&[2, 3]) && is_accepted(&[3, 4]));
        let (lost, returned, reordered, doubled, invented) = (&[2], &[1, 2, 3], &[3, 2], &[2, 3, 3], &[2, 3, 9]);
        for wrong in [&lost[..], returned, reordered, doubled, invented, &[3], &[2, 3, 4]] {
            assert!(!is_accepted(wrong), "{wrong:?}");
        }
    }
}
