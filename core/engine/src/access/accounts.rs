//! Changing accounts and permissions. A change is durable once [`Engine::synced`] has followed it.

use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind};

use super::registry::Registry;
use super::rights::Grant;
use super::{Account, Origin, Permission, Stored};
use crate::Engine;
use crate::engine::Core;
use crate::errors::check_name_length;
use crate::store::{Definition, ObjectId, Record};

const MAX_ROLES: usize = 256;

impl Engine {
    /// By name.
    pub fn accounts(&self) -> Vec<Account> {
        self.0.access.registry.read().accounts()
    }

    pub fn account(&self, name: &str) -> Option<Account> {
        self.0.access.registry.read().account(name)
    }

    /// Tells whether it is new. Taking its password away ends its connections; changing it does not.
    ///
    /// Fails as `Conflict` for an account of the file's.
    pub fn put_account(&self, account: Account) -> Result<bool, Error> {
        check_name_length("user name", &account.name)?;
        account.roles.iter().try_for_each(|role| check_name_length("role", role))?;
        if account.name.is_empty() || account.roles.len() > MAX_ROLES {
            let cause = format!("a user needs a name, and has at most {MAX_ROLES} roles");
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        let (core, name, is_locked) = (&*self.0, account.name.clone(), account.password.is_none());
        core.access.change(core, |registry, records| {
            let old = registry.changeable_account(&name)?;
            match &old {
                Some(Account { origin: Origin::BuiltIn, .. }) => {
                    for permission in registry.implied_permissions() {
                        registry.store_grant(core, Grant::new(permission)?, records);
                    }
                    registry.retire_guest(core, records);
                }
                Some(_) => {}
                // A user whom the file no longer names may have left some behind.
                None => registry.remove_grants_of(&name, records),
            }
            let id = registry.stored.get(&name).map_or_else(|| core.new_object_id(), |(id, _)| *id);
            records.push(define(id, Stored::Account(account.clone())));
            registry.stored.insert(name.clone(), (id, account));
            if is_locked && old.as_ref().is_some_and(|old| old.password.is_some() || old.origin == Origin::BuiltIn) {
                core.roster.evict_account(&name, &format!("user '{name}' no longer has a password"));
            }
            Ok(old.is_none())
        })
    }

    /// With its permissions and its connections. Fails as `NotFound`, or as `Conflict` for an account of the file's.
    pub fn delete_account(&self, name: &str) -> Result<(), Error> {
        let core = &*self.0;
        core.access.change(core, |registry, records| {
            registry.changeable_account(name)?.ok_or_else(|| unknown_user(name))?;
            if name == crate::hooks::GUEST {
                registry.retire_guest(core, records);
            }
            records.extend(registry.stored.remove(name).map(|(id, _)| Record::Remove { id }));
            registry.remove_grants_of(name, records);
            // Under the lock, so that the connections learn this cause before they find their rights gone.
            core.roster.evict_account(name, &format!("user '{name}' has been deleted"));
            Ok(())
        })
    }

    /// By user, then by virtual host. The built-in `guest`'s are among them.
    pub fn permissions(&self) -> Vec<Permission> {
        let registry = self.0.access.registry.read();
        let stored = registry.grants.values().map(|(_, grant)| &grant.permission);
        let mut all = registry.implied_permissions();
        all.extend(stored.filter(|permission| registry.account(&permission.user).is_some()).cloned());
        all.sort_by_cached_key(Permission::key);
        all
    }

    /// Tells whether it is new. Fails for an unknown user or virtual host, or as `InvalidArgument`.
    pub fn put_permission(&self, permission: Permission) -> Result<bool, Error> {
        let (core, key) = (&*self.0, permission.key());
        let grant = Grant::new(permission)?;
        core.access.change(core, |registry, records| {
            registry.account(&key.0).ok_or_else(|| unknown_user(&key.0))?;
            core.host(&key.1)?;
            let is_new = !registry.grants.contains_key(&key) && !registry.is_implied(&key);
            registry.store_grant(core, grant, records);
            Ok(is_new)
        })
    }

    /// A user who then no longer reaches the virtual host loses its connections there. One who would then be free to do
    /// everything gets an empty permission instead.
    pub fn delete_permission(&self, user: &str, host: &str) -> Result<(), Error> {
        let key = (Name::from(user), Name::from(host));
        self.0.access.change(&self.0, |registry, records| match registry.grants.remove(&key) {
            Some((id, _)) => {
                records.push(Record::Remove { id });
                if registry.is_unbounded(&key.0, &key.1) {
                    let nothing = Permission { user: key.0, host: key.1, ..Permission::default() };
                    registry.store_grant(&self.0, Grant::new(nothing)?, records);
                }
                Ok(())
            }
            None if registry.is_implied(&key) => {
                let cause = format!("the built-in guest always reaches vhost '{host}'; give it a password first");
                Err(Error::new(ErrorKind::Conflict, cause))
            }
            None => Err(Error::new(ErrorKind::NotFound, format!("user '{user}' has no permission in vhost '{host}'"))),
        })
    }
}

impl Registry {
    fn changeable_account(&self, name: &str) -> Result<Option<Account>, Error> {
        match self.account(name) {
            Some(Account { origin: Origin::File, .. }) => {
                let cause = format!("user '{name}' is in the configuration file; change it there");
                Err(Error::new(ErrorKind::Conflict, cause))
            }
            other => Ok(other),
        }
    }

    fn is_implied(&self, key: &(Name, Name)) -> bool {
        self.implied_permissions().iter().any(|permission| permission.key() == *key)
    }

    fn retire_guest(&mut self, core: &Core, records: &mut Vec<Record>) {
        let id = *self.guest_retired.get_or_insert_with(|| core.new_object_id());
        records.push(define(id, Stored::GuestRetired));
    }

    fn store_grant(&mut self, core: &Core, grant: Grant, records: &mut Vec<Record>) {
        let key = grant.permission.key();
        let id = self.grants.get(&key).map_or_else(|| core.new_object_id(), |(id, _)| *id);
        records.push(define(id, Stored::Permission(grant.permission.clone())));
        self.grants.insert(key, (id, Arc::new(grant)));
    }

    fn remove_grants_of(&mut self, name: &str, records: &mut Vec<Record>) {
        let doomed = self.grants.extract_if(.., |(user, _), _| user == name);
        records.extend(doomed.map(|(_, (id, _))| Record::Remove { id }));
    }
}

fn define(id: ObjectId, stored: Stored) -> Record {
    Record::Define { id, definition: Arc::new(Definition::Access(stored)) }
}

fn unknown_user(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("no user '{name}'"))
}
