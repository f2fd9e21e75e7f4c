//! The broker as a resource of X/Open XA transactions, which an outside manager decides.
//!
//! A decision that a break leaves unanswered is never repeated for the manager: it is told, and can ask with `recover`.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use crossdock_session::{self as broker, Command, Reply, Xa};

use crate::channel::Repeat;
use crate::{Error, Result, Session};

/// Names one branch of a global transaction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Xid(broker::Xid);

impl Xid {
    /// `global` has from 1 to 64 bytes, and `branch` at most 64.
    pub fn new(format: i32, global: impl Into<Vec<u8>>, branch: impl Into<Vec<u8>>) -> Result<Self> {
        let (global, branch, most) = (global.into(), branch.into(), broker::Xid::MAX_PART);
        if global.is_empty() || global.len() > most || branch.len() > most {
            return Err(Error::invalid(format_args!("an XA id has 1 to {most} global bytes, and up to {most} more")));
        }
        Ok(Self(broker::Xid { format, global, branch }))
    }

    /// The manager's number for its kind of id.
    pub fn format(&self) -> i32 {
        self.0.format
    }

    /// The id of the global transaction.
    pub fn global(&self) -> &[u8] {
        &self.0.global
    }

    /// The id of the branch within it.
    pub fn branch(&self) -> &[u8] {
        &self.0.branch
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The broker's answer to [`XaSession::prepare`]. XA has only these two: a vote against is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vote {
    /// The branch would survive a crash, and awaits its commit or rollback.
    Prepared,
    /// The branch had no work, and is over.
    ReadOnly,
}

/// A [`Session`], which it dereferences to, whose sends and receipts between `start` and `end` belong to an XA branch.
/// Outside a branch it is in [`Mode::Auto`](crate::Mode::Auto).
///
/// Only `start`, `join`, `end` and `fail` are tied to the session. The rest work on any branch in the virtual host.
///
/// ```no_run
/// # use crossdock_client::{Client, Vote, Xid};
/// # async fn run(client: Client) -> crossdock_client::Result<()> {
/// let (session, xid) = (client.xa_session().await?, Xid::new(1, "order-17", "broker")?);
/// session.start(&xid).await?;
/// session.send("/queue/invoices", "order 17").await?;
/// session.end(&xid).await?;
/// if session.prepare(&xid).await? == Vote::Prepared {
///     session.commit(&xid).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct XaSession(Session);

impl XaSession {
    pub(crate) fn of(session: Session) -> Self {
        Self(session)
    }

    /// Begins a branch, which the broker rolls back unless it is prepared within five minutes.
    pub async fn start(&self, xid: &Xid) -> Result<()> {
        self.begin(xid, false, None).await
    }

    /// Begins a branch, which the broker rolls back unless it is prepared within `timeout`.
    pub async fn start_with_timeout(&self, xid: &Xid, timeout: Duration) -> Result<()> {
        self.begin(xid, false, Some(timeout)).await
    }

    /// Adds work to a branch that has been started and not yet prepared: `TMJOIN` and `TMRESUME`.
    pub async fn join(&self, xid: &Xid) -> Result<()> {
        self.begin(xid, true, None).await
    }

    /// Hands the session's work to the branch: `TMSUCCESS` and `TMSUSPEND`. If one of its sends has failed or the
    /// connection has broken since the start, the branch is rolled back instead.
    pub async fn end(&self, xid: &Xid) -> Result<()> {
        self.channel().with(|state| state.end_branch(xid.0.clone(), false))?.done().await
    }

    /// Ends the session's work, and has the branch rolled back: `TMFAIL`.
    pub async fn fail(&self, xid: &Xid) -> Result<()> {
        self.channel().with(|state| state.end_branch(xid.0.clone(), true))?.done().await
    }

    /// The first phase.
    pub async fn prepare(&self, xid: &Xid) -> Result<Vote> {
        match self.ask(Repeat::Never, Xa::Prepare(xid.0.clone())).await? {
            Reply::Prepared { read_only } => Ok(if read_only { Vote::ReadOnly } else { Vote::Prepared }),
            other => Err(Error::unexpected(&other)),
        }
    }

    /// Commits a prepared branch.
    pub async fn commit(&self, xid: &Xid) -> Result<()> {
        self.ask(Repeat::Never, Xa::Commit { xid: xid.0.clone(), one_phase: false }).await.map(drop)
    }

    /// Commits a branch that has not been prepared, when it is the transaction's only one.
    pub async fn commit_one_phase(&self, xid: &Xid) -> Result<()> {
        self.ask(Repeat::Never, Xa::Commit { xid: xid.0.clone(), one_phase: true }).await.map(drop)
    }

    /// Discards what a branch has sent. What it has received goes back, having lost an attempt.
    pub async fn rollback(&self, xid: &Xid) -> Result<()> {
        self.ask(Repeat::Never, Xa::Rollback(xid.0.clone())).await.map(drop)
    }

    /// Lists the branches that are prepared, and await a decision.
    pub async fn recover(&self) -> Result<Vec<Xid>> {
        match self.ask(Repeat::Freely, Xa::Recover).await? {
            Reply::InDoubt(branches) => Ok(branches.into_iter().map(Xid).collect()),
            other => Err(Error::unexpected(&other)),
        }
    }

    /// Drops the record of a branch that the broker has rolled back of its own accord.
    pub async fn forget(&self, xid: &Xid) -> Result<()> {
        self.ask(Repeat::Never, Xa::Forget(xid.0.clone())).await.map(drop)
    }

    async fn begin(&self, xid: &Xid, join: bool, timeout: Option<Duration>) -> Result<()> {
        self.channel().with(|state| state.start_branch(xid.0.clone(), join, timeout))?.done().await
    }

    async fn ask(&self, repeat: Repeat, command: Xa) -> Result<Reply> {
        self.channel().call(repeat, move || Command::Xa(Box::new(command.clone()))).await
    }
}

impl Deref for XaSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}
