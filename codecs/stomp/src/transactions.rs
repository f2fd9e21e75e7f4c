//! Gives the engine's numbers to the transactions that a client has named.
//!
//! The numbers in `open` and `spare` are together always 0 to some n, so the next new one is their count.

use crossdock_session::TransactionId;
use foldhash::HashMap;

use crate::fault::{Fault, quote};
use crate::frame::Head;
use crate::header::Key;
use crate::limits::MAX_TRANSACTIONS;

/// Makes one frame's sends atomic. It ends with that frame, and no named transaction gets its number.
pub(crate) const PRIVATE: TransactionId = TransactionId(u32::MAX);

#[derive(Debug, Default)]
pub(crate) struct Transactions {
    open: HashMap<Box<str>, TransactionId>,
    spare: Vec<TransactionId>,
}

impl Transactions {
    pub(crate) fn begin(&mut self, head: &Head<'_>) -> Result<(), Fault> {
        let name = head.id(Key::Transaction)?;
        if self.open.contains_key(&*name) {
            return Err(Fault::DuplicateTransaction(quote(&*name)));
        }
        if self.open.len() == MAX_TRANSACTIONS {
            return Err(Fault::TooMany { what: "open transactions on a connection", limit: MAX_TRANSACTIONS });
        }
        let id = self.spare.pop().unwrap_or(TransactionId(self.open.len() as u32));
        self.open.insert(name.into(), id);
        Ok(())
    }

    /// The transaction that a SEND, ACK or NACK is part of.
    #[inline]
    pub(crate) fn of(&self, head: &Head<'_>) -> Result<Option<TransactionId>, Fault> {
        let Some(name) = head.get(Key::Transaction) else { return Ok(None) };
        match self.open.get(&*name) {
            Some(id) => Ok(Some(*id)),
            // Some clients write the header whether or not they have a value for it.
            None if name.is_empty() => Ok(None),
            None => Err(Fault::UnknownTransaction(quote(&*name))),
        }
    }

    pub(crate) fn end(&mut self, head: &Head<'_>) -> Result<TransactionId, Fault> {
        let name = head.require(Key::Transaction)?;
        let id = self.open.remove(&*name).ok_or_else(|| Fault::UnknownTransaction(quote(&*name)))?;
        self.spare.push(id);
        Ok(id)
    }
}
