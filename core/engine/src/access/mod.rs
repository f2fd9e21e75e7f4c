//! Accounts, and the one check that decides what each may do.
//!
//! A connection keeps its own [`Rights`], so checking takes no shared lock. It makes them afresh when the version here
//! has moved on, which the roster wakes it to see.

mod accounts;
mod model;
mod operations;
mod registry;
mod rights;
mod rules;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossdock_message::Name;
use crossdock_session::{Credentials, Error};
pub(crate) use model::Right;
pub use model::{Account, Duty, Origin, PasswordHash, Permission, Principal, Quotas, Rule, Settings, Standing};
pub(crate) use operations::May;
use registry::Registry;
use rights::Grant;
pub(crate) use rights::Rights;
use serde::{Deserialize, Serialize};

use crate::engine::Core;
use crate::locks::RwLock;
use crate::log::Batch;
use crate::store::{ObjectId, Record};
use crate::{Engine, Peer, Verdict};

/// Stores keep these by their serde names, so a variant may be added but never renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stored {
    Account(Account),
    Permission(Permission),
    /// The built-in `guest` has been replaced or deleted, and does not come back.
    GuestRetired,
}

#[derive(Default)]
pub(crate) struct Access {
    registry: RwLock<Registry>,
    version: AtomicU64,
}

impl Access {
    pub(crate) fn new(settings: Settings, configured_hosts: &[Name]) -> Self {
        let access = Self::default();
        access.registry.write().configure(settings, configured_hosts);
        access
    }

    pub(crate) fn quotas(&self) -> Quotas {
        self.registry.read().quotas
    }

    /// Read it before [`Access::rights`], to know how long they hold.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    /// Fails if `who` does not reach the virtual host.
    pub(crate) fn rights(&self, who: &Principal, host: &Name) -> Result<Rights, Error> {
        self.registry.read().rights(who, host)
    }

    pub(crate) fn restore(&self, id: ObjectId, stored: &Stored) {
        let mut registry = self.registry.write();
        match stored {
            Stored::Account(account) => _ = registry.stored.insert(account.name.clone(), (id, account.clone())),
            Stored::GuestRetired => registry.guest_retired = Some(id),
            Stored::Permission(permission) => {
                let grant = Grant::new(permission.clone()).or_else(|error| {
                    tracing::error!(user = ?permission.user, cause = ?error.cause(), "a stored permission grants nothing");
                    Grant::new(Permission { user: permission.user.clone(), host: permission.host.clone(), ..<_>::default() })
                });
                registry.grants.extend(grant.map(|grant| (grant.permission.key(), (id, Arc::new(grant)))));
            }
        }
    }

    /// For a virtual host that has been deleted: removes its permissions, and ends its connections.
    pub(crate) fn forget_host(&self, core: &Core, host: &str) {
        self.change(core, |registry, records| {
            let doomed = registry.grants.extract_if(.., |(_, its_host), _| its_host == host);
            records.extend(doomed.map(|(_, (id, _))| Record::Remove { id }));
            core.roster.evict_where(&format!("vhost '{host}' has been deleted"), |member| member.host == host);
        });
    }

    /// The records reach the log under the lock, so they are in the order of the changes.
    fn change<T>(&self, core: &Core, change: impl FnOnce(&mut Registry, &mut Vec<Record>) -> T) -> T {
        let (mut registry, mut records) = (self.registry.write(), Vec::new());
        let result = change(&mut registry, &mut records);
        self.version.fetch_add(1, Ordering::SeqCst);
        core.submit(Batch::of(records));
        drop(registry);
        core.roster.wake_all();
        result
    }
}

impl Engine {
    /// Asks the authenticator, for a protocol such as HTTP that logs in without a connection.
    pub fn authenticate(&self, credentials: Credentials, peer: &Peer) -> Verdict {
        self.0.authenticator.authenticate(self, credentials, peer)
    }

    pub fn reaches(&self, who: &Principal, host: &str) -> bool {
        self.0.access.rights(who, &host.into()).is_ok()
    }

    pub fn has_duty(&self, who: &Principal, duty: Duty) -> bool {
        self.0.access.registry.read().has_duty(who, duty)
    }

    /// Call it after [`Engine::reconfigure`].
    pub fn reconfigure_access(&self, settings: Settings) {
        let hosts = self.0.configured_hosts.lock();
        self.0.access.change(&self.0, |registry, _| registry.configure(settings, &hosts));
    }
}
