//! A session with the engine as the caller, so that a request meets the same checks as any protocol's command.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use crossdock_engine::Connection;
use crossdock_message::Table;
use crossdock_session::{
    Answer, Command, Error, ErrorKind, Event, EventKind, IfUnknown, OnFailure, Outcome, Reach, Reply, Request,
    RequestId, SessionId, Settle, Target,
};

use super::caller::Caller;

const SESSION: SessionId = SessionId(1);
const DELIVERY_BUDGET: usize = 256 * 1024;

/// Dropping it gives back what it holds, as a lost consumer does.
pub(super) struct Session {
    connection: Connection,
    events: VecDeque<Event>,
    /// Why the engine has ended it.
    eviction: Option<String>,
}

pub(super) fn settlement(target: Target, outcome: Outcome) -> Command {
    Command::Settle(Settle { target, reach: Reach::Only, outcome, transaction: None, tolerate_late: false })
}

impl Session {
    pub(super) async fn open(caller: &Caller, host: &str) -> Result<Self, Error> {
        let connection = caller.engine.connect_as(caller.peer.clone(), caller.who.clone());
        let mut session = Self { connection, events: VecDeque::new(), eviction: None };
        let (virtual_host, client_properties) = (host.into(), Table::new());
        let attach =
            Command::Attach { virtual_host, if_unknown: IfUnknown::Refuse, client_id: None, client_properties };
        session.execute(SessionId::CONNECTION, [attach]);
        session.next_reply().await?;
        session.call(Command::Open(OnFailure::Continue)).await?;
        Ok(session)
    }

    /// `Failed` and `Refused` are errors. Other events wait for [`Session::next_event`].
    pub(super) async fn call(&mut self, command: Command) -> Result<Reply, Error> {
        self.submit(command);
        self.next_reply().await
    }

    pub(super) async fn call_all(&mut self, commands: Vec<Command>) -> Vec<Result<Reply, Error>> {
        let (count, mut replies) = (commands.len(), Vec::new());
        self.execute(SESSION, commands);
        while replies.len() < count {
            replies.push(self.next_reply().await);
        }
        replies
    }

    /// Its reply comes from [`Session::next_event`].
    pub(super) fn submit(&mut self, command: Command) {
        self.execute(SESSION, [command]);
    }

    /// Fails once the engine has ended the session, as when its user is deleted.
    pub(super) async fn next_event(&mut self) -> Result<EventKind, Error> {
        poll_fn(|cx| {
            self.collect(cx);
            match (self.events.pop_front(), &self.eviction) {
                (Some(event), _) => Poll::Ready(Ok(event.kind)),
                (None, Some(cause)) => Poll::Ready(Err(Error::new(ErrorKind::AccessRefused, cause.as_str()))),
                (None, None) => Poll::Pending,
            }
        })
        .await
    }

    fn execute(&mut self, session: SessionId, commands: impl IntoIterator<Item = Command>) {
        let request = |command| Request { session, id: RequestId(0), answer: Answer::Always, command };
        let mut events = Vec::new();
        self.connection.execute(commands.into_iter().map(request), &mut events);
        self.events.extend(events);
    }

    async fn next_reply(&mut self) -> Result<Reply, Error> {
        poll_fn(|cx| {
            self.collect(cx);
            let found = self.events.iter().position(|event| matches!(event.kind, EventKind::Reply(..)));
            match found.and_then(|index| self.events.remove(index)).map(|event| event.kind) {
                Some(EventKind::Reply(_, Reply::Failed(error) | Reply::Refused(error))) => Poll::Ready(Err(error)),
                Some(EventKind::Reply(_, reply)) => Poll::Ready(Ok(reply)),
                _ => Poll::Pending,
            }
        })
        .await
    }

    fn collect(&mut self, cx: &std::task::Context<'_>) {
        let mut events = Vec::new();
        self.connection.poll(cx.waker(), DELIVERY_BUDGET, &mut events);
        self.events.extend(events);
        self.eviction = self.connection.take_eviction().or(self.eviction.take());
        if self.connection.has_deliveries() {
            cx.waker().wake_by_ref();
        }
    }
}
