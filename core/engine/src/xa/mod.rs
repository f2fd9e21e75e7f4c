//! A virtual host's XA branches, and the order in which things may happen to each.
//!
//! A decision reaches the log before the lock is released, so whoever learns of it from here, even by not finding the
//! branch, can wait for it with a ticket. The lock is taken before any other.

mod branch;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) use branch::BranchWork;
use crossdock_message::{Name, Timestamp};
use crossdock_session::{Error, ErrorKind, Xid};

use crate::admin::BranchView;
use crate::engine::unknown_host;
use crate::locks::Mutex;
use crate::store::{ObjectId, Record};
use crate::timers::Timed;
use crate::work::Work;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// How long the manager has to learn that the broker rolled a branch back, before the branch is simply unknown.
const TOMBSTONE_LIFETIME: Duration = Duration::from_secs(5 * 60);
const MAX_BRANCHES: usize = 10_000;

enum Phase {
    Open { sessions: usize },
    Prepared { stored_as: ObjectId },
    RolledBack { why: &'static str },
}

struct Branch {
    /// Who started it.
    user: Name,
    phase: Phase,
    work: BranchWork,
    deadline: Timestamp,
    timer: Arc<Timer>,
}

/// Tells a branch from a later one with the same xid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BranchId(ObjectId);

struct Timer {
    id: ObjectId,
    xid: Xid,
    branches: Weak<Branches>,
}

pub(crate) struct Branches {
    host: Name,
    all: Mutex<BTreeMap<Xid, Branch>>,
    /// The virtual host has been deleted. Changed and read only under the lock.
    is_closed: AtomicBool,
}

impl Branch {
    fn set_deadline(&mut self, work: &Work<'_>, deadline: Timestamp) {
        work.core.timers.reschedule(self.timer.id, &self.timer, self.deadline, deadline);
        self.deadline = deadline;
    }

    fn take_work(&mut self, work: &Work<'_>) -> BranchWork {
        work.core.memory.change(self.work.weight(), 0);
        std::mem::take(&mut self.work)
    }

    fn discard(mut self, work: &mut Work<'_>) {
        if let Phase::Prepared { stored_as } = self.phase {
            work.batch.records.push(Record::Remove { id: stored_as });
            self.work.unreserve();
        }
        self.set_deadline(work, Timestamp::NEVER);
        self.take_work(work).roll_back(work);
    }

    fn abort(&mut self, work: &mut Work<'_>, why: &'static str) {
        tracing::info!(xid = %self.timer.xid, why, "rolled an XA branch back");
        self.phase = Phase::RolledBack { why };
        self.set_deadline(work, work.now + TOMBSTONE_LIFETIME);
        self.take_work(work).roll_back(work);
    }
}

impl Branches {
    pub(crate) fn new(host: Name) -> Arc<Self> {
        Arc::new(Self { host, all: Mutex::default(), is_closed: AtomicBool::new(false) })
    }

    fn new_branch(self: &Arc<Self>, id: ObjectId, xid: &Xid, user: &Name, phase: Phase) -> Branch {
        let timer = Arc::new(Timer { id, xid: xid.clone(), branches: Arc::downgrade(self) });
        Branch { user: user.clone(), phase, work: BranchWork::default(), deadline: Timestamp::NEVER, timer }
    }

    pub(crate) fn start(
        self: &Arc<Self>,
        work: &Work<'_>,
        (xid, user): (&Xid, &Name),
        join: bool,
        timeout: Option<Duration>,
    ) -> Result<BranchId, Error> {
        if !(1..=Xid::MAX_PART).contains(&xid.global.len()) || xid.branch.len() > Xid::MAX_PART {
            let cause = format!("an xid's global part has 1 to {0} bytes, and its branch at most {0}", Xid::MAX_PART);
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        let mut all = self.all.lock();
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(unknown_host(&self.host));
        } else if !join {
            if all.contains_key(xid) {
                return Err(Error::new(ErrorKind::Conflict, format!("the XA branch {xid} already exists")));
            } else if all.len() >= MAX_BRANCHES {
                let cause = format!("vhost '{}' has {MAX_BRANCHES} XA branches; complete some", self.host);
                return Err(Error::new(ErrorKind::LimitExceeded, cause));
            }
            let mut branch = self.new_branch(work.core.new_object_id(), xid, user, Phase::Open { sessions: 0 });
            branch.set_deadline(work, work.now + timeout.filter(|it| !it.is_zero()).unwrap_or(DEFAULT_TIMEOUT));
            all.insert(xid.clone(), branch);
        }
        let branch = all.get_mut(xid).ok_or_else(|| unknown(xid))?;
        match &mut branch.phase {
            Phase::Open { sessions } => *sessions += 1,
            Phase::Prepared { .. } => return Err(out_of_turn(xid, "is already prepared")),
            Phase::RolledBack { why } => return Err(rolled_back(xid, why)),
        }
        Ok(BranchId(branch.timer.id))
    }

