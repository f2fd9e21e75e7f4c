//! Who is on the other end of a connection, and what its sessions share.

use std::collections::VecDeque;
use std::sync::Arc;

use crossdock_message::{Identity, Name};
use crossdock_session::{Binding, Credentials, Error, Event, argument};

use crate::auth::{self, Peer};
use crate::errors::out_of_order;
use crate::filters;
use crate::host::{ClientId, Owner, VirtualHost};
use crate::mailbox::{Address, Mailbox, Ticket};
use crate::work::Work;

pub(super) enum Login {
    Expected(Peer),
    Accepted { user: Name },
    Attached(Box<Client>),
    Refused,
    Closed,
}

impl Login {
    pub(super) fn is_over(&self) -> bool {
        matches!(self, Self::Refused | Self::Closed)
    }

    pub(super) fn log_in(&mut self, credentials: &Credentials) -> Result<(), Error> {
        let Self::Expected(peer) = *self else { return Err(out_of_order("the connection has already logged in")) };
        *self = Self::Refused;
        *self = Self::Accepted { user: auth::log_in(credentials, peer)? };
        Ok(())
    }

    pub(super) fn attach(
        &mut self,
        host: Result<Arc<VirtualHost>, Error>,
        client_id: Option<Name>,
        mailbox: &Arc<Mailbox>,
    ) -> Result<(), Error> {
        let Self::Accepted { user } = self else {
            return Err(out_of_order("a virtual host is chosen after the login"));
        };
        let user = std::mem::take(user);
        *self = Self::Refused;
        // Each half of a UUID has a few fixed bits, in different places.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let (host, owner) = (host?, Owner((high ^ low).max(1)));
        *self = Self::Attached(Box::new(Client {
            user,
            sender: client_id.as_ref().map_or_else(|| format!("@{:x}", owner.0), |id| format!("={id}")).into(),
            _client_id: client_id.map(|id| host.claim_client_id(id)).transpose()?,
            host,
            owner,
            mailbox: Arc::clone(mailbox),
            sent: 0,
            has_sent: false,
            took_stored: false,
            last_logged_send: Ticket::default(),
            uncommitted_weight: 0,
        }));
        Ok(())
    }
}

pub(super) struct Client {
    pub(super) user: Name,
    pub(super) host: Arc<VirtualHost>,
    pub(super) owner: Owner,
    /// What `x-no-local` bindings know it by: its client id, or else just this connection. Stored bindings have it.
    pub(super) sender: Name,
    _client_id: Option<ClientId>,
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
        Identity { origin: self.owner.0, sequence: self.sent }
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

    pub(super) fn is_complete(&self, ticket: Ticket) -> bool {
        ticket <= self.client.mailbox.completed()
    }
}
