//! Why a SQL store does not start, or stops. No message has the database's password.

use crossdock_engine::store::{StoreError, Unavailable};

#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    #[error("the database {database} has failed: {cause}")]
    Failed { database: String, cause: String },

    #[error("node '{node}' of {database} is in use by another broker; stop that one, or choose another `store.node`")]
    InUse { database: String, node: String },

    #[error("{database} has no node '{node}'; check `store.node`")]
    NoSuchNode { database: String, node: String },

    #[error(
        "another broker has taken node '{node}' of {database} over; unless it is this one's standby, give each a \
         `store.node` of its own"
    )]
    TakenOver { database: String, node: String },

    #[error("the lease in {database} could not be renewed, so the standby may take over: {cause}")]
    LeaseLost { database: String, cause: String },

    #[error(
        "{database} has lost {lost} commits that it had confirmed, as after a restore or a fail-over to a replica \
         that lagged; restart the broker to serve what it has"
    )]
    RolledBack { database: String, lost: i64 },

    #[error("{database} has schema {found}, but this release reads up to {supported}; run a newer Crossdock")]
    NewerSchema { database: String, found: i64, supported: i64 },

    #[error("{database} is corrupt: {cause}; restore a backup, or run `crossdock data salvage`")]
    Corrupt { database: String, cause: String },

    #[error("the SQL store has failed, is closed or has not been recovered; restart the broker")]
    NotRunning,
}

impl SqlError {
    /// Whatever a database reports, a full disk or a missing right included, someone may put right.
    pub(super) fn for_engine(self) -> StoreError {
        if let Self::Failed { .. } = self { Unavailable(self.to_string()).into() } else { self.into() }
    }
}