    /// Takes a session's work. With a `failure`, or if the branch is no longer open, all its work is rolled back.
    pub(crate) fn end(
        &self,
        work: &mut Work<'_>,
        (xid, id): (&Xid, BranchId),
        more: BranchWork,
        failure: Option<&'static str>,
    ) -> Result<(), Error> {
        let mut all = self.all.lock();
        let branch = all.get_mut(xid).filter(|branch| branch.timer.id == id.0);
        let why = match branch {
            Some(Branch { phase: Phase::RolledBack { why }, .. }) => *why,
            Some(branch) => {
                work.core.memory.change(0, more.weight());
                branch.work.append(more);
                if let Phase::Open { sessions } = &mut branch.phase {
                    *sessions -= 1;
                }
                return failure.map_or(Ok(()), |why| {
                    branch.abort(work, why);
                    Err(rolled_back(xid, why))
                });
            }
            None => "it was over before this session had ended its part",
        };
        more.roll_back(work);
        Err(rolled_back(xid, why))
    }

    /// Tells whether the branch was read-only, and so is over.
    pub(crate) fn prepare(&self, work: &mut Work<'_>, xid: &Xid) -> Result<bool, Error> {
        let mut all = self.all.lock();
        let mut branch = take_ready(&mut all, work, xid)?;
        if branch.work.is_empty() {
            return Ok(true);
        }
        // A new id, because a definition may depend only on lower ones.
        let stored_as = work.core.new_object_id();
        branch.work.store(&mut work.batch, stored_as, &self.host, xid, &branch.user);
        branch.phase = Phase::Prepared { stored_as };
        all.insert(xid.clone(), branch);
        work.submit();
        Ok(false)
    }

    pub(crate) fn commit(&self, work: &mut Work<'_>, xid: &Xid, one_phase: bool) -> Result<(), Error> {
        let mut all = self.all.lock();
        let mut branch = match all.get(xid).map(|branch| &branch.phase) {
            Some(Phase::Prepared { stored_as }) if !one_phase => {
                work.batch.records.push(Record::Remove { id: *stored_as });
                all.remove(xid).expect("it was just found")
            }
            Some(Phase::Open { .. }) if !one_phase => return Err(out_of_turn(xid, "is not prepared")),
            _ => take_ready(&mut all, work, xid)?,
        };
        branch.take_work(work).commit(work);
        work.submit();
        Ok(())
    }

    /// Sessions that are still in the branch learn of it when they end their part.
    pub(crate) fn roll_back(&self, work: &mut Work<'_>, xid: &Xid) -> Result<(), Error> {
        let mut all = self.all.lock();
        all.remove(xid).ok_or_else(|| unknown(xid))?.discard(work);
        work.submit();
        Ok(())
    }

    /// Rolls every branch back, and takes no new one.
    pub(crate) fn close(&self, work: &mut Work<'_>) {
        let mut all = self.all.lock();
        self.is_closed.store(true, Ordering::Relaxed);
        std::mem::take(&mut *all).into_values().for_each(|branch| branch.discard(work));
    }

    pub(crate) fn forget(&self, work: &Work<'_>, xid: &Xid) -> Result<(), Error> {
        let mut all = self.all.lock();
        let branch = all.get_mut(xid).ok_or_else(|| unknown(xid))?;
        if !matches!(branch.phase, Phase::RolledBack { .. }) {
            return Err(out_of_turn(xid, "is not over; commit it or roll it back"));
        }
        branch.set_deadline(work, Timestamp::NEVER);
        all.remove(xid);
        Ok(())
    }

