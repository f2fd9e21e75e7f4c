//! What the client asks of one run of the broker, and what each request means to the model.
//!
//! Every delivery is checked as it comes: it must be the first message of its queue that nobody holds.

use crossdock_message::{MAX_UNSPOOLED_BYTES, Value};
use crossdock_session::argument::DEAD_LETTER_QUEUE;
use crossdock_session::{
    Answer, Binding, Bound, Command, DeliveryId, IfExists, Outcome, QueueSpec, Reach, Reply, Retry, Send, Settle,
    Target, TransactionId, UploadId, Xa,
};

use crate::client::{Client, Order, xa, xid};
use crate::coverage::Seen;
use crate::letter::{self, Letter};
use crate::model::{Change, Queue, Reference, Work};
use crate::rig::Stop;

const TRANSACTION: TransactionId = TransactionId(1);
const FAN_OUT: &str = "amq.fanout";
const FANNED: [Queue; 2] = [Queue::Left, Queue::Right];
const CONSUMED: [Queue; 5] = [Queue::Work, Queue::Work, Queue::Left, Queue::Right, Queue::Dead];

/// What the client remembers from one run of the broker to the next.
#[derive(Default)]
pub(crate) struct Memory {
    last_number: u32,
    /// The queues and bindings are confirmed. They are not declared again, or a lost one would go unnoticed.
    pub(crate) is_set_up: bool,
    pub(crate) large_bodies_left: usize,
}

