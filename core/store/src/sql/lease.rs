//! Makes a node's lock a lease, for a broker that has a standby.
//!
//! The server takes the lock from a broker that has fallen silent, and a broker that cannot reach the server stops
//! before then. Neither clock is trusted for safety, which comes from the check in every commit.

use std::time::{Duration, Instant};

use super::link::{Link, Patience};
use super::{Result, SqlError};

const LENGTH: Duration = Duration::from_secs(10);
pub(super) const STEP_DOWN_AFTER: Duration = Duration::from_secs(5);
/// An idle broker asks each second. After a statement or a connection in vain, it is still within the lease.
const PATIENCE: Patience = Patience { connecting: Duration::from_secs(2), statement: STEP_DOWN_AFTER };

pub(super) struct Lease {
    setting: String,
    is_on_connection: bool,
    renewed: Option<Instant>,
}

impl Lease {
    /// None for SQLite, whose lock lasts just as long as its process.
    pub(super) fn new(link: &Link) -> Option<Self> {
        let setting = link.database.dialect.end_after_silence(LENGTH.as_secs())?;
        Some(Self { setting, is_on_connection: false, renewed: None })
    }

    /// Not before the first commit or ping, since a recovery leaves the connection idle.
    pub(super) fn put_on(&mut self, link: &mut Link, is_new_connection: bool) -> Result<()> {
        if is_new_connection || !self.is_on_connection {
            link.patience = PATIENCE;
            link.execute(&self.setting.clone().into())?;
            self.is_on_connection = true;
        }
        Ok(())
    }

    /// Of a commit or a ping.
    pub(super) fn review(&mut self, began: Instant, outcome: Result<()>) -> Result<()> {
        let renewed = self.renewed.get_or_insert(began);
        match outcome {
            Err(SqlError::Failed { database, cause }) if renewed.elapsed() > STEP_DOWN_AFTER => {
                Err(SqlError::LeaseLost { database, cause })
            }
            outcome => outcome.inspect(|()| *renewed = began),
        }
    }
}
