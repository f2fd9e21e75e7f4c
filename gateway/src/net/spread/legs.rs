//! The requests on their way to each engine, and what is still awaited from them.

use crossdock_cluster::EngineSet;
use crossdock_message::{Name, Table};
use crossdock_session::{Answer, Command, Credentials, IfUnknown, OnFailure, Request, RequestId, SessionId};

/// Its number.
pub(super) type Engine = u8;
pub(super) const FIRST: Engine = 0;

/// Marks the ids that are not the codec's, none of which has this bit.
pub(super) const OURS: u64 = 1 << 62;
/// For a request of our own, of which only a failure is reported.
pub(super) const ERRAND: RequestId = RequestId(OURS);
/// Where a further engine is asked whether it has caught up. No client can have it.
pub(super) const BARRIER: SessionId = SessionId(u32::MAX - 2);

pub(super) struct Legs {
    outgoing: Vec<Vec<Request>>,
    /// The engines that the connection has logged in to.
    pub(super) open: EngineSet,
    /// Known before any further engine is asked anything.
    pub(super) virtual_host: Name,
    /// The further engines that have been given sends or settlements since their last barrier.
    pub(super) unsettled: EngineSet,
    /// Unanswered commands that look at queues or change them. Nothing goes to a further engine meanwhile.
    pub(super) controls: usize,
    /// Unanswered requests that involve a further engine. No such command is given meanwhile.
    pub(super) far_requests: usize,
}

impl Legs {
    pub(super) fn new(further: Engine) -> Self {
        let outgoing = (FIRST..=further).map(|_| Vec::new()).collect();
        let (virtual_host, unsettled, controls, far_requests) = <_>::default();
        Self { outgoing, open: EngineSet::of(FIRST), virtual_host, unsettled, controls, far_requests }
    }

    pub(super) fn further(&self) -> Engine {
        (self.outgoing.len() - 1) as Engine
    }

    pub(super) fn put(&mut self, engine: Engine, request: Request) {
        self.outgoing[usize::from(engine)].push(request);
    }

    pub(super) fn put_errand(&mut self, engine: Engine, session: SessionId, command: Command) {
        self.put(engine, Request { session, id: ERRAND, answer: Answer::OnFailure, command });
    }

    /// A further engine trusts the nodes, and has no users.
    pub(super) fn log_in(&mut self, engine: Engine) {
        if !self.open.insert(engine) {
            return;
        }
        let (virtual_host, client_properties) = (self.virtual_host.clone(), Table::new());
        let attach =
            Command::Attach { virtual_host, if_unknown: IfUnknown::Refuse, client_id: None, client_properties };
        self.put_errand(engine, SessionId::CONNECTION, Command::LogIn(Box::new(Credentials::Anonymous)));
        self.put_errand(engine, SessionId::CONNECTION, attach);
        self.put_errand(engine, BARRIER, Command::Open(OnFailure::Continue));
    }

    /// Tells whether all that further engines were given has taken effect. If not, it sees to it that they say when.
    pub(super) fn catch_up(&mut self) -> bool {
        for engine in std::mem::take(&mut self.unsettled).iter() {
            // Any command but a send or a settlement waits for the connection's earlier sends.
            let command = Command::SetPaused(false);
            self.put(engine, Request { session: BARRIER, id: ERRAND, answer: Answer::Always, command });
            self.far_requests += 1;
        }
        self.far_requests == 0
    }

    pub(super) fn take(&mut self, engine: Engine) -> Vec<Request> {
        std::mem::take(&mut self.outgoing[usize::from(engine)])
    }

    pub(super) fn has_requests(&self) -> bool {
        self.outgoing.iter().any(|requests| !requests.is_empty())
    }
}