pub(crate) struct Workload<'a> {
    pub(crate) client: Client<'a>,
    memory: &'a mut Memory,
    held: Vec<(Reference, DeliveryId)>,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(client: Client<'a>, memory: &'a mut Memory) -> Self {
        Self { client, memory, held: Vec::new() }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.client.rig.random.below(bound)
    }

    fn next_number(&mut self) -> u32 {
        self.memory.last_number += 1;
        self.memory.last_number
    }

    fn call_one(&mut self, command: Command, change: Change) -> Result<Option<Reply>, Stop> {
        Ok(self.client.call(vec![Order::new(command, change)])?.remove(0))
    }

    pub(crate) fn round(&mut self) -> Result<(), Stop> {
        self.set_up()?;
        let queue = self.client.rig.random.pick(&CONSUMED);
        match self.below(40) {
            0..13 => self.send_some(),
            13..23 => self.consume(queue),
            23..28 => self.transact(queue),
            28..31 => self.prepare(queue),
            31..34 => self.decide(),
            34 => self.purge(queue),
            35 => self.delete(),
            // The second pause is the one that starts upkeep.
            _ => (0..=self.below(2)).try_for_each(|_| self.client.rest()),
        }
    }

    /// Decides every branch, and takes every message.
    pub(crate) fn drain(&mut self) -> Result<(), Stop> {
        while !self.client.model.state().branches.is_empty() {
            self.decide()?;
        }
        self.set_up()?;
        for queue in Queue::ALL {
            self.fetch(queue, self.ready(queue).len() + 1)?;
        }
        let accept = |(reference, id)| {
            Order::new(settle(id, Outcome::Accept, None), Change::Apply(settling(reference, Outcome::Accept)))
        };
        self.client.call(self.held.drain(..).map(accept).collect()).map(drop)
    }

    fn set_up(&mut self) -> Result<(), Stop> {
        if self.memory.is_set_up {
            return Ok(());
        }
        let declare = |queue: Queue| {
            let dead_letters = (queue == Queue::Work).then(|| (DEAD_LETTER_QUEUE, Value::Untyped("dead".into())));
            let arguments = dead_letters.into_iter().collect();
            let spec = QueueSpec { name: queue.name().into(), durable: true, arguments, ..QueueSpec::default() };
            Order::new(Command::DeclareQueue(Box::new(spec), IfExists::MustMatch), Change::Declare(queue))
        };
        let bind = |queue: Queue| {
            let (destination, (key, arguments)) = (Bound::Queue(queue.name().into()), <_>::default());
            Command::Bind(Box::new(Binding { source: FAN_OUT.into(), destination, key, arguments })).into()
        };
        self.client.call(Queue::ALL.map(declare).into_iter().chain(FANNED.map(bind)).collect())?;
        self.memory.is_set_up = true;
        Ok(())
    }

    /// Uploads the body first if it is large.
    fn compose(&mut self, transaction: Option<TransactionId>) -> Result<(Command, Vec<Reference>), Stop> {
        let is_large = self.memory.large_bodies_left > 0 && self.below(15) == 0;
        let len = match self.below(100) {
            _ if is_large => MAX_UNSPOOLED_BYTES + 1 + self.below(letter::MAX_BYTES - MAX_UNSPOOLED_BYTES),
            // More than the writer's buffer, which is as small as a segment.
            0 => 10_000 + self.below(20_000),
            1..12 => 1000 + self.below(4000),
            _ => letter::MIN_BYTES + self.below(500),
        };
        let letter = Letter { number: self.next_number(), len, is_persistent: self.below(5) > 0 };
        let (exchange, queues) = match self.below(8) {
            0 => ("", &[Queue::Parked][..]),
            1..3 => (FAN_OUT, &FANNED[..]),
            3 => ("", &[Queue::Left][..]),
            _ => ("", &[Queue::Work][..]),
        };
        let (mut body, upload) = (letter.body(), is_large.then_some(UploadId(letter.number)));
        if let Some(upload) = upload {
            self.memory.large_bodies_left -= 1;
            self.client.rig.maybe_arm(2, 16);
            let bytes = Box::new(std::mem::take(&mut body).into());
            self.call_one(Command::Append { upload, offset: 0, bytes }, Change::Nothing)?;
        }
        let message = letter.message(exchange, queues[0].name(), &body);
        let send = Send { message, mandatory: true, transaction, create: None, upload };
        Ok((Command::Send(send), queues.iter().map(|queue| (*queue, letter)).collect()))
    }

    fn send_some(&mut self) -> Result<(), Stop> {
        let mut orders = Vec::new();
        for _ in 0..=self.below(8) {
            let (send, added) = self.compose(None)?;
            orders.push(Order::new(send, Change::Apply(Work { added, removed: Vec::new() })));
        }
        self.client.call(orders).map(drop)
    }

    fn ready(&self, queue: Queue) -> Vec<Letter> {
        let is_held = |letter: &Letter| self.held.iter().any(|(held, _)| *held == (queue, *letter));
        self.client.model.state().available(queue).filter(|letter| !is_held(letter)).collect()
    }

    fn fetch(&mut self, queue: Queue, count: usize) -> Result<(), Stop> {
        let mut ready = self.ready(queue).into_iter();
        let fetch = |_| Command::Fetch { queue: queue.name().into(), auto_accept: false }.into();
        for reply in self.client.call((0..count.min(ready.len() + 1)).map(fetch).collect())? {
            let found = match reply {
                Some(Reply::Fetched { delivery, .. }) => Some((self.client.open(&delivery.message)?, delivery.id)),
                _ => None,
            };
            let (due, letter) = (ready.next(), found.map(|(letter, _)| letter));
            if letter != due {
                return Err(Stop::Violation(format!("{} gave {letter:?} in place of {due:?}", queue.name())));
            }
            self.held.extend(found.map(|(letter, id)| ((queue, letter), id)));
        }
        Ok(())
    }

    /// Fetches some more, and gives most of what is held, in any order.
    fn choose_held(&mut self, queue: Queue, most: usize) -> Result<Vec<(Reference, DeliveryId)>, Stop> {
        let count = 1 + self.below(most);
        self.fetch(queue, count)?;
        let mut chosen = Vec::new();
        for _ in 0..self.held.len().saturating_sub(self.below(3) / 2) {
            let at = self.below(self.held.len());
            chosen.push(self.held.remove(at));
        }
        Ok(chosen)
    }

    fn outcome(&mut self, (queue, _): Reference) -> Outcome {
        let outcome = match self.below(10) {
            0 => Outcome::Release,
            1 => Outcome::Retry(Retry::Failed),
            2..4 => Outcome::Reject,
            _ => Outcome::Accept,
        };
        self.client.rig.coverage.add(Seen::DeadLetter, (outcome == Outcome::Reject && queue == Queue::Work).into());
        outcome
    }

    fn consume(&mut self, queue: Queue) -> Result<(), Stop> {
        let answer = self.client.rig.random.pick(&[Answer::Always, Answer::Always, Answer::OnFailure]);
        let mut orders = Vec::new();
        for (reference, id) in self.choose_held(queue, 14)? {
            let outcome = self.outcome(reference);
            let (command, change) = (settle(id, outcome, None), Change::Apply(settling(reference, outcome)));
            orders.push(Order { command, change, answer });
        }
        self.client.call(orders).map(drop)
    }

    /// Puts sends and these settlements in the transaction, and gives what its commit would do.
    fn stage(&mut self, settled: &[(Reference, DeliveryId)], is_branch: bool) -> Result<Work, Stop> {
        let (mut orders, mut parts) = (Vec::new(), Vec::new());
        for _ in 0..=self.below(3) {
            let (send, added) = self.compose(Some(TRANSACTION))?;
            orders.push(send.into());
            parts.push(Work { added, removed: Vec::new() });
        }
        for (reference, id) in settled {
            // A restart may change the order of a branch's dead letters, which nothing promises.
            let outcome = if is_branch { Outcome::Accept } else { self.outcome(*reference) };
            orders.push(settle(*id, outcome, Some(TRANSACTION)).into());
            parts.push(settling(*reference, outcome));
        }
        let mut work = Work::default();
        for (part, _) in parts.into_iter().zip(self.client.call(orders)?).filter(|(_, reply)| reply.is_some()) {
            work.added.extend(part.added);
            work.removed.extend(part.removed);
        }
        Ok(work)
    }

    fn transact(&mut self, queue: Queue) -> Result<(), Stop> {
        let settled = self.choose_held(queue, 4)?;
        let work = self.stage(&settled, false)?;
        if self.below(8) == 0 {
            self.call_one(Command::Rollback(TRANSACTION), Change::Nothing)?;
        } else if self.call_one(Command::Commit(TRANSACTION), Change::Apply(work))?.is_some() {
            self.client.rig.count(Seen::Transaction);
            return Ok(());
        }
        self.held.extend(settled);
        Ok(())
    }

    fn prepare(&mut self, queue: Queue) -> Result<(), Stop> {
        let (settled, branch) = (self.choose_held(queue, 3)?, self.next_number());
        let start = Xa::Start { xid: xid(branch), transaction: TRANSACTION, join: false, timeout: None };
        self.call_one(xa(start), Change::Nothing)?;
        let work = self.stage(&settled, true)?;
        self.call_one(xa(Xa::End { xid: xid(branch), failed: false }), Change::Nothing)?;
        if work.added.is_empty() || self.below(6) == 0 {
            self.call_one(xa(Xa::Commit { xid: xid(branch), one_phase: true }), Change::Apply(work)).map(drop)
        } else {
            self.call_one(xa(Xa::Prepare(xid(branch))), Change::Prepare(branch, work)).map(drop)
        }
    }

    fn decide(&mut self) -> Result<(), Stop> {
        let Some(&branch) = self.client.model.state().branches.keys().next() else { return Ok(()) };
        let (decision, change) = match self.below(3) {
            0 => (Xa::Rollback(xid(branch)), Change::RollBack(branch)),
            _ => (Xa::Commit { xid: xid(branch), one_phase: false }, Change::Commit(branch)),
        };
        match self.call_one(xa(decision), change)? {
            Some(_) => Ok(()),
            None => Err(Stop::Violation("the decision on a prepared branch was refused".into())),
        }
    }

    fn purge(&mut self, queue: Queue) -> Result<(), Stop> {
        let removed = Vec::from_iter(self.ready(queue).into_iter().map(|letter| (queue, letter)));
        let (count, change) = (removed.len() as u64, Change::Apply(Work { added: Vec::new(), removed }));
        self.client.rig.count(Seen::Purge);
        match self.call_one(Command::PurgeQueue(queue.name().into()), change)? {
            Some(Reply::Removed(purged)) if purged == count => Ok(()),
            other => Err(Stop::Violation(format!("a purge of {count} messages came to {other:?}"))),
        }
    }

    fn delete(&mut self) -> Result<(), Stop> {
        let queue = self.client.rig.random.pick(&FANNED);
        // Settling a delivery from a deleted queue stores nothing, so its answer would confirm nothing.
        self.held.retain(|((home, _), _)| *home != queue);
        self.memory.is_set_up = false;
        self.client.rig.count(Seen::Deletion);
        let deletion = Command::DeleteQueue { name: queue.name().into(), if_unused: false, if_empty: false };
        self.call_one(deletion, Change::Delete(queue)).map(drop)
    }
}

fn settle(id: DeliveryId, outcome: Outcome, transaction: Option<TransactionId>) -> Command {
    let (target, reach) = (Target::Delivery(id), Reach::Only);
    Command::Settle(Settle { target, reach, outcome, transaction, tolerate_late: false })
}

fn settling((queue, letter): Reference, outcome: Outcome) -> Work {
    let is_dead_letter = outcome == Outcome::Reject && queue == Queue::Work;
    Work {
        added: Vec::from_iter(is_dead_letter.then_some((Queue::Dead, letter))),
        removed: Vec::from_iter(matches!(outcome, Outcome::Accept | Outcome::Reject).then_some((queue, letter))),
    }
}
