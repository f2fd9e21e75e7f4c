//! Who may log in. Every protocol asks the same chain of methods, and the first that knows the client decides.
//!
//! Nothing about a refusal tells whether the user exists: not its words, and not its time.

mod accounts;
mod certificate;
#[cfg(feature = "ldap")]
mod directory;
mod hashing;
mod memo;
mod provider;
mod throttle;
mod token;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use accounts::FileHashes;
use crossdock_engine::access::{Principal, Standing};
use crossdock_engine::{Engine, Peer, Verdict};
use crossdock_message::Name;
use crossdock_session::Credentials;
use futures_util::future::BoxFuture;
pub use hashing::hash_password_blocking;
pub(crate) use hashing::{hash_password, read_hash};
use parking_lot::RwLock;
pub(crate) use provider::provider_url;
use throttle::Throttle;
use tokio::time::{Instant, sleep, sleep_until};

use crate::audit::Audit;
use crate::{Config, ConfigError, http};

/// No refusal comes sooner. It is longer than a hash or a directory usually takes, and so hides which was asked.
const REFUSAL_TIME: Duration = Duration::from_millis(200);
const BROKER: &str = "(broker)";

/// One way to log in.
pub(crate) trait Method: Send + Sync {
    /// For the audit log.
    fn name(&self) -> &'static str;

    fn judge<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome>;
}

/// `None` leaves it to the next method.
pub(crate) type Outcome = Result<Option<Principal>, Denial>;

pub(crate) struct Attempt {
    engine: Engine,
    pub(crate) credentials: Credentials,
    pub(crate) peer: Peer,
}

impl Attempt {
    fn user_and_password(&self) -> Option<(&Name, &[u8])> {
        match &self.credentials {
            Credentials::Password { user, password } => Some((user, &password.0)),
            Credentials::Anonymous => None,
        }
    }

    fn user(&self) -> &str {
        self.user_and_password().map_or("", |(user, _)| user)
    }
}

pub(crate) struct Denial {
    /// The client is told it.
    reason: String,
    /// It counts towards slowing the client.
    is_guess: bool,
}

impl Denial {
    pub(crate) fn wrong(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_guess: true }
    }

    fn blameless(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_guess: false }
    }

    fn wrong_password() -> Self {
        Self::wrong("wrong user name or password")
    }

    /// Does the work that an account's wrong password would have taken.
    async fn after_decoy() -> Self {
        hashing::decoy().await;
        Self::wrong_password()
    }
}

/// The methods of one configuration, in the order that they are asked.
#[derive(Clone, Default)]
pub(crate) struct Chain(Vec<Arc<dyn Method>>);

impl Chain {
    /// Reads keys and passwords, but connects to nothing.
    pub(crate) fn new(config: &Config, embedded: Option<Arc<dyn Method>>) -> Result<Self, ConfigError> {
        let (settings, mut methods) = (config.logins(), Vec::<Arc<dyn Method>>::new());
        if let Some(settings) = &settings.certificates {
            methods.push(Arc::new(certificate::Certificates(settings.clone())));
        }
        if let Some(settings) = &settings.jwt {
            methods.push(Arc::new(token::Tokens::new(settings)?));
        }
        methods.push(Arc::new(accounts::Accounts::new(embedded.is_none())));
        #[cfg(feature = "ldap")]
        if let Some(settings) = &settings.ldap {
            methods.push(Arc::new(directory::Directory::new(settings)?));
        }
        methods.extend(embedded);
        Ok(Self(methods))
    }

    /// Also gives the name of the method that admitted it.
    async fn judge(&self, attempt: &Attempt) -> Result<(Principal, &'static str), Denial> {
        for method in &self.0 {
            if let Some(who) = method.judge(attempt).await? {
                return Ok((who, method.name()));
            }
        }
        Err(match attempt.credentials {
            Credentials::Anonymous => Denial::blameless("a user name and a password are needed"),
            Credentials::Password { .. } => Denial::after_decoy().await,
        })
    }
}

pub(crate) fn check(config: &Config) -> Result<(), ConfigError> {
    config.users().iter().filter_map(|user| user.password.as_ref()).try_for_each(|it| it.read_filled().map(drop))?;
    Chain::new(config, None).map(drop)
}

/// The engine's authenticator.
#[derive(Clone)]
pub(crate) struct Logins(Arc<Shared>);

struct Shared {
    chain: RwLock<Chain>,
    throttle: Throttle,
    audit: Arc<Audit>,
}

impl Logins {
    pub(crate) fn new(chain: Chain, audit: Arc<Audit>) -> Self {
        Self(Arc::new(Shared { chain: RwLock::new(chain), throttle: Throttle::new(Instant::now()), audit }))
    }

    pub(crate) fn replace_chain(&self, chain: Chain) {
        *self.0.chain.write() = chain;
    }

    async fn log_in(self, attempt: Attempt) -> Result<Principal, String> {
        let (began, audit) = (Instant::now(), &self.0.audit);
        match self.decide(&attempt).await {
            Ok((who, method)) => {
                // Over HTTP every request logs in.
                if attempt.peer.protocol != http::PROTOCOL {
                    audit.login_accepted(&who, &attempt.peer, method);
                }
                Ok(who)
            }
            Err(Denial { reason, .. }) => {
                audit.login_refused(attempt.user(), &attempt.peer, &reason);
                sleep_until(began + REFUSAL_TIME).await;
                Err(reason)
            }
        }
    }

    async fn decide(&self, attempt: &Attempt) -> Result<(Principal, &'static str), Denial> {
        let too_many = || Denial::blameless("too many failed logins from this address; try again in a few seconds");
        let (throttle, user) = (&self.0.throttle, attempt.user());
        let suspect = throttle.suspect(attempt.peer.address, user);
        throttle.turn(suspect, false, Instant::now()).ok_or_else(too_many)?;

        let chain = self.0.chain.read().clone();
        let judged = chain.judge(attempt).await;
        let is_guess = judged.as_ref().is_err_and(|denial| denial.is_guess);
        let wait = throttle.turn(suspect, is_guess, Instant::now()).ok_or_else(too_many)?;
        if !wait.is_zero() {
            sleep(wait).await;
        }
        judged
    }
}

/// A further engine's authenticator. Only nodes reach it, with clients that the first engine has admitted.
pub(crate) struct Vouched;

impl crossdock_engine::Authenticator for Vouched {
    fn authenticate(&self, _: &Engine, credentials: Credentials, _: &Peer) -> Verdict {
        let name = match credentials {
            Credentials::Password { user, .. } => user,
            Credentials::Anonymous => BROKER.into(),
        };
        let who = Principal { name, roles: Vec::new(), standing: Standing::Broker, expires_at: None };
        Box::pin(std::future::ready(Ok(who)))
    }
}

impl crossdock_engine::Authenticator for Logins {
    fn authenticate(&self, engine: &Engine, credentials: Credentials, peer: &Peer) -> Verdict {
        if peer.is_broker && matches!(credentials, Credentials::Anonymous) {
            let who =
                Principal { name: BROKER.into(), roles: Vec::new(), standing: Standing::Broker, expires_at: None };
            return Box::pin(std::future::ready(Ok(who)));
        }
        Box::pin(self.clone().log_in(Attempt { engine: engine.clone(), credentials, peer: peer.clone() }))
    }
}
