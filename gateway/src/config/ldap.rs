//! `[login.ldap]`: where the directory is, how to find a user in it, and which groups give which roles.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crossdock_message::Name;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::mistake::{Given, Source};
use super::secret::{Password, Secret};
use super::units::{ShortName, Span};
use super::users::{hosts_or_default, names};
use super::{ConfigError, Feature};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_CACHE_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct LdapTable {
    url: Spanned<String>,
    start_tls: Option<Spanned<bool>>,
    ca_file: Option<Spanned<PathBuf>>,
    bind_dn: Option<Spanned<String>>,
    bind_password: Option<Spanned<Secret>>,
    bind_password_file: Option<Spanned<PathBuf>>,
    bind_password_env: Option<Spanned<String>>,
    user_base: String,
    user_filter: Option<Spanned<String>>,
    name_attribute: Option<String>,
    group_base: Option<String>,
    group_filter: Option<Spanned<String>>,
    #[serde(default)]
    roles: BTreeMap<String, Vec<ShortName>>,
    virtual_hosts: Option<Vec<ShortName>>,
    timeout: Option<Spanned<Span>>,
    cache_time: Option<Span>,
}

#[derive(Clone, Debug)]
pub(crate) struct LdapSettings {
    pub(crate) url: Url,
    pub(crate) start_tls: bool,
    pub(crate) ca_file: Option<Given<PathBuf>>,
    /// Who searches. Without one, the search is anonymous.
    pub(crate) searcher: Option<(String, Given<Password>)>,
    pub(crate) user_base: String,
    pub(crate) user_filter: String,
    pub(crate) name_attribute: String,
    /// Without one, the user's `memberOf` names the groups.
    pub(crate) group_base: Option<String>,
    pub(crate) group_filter: String,
    /// By a group's distinguished name.
    pub(crate) roles: Vec<(String, Vec<Name>)>,
    pub(crate) virtual_hosts: Vec<Name>,
    pub(crate) timeout: Duration,
    pub(crate) cache_time: Duration,
}

impl LdapTable {
    pub(super) fn to_settings(&self, source: &Source<'_>, folder: &Path) -> Result<LdapSettings, ConfigError> {
        Feature::LDAP.require(&self.url, source)?;
        let (url, start_tls) = self.server(source)?;
        if let (Some(alone), None) = (&self.group_filter, &self.group_base) {
            return Err(source.blame(alone, "`group-filter` needs `group-base`"));
        }
        source.refuse_zero("timeout", &self.timeout)?;
        let name_attribute = self.name_attribute.clone().unwrap_or_else(|| "uid".into());
        Ok(LdapSettings {
            url,
            start_tls,
            ca_file: source.optional(&self.ca_file, |path| folder.join(path)),
            searcher: self.searcher(source, folder)?,
            user_base: self.user_base.clone(),
            user_filter: filter(&self.user_filter, &["{user}"], source)?
                .unwrap_or_else(|| format!("({name_attribute}={{user}})")),
            name_attribute,
            group_base: self.group_base.clone(),
            group_filter: filter(&self.group_filter, &["{dn}", "{user}"], source)?
                .unwrap_or_else(|| "(member={dn})".into()),
            roles: self.roles.iter().map(|(group, roles)| (group.clone(), names(roles))).collect(),
            virtual_hosts: hosts_or_default(self.virtual_hosts.as_deref()),
            timeout: self.timeout.as_ref().map_or(DEFAULT_TIMEOUT, |span| span.get_ref().0),
            cache_time: self.cache_time.map_or(DEFAULT_CACHE_TIME, |span| span.0),
        })
    }

    /// Passwords cross in the clear only if the file says so.
    fn server(&self, source: &Source<'_>) -> Result<(Url, bool), ConfigError> {
        let is_server = |url: &Url| {
            let is_bare = url.username().is_empty() && url.password().is_none() && url.path().len() <= 1;
            matches!(url.scheme(), "ldap" | "ldaps") && url.has_host() && is_bare
        };
        let url = Url::parse(self.url.get_ref()).ok().filter(is_server);
        let url = url.ok_or_else(|| source.blame(&self.url, "write `ldap://HOST[:PORT]` or `ldaps://HOST[:PORT]`"))?;
        let is_plain = url.scheme() == "ldap";
        let start_tls = self.start_tls.as_ref().map_or(is_plain, |given| *given.get_ref());
        match (&self.start_tls, &self.ca_file) {
            (Some(given), _) if !is_plain => Err(source.blame(given, "`start-tls` is for `ldap://`, not `ldaps://`")),
            (_, Some(file)) if is_plain && !start_tls => Err(source.blame(file, "`ca-file` needs TLS, which is off")),
            _ => Ok((url, start_tls)),
        }
    }

    fn searcher(&self, source: &Source<'_>, folder: &Path) -> Result<Option<(String, Given<Password>)>, ConfigError> {
        let keys = (&self.bind_password, &self.bind_password_file, &self.bind_password_env);
        match (&self.bind_dn, Password::one_of("bind-password", keys, source, folder)?) {
            (Some(name), Some(password)) => Ok(Some((name.get_ref().clone(), password))),
            (Some(alone), None) => Err(source.blame(alone, "`bind-dn` needs `bind-password`")),
            (None, Some(alone)) => Err(alone.mistake("there is a password, but no `bind-dn`")),
            (None, None) => Ok(None),
        }
    }
}

/// A filter that names nobody would find the same entries for everybody.
fn filter(
    given: &Option<Spanned<String>>,
    blanks: &[&str],
    source: &Source<'_>,
) -> Result<Option<String>, ConfigError> {
    let Some(given) = given else { return Ok(None) };
    let text = given.get_ref();
    if !blanks.iter().any(|blank| text.contains(blank)) {
        return Err(source.blame(given, format!("this filter must contain {}", blanks.join(" or "))));
    }
    #[cfg(feature = "ldap")]
    if ldap3::parse_filter(text).is_err() {
        return Err(source.blame(given, "this is not an LDAP filter; write one such as \"(uid={user})\""));
    }
    Ok(Some(text.clone()))
}
