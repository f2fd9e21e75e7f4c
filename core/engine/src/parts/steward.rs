//! The first engine's side of a round: it writes the orders, and takes in the reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossdock_message::{Message, Name};
use crossdock_session::{Error, ErrorKind};

use super::rounds::{Outboxes, Waiter};
use super::{Orders, PartName, PartOrder, PartReport, Report, Wish};
use crate::Engine;
use crate::queue::Queue;
use crate::store::{Definition, Record};
use crate::work::Work;

/// Between rounds while parts have messages that are wanted, while there are parts, and while there are none.
const BRISK: Duration = Duration::from_millis(10);
const STEADY: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(1);

/// Its owner goes round for as long as the engine has connections: `begin`, ask each engine, `finish`, and rest.
pub struct Steward {
    engine: Engine,
    /// What each further engine has last reported, by its number.
    known: BTreeMap<u8, Known>,
    rounds: u64,
}

#[derive(Default)]
struct Known {
    parts: Vec<PartName>,
    offers_parcels: bool,
}

pub struct Round {
    /// For the engines from 1 on.
    pub orders: Vec<Orders>,
    waiters: Vec<Waiter>,
    rest: Duration,
}

impl Engine {
    /// Makes this the first of several engines. It has at most one steward.
    pub fn steward(&self, further_engines: u8) -> Steward {
        let steward = Steward { engine: self.clone(), known: BTreeMap::new(), rounds: 0 };
        steward.count_engines(further_engines);
        steward
    }
}

impl Steward {
    /// The number only rises.
    pub fn count_engines(&self, further_engines: u8) {
        self.engine.0.parts.further_engines.fetch_max(further_engines, Ordering::Relaxed);
    }

    /// Completes once somebody waits for a round.
    pub async fn is_wanted(&self) {
        self.engine.0.parts.rounds.wanted().await;
    }

    pub async fn begin(&self) -> Round {
        let core = &*self.engine.0;
        let (waiters, further) = (core.parts.rounds.begin(), core.parts.further_engines());
        let mut is_brisk = false;
        let order = |queue: &Arc<Queue>| {
            let purge = waiters.iter().any(|waiter| waiter.purges == Some(queue.id));
            let wish = Wish { purge, ..queue.take_wish(core)? };
            is_brisk |= wish.gather && queue.gathering().1 > 0;
            Some(PartOrder { host: queue.host_name().clone(), id: queue.id.0, spec: queue.spec.clone(), wish })
        };
        let parts: Vec<_> = core.parts.queues().iter().filter_map(order).collect();
        let hosts: BTreeSet<_> = parts.iter().map(|part| &part.host).collect();
        let policies = hosts.into_iter().flat_map(|host| self.engine.policies(host).unwrap_or_default()).collect();
        let rest = match &parts[..] {
            [] => IDLE,
            _ if is_brisk => BRISK,
            _ => STEADY,
        };
        let common = Orders { parts, policies, ..Orders::default() };
        let orders = (1..=further).map(|engine| self.orders_for(engine, common.clone())).collect();
        // No engine may hear of anything that a fail-over could undo.
        self.engine.synced().await;
        Round { orders, waiters, rest }
    }

    fn orders_for(&self, engine: u8, mut orders: Orders) -> Orders {
        // Two engines must not both fill the room that a queue has left.
        let has_turn = self.rounds % u64::from(self.engine.0.parts.further_engines()) + 1 == u64::from(engine);
        orders.parts.iter_mut().for_each(|part| part.wish.gather &= has_turn || part.wish.room.is_none());
        let Some(known) = self.known.get(&engine) else { return orders };
        let receipt = self.receipt(engine);
        orders.deleted =
            known.parts.iter().filter(|it| self.find(&it.host, &it.queue, it.id).is_none()).cloned().collect();
        if !orders.deleted.is_empty() {
            // A deposed engine knows nothing of its successor's queues. It cannot commit this, and so gives no order.
            self.store_receipt(&mut Work::new(&self.engine.0), engine, receipt.clone());
        }
        Orders { received: if known.offers_parcels { receipt } else { Vec::new() }, ..orders }
    }

