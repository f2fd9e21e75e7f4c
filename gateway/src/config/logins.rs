//! `[login.certificates]`, `[login.jwt]` and `[login.ldap]`: who else may vouch for a user.

use std::path::Path;

use crossdock_message::Name;
use serde::Deserialize;
use toml::Spanned;

use super::ConfigError;
use super::jwt::{JwtSettings, JwtTable};
use super::ldap::{LdapSettings, LdapTable};
use super::mistake::{Given, Source};
use super::units::ShortName;
use super::users::{hosts_or_default, names};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct LoginTable {
    certificates: Option<CertificatesTable>,
    jwt: Option<JwtTable>,
    ldap: Option<LdapTable>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LoginSettings {
    pub(crate) certificates: Option<CertificateSettings>,
    pub(crate) jwt: Option<JwtSettings>,
    pub(crate) ldap: Option<LdapSettings>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
struct CertificatesTable {
    name_from: Spanned<NameFrom>,
    roles: Option<Vec<ShortName>>,
    virtual_hosts: Option<Spanned<Vec<ShortName>>>,
}

/// Which part of a client's certificate is the user's name.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum NameFrom {
    CommonName,
    Dns,
    Email,
    Uri,
}

#[derive(Clone, Debug)]
pub(crate) struct CertificateSettings {
    pub(crate) name_from: Given<NameFrom>,
    /// For a name that has no account. With none, such a name is refused.
    pub(crate) roles: Option<Vec<Name>>,
    pub(crate) virtual_hosts: Vec<Name>,
}

impl LoginTable {
    pub(super) fn to_settings(&self, source: &Source<'_>, folder: &Path) -> Result<LoginSettings, ConfigError> {
        Ok(LoginSettings {
            certificates: self.certificates.as_ref().map(|table| table.to_settings(source)).transpose()?,
            jwt: self.jwt.as_ref().map(|table| table.to_settings(source, folder)).transpose()?,
            ldap: self.ldap.as_ref().map(|table| table.to_settings(source, folder)).transpose()?,
        })
    }

    pub(super) fn is_used(&self) -> bool {
        self.certificates.is_some() || self.jwt.is_some() || self.ldap.is_some()
    }
}

impl CertificatesTable {
    fn to_settings(&self, source: &Source<'_>) -> Result<CertificateSettings, ConfigError> {
        if let (Some(alone), None) = (&self.virtual_hosts, &self.roles) {
            return Err(source.blame(alone, "`virtual-hosts` needs `roles`, since an account has its own"));
        }
        Ok(CertificateSettings {
            name_from: source.at(&self.name_from, |part| *part),
            roles: self.roles.as_deref().map(names),
            virtual_hosts: hosts_or_default(self.virtual_hosts.as_ref().map(|hosts| hosts.get_ref().as_slice())),
        })
    }
}
