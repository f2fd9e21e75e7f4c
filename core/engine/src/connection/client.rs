//! Who is on the other end of a connection, and what its sessions share.

use std::collections::VecDeque;
use std::sync::Arc;

use crossdock_message::{Identity, Name, Spool};
use crossdock_session::{Binding, Error, ErrorKind, Event, argument};

use super::headway::Headway;
use super::login::Renewal;
use crate::access::{May, Principal, Rights};
use crate::engine::Core;
use crate::filters;
use crate::hooks::{Caller, Interceptor};
use crate::host::{Owner, VirtualHost};
use crate::mailbox::{Address, Mailbox, Ticket};
use crate::roster::Member;
use crate::work::Work;

pub(super) const ANSWER_ROOM: usize = 4 << 20;

pub(super) struct Client {
    pub(super) caller: Caller,
    pub(super) who: Principal,
    pub(super) rights: Rights,
    /// Of the access settings that `rights` were made from. None if they must be made again anyway.
    rights_version: Option<u64>,
    /// How often they have been made again.
    rights_changes: u64,
    pub(super) renewal: Option<Renewal>,
    pub(super) member: Arc<Member>,
    pub(super) host: Arc<VirtualHost>,
    pub(super) owner: Owner,
    /// Stands for this connection in its messages' identities.
    pub(super) origin: u64,
    /// What `x-no-local` bindings know it by: its client id, or else just this client. Stored bindings have it.
    pub(super) sender: Name,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) sent: u64,
    pub(super) delivered: u64,
    pub(super) consumers: usize,
    pub(super) consumers_weight: usize,
    pub(super) headway: Headway,
    /// In this turn.
    pub(super) has_sent: bool,
    /// Ever, so there may be settlements that a close should wait for.
    pub(super) took_stored: bool,
    pub(super) last_logged_send: Ticket,
    /// Of all open transactions and uploads.
    pub(super) uncommitted_weight: usize,
    /// These two repeat the connection's own.
    pub(super) spool: Option<Arc<dyn Spool>>,
    pub(super) is_multiplexed: bool,
    /// A send has met a disk that was nearly full, and it still is.
    pub(super) is_short_of_disk: bool,
    /// How many more bytes of bodies its answers may carry, before the peer has to have read some.
    pub(super) answer_room: usize,
    /// Its peer had room for deliveries at the last poll.
    pub(super) is_reading: bool,
    /// The versions of the parts and of its rights when it was first told where a clustered queue is.
    located_at: Option<(u64, u64)>,
}

impl Client {
    pub(super) fn new(
        caller: Caller,
        (who, rights, rights_version): (Principal, Rights, u64),
        host: Arc<VirtualHost>,
        owner: Owner,
        member: Arc<Member>,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        // Each half of a UUID has a few fixed bits, in different places.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        // The owner is a secret, so bindings get only half of it.
        let sender = caller.client_id.as_ref().map_or_else(|| format!("@{:x}", owner.0 as u64), |id| format!("={id}"));
        Self {
            caller,
            who,
            rights,
            rights_version: Some(rights_version),
            rights_changes: 0,
            renewal: None,
            member,
            host,
            owner,
            origin: high ^ low,
            sender: sender.into(),
            mailbox,
            sent: 0,
            delivered: 0,
            consumers: 0,
            consumers_weight: 0,
            headway: Headway::default(),
            has_sent: false,
            took_stored: false,
            last_logged_send: Ticket::default(),
            uncommitted_weight: 0,
            spool: None,
            is_multiplexed: false,
            is_short_of_disk: false,
            answer_room: ANSWER_ROOM,
            is_reading: true,
            located_at: None,
        }
    }

    pub(super) fn may(&self) -> May<'_> {
        self.rights.within(&self.host)
    }

    /// Changes whenever a route, or the right to use it, may have.
    pub(super) fn routing_version(&self) -> u64 {
        self.host.version() + self.rights_changes
    }

    /// Tells whether they had to be made again.
    pub(super) fn refresh_rights(&mut self, core: &Core) -> bool {
        let version = Some(core.access.version());
        if std::mem::replace(&mut self.rights_version, version) == version {
            return false;
        }
        self.rights_changes += 1;
        match core.access.rights(&self.who, &self.host.name) {
            // It may be the rights of a new user of the same name.
            Ok(_) if self.member.eviction().is_some() => self.rights.withdraw(),
            Ok(rights) => self.rights = rights,
            Err(refusal) => {
                self.rights.withdraw();
                self.member.evict(refusal.cause());
            }
        }
        true
    }

    pub(super) fn watch_parts(&mut self, core: &Core) {
        self.located_at.get_or_insert_with(|| (core.parts.watch(&self.mailbox), self.rights_changes));
    }

    /// Whether what it has been told of clustered queues may no longer hold. Said once.
    pub(super) fn take_relocation(&mut self, core: &Core) -> bool {
        self.located_at.take_if(|then| *then != (core.parts.version(), self.rights_changes)).is_some()
    }

    /// Takes what a new token says.
    pub(super) fn renew(&mut self, work: &Work<'_>, who: Principal) -> Result<(), Error> {
        if who.name != self.who.name {
            return Err(Error::new(ErrorKind::LoginRefused, "the new token is for another user"));
        }
        self.member.set_token_expiry(work, who.expires_at);
        (self.who, self.rights_version) = (who, None);
        Ok(())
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

    pub(super) fn intercept(
        &self,
        mut ask: impl FnMut(&dyn Interceptor, &Caller) -> Result<(), String>,
    ) -> Result<(), Error> {
        self.work.core.intercept(|interceptor| ask(interceptor, &self.client.caller))
    }

    pub(super) fn is_complete(&self, ticket: Ticket) -> bool {
        ticket <= self.client.mailbox.completed()
    }
}
