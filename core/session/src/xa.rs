//! Branches of transactions that an outside transaction manager decides, as in X/Open XA.
//!
//! XA's errors are these kinds: `NotFound` is XAER_NOTA, `Conflict` XAER_DUPID, `OutOfOrder` XAER_PROTO,
//! `InvalidArgument` XAER_INVAL, and `RolledBack` the XA_RB family.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::TransactionId;

/// Stores keep this by its serde names, so a field is never renamed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Xid {
    pub format: i32,
    /// From 1 to [`Xid::MAX_PART`] bytes.
    pub global: Vec<u8>,
    /// At most [`Xid::MAX_PART`] bytes.
    pub branch: Vec<u8>,
}

impl Xid {
    pub const MAX_PART: usize = 64;
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.format, self.global.escape_ascii(), self.branch.escape_ascii())
    }
}

/// `Start` and `End` belong to one session. The rest may come from any session of that user, or of an administrator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Xa {
    /// Until `End`, the sends and settlements that name `transaction` are the branch's work.
    Start {
        xid: Xid,
        transaction: TransactionId,
        /// Join or resume a branch that exists, rather than begin one.
        join: bool,
        /// A branch that is not prepared by then is rolled back. The default is five minutes.
        timeout: Option<Duration>,
    },
    /// Hands the work to the branch, so that it outlives the session. Deliveries that it settled give their credit back.
    ///
    /// The branch is rolled back if it has `failed`, if a session that has started it closes first, or if no queue
    /// took one of its mandatory messages.
    End {
        xid: Xid,
        failed: bool,
    },
    /// Answered by `Prepared`, once the branch would survive a crash and nothing can stop its commit.
    Prepare(Xid),
    Commit {
        xid: Xid,
        one_phase: bool,
    },
    /// The deliveries that the branch had settled go back to their queues, and lose an attempt.
    Rollback(Xid),
    /// Answered by `InDoubt`.
    Recover,
    /// Drops the record of a branch that the broker has rolled back of its own accord.
    Forget(Xid),
}

impl Xa {
    /// The branch that it is about.
    pub fn xid(&self) -> Option<&Xid> {
        match self {
            Self::Start { xid, .. } | Self::End { xid, .. } | Self::Commit { xid, .. } => Some(xid),
            Self::Prepare(xid) | Self::Rollback(xid) | Self::Forget(xid) => Some(xid),
            Self::Recover => None,
        }
    }
}
