//! The application's own check of logins.

use std::net::SocketAddr;

use crossdock_engine::Peer;
use crossdock_engine::access::{Principal, Standing};
use crossdock_message::Name;
use crossdock_session::Credentials;
use futures_util::future::BoxFuture;
use subtle::ConstantTimeEq;

use super::Refusal;
use crate::login::{Attempt, Denial, Method, Outcome};

/// Decides who may log in, over every protocol. It replaces the built-in `guest`, and is asked about
/// every client that no account or other login in the settings knows.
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
    name: Name,
    roles: Vec<Name>,
}

impl User {
    /// The name is what interceptors see, and what a message's `user-id` must be.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into().into(), roles: Vec::new() }
    }

    /// Adds roles, which `[[security]]` rules and the management API go by.
    #[must_use]
    pub fn with_roles(mut self, roles: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.roles.extend(roles.into_iter().map(Name::new));
        self
    }
}

pub(super) struct Adapter<A>(pub(super) A);

impl<A: Authenticator> Method for Adapter<A> {
    fn name(&self) -> &'static str {
        "application"
    }

    fn judge<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome> {
        let credentials = match &attempt.credentials {
            Credentials::Password { user, password } => {
                Credentials::Password { user: user.clone(), password: password.clone() }
            }
            Credentials::Anonymous => Credentials::Anonymous,
        };
        Box::pin(async move {
            let verdict = self.0.authenticate(Login { credentials, peer: attempt.peer.clone() }).await;
            let User { name, roles } = verdict.map_err(|refusal| Denial::wrong(refusal.0))?;
            Ok(Some(Principal { name, roles, standing: Standing::Embedded, expires_at: None }))
        })
    }
}