    pub(crate) fn check_owner(&self, xid: &Xid, user: &Name) -> Result<(), Error> {
        if self.all.lock().get(xid).is_some_and(|branch| branch.user != *user) {
            return Err(Error::new(ErrorKind::AccessRefused, format!("the XA branch {xid} is another user's")));
        }
        Ok(())
    }

    /// Those of one user, or all.
    pub(crate) fn in_doubt(&self, user: Option<&Name>) -> Vec<Xid> {
        self.views()
            .into_iter()
            .filter(|view| user.is_none_or(|user| view.user == *user))
            .map(|view| view.xid)
            .collect()
    }

    /// Of the branches that are in doubt.
    pub(crate) fn views(&self) -> Vec<BranchView> {
        let view = |(xid, Branch { work, user, .. }): (&Xid, &Branch)| BranchView {
            user: user.clone(),
            xid: xid.clone(),
            sends: work.sends.len() as u64,
            settlements: work.settled.len() as u64,
        };
        self.all.lock().iter().filter(|(_, branch)| matches!(branch.phase, Phase::Prepared { .. })).map(view).collect()
    }

    pub(crate) fn restore(
        self: &Arc<Self>,
        work: &Work<'_>,
        stored_as: ObjectId,
        (xid, user): (&Xid, &Name),
        recovered: BranchWork,
    ) {
        tracing::warn!(%xid, "an XA branch is in doubt, and holds its messages until it is committed or rolled back");
        work.core.memory.change(0, recovered.weight());
        for (message, targets) in &recovered.sends {
            targets.iter().for_each(|queue| queue.reserve_regardless(message));
        }
        let branch = Branch { work: recovered, ..self.new_branch(stored_as, xid, user, Phase::Prepared { stored_as }) };
        self.all.lock().insert(xid.clone(), branch);
    }
}

/// Removes a branch that every session has ended, with room reserved for its messages. One that cannot be is over.
fn take_ready(all: &mut BTreeMap<Xid, Branch>, work: &mut Work<'_>, xid: &Xid) -> Result<Branch, Error> {
    let readiness = match all.get(xid).ok_or_else(|| unknown(xid))? {
        Branch { phase: Phase::Open { sessions: 0 }, work: its_work, .. } => {
            its_work.reserve(work.core).map_err(|it| rolled_back(xid, it.cause()))
        }
        Branch { phase: Phase::Open { .. }, .. } => {
            return Err(out_of_turn(xid, "has not been ended by every session"));
        }
        Branch { phase: Phase::Prepared { .. }, .. } => return Err(out_of_turn(xid, "is already prepared")),
        Branch { phase: Phase::RolledBack { why }, .. } => Err(rolled_back(xid, why)),
    };
    let mut branch = all.remove(xid).expect("it was just found");
    branch.set_deadline(work, Timestamp::NEVER);
    if readiness.is_err() {
        branch.take_work(work).roll_back(work);
    }
    readiness.map(|()| branch)
}

impl Timed for Timer {
    fn on_timer(self: Arc<Self>, work: &mut Work<'_>) {
        let Some(branches) = self.branches.upgrade() else { return };
        let mut all = branches.all.lock();
        match all.get_mut(&self.xid).filter(|branch| branch.timer.id == self.id && branch.deadline <= work.now) {
            Some(branch @ Branch { phase: Phase::Open { .. }, .. }) => branch.abort(work, "it timed out"),
            Some(Branch { phase: Phase::RolledBack { .. }, .. }) => drop(all.remove(&self.xid)),
            Some(_) | None => {}
        }
    }
}

fn unknown(xid: &Xid) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no XA branch {xid}"))
}

pub(crate) fn out_of_turn(xid: &Xid, why: &str) -> Error {
    Error::new(ErrorKind::OutOfOrder, format!("the XA branch {xid} {why}"))
}

fn rolled_back(xid: &Xid, why: &str) -> Error {
    Error::new(ErrorKind::RolledBack, format!("the XA branch {xid} was rolled back: {why}"))
}
