//! Logins to the broker's own accounts: the file's, the API's and the built-in `guest`.

use std::collections::HashMap;
use std::time::Duration;

use crossdock_engine::GUEST;
use crossdock_engine::access::{Account, Origin, PasswordHash, Principal, Standing};
use crossdock_message::{MAX_NAME_BYTES, Name};
use futures_util::future::BoxFuture;
use subtle::ConstantTimeEq;

use super::memo::{Key, Memo, Pepper};
use super::{Attempt, Denial, Method, Outcome, hashing};
use crate::config::FileUser;
use crate::{ConfigError, http};

const REMEMBERED_FOR: Duration = Duration::from_secs(10 * 60);

pub(super) struct Accounts {
    /// An embedder's authenticator takes the built-in `guest`'s place.
    admits_guest: bool,
    /// By hash and password together, so a changed password finds nothing.
    verified: Memo<()>,
}

impl Accounts {
    pub(super) fn new(admits_guest: bool) -> Self {
        Self { admits_guest, verified: Memo::new(REMEMBERED_FOR) }
    }

    async fn log_in(&self, attempt: &Attempt) -> Outcome {
        let given = attempt.user_and_password();
        let (user, password) = given.map_or((GUEST, GUEST.as_bytes()), |(user, password)| (user.as_str(), password));
        let Some(account) = attempt.engine.account(user) else { return Ok(None) };
        // Its password is known to all, so unless the file asks for it, it serves this machine only.
        let is_stock_guest = user == GUEST && account.origin != Origin::File;
        if given.is_none() && !(is_stock_guest && self.admits_guest && attempt.peer.protocol != http::PROTOCOL) {
            return Ok(None);
        }
        match &account.password {
            Some(hash) if self.verify(hash, password).await => {}
            Some(_) if given.is_some() => return Err(Denial::wrong_password()),
            None if account.origin == Origin::BuiltIn && self.admits_guest => {
                if !bool::from(password.ct_eq(GUEST.as_bytes())) {
                    return Err(Denial::after_decoy().await);
                }
            }
            _ => return Ok(None),
        }
        if is_stock_guest && !attempt.peer.is_local() {
            return Err(Denial::wrong("user 'guest' can only connect via localhost"));
        }
        Ok(Some(as_principal(account)))
    }

    async fn verify(&self, hash: &PasswordHash, password: &[u8]) -> bool {
        let key = self.verified.key(&[hash.text.as_bytes(), password]);
        if self.verified.get(&key).is_some() {
            return true;
        }
        let turn = hashing::Turn::wait().await;
        // When a fleet reconnects, the first hash serves all that waited behind it.
        let is_right = self.verified.get(&key).is_some() || turn.verify(hash, password).await;
        if is_right {
            self.verified.put(key, ());
        }
        is_right
    }
}

impl Method for Accounts {
    fn name(&self) -> &'static str {
        "account"
    }

    fn judge<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome> {
        Box::pin(self.log_in(attempt))
    }
}

pub(super) fn as_principal(account: Account) -> Principal {
    Principal { name: account.name, roles: account.roles, standing: Standing::Account, expires_at: None }
}

/// For a name that someone outside vouches for. Permissions go by name, so it may be that of an account only if the
/// account has no login of its own.
pub(super) fn vouched(attempt: &Attempt, name: &str, roles: &[Name], hosts: &[Name]) -> Result<Principal, Denial> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(Denial::wrong(format!("a user's name has from 1 to {MAX_NAME_BYTES} bytes")));
    }
    match attempt.engine.account(name) {
        Some(account) if account.password.is_none() && name != GUEST => Ok(as_principal(account)),
        Some(_) => Err(Denial::wrong(format!("the user {name:?} must log in with its own password"))),
        None => {
            let standing = Standing::External { virtual_hosts: hosts.to_vec() };
            Ok(Principal { name: name.into(), roles: roles.to_vec(), standing, expires_at: None })
        }
    }
}

/// The hashes of the passwords that the file gives in the clear. One that has not changed keeps its hash through a
/// reload, which is then quick.
#[derive(Clone, Default)]
pub(crate) struct FileHashes {
    pepper: Pepper,
    hashes: HashMap<Key, PasswordHash>,
}

impl FileHashes {
    /// Blocks. Gives the accounts, and what to use the next time.
    pub(crate) fn accounts(&self, users: &[FileUser]) -> Result<(Vec<Account>, Self), ConfigError> {
        let mut next = Self { pepper: self.pepper.clone(), hashes: HashMap::new() };
        let mut accounts = Vec::new();
        for FileUser { account, password } in users {
            let mut account = account.clone();
            if let Some(password) = password {
                let password = password.read_filled()?;
                let key = self.pepper.key(&[account.name.as_bytes(), password.as_bytes()]);
                let hash = self.hashes.get(&key).cloned().unwrap_or_else(|| hashing::argon2(password.as_bytes()));
                next.hashes.insert(key, hash.clone());
                account.password = Some(hash);
            }
            accounts.push(account);
        }
        Ok((accounts, next))
    }
}
