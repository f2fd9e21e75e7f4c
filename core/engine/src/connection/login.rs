//! The steps from a new connection to a client of a virtual host. After a refusal there are no more.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crossdock_message::Name;
use crossdock_session::{Answer, ClientKey, Credentials, Error, ErrorKind, RequestId};

use super::client::Client;
use crate::engine::Core;
use crate::errors::out_of_order;
use crate::hooks::{Caller, Peer, Verdict};
use crate::host::{Owner, VirtualHost};
use crate::mailbox::Mailbox;

pub(super) enum Login {
    Expected(Box<Peer>),
    Checking { peer: Box<Peer>, verdict: Verdict, request: (RequestId, Answer) },
    Accepted { peer: Box<Peer>, user: Name, key: Option<ClientKey> },
    Attached(Box<Client>),
    Refused,
    Closed,
}

impl Login {
    pub(super) fn is_over(&self) -> bool {
        matches!(self, Self::Refused | Self::Closed)
    }

    pub(super) fn is_checking(&self) -> bool {
        matches!(self, Self::Checking { .. })
    }

    /// On success the answer comes from [`Login::poll_verdict`].
    pub(super) fn begin(
        &mut self,
        core: &Core,
        credentials: Credentials,
        request: (RequestId, Answer),
    ) -> Result<(), Error> {
        let Self::Expected(peer) = self else { return Err(out_of_order("the connection has already logged in")) };
        let verdict = core.authenticator.authenticate(credentials, peer);
        *self = Self::Checking { peer: std::mem::take(peer), verdict, request };
        Ok(())
    }

    pub(super) fn poll_verdict(&mut self, waker: &Waker) -> Option<((RequestId, Answer), Result<(), Error>)> {
        let Self::Checking { peer, verdict, request } = self else { return None };
        let Poll::Ready(verdict) = verdict.as_mut().poll(&mut Context::from_waker(waker)) else { return None };
        let (request, peer) = (*request, std::mem::take(peer));
        *self = Self::Refused;
        let accepted = verdict.map(|user| *self = Self::Accepted { peer, user, key: None });
        Some((request, accepted.map_err(|cause| Error::new(ErrorKind::LoginRefused, cause))))
    }

    pub(super) fn join(&mut self, given: ClientKey) -> Result<(), Error> {
        let Self::Accepted { key, .. } = self else {
            return Err(out_of_order("a client key is given between the login and the virtual host"));
        };
        *key = Some(given);
        Ok(())
    }

    pub(super) fn attach(
        &mut self,
        host: Result<Arc<VirtualHost>, Error>,
        client_id: Option<Name>,
        mailbox: &Arc<Mailbox>,
    ) -> Result<(), Error> {
        let Self::Accepted { peer, user, key } = self else {
            return Err(out_of_order("a virtual host is chosen after the login"));
        };
        let (peer, user) = (std::mem::take(&mut **peer), std::mem::take(user));
        let owner = Owner(key.map_or_else(|| uuid::Uuid::new_v4().as_u128(), |key| key.0.max(1)));
        *self = Self::Refused;
        let host = host?;
        host.join(owner, client_id.as_ref())?;
        let caller = Caller { user, virtual_host: host.name.clone(), client_id, peer };
        *self = Self::Attached(Box::new(Client::new(caller, host, owner, Arc::clone(mailbox))));
        Ok(())
    }
}
