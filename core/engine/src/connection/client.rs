//! Who is on the other end of a connection, and what its sessions share.

use std::collections::VecDeque;
use std::sync::Arc;

use crossdock_message::{Identity, Name};
use crossdock_session::{Binding, Error, ErrorKind, Event, argument};

use crate::filters;
use crate::hooks::{Caller, Interceptor};
use crate::host::{Owner, VirtualHost};
use crate::mailbox::{Address, Mailbox, Ticket};
use crate::work::Work;

pub(super) struct Client {
    pub(super) caller: Caller,
    pub(super) host: Arc<VirtualHost>,
    pub(super) owner: Owner,
    /// Stands for this connection in its messages' identities.
    pub(super) origin: u64,
    /// What `x-no-local` bindings know it by: its client id, or else just this client. Stored bindings have it.
    pub(super) sender: Name,
    pub(super) mailbox: Arc<Mailbox>,
    sent: u64,
    /// In this turn.
    pub(super) has_sent: bool,
    /// Ever, so there may be settlements that a close should wait for.
    pub(super) took_stored: bool,
    pub(super) last_logged_send: Ticket,
    /// Of all open transactions.
    pub(super) uncommitted_weight: usize,
}

impl Client {
    pub(super) fn new(caller: Caller, host: Arc<VirtualHost>, owner: Owner, mailbox: Arc<Mailbox>) -> Self {
        // Each half of a UUID has a few fixed bits, in different places.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        // The owner is a secret, so bindings get only half of it.
        let sender = caller.client_id.as_ref().map_or_else(|| format!("@{:x}", owner.0 as u64), |id| format!("={id}"));
        Self {
            caller,
            host,
            owner,
            origin: high ^ low,
            sender: sender.into(),
            mailbox,
            sent: 0,
            has_sent: false,
            took_stored: false,
            last_logged_send: Ticket::default(),
            uncommitted_weight: 0,
        }
    }

    /// Turns the flag `x-no-local` into the sender that it leaves out.
    pub(super) fn resolve(&self, binding: &mut Binding) -> Result<(), Error> {
        if filters::flag(&binding.arguments, argument::NO_LOCAL)? {
            binding.arguments.set(argument::NO_LOCAL, self.sender.as_str());
        } else {
            binding.arguments.remove(argument::NO_LOCAL);
        }
        Ok(())
    }

    pub(super) fn next_identity(&mut self) -> Identity {
        self.has_sent = true;
        self.sent += 1;
        Identity { origin: self.origin, sequence: self.sent }
    }
}

/// What a session works with during one turn.
pub(super) struct Context<'a, 'core> {
    pub(super) work: &'a mut Work<'core>,
    pub(super) client: &'a mut Client,
    pub(super) events: &'a mut Vec<Event>,
    pub(super) ready: &'a mut VecDeque<Address>,
}

impl Context<'_, '_> {
    /// Completes once all that has been done so far is durable.
    pub(super) fn ticket(&mut self) -> Ticket {
        self.work.ticket(&self.client.mailbox)
    }

    /// Asks each interceptor in turn, until one refuses.
    pub(super) fn intercept(
        &self,
        mut ask: impl FnMut(&dyn Interceptor, &Caller) -> Result<(), String>,
    ) -> Result<(), Error> {
        let verdict = self.work.core.interceptors.iter().try_for_each(|it| ask(&**it, &self.client.caller));
        verdict.map_err(|cause| Error::new(ErrorKind::AccessRefused, cause))
    }

    pub(super) fn is_complete(&self, ticket: Ticket) -> bool {
        ticket <= self.client.mailbox.completed()
    }
}
