//! The application's own check of logins.

use std::net::SocketAddr;
use std::sync::Arc;

use crossdock_engine::{Peer, Verdict};
use crossdock_session::Credentials;
use subtle::ConstantTimeEq;

use super::Refusal;

/// Decides who may log in, over every protocol. It replaces the built-in `guest`.
///
/// A closure that takes a [`Login`] and returns a future is one. Only that connection waits for the future, for no
/// longer than the login timeout; move slow work such as hashing to `spawn_blocking`.
pub trait Authenticator: Send + Sync + 'static {
    /// Says who the client is, or why it may not come in.
    fn authenticate(&self, login: Login) -> impl Future<Output = Result<User, Refusal>> + Send;
}

impl<F, R> Authenticator for F
where
    F: Fn(Login) -> R + Send + Sync + 'static,
    R: Future<Output = Result<User, Refusal>> + Send,
{
    fn authenticate(&self, login: Login) -> impl Future<Output = Result<User, Refusal>> + Send {
        self(login)
    }
}

/// What a client has offered. Its `Debug` leaves the password out.
#[derive(Debug)]
pub struct Login {
    credentials: Credentials,
    peer: Peer,
}

impl Login {
    /// The user's name, unless the client gave no login.
    pub fn user(&self) -> Option<&str> {
        match &self.credentials {
            Credentials::Password { user, .. } => Some(user),
            Credentials::Anonymous => None,
        }
    }

    /// The password or token, unless the client gave no login.
    pub fn password(&self) -> Option<&[u8]> {
        match &self.credentials {
            Credentials::Password { password, .. } => Some(&password.0),
            Credentials::Anonymous => None,
        }
    }

    /// Compares the password in constant time.
    pub fn has_password(&self, expected: impl AsRef<[u8]>) -> bool {
        self.password().is_some_and(|given| given.ct_eq(expected.as_ref()).into())
    }

    /// Where the client is, unless it is in this process.
    pub fn address(&self) -> Option<SocketAddr> {
        self.peer.address
    }

    /// The client's certificate in DER, if it gave one. It has been verified against the client CA.
    pub fn certificate(&self) -> Option<&[u8]> {
        self.peer.certificate.as_deref()
    }
}

/// Who a client has been found to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    name: String,
}

impl User {
    /// The name is what interceptors see, and what a message's `user-id` must be.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

pub(super) struct Adapter<A>(pub(super) Arc<A>);

impl<A: Authenticator> crossdock_engine::Authenticator for Adapter<A> {
    fn authenticate(&self, credentials: Credentials, peer: &Peer) -> Verdict {
        let (authenticator, login) = (Arc::clone(&self.0), Login { credentials, peer: peer.clone() });
        Box::pin(async move { authenticator.authenticate(login).await.map(|user| user.name.into()).map_err(|it| it.0) })
    }
}