    /// Takes each engine's report, or why there is none, and tells how long to rest unless a round is wanted.
    pub async fn finish(&mut self, round: Round, mut reports: Vec<Result<Report, String>>) -> Duration {
        self.rounds += 1;
        let (mut has_taken, mut outboxes) = (false, Outboxes::Empty);
        for (engine, report) in (1..).zip(&mut reports) {
            let Ok(Report { parts, is_behind, parcels }) = report else { continue };
            let parts = parts.iter().map(|part| part.name.clone()).collect();
            self.known.insert(engine, Known { parts, offers_parcels: !parcels.is_empty() });
            let taken = self.take_parcels(engine, std::mem::take(parcels));
            has_taken |= taken == Some(true);
            outboxes = match taken {
                None => Outboxes::Stuck,
                Some(_) if *is_behind && outboxes == Outboxes::Empty => Outboxes::Behind,
                Some(_) => outboxes,
            };
        }
        if has_taken {
            self.engine.synced().await;
        }
        let mut outcome = Ok(outboxes);
        for (engine, report) in (1..).zip(reports) {
            match report {
                Ok(report) => report.parts.into_iter().for_each(|part| self.note(engine, part)),
                Err(cause) => {
                    let cause = format!("the clustered queue's part on engine {engine} is out of reach: {cause}");
                    outcome = Err(Error::new(ErrorKind::Conflict, cause));
                }
            }
        }
        round.waiters.into_iter().for_each(|waiter| (waiter.tell)(outcome.clone()));
        if has_taken { Duration::ZERO } else { round.rest }
    }

    fn note(&self, engine: u8, PartReport { name, counts, purged }: PartReport) {
        if let Some(queue) = self.find(&name.host, &name.queue, name.id) {
            queue.note_part(&self.engine.0, engine, counts, purged);
        }
    }

    /// Tells whether any was new. None if the disk has no room, so that they stay where they are.
    fn take_parcels(&self, engine: u8, parcels: Vec<Message>) -> Option<bool> {
        let id_of = |message: &Message| message.annotations().extras().parcel.as_ref().map(|parcel| parcel.id);
        let (core, offered) = (&*self.engine.0, parcels.iter().filter_map(id_of).collect());
        let taken: BTreeSet<_> = self.receipt(engine).into_iter().collect();
        let new: Vec<_> = parcels.into_iter().filter(|it| id_of(it).is_some_and(|id| !taken.contains(&id))).collect();
        if new.is_empty() {
            return Some(false);
        } else if !core.may_store_unasked(new.iter().map(Message::weight).sum()) {
            return None;
        }
        // An outbox keeps its order, so whatever came before these has left it for good.
        let mut work = Work::new(core);
        self.store_receipt(&mut work, engine, offered);
        let mut targets = BTreeMap::new();
        for mut message in new {
            let extras = message.annotations_mut().extras_mut();
            let Some(parcel) = extras.parcel.take() else { continue };
            (extras.time_to_live, extras.expires_at) = (parcel.time_to_live, parcel.expires_at);
            let find = || self.find(&parcel.host, &parcel.queue, parcel.queue_id).into_iter().collect();
            // One whose queue has been deleted goes with that.
            Queue::unpack(&mut work, targets.entry(parcel.queue_id).or_insert_with(find), message, &parcel);
        }
        Some(true)
    }

    fn find(&self, host: &Name, queue: &Name, id: u64) -> Option<Arc<Queue>> {
        self.engine.0.host(host).and_then(|host| host.queue(queue)).ok().filter(|queue| queue.id.0 == id)
    }

    fn receipt(&self, engine: u8) -> Vec<u64> {
        self.engine.0.parts.receipts.lock().get(&engine).map(|(_, parcels)| parcels.clone()).unwrap_or_default()
    }

    fn store_receipt(&self, work: &mut Work<'_>, engine: u8, parcels: Vec<u64>) {
        let mut receipts = work.core.parts.receipts.lock();
        let (id, stored) = receipts.entry(engine).or_insert_with(|| (work.core.new_object_id(), Vec::new()));
        stored.clone_from(&parcels);
        work.batch
            .records
            .push(Record::Define { id: *id, definition: Arc::new(Definition::Receipt { engine, parcels }) });
    }
}
