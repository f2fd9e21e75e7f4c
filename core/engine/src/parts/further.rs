//! A further engine's side of a round: it obeys the orders, and offers the head of its outbox.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};

use crossdock_message::{Message, Name};
use crossdock_session::{Error, ErrorKind, Outcome, QueueSpec};

use super::{Orders, PartName, PartOrder, PartReport, Report};
use crate::Engine;
use crate::admin::Policy;
use crate::engine::{Core, DEFAULT_HOST};
use crate::host::Owner;
use crate::locks::Mutex;
use crate::mailbox::Mailbox;
use crate::queue::{Entry, Guard, Queue};
use crate::routing::Targets;
use crate::settings::{Decree, Load};
use crate::work::Work;

pub(crate) const OUTBOX: &str = "amq.outbox";
/// The argument of a part that holds its queue's id in the first engine.
pub(crate) const PART_OF: &str = "x-part-of";
/// What is gathered in one round. Twice as much is offered, to leave room for the dead letters of that moment.
pub(crate) const GATHERED: Load = Load { count: 1024, bytes: 4 << 20 };
const OFFERED: Load = Load { count: 2 * GATHERED.count, bytes: 2 * GATHERED.bytes };

/// Only a further engine has one. Its queue holds the parcels for the first engine.
#[derive(Default)]
pub(crate) struct Outbox {
    /// Taken from that queue, in order.
    offered: Mutex<Vec<Entry>>,
    bell: Mailbox,
}

impl Outbox {
    pub(crate) fn ring(&self) {
        self.bell.signal();
    }

    pub(crate) fn queue(work: &mut Work<'_>) -> Arc<Queue> {
        let spec = QueueSpec { name: OUTBOX.into(), generated_name: true, durable: true, ..QueueSpec::default() };
        let found = work.core.host(DEFAULT_HOST).and_then(|host| host.ensure_queue(work, &spec, Owner::NOBODY));
        found.expect("a further engine has no quota, and deletes no virtual host")
    }

    fn settle(&self, work: &mut Work<'_>, received: &[u64]) {
        let received: BTreeSet<_> = received.iter().collect();
        let is_received = |entry: &mut Entry| {
            entry.message.annotations().extras().parcel.as_ref().is_some_and(|parcel| received.contains(&parcel.id))
        };
        let gone: Vec<_> = self.offered.lock().extract_if(.., is_received).collect();
        Self::queue(work).settle(work, None, gone.into_iter().map(|entry| (entry, Outcome::Accept)));
    }

    /// Also tells whether there are more. It waits for those that are paged.
    async fn offer(&self, core: &Core) -> (Vec<Message>, bool) {
        let (queue, mailbox) = (Self::queue(&mut Work::new(core)), Arc::<Mailbox>::default());
        poll_fn(|cx| {
            mailbox.take_signal(cx.waker());
            let (mut work, mut offered, mut load) = (Work::new(core), self.offered.lock(), Load::default());
            offered.iter().for_each(|entry| load.add(entry.message.size()));
            while !load.exceeds(OFFERED)
                && let Some((entry, _)) = ready!(queue.fetch(&mut work, false, &mailbox))
            {
                load.add(entry.message.size());
                offered.push(entry);
            }
            Poll::Ready((offered.iter().map(|entry| entry.message.clone()).collect(), load.exceeds(OFFERED)))
        })
        .await
    }
}

