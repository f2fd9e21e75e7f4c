//! The task that keeps one poll's session open until the last of its leases has ended.
//!
//! It alone settles them, so a lease ends once: by a request, by lapsing, or with the session when the engine ends that.
//! The consumer stays meanwhile, with no credit, so a queue with one active consumer goes on delivering in order.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crossdock_session::{Command, DeliveryId, EventKind, Outcome, Reply, Retry, Target};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::CONSUMER;
use super::registry::Slot;
use crate::http::error::{Failure, Result};
use crate::http::session::{Session, settlement};

const MAX_HOURS: u64 = 12;

type Answer = oneshot::Sender<Result<()>>;

pub(super) enum Wish {
    Settle(Outcome),
    Extend(Duration),
}

pub(super) struct Order {
    pub(super) delivery: DeliveryId,
    pub(super) wish: Wish,
    pub(super) answer: Answer,
}

pub(super) fn ended() -> Failure {
    Failure::not_found("this user holds no such lease: it may have lapsed, or been settled already")
}

struct Lease {
    ends: Instant,
    _slot: Slot,
}

pub(super) struct Holder {
    session: Session,
    leases: BTreeMap<DeliveryId, Lease>,
    /// For each command that the engine has not yet answered, the request that waits for it.
    waiting: VecDeque<Option<Answer>>,
    latest_end: Instant,
}

impl Holder {
    pub(super) fn new(session: Session, held: Vec<(Slot, DeliveryId)>, length: Duration) -> Self {
        let now = Instant::now();
        let leases = held.into_iter().map(|(slot, id)| (id, Lease { ends: now + length, _slot: slot })).collect();
        Self { session, leases, waiting: VecDeque::new(), latest_end: now + Duration::from_hours(MAX_HOURS) }
    }

    pub(super) async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        while !self.leases.is_empty() || !self.waiting.is_empty() {
            let next_end = self.leases.values().map(|lease| lease.ends).min();
            tokio::select! {
                // An order that comes too late must find its lease gone.
                biased;
                event = self.session.next_event() => match event {
                    Ok(EventKind::Reply(_, reply)) => self.pass_on(reply),
                    Ok(_) => {}
                    Err(_) => return,
                },
                () = sleep_until(next_end.unwrap_or(self.latest_end)), if next_end.is_some() => self.lapse(),
                Some(order) = orders.recv() => self.obey(order),
            }
        }
    }

    fn obey(&mut self, Order { delivery, wish, answer }: Order) {
        let result = match (self.leases.get_mut(&delivery), wish) {
            (None, _) => Err(ended()),
            (Some(_), Wish::Settle(outcome)) => return self.settle(delivery, outcome, Some(answer)),
            (Some(_), Wish::Extend(length)) if Instant::now() + length > self.latest_end => Err(Failure::bad_request(
                format!("a lease lasts {MAX_HOURS} hours in all; ask for less, or release it"),
            )),
            (Some(lease), Wish::Extend(length)) => {
                lease.ends = Instant::now() + length;
                Ok(())
            }
        };
        // The client may have hung up.
        let _ = answer.send(result);
    }

    fn lapse(&mut self) {
        let now = Instant::now();
        let due: Vec<_> = self.leases.iter().filter(|(_, lease)| lease.ends <= now).map(|(id, _)| *id).collect();
        due.into_iter().for_each(|delivery| self.settle(delivery, Outcome::Retry(Retry::Failed), None));
    }

    fn settle(&mut self, delivery: DeliveryId, outcome: Outcome, answer: Option<Answer>) {
        self.leases.remove(&delivery);
        self.session.submit(settlement(Target::Delivery(delivery), outcome));
        self.waiting.push_back(answer);
        if self.leases.is_empty() {
            // Runs before the client hears of the settlement, or its next poll might stand by for this consumer.
            self.session.submit(Command::Cancel { consumer: CONSUMER, requeue: false });
            self.waiting.push_back(None);
        }
    }

    fn pass_on(&mut self, reply: Reply) {
        if let Some(Some(answer)) = self.waiting.pop_front() {
            let _ = answer.send(if let Reply::Failed(error) = reply { Err(error.into()) } else { Ok(()) });
        }
    }
}
