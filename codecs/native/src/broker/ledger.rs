//! Accounts for what each session has asked of the engine and has not been answered, since the engine may be holding it.
//!
//! A session's answers come in the order of its requests, so each settles the oldest entry. A quiet request may get no
//! answer: its weight rides on the next entry, and a `Ping` of our own is put in when none comes soon enough.

use std::collections::VecDeque;

use crossdock_session::{Answer, Command, Error, Limits, OnFailure, Reply, Request, RequestId, Send, SessionId};

use crate::credit::{SEND_WINDOW, cost_without_properties};
use crate::error::{ProtocolError, Result};

/// The weight of quiet requests after which a `Ping` finds out whether the engine has done them.
const MAX_QUIET_WEIGHT: usize = 128 * 1024;
/// Reading pauses while one session has this weight unanswered, apart from its messages.
const MAX_SESSION_WEIGHT: usize = 64 << 20;

/// What an answer is for.
pub(super) enum Purpose {
    Send {
        cost: usize,
    },
    /// `LogIn` or `Attach`, whose failure ends the connection.
    Login {
        is_last: bool,
    },
    Close,
    Other,
    /// A `Ping` that holds the place of a request that has failed here.
    Failure(Box<Error>),
    /// A `Ping` that the client knows nothing of.
    Probe,
    /// The connection's `Close`, asked for by the broker.
    Shutdown,
}

struct Entry {
    id: RequestId,
    /// An upper estimate of the memory held, apart from a send's cost.
    weight: usize,
    purpose: Purpose,
}

/// Quiet requests since the last entry.
#[derive(Clone, Copy)]
struct Quiet {
    weight: usize,
    lowest_id: u64,
    highest_id: u64,
}

#[derive(Default)]
struct Account {
    entries: VecDeque<Entry>,
    quiet: Option<Quiet>,
    weight: usize,
    sends: u64,
    send_cost: usize,
    /// From `Open` until the answer to `Close`.
    on_failure: Option<OnFailure>,
    /// The engine would ignore everything but `Close`.
    halted: bool,
    closes_unanswered: usize,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By session id.
    accounts: Vec<Account>,
    /// The weights and costs of all entries.
    held: usize,
    overweight_sessions: usize,
}

impl Ledger {
    /// Only entries count, so an answer is always on its way to change this.
    pub(super) fn has_room(&self, max_held: usize) -> bool {
        self.held < max_held && self.overweight_sessions == 0
    }

    /// Passes on a send if the session has credit for it. Apart from its cost, it takes at most `weight` bytes.
    #[inline(always)]
    pub(super) fn submit_send(
        &mut self,
        session: SessionId,
        id: RequestId,
        send: Send,
        weight: usize,
        out: &mut Vec<Request>,
    ) -> Result<()> {
        let cost = cost_without_properties(&send.message) + send.message.encoded_properties().len();
        let Account { halted, sends, send_cost, .. } = *self.account(session);
        if sends > 0 && (send_cost + cost > SEND_WINDOW || sends >= Limits::MAX_UNANSWERED_SENDS) && !halted {
            return Err(ProtocolError::CreditExceeded(session.0));
        }
        if !halted {
            self.expect(session, Entry { id, weight, purpose: Purpose::Send { cost } }, out);
            out.push(answered(session, id, Command::Send(send)));
        }
        Ok(())
    }

    /// Passes on any other request, which takes at most `weight` bytes.
    pub(super) fn submit(&mut self, request: Request, weight: usize, out: &mut Vec<Request>) -> Result<()> {
        let account = self.account(request.session);
        let purpose = match &request.command {
            Command::Close => {
                (account.halted, account.closes_unanswered) = (false, account.closes_unanswered + 1);
                Purpose::Close
            }
            _ if account.halted => return Ok(()),
            Command::Open(_) if account.closes_unanswered > 0 => {
                return Err(ProtocolError::OutOfOrder("a session id is free only once its Close has been answered"));
            }
            Command::Open(on_failure) if request.session != SessionId::CONNECTION => {
                account.on_failure.get_or_insert(*on_failure);
                Purpose::Other
            }
            Command::LogIn(_) if request.session == SessionId::CONNECTION => Purpose::Login { is_last: false },
            Command::Attach { .. } if request.session == SessionId::CONNECTION => Purpose::Login { is_last: true },
            _ => Purpose::Other,
        };
        match request.answer {
            Answer::Always => self.enter(request, weight, purpose, out),
            Answer::OnFailure => self.pass_quietly(request, weight, out),
        }
        Ok(())
    }

    /// Arranges for `error` to answer a request in its turn, just as if the engine had failed it.
    pub(super) fn fail(&mut self, session: SessionId, id: RequestId, error: Error, out: &mut Vec<Request>) {
        let account = self.account(session);
        if account.halted {
            return;
        }
        if account.on_failure == Some(OnFailure::Halt) && account.closes_unanswered == 0 {
            account.halted = true;
            out.push(Request { session, id, answer: Answer::OnFailure, command: Command::SetPaused(true) });
        }
        let weight = size_of::<Request>() + size_of::<Entry>() + error.cause().len();
        self.enter(answered(session, id, Command::Ping), weight, Purpose::Failure(error.into()), out);
    }

