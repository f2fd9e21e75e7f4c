//! `[[users]]` and `[[security]]`: who there is, and what each role may do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crossdock_engine::access::{Account, Origin, Rule};
use crossdock_message::Name;
use serde::Deserialize;
use toml::Spanned;

use super::ConfigError;
use super::mistake::{Given, Source};
use super::secret::{Password, Secret};
use super::units::{Pattern, ShortName};
use crate::login::read_hash;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct UserTable {
    name: Spanned<ShortName>,
    password: Option<Spanned<Secret>>,
    password_file: Option<Spanned<PathBuf>>,
    password_env: Option<Spanned<String>>,
    password_hash: Option<Spanned<Secret>>,
    #[serde(default)]
    roles: Vec<ShortName>,
    virtual_hosts: Option<Vec<ShortName>>,
}

#[derive(Clone, Debug)]
pub(crate) struct FileUser {
    pub(crate) account: Account,
    /// Yet to be read and hashed.
    pub(crate) password: Option<Given<Password>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct RuleTable {
    r#match: Spanned<Pattern>,
    #[serde(default)]
    create: Vec<ShortName>,
    #[serde(default)]
    read: Vec<ShortName>,
    #[serde(default)]
    write: Vec<ShortName>,
}

pub(super) fn names(given: &[ShortName]) -> Vec<Name> {
    given.iter().map(|name| name.0.clone()).collect()
}

pub(super) fn hosts_or_default(given: Option<&[ShortName]>) -> Vec<Name> {
    given.map_or_else(|| vec!["/".into()], names)
}

/// `has_other_logins` is whether anything but a password could log a user in.
pub(super) fn to_users(
    tables: &[UserTable],
    has_other_logins: bool,
    source: &Source<'_>,
    folder: &Path,
) -> Result<Vec<FileUser>, ConfigError> {
    let mut seen = BTreeSet::new();
    let settle = |table: &UserTable| {
        let name = source.at(&table.name, |name| name.0.clone());
        if !seen.insert(name.value.clone()) {
            return Err(name.mistake(format!("another user is named {:?}", name.value)));
        }
        let keys = (&table.password, &table.password_file, &table.password_env);
        let password = Password::one_of("password", keys, source, folder)?;
        let hash = match (source.optional(&table.password_hash, Secret::clone), &password) {
            (Some(hash), Some(_)) => return Err(hash.mistake("give a password or its `password-hash`, not both")),
            (Some(hash), None) => Some(read_hash(None, &hash.value.0).map_err(|cause| hash.mistake(cause))?),
            (None, None) if !has_other_logins => {
                return Err(name.mistake("this user could not log in; give a `password` or a `password-hash`"));
            }
            (None, _) => None,
        };
        let account = Account {
            name: name.value,
            password: hash,
            roles: names(&table.roles),
            virtual_hosts: hosts_or_default(table.virtual_hosts.as_deref()),
            origin: Origin::File,
        };
        Ok(FileUser { account, password })
    };
    tables.iter().map(settle).collect()
}

pub(super) fn to_rules(tables: &[RuleTable], source: &Source<'_>) -> Result<Vec<Rule>, ConfigError> {
    let mut seen = BTreeSet::new();
    let settle = |RuleTable { r#match, create, read, write }: &RuleTable| {
        let pattern = source.at(r#match, |pattern| pattern.0.clone());
        if !seen.insert(pattern.value.clone()) {
            return Err(pattern.mistake(format!("another rule matches {:?}; make one of the two", pattern.value)));
        }
        Ok(Rule { pattern: pattern.value, create: names(create), read: names(read), write: names(write) })
    };
    tables.iter().map(settle).collect()
}