impl Engine {
    /// For a further engine: completes when something has arrived since the last call that a round should fetch.
    pub async fn has_parcels(&self) {
        let has_rung = |waker: &_| self.0.outbox.as_ref().is_some_and(|outbox| outbox.bell.take_signal(waker));
        poll_fn(|cx| if has_rung(cx.waker()) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// For a further engine. One call must end before the next begins.
    pub async fn obey(&self, orders: Orders) -> Result<Report, Error> {
        let not_further = || Error::new(ErrorKind::OutOfOrder, "only a further engine takes orders");
        let outbox = self.0.outbox.as_ref().ok_or_else(not_further)?;
        // Or a purge and the counts would miss what is on its way through the log.
        self.synced().await;
        let purged = {
            let mut work = Work::new(&self.0);
            outbox.settle(&mut work, &orders.received);
            orders.deleted.iter().try_for_each(|name| self.delete_part(&mut work, name))?;
            self.adopt_policies(&mut work, orders.policies)?;
            self.grant_wishes(&mut work, orders.parts)?
        };
        self.synced().await;
        let (parcels, is_behind) = outbox.offer(&self.0).await;
        let (queues, now) = (self.0.all_hosts().into_iter().flat_map(|host| host.queues()), self.0.clock.now());
        let describe = |queue: Arc<Queue>| {
            let name = PartName { host: queue.host_name().clone(), queue: queue.name.clone(), id: queue.part_of? };
            let purged = purged.get(&name.id).copied().unwrap_or(0);
            Some(PartReport { name, counts: queue.take_counts(now), purged })
        };
        Ok(Report { parts: queues.filter_map(describe).collect(), is_behind, parcels })
    }

    /// Also an earlier one of its name. Ids rise, so an order that comes late leaves a later one alone.
    fn delete_part(&self, work: &mut Work<'_>, PartName { host, queue, id }: &PartName) -> Result<(), Error> {
        let host = self.0.add_host(host);
        let Some(part) = host.queue(queue).ok().filter(|it| it.part_of.is_some_and(|own| own <= *id)) else {
            return Ok(());
        };
        let discarded = host.delete_queue(work, &part, Guard::default())?;
        tracing::info!(?queue, vhost = ?host.name, discarded, "deleted the part of a queue that is gone");
        Ok(())
    }

    fn adopt_policies(&self, work: &mut Work<'_>, wanted: Vec<Policy>) -> Result<(), Error> {
        let key = |policy: Policy| ((policy.host.clone(), policy.name.clone()), policy);
        let mut held: BTreeMap<(Name, Name), _> =
            self.0.all_hosts().iter().flat_map(|it| it.policies()).map(key).collect();
        for (key, policy) in wanted.into_iter().map(key) {
            if held.remove(&key).as_ref() != Some(&policy) {
                self.0.add_host(&policy.host).put_policy(work, Decree::new(policy)?)?;
            }
        }
        held.keys().try_for_each(|(host, name)| self.0.add_host(host).delete_policy(work, name))
    }

    /// Gives how many messages were purged, by the queue's id.
    fn grant_wishes(&self, work: &mut Work<'_>, mut orders: Vec<PartOrder>) -> Result<BTreeMap<u64, u64>, Error> {
        let (outbox, mut purged) = (Outbox::queue(work), BTreeMap::new());
        outbox.set_awaited(true);
        // While the outbox is behind, a message is better off in its part.
        let counts = outbox.counts(work.now);
        let (outbox, mut load) =
            (Targets::from_iter([outbox]), Load { count: counts.total(), bytes: counts.ready_bytes });
        // So that no queue always has the whole round to itself.
        fastrand::shuffle(&mut orders);
        for order in orders {
            let (id, wish) = (order.id, order.wish);
            let Some(part) = self.make_sure_of_part(work, order)? else { continue };
            part.set_paused(work, wish.pause)?;
            if wish.purge {
                purged.insert(id, part.purge(work));
            }
            part.set_awaited(wish.gather);
            // What the outbox has already may be on its way to that same room.
            if wish.gather && (wish.room.is_none() || counts.total() == 0) {
                part.give_up_head(work, &outbox, &mut load, wish.room);
            }
        }
        Ok(purged)
    }

    /// None if a later queue has its name.
    fn make_sure_of_part(&self, work: &mut Work<'_>, order: PartOrder) -> Result<Option<Arc<Queue>>, Error> {
        let PartOrder { host, id, mut spec, .. } = order;
        if let Some(earlier) = id.checked_sub(1) {
            self.delete_part(work, &PartName { host: host.clone(), queue: spec.name.clone(), id: earlier })?;
        }
        spec.arguments.set(PART_OF, crossdock_message::Value::U64(id));
        let part = self.0.add_host(&host).ensure_queue(work, &spec, Owner::NOBODY)?;
        Ok(Some(part).filter(|part| part.part_of == Some(id)))
    }
}
