//! The cargo features that a setting may need. One that this build lacks is a mistake at that setting's line.

use toml::Spanned;

use super::ConfigError;
use super::mistake::Source;

#[derive(Clone, Copy)]
pub(crate) struct Feature {
    name: &'static str,
    gives: &'static str,
    is_built: bool,
}

impl Feature {
    pub(crate) const CLUSTER: Self =
        Self { name: "cluster", gives: "a cluster's node", is_built: cfg!(feature = "cluster") };
    pub(crate) const LDAP: Self =
        Self { name: "ldap", gives: "a login through LDAP", is_built: cfg!(feature = "ldap") };
    pub(crate) const SQL: Self = Self { name: "sql", gives: "an SQL store", is_built: cfg!(feature = "sql") };

    pub(super) fn require<T>(self, key: &Spanned<T>, source: &Source<'_>) -> Result<(), ConfigError> {
        if self.is_built { Ok(()) } else { Err(source.blame(key, self.lack())) }
    }

    pub(crate) fn lack(self) -> String {
        let Self { name, gives, .. } = self;
        format!("{gives} needs the cargo feature `{name}`, which this build leaves out; build `crossdock` with it")
    }
}
