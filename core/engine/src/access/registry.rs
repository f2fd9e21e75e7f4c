//! The accounts and permissions that there are, from the file and from the store, and the rights that they come to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind};

use super::rights::{Grant, Limits, Rights};
use super::rules::Rules;
use super::{Account, Duty, Origin, Permission, Principal, Quotas, Settings, Standing};
use crate::engine::DEFAULT_HOST;
use crate::hooks::GUEST;
use crate::store::ObjectId;

#[derive(Default)]
pub(super) struct Registry {
    /// They hide stored ones of the same name.
    of_file: BTreeMap<Name, Account>,
    pub(super) stored: BTreeMap<Name, (ObjectId, Account)>,
    /// By user and virtual host.
    pub(super) grants: BTreeMap<(Name, Name), (ObjectId, Arc<Grant>)>,
    /// The record which says that the API has replaced or deleted the built-in `guest`.
    pub(super) guest_retired: Option<ObjectId>,
    /// Where the built-in `guest` needs no stored permission.
    guest_hosts: Vec<Name>,
    rules: Arc<Rules>,
    pub(super) quotas: Quotas,
}

impl Registry {
    pub(super) fn configure(&mut self, settings: Settings, configured_hosts: &[Name]) {
        if !self.of_file.is_empty() && settings.accounts.is_empty() && self.guest_retired.is_none() {
            tracing::warn!("the file no longer names a user, so the administrator guest is back, for this machine");
        }
        self.of_file = settings.accounts.into_iter().map(|account| (account.name.clone(), account)).collect();
        (self.rules, self.quotas) = (Arc::new(Rules::new(settings.rules)), settings.quotas);
        self.guest_hosts = configured_hosts.iter().filter(|name| *name != DEFAULT_HOST).cloned().collect();
        self.guest_hosts.push(DEFAULT_HOST.into());
    }

    fn has_built_in_guest(&self) -> bool {
        self.of_file.is_empty() && self.guest_retired.is_none()
    }

    pub(super) fn account(&self, name: &str) -> Option<Account> {
        let built_in = || {
            let roles = vec!["administrator".into()];
            Account { name: GUEST.into(), roles, origin: Origin::BuiltIn, ..Account::default() }
        };
        let known = self.of_file.get(name).or_else(|| Some(&self.stored.get(name)?.1));
        known.cloned().or_else(|| (name == GUEST && self.has_built_in_guest()).then(built_in))
    }

    pub(super) fn accounts(&self) -> Vec<Account> {
        let guest = Name::from(GUEST);
        let names: std::collections::BTreeSet<_> =
            self.of_file.keys().chain(self.stored.keys()).chain([&guest]).collect();
        names.into_iter().filter_map(|name| self.account(name)).collect()
    }

    /// Those that the built-in `guest` has without their being stored.
    pub(super) fn implied_permissions(&self) -> Vec<Permission> {
        let is_implied = |host: &&Name| self.has_built_in_guest() && self.grant(GUEST, host).is_none();
        self.guest_hosts.iter().filter(is_implied).map(|host| Permission::full(GUEST.into(), host.clone())).collect()
    }

    fn grant(&self, user: &str, host: &str) -> Option<&Arc<Grant>> {
        self.grants.get(&(user.into(), host.into())).map(|(_, grant)| grant)
    }

    pub(super) fn has_duty(&self, who: &Principal, duty: Duty) -> bool {
        match who.standing {
            Standing::Broker => true,
            Standing::Account => self.account(&who.name).is_some_and(|account| duty.is_among(&account.roles)),
            Standing::External { .. } | Standing::Embedded => duty.is_among(&who.roles),
        }
    }

    pub(super) fn is_unbounded(&self, user: &Name, host: &Name) -> bool {
        let who = Principal { name: user.clone(), roles: Vec::new(), standing: Standing::Account, expires_at: None };
        self.rights(&who, host).is_ok_and(|rights| rights.limits.is_none())
    }

    /// Fails if it does not reach the virtual host.
    pub(super) fn rights(&self, who: &Principal, host: &Name) -> Result<Rights, Error> {
        let refusal = || {
            Error::new(ErrorKind::AccessRefused, format!("access to vhost '{host}' refused for user '{}'", who.name))
        };
        let (roles, reaches, grant, is_unbounded) = match &who.standing {
            Standing::Broker => (Vec::new(), true, None, true),
            Standing::Embedded => (who.roles.clone(), true, None, false),
            // Permissions belong to accounts, and one may have been given this name since.
            Standing::External { virtual_hosts } => (who.roles.clone(), virtual_hosts.contains(host), None, false),
            Standing::Account => {
                let (account, grant) = (self.account(&who.name).ok_or_else(refusal)?, self.grant(&who.name, host));
                let is_implied =
                    account.origin == Origin::BuiltIn && grant.is_none() && self.guest_hosts.contains(host);
                (account.roles, is_implied || account.virtual_hosts.contains(host), grant.cloned(), is_implied)
            }
        };
        if !reaches && grant.is_none() {
            return Err(refusal());
        }
        // Whoever a directory or a provider knows is not thereby trusted with everything.
        let has_no_bounds_set =
            grant.is_none() && self.rules.is_empty() && !matches!(who.standing, Standing::External { .. });
        let is_unbounded =
            is_unbounded || has_no_bounds_set || grant.as_ref().is_some_and(|it| it.permission.is_full());
        Ok(Rights {
            user: who.name.clone(),
            host: host.clone(),
            is_administrator: self.has_duty(who, Duty::Administer),
            limits: (!is_unbounded).then(|| Limits { roles, rules: Arc::clone(&self.rules), grant }),
        })
    }
}
