//! The steps from a new connection to a client of a virtual host. After a refusal there are no more.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crossdock_message::{Name, Table};
use crossdock_session::{Answer, ClientKey, Credentials, Error, ErrorKind, RequestId, Secret};

use super::client::Client;
use crate::access::Principal;
use crate::engine::{Core, Engine};
use crate::errors::out_of_order;
use crate::hooks::{Caller, Peer, Verdict};
use crate::host::{Owner, VirtualHost};
use crate::mailbox::Mailbox;
use crate::roster::Member;
use crate::work::Work;

type Asked = (RequestId, Answer);

pub(super) enum Login {
    Expected(Box<Peer>),
    Checking { peer: Box<Peer>, verdict: Verdict, request: Asked },
    Accepted(Box<Accepted>),
    Attached(Box<Client>),
    Refused,
    Closed,
}

pub(super) struct Accepted {
    pub(super) peer: Peer,
    pub(super) who: Principal,
    pub(super) key: Option<ClientKey>,
    pub(super) is_listed: bool,
}

/// A new token that is being checked.
pub(super) struct Renewal {
    verdict: Verdict,
    request: Asked,
}

impl Login {
    pub(super) fn is_over(&self) -> bool {
        matches!(self, Self::Refused | Self::Closed)
    }

    pub(super) fn is_checking(&self) -> bool {
        matches!(self, Self::Checking { .. })
    }

    pub(super) fn is_renewing(&self) -> bool {
        matches!(self, Self::Attached(client) if client.renewal.is_some())
    }

    /// On success the answer comes from [`Login::poll_verdict`].
    pub(super) fn begin(&mut self, engine: &Engine, credentials: Credentials, request: Asked) -> Result<(), Error> {
        let Self::Expected(peer) = self else { return Err(out_of_order("the connection has already logged in")) };
        let verdict = engine.authenticate(credentials, peer);
        *self = Self::Checking { peer: std::mem::take(peer), verdict, request };
        Ok(())
    }

    /// Tells whether the answer comes from [`Login::poll_verdict`]. A password is only checked at login, so as in
    /// RabbitMQ there is nothing to renew but a token.
    pub(super) fn renew(&mut self, engine: &Engine, password: Secret, request: Asked) -> bool {
        let Self::Attached(client) = self else { return false };
        if client.who.expires_at.is_some() {
            let credentials = Credentials::Password { user: Name::default(), password };
            client.renewal = Some(Renewal { verdict: engine.authenticate(credentials, &client.caller.peer), request });
        }
        client.renewal.is_some()
    }

    #[inline]
    pub(super) fn poll_verdict(&mut self, core: &Core, waker: &Waker) -> Option<(Asked, Result<(), Error>)> {
        let poll = |verdict: &mut Verdict| match verdict.as_mut().poll(&mut Context::from_waker(waker)) {
            Poll::Ready(verdict) => Some(verdict.map_err(|cause| Error::new(ErrorKind::LoginRefused, cause))),
            Poll::Pending => None,
        };
        match self {
            Self::Checking { peer, verdict, request } => {
                let (verdict, request, peer) = (poll(verdict)?, *request, std::mem::take(&mut **peer));
                *self = Self::Refused;
                let accept = |who| *self = Self::Accepted(Box::new(Accepted { peer, who, key: None, is_listed: true }));
                Some((request, verdict.map(accept)))
            }
            Self::Attached(client) => {
                let verdict = poll(&mut client.renewal.as_mut()?.verdict)?;
                Some((client.renewal.take()?.request, verdict.and_then(|who| client.renew(&Work::new(core), who))))
            }
            _ => None,
        }
    }

    pub(super) fn join(&mut self, key: ClientKey) -> Result<(), Error> {
        let Self::Accepted(accepted) = self else {
            return Err(out_of_order("a client key is given between the login and the virtual host"));
        };
        accepted.key = Some(key);
        Ok(())
    }

    pub(super) fn attach(
        &mut self,
        work: &Work<'_>,
        host: Result<Arc<VirtualHost>, Error>,
        (client_id, client_properties): (Option<Name>, Table),
        mailbox: &Arc<Mailbox>,
    ) -> Result<(), Error> {
        let Accepted { peer, who, key, is_listed } = match std::mem::replace(self, Self::Refused) {
            Self::Accepted(accepted) => *accepted,
            other => {
                *self = other;
                return Err(out_of_order("a virtual host is chosen after the login"));
            }
        };
        let (core, host) = (work.core, host?);
        let owner = Owner(key.map_or_else(|| uuid::Uuid::new_v4().as_u128(), |key| key.0.max(1)));
        let caller = Caller { user: who.name.clone(), virtual_host: host.name.clone(), client_id, peer };
        let listing = is_listed.then_some(client_properties);
        let member = Arc::new(Member::new(work, &who, &caller, listing, Arc::clone(mailbox)));
        // In the roster first, so that a change which comes after these checks finds it there.
        core.roster.join(&member, core.access.quotas())?;
        let version = core.access.version();
        let admit = || {
            let rights = core.access.rights(&who, &core.host(&host.name)?.name)?;
            host.join(owner, caller.client_id.as_ref()).map(|()| rights)
        };
        let rights = admit().inspect_err(|_| core.roster.leave(&member))?;
        member.set_token_expiry(work, who.expires_at);
        *self = Self::Attached(Box::new(Client::new(
            caller,
            (who, rights, version),
            host,
            owner,
            member,
            Arc::clone(mailbox),
        )));
        Ok(())
    }
}
