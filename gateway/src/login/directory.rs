//! Logs in through LDAP: finds the user's entry and groups, then binds as that entry with the password.
//!
//! What a client types reaches the directory only escaped, and the name that it gets is the directory's spelling.

use std::error::Error;
use std::sync::Arc;

use crossdock_message::{MAX_NAME_BYTES, Name};
use futures_util::future::BoxFuture;
use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, Scope, SearchEntry, SearchOptions, SearchResult, ldap_escape};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::accounts::vouched;
use super::memo::{Key, Memo};
use super::{Attempt, Denial, Method, Outcome};
use crate::ConfigError;
use crate::config::LdapSettings;

const MAX_CONNECTIONS: usize = 16;
const MEMBER_OF: &str = "memberOf";
/// Asks for no attribute (RFC 4511, section 4.5.1.8).
const NO_ATTRIBUTES: &str = "1.1";
const SIZE_LIMIT_EXCEEDED: u32 = 4;
const INVALID_CREDENTIALS: u32 = 49;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Directory {
    settings: LdapSettings,
    tls: Arc<rustls::ClientConfig>,
    searcher: Option<(String, String)>,
    connections: Semaphore,
    verified: Memo<Member>,
}

#[derive(Clone)]
struct Member {
    name: String,
    roles: Vec<Name>,
}

enum Finding {
    Nobody,
    WrongPassword,
    Verified(Member),
}

impl Directory {
    pub(super) fn new(settings: &LdapSettings) -> Result<Self, ConfigError> {
        let searcher = settings.searcher.as_ref();
        Ok(Self {
            settings: settings.clone(),
            tls: Arc::new(crate::tls::trusting(settings.ca_file.as_ref())?),
            searcher: searcher.map(|(dn, password)| password.read_filled().map(|it| (dn.clone(), it))).transpose()?,
            connections: Semaphore::new(MAX_CONNECTIONS),
            verified: Memo::new(settings.cache_time),
        })
    }

    async fn log_in(&self, attempt: &Attempt) -> Outcome {
        let Some((user, password)) = attempt.user_and_password() else { return Ok(None) };
        // A bind with no password is anonymous, and succeeds (RFC 4513, section 5.1.2).
        let Some(password) = str::from_utf8(password).ok().filter(|text| !text.is_empty()) else { return Ok(None) };
        if !(1..=MAX_NAME_BYTES).contains(&user.len()) {
            return Ok(None);
        }
        let key = self.verified.key(&[user.as_bytes(), password.as_bytes()]);
        let finding = match self.verified.get(&key) {
            Some(member) => Ok(Finding::Verified(member)),
            None => timeout(self.settings.timeout, self.ask(user, password, key))
                .await
                .unwrap_or_else(|_| Err("it did not answer in time".into())),
        };
        match finding {
            Ok(Finding::Nobody) => Ok(None),
            Ok(Finding::WrongPassword) => Err(Denial::after_decoy().await),
            Ok(Finding::Verified(Member { name, roles })) => {
                vouched(attempt, &name, &roles, &self.settings.virtual_hosts).map(Some)
            }
            Err(error) => {
                tracing::warn!(url = %self.settings.url, cause = error.to_string(), "cannot ask the directory");
                Err(Denial::blameless("the directory cannot be asked; try again later"))
            }
        }
    }

    async fn ask(&self, user: &str, password: &str, key: Key) -> Fallible<Finding> {
        let _turn = self.connections.acquire().await?;
        if let Some(member) = self.verified.get(&key) {
            return Ok(Finding::Verified(member));
        }
        let settings = LdapConnSettings::new().set_starttls(self.settings.start_tls).set_config(Arc::clone(&self.tls));
        let (connection, mut ldap) = LdapConnAsync::from_url_with_settings(settings, &self.settings.url).await?;
        // Driven here and not in a task, so that a timeout closes it. It ends when the conversation drops its handle.
        let conversation = async move {
            let finding = self.converse(&mut ldap, user, password).await;
            let _ = ldap.unbind().await;
            finding
        };
        let (finding, _) = tokio::join!(conversation, connection.drive());
        if let Ok(Finding::Verified(member)) = &finding {
            self.verified.put(key, member.clone());
        }
        finding
    }

    async fn converse(&self, ldap: &mut Ldap, user: &str, password: &str) -> Fallible<Finding> {
        let LdapSettings { user_base, user_filter, name_attribute, .. } = &self.settings;
        if let Some((dn, password)) = &self.searcher {
            ldap.simple_bind(dn, password)
                .await?
                .success()
                .map_err(|error| format!("`bind-dn` is refused: {error}"))?;
        }
        let filter = user_filter.replace("{user}", &ldap_escape(user));
        let search = ldap.with_search_options(SearchOptions::new().sizelimit(2));
        let SearchResult(mut found, result) =
            search.search(user_base, Scope::Subtree, &filter, [name_attribute.as_str(), MEMBER_OF]).await?;
        if found.len() > 1 || result.rc == SIZE_LIMIT_EXCEEDED {
            tracing::warn!(user, "`user-filter` finds more than one entry, so none is taken");
            return Ok(Finding::Nobody);
        }
        result.success().map_err(|error| format!("the search under `user-base` failed: {error}"))?;
        let Some(entry) = found.pop().map(SearchEntry::construct) else { return Ok(Finding::Nobody) };
        let name = values(&entry, name_attribute).min().ok_or("the user's entry has no `name-attribute`")?.clone();
        let roles = self.roles(ldap, &entry, &name).await?;

        let bound = ldap.simple_bind(&entry.dn, password).await?;
        if bound.rc == INVALID_CREDENTIALS {
            return Ok(Finding::WrongPassword);
        }
        bound.success()?;
        Ok(Finding::Verified(Member { name, roles }))
    }

    async fn roles(&self, ldap: &mut Ldap, entry: &SearchEntry, name: &str) -> Fallible<Vec<Name>> {
        let groups: Vec<String> = match &self.settings.group_base {
            Some(base) => {
                // In one pass, so that neither value is searched for the other's blank.
                let parts = self.settings.group_filter.split("{dn}");
                let parts: Vec<_> = parts.map(|part| part.replace("{user}", &ldap_escape(name))).collect();
                let filter = parts.join(&ldap_escape(entry.dn.as_str()));
                let found = ldap.search(base, Scope::Subtree, &filter, [NO_ATTRIBUTES]).await?.success();
                let (found, _) = found.map_err(|error| format!("the search under `group-base` failed: {error}"))?;
                found.into_iter().map(|group| plain(&SearchEntry::construct(group).dn)).collect()
            }
            None => values(entry, MEMBER_OF).map(|group| plain(group)).collect(),
        };
        let granted = self.settings.roles.iter().filter(|(group, _)| groups.contains(&plain(group)));
        let mut roles: Vec<_> = granted.flat_map(|(_, roles)| roles.clone()).collect();
        roles.sort();
        roles.dedup();
        Ok(roles)
    }
}

impl Method for Directory {
    fn name(&self) -> &'static str {
        "ldap"
    }

    fn judge<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome> {
        Box::pin(self.log_in(attempt))
    }
}

fn values<'a>(entry: &'a SearchEntry, attribute: &'a str) -> impl Iterator<Item = &'a String> {
    entry.attrs.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(attribute)).flat_map(|(_, values)| values)
}

/// A distinguished name without what people vary: case, and spaces after commas.
fn plain(dn: &str) -> String {
    dn.split(',').map(str::trim_start).collect::<Vec<_>>().join(",").to_lowercase()
}