    /// Has the engine finish what it has taken, unless the client has already asked for that.
    pub(super) fn shut_down(&mut self, out: &mut Vec<Request>) {
        if self.account(SessionId::CONNECTION).closes_unanswered == 0 {
            let close = answered(SessionId::CONNECTION, RequestId::default(), Command::Close);
            self.enter(close, 0, Purpose::Shutdown, out);
        }
    }

    /// Settles the entry that `reply` answers. A quiet request's failure, or a return at a commit, answers none.
    #[inline]
    pub(super) fn settle(&mut self, session: SessionId, id: RequestId, reply: &Reply) -> Option<Purpose> {
        let is_return = matches!(reply, Reply::Returned(_));
        let is_answered =
            |entry: &Entry| entry.id == id && (!is_return || matches!(entry.purpose, Purpose::Send { .. }));
        let purpose = self.remove_oldest_if(session, is_answered);
        if matches!(reply, Reply::Failed(_)) && self.account(session).on_failure == Some(OnFailure::Halt) {
            while self.remove_oldest_if(session, |entry| !matches!(entry.purpose, Purpose::Close)).is_some() {}
            let account = self.account(session);
            account.halted = account.closes_unanswered == 0;
        }
        purpose
    }

    /// Gives back the room that a burst has left behind.
    pub(super) fn trim(&mut self) {
        self.accounts.iter_mut().for_each(|account| account.entries.shrink_to_fit());
    }

    #[inline]
    fn account(&mut self, session: SessionId) -> &mut Account {
        let index = session.0 as usize;
        if index >= self.accounts.len() {
            self.accounts.resize_with(index + 1, Account::default);
        }
        &mut self.accounts[index]
    }

    #[inline]
    fn pass_quietly(&mut self, request: Request, weight: usize, out: &mut Vec<Request>) {
        let (session, id) = (request.session, request.id.0);
        let quiet = self.account(session).quiet.get_or_insert(Quiet { weight: 0, lowest_id: id, highest_id: id });
        quiet.weight += weight;
        (quiet.lowest_id, quiet.highest_id) = (quiet.lowest_id.min(id), quiet.highest_id.max(id));
        out.push(request);
        if quiet.weight >= MAX_QUIET_WEIGHT {
            self.probe(session, out);
        }
    }

    fn probe(&mut self, session: SessionId, out: &mut Vec<Request>) {
        if let Some(quiet) = self.account(session).quiet.take() {
            let id = RequestId(quiet.highest_id.checked_add(1).unwrap_or(quiet.lowest_id.wrapping_sub(1)));
            self.enter(answered(session, id, Command::Ping), quiet.weight, Purpose::Probe, out);
        }
    }

    fn enter(&mut self, request: Request, weight: usize, purpose: Purpose, out: &mut Vec<Request>) {
        self.expect(request.session, Entry { id: request.id, weight, purpose }, out);
        out.push(request);
    }

    /// The entry's request must be the next to go to `out`.
    #[inline(always)]
    fn expect(&mut self, session: SessionId, Entry { id, mut weight, purpose }: Entry, out: &mut Vec<Request>) {
        // Ids need not be unique, and a quiet request's failure must not pass for this one's answer.
        if self.account(session).quiet.is_some_and(|quiet| (quiet.lowest_id..=quiet.highest_id).contains(&id.0)) {
            self.probe(session, out);
        }
        let account = &mut self.accounts[session.0 as usize];
        weight += account.quiet.take().map_or(0, |quiet| quiet.weight);
        if let Purpose::Send { cost } = purpose {
            (account.sends, account.send_cost) = (account.sends + 1, account.send_cost + cost);
            self.held += cost;
        }
        self.overweight_sessions -= usize::from(account.is_overweight());
        account.weight += weight;
        self.overweight_sessions += usize::from(account.is_overweight());
        self.held += weight;
        account.entries.push_back(Entry { id, weight, purpose });
    }

    #[inline(always)]
    fn remove_oldest_if(&mut self, session: SessionId, condition: impl FnOnce(&Entry) -> bool) -> Option<Purpose> {
        let account = self.accounts.get_mut(session.0 as usize)?;
        let Entry { weight, purpose, .. } = account.entries.pop_front_if(|entry| condition(entry))?;
        self.overweight_sessions -= usize::from(account.is_overweight());
        account.weight -= weight;
        self.overweight_sessions += usize::from(account.is_overweight());
        self.held -= weight;
        match purpose {
            Purpose::Send { cost } => {
                (account.sends, account.send_cost) = (account.sends - 1, account.send_cost - cost);
                self.held -= cost;
            }
            Purpose::Close => {
                (account.on_failure, account.closes_unanswered) = (None, account.closes_unanswered - 1);
                account.entries.shrink_to_fit();
            }
            _ => {}
        }
        Some(purpose)
    }
}

impl Account {
    fn is_overweight(&self) -> bool {
        self.weight >= MAX_SESSION_WEIGHT
    }
}

fn answered(session: SessionId, id: RequestId, command: Command) -> Request {
    Request { session, id, answer: Answer::Always, command }
}
