//! One session across engines: its answers in order, its deliveries, and its consumers.

mod events;
mod requests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crossdock_cluster::EngineSet;
use crossdock_session::{Answer, Command, Consume, ConsumerId, OnFailure, Parts, Reply, RequestId, SessionId};

use super::ledger::{Held, Ledger};
use super::legs::{FIRST, Legs};
use super::lending::Lending;

type Asked = (RequestId, Answer);

/// For a request that the client has not made.
const UNASKED: Asked = (RequestId(0), Answer::OnFailure);

pub(super) struct Session {
    id: SessionId,
    on_failure: OnFailure,
    standing: Standing,
    /// Nothing more may be asked of it, not even by us.
    is_closing: bool,
    /// Those that it is open on.
    pub(super) engines: EngineSet,
    window: Option<u32>,
    is_paused: bool,
    /// Its sends make their queues, so none may be dropped for want of one.
    creates_queues: bool,
    /// The engines whose latest sends are answered only if they fail.
    unheard: EngineSet,
    /// Of such a request, and the number of the slot that it comes before.
    failure: Option<(u64, RequestId, Reply)>,
    slots: VecDeque<Slot>,
    /// The number of the first slot. They count from 1.
    first_slot: u64,
    ledger: Ledger,
    /// What each open transaction has settled.
    in_transaction: BTreeMap<u32, Vec<Held>>,
    consumers: BTreeMap<ConsumerId, Consumer>,
    /// Those whose credit may have to move.
    restless: BTreeSet<ConsumerId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Open,
    /// It takes no more commands, and the answers before its failure are still to come.
    Failing,
    Halted,
}

struct Consumer {
    auto_accept: bool,
    is_spread: bool,
    /// Earlier deliveries were to another consumer with its id.
    first_delivery: u64,
    lending: Option<Lending>,
}

/// A request's place in the order of answers.
struct Slot {
    asked: Asked,
    purpose: Purpose,
    awaited: EngineSet,
    reply: Reply,
    is_control: bool,
    is_far: bool,
}

enum Purpose {
    Plain,
    /// The session has halted before it.
    Void,
    Locate,
    /// As it is for each part, and the credit to share between them.
    Consume(Box<(Consume, Option<Lending>)>),
    Cancel {
        consumer: ConsumerId,
        requeue: bool,
    },
    Fetch {
        auto_accept: bool,
    },
    Commit(Vec<Held>),
    Close,
}

pub(super) enum News {
    Located(Option<Box<Parts>>),
    Closed,
}

impl Session {
    pub(super) fn new(id: SessionId, on_failure: OnFailure) -> Self {
        let (window, is_paused, creates_queues, slots, ledger, in_transaction, consumers, restless) = <_>::default();
        Self {
            id,
            on_failure,
            standing: Standing::Open,
            is_closing: false,
            engines: EngineSet::of(FIRST),
            window,
            is_paused,
            creates_queues,
            unheard: EngineSet::default(),
            failure: None,
            slots,
            first_slot: 1,
            ledger,
            in_transaction,
            consumers,
            restless,
        }
    }

    pub(super) fn is_halted(&self) -> bool {
        self.standing != Standing::Open
    }

    pub(super) fn reaches_further(&self, command: &Command) -> bool {
        matches!(command, Command::Settle(_)) && self.engines.has_further()
    }

    fn give_credit_back(&mut self, settled: &[Held]) {
        for (id, number) in settled.iter().filter_map(|held| Some((held.consumer?, held.number))) {
            if self.consumers.get(&id).is_some_and(|consumer| consumer.first_delivery <= number) {
                self.with_lending(id, Lending::settled);
            }
        }
    }

    fn with_lending(&mut self, consumer: ConsumerId, change: impl FnOnce(&mut Lending)) {
        if let Some(lending) = self.consumers.get_mut(&consumer).and_then(|it| it.lending.as_mut()) {
            change(lending);
            self.restless.insert(consumer);
        }
    }

    pub(super) fn lend(&mut self, legs: &mut Legs) {
        for consumer in std::mem::take(&mut self.restless).into_iter().filter(|_| !self.is_closing) {
            let Some(lending) = self.consumers.get_mut(&consumer).and_then(|it| it.lending.as_mut()) else { continue };
            lending.lend(|engine, credit, drain| {
                legs.put_errand(engine, self.id, Command::Grant { consumer, credit, drain })
            });
        }
    }
}
