//! `[login.jwt]`: whose tokens are taken, and where its keys are.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crossdock_message::Name;
use jsonwebtoken::Algorithm;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::ConfigError;
use super::mistake::{Given, Source};
use super::secret::{Password, Secret};
use super::units::{ShortName, Span};
use super::users::hosts_or_default;
use crate::login::provider_url;

const DEFAULT_LEEWAY: Duration = Duration::from_secs(10);
const DEFAULT_REFETCH_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct JwtTable {
    issuer: Spanned<String>,
    audience: String,
    algorithms: Option<Spanned<Vec<Algorithm>>>,
    key_file: Option<Spanned<PathBuf>>,
    secret: Option<Spanned<Secret>>,
    secret_file: Option<Spanned<PathBuf>>,
    secret_env: Option<Spanned<String>>,
    jwks_url: Option<Spanned<String>>,
    ca_file: Option<Spanned<PathBuf>>,
    refetch_interval: Option<Spanned<Span>>,
    leeway: Option<Span>,
    name_claim: Option<String>,
    roles_claim: Option<String>,
    virtual_hosts: Option<Vec<ShortName>>,
}

#[derive(Clone, Debug)]
pub(crate) struct JwtSettings {
    pub(crate) issuer: String,
    pub(crate) audience: String,
    /// There is at least one.
    pub(crate) algorithms: Vec<Algorithm>,
    pub(crate) keys: KeySource,
    pub(crate) leeway: Duration,
    pub(crate) name_claim: String,
    pub(crate) roles_claim: String,
    pub(crate) virtual_hosts: Vec<Name>,
}

#[derive(Clone, Debug)]
pub(crate) enum KeySource {
    Secret(Given<Password>),
    File(Given<PathBuf>),
    Provider(Box<ProviderSettings>),
}

#[derive(Clone, Debug)]
pub(crate) struct ProviderSettings {
    pub(crate) url: Given<Url>,
    /// `url` is that of an OpenID configuration, which says where the keys are.
    pub(crate) discovers: bool,
    pub(crate) ca_file: Option<Given<PathBuf>>,
    pub(crate) refetch_interval: Duration,
}

impl JwtTable {
    pub(super) fn to_settings(&self, source: &Source<'_>, folder: &Path) -> Result<JwtSettings, ConfigError> {
        let keys = self.key_source(source, folder)?;
        Ok(JwtSettings {
            issuer: self.issuer.get_ref().clone(),
            audience: self.audience.clone(),
            algorithms: self.algorithms(matches!(keys, KeySource::Secret(_)), source)?,
            keys,
            leeway: self.leeway.map_or(DEFAULT_LEEWAY, |span| span.0),
            name_claim: self.name_claim.clone().unwrap_or_else(|| "sub".into()),
            roles_claim: self.roles_claim.clone().unwrap_or_else(|| "roles".into()),
            virtual_hosts: hosts_or_default(self.virtual_hosts.as_deref()),
        })
    }

    /// A public key must never serve as a shared secret, or anyone could sign with it.
    fn algorithms(&self, has_secret: bool, source: &Source<'_>) -> Result<Vec<Algorithm>, ConfigError> {
        let Some(given) = &self.algorithms else {
            return Ok(vec![if has_secret { Algorithm::HS256 } else { Algorithm::RS256 }]);
        };
        let is_shared = |it: &Algorithm| matches!(it, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512);
        match given.get_ref() {
            none if none.is_empty() => Err(source.blame(given, "name at least one algorithm")),
            all if all.iter().all(|it| is_shared(it) == has_secret) => Ok(all.clone()),
            _ => Err(source.blame(given, "HS256, HS384 and HS512 go with a `secret`, and the others with public keys")),
        }
    }

    fn key_source(&self, source: &Source<'_>, folder: &Path) -> Result<KeySource, ConfigError> {
        const ONLY_ONE: &str = "give only one of `secret`, `key-file` and `jwks-url`";
        let secret = Password::one_of("secret", (&self.secret, &self.secret_file, &self.secret_env), source, folder)?;
        let fixed = match (secret, source.optional(&self.key_file, |path| folder.join(path))) {
            (Some(_), Some(file)) => return Err(file.mistake(ONLY_ONE)),
            (Some(secret), None) => KeySource::Secret(secret),
            (None, Some(file)) => KeySource::File(file),
            (None, None) => return self.provider(source, folder).map(Box::new).map(KeySource::Provider),
        };
        match (&self.jwks_url, &self.ca_file, &self.refetch_interval) {
            (Some(url), ..) => Err(source.blame(url, ONLY_ONE)),
            (_, Some(file), _) => Err(source.blame(file, "`ca-file` is only for keys that are fetched")),
            (.., Some(span)) => Err(source.blame(span, "`refetch-interval` is only for keys that are fetched")),
            _ => Ok(fixed),
        }
    }

    fn provider(&self, source: &Source<'_>, folder: &Path) -> Result<ProviderSettings, ConfigError> {
        let discovery = |issuer: &String| format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let given = source.optional(&self.jwks_url, String::clone);
        let given = given.unwrap_or_else(|| source.at(&self.issuer, discovery));
        let url = provider_url(&given.value).map_err(|cause| match self.jwks_url {
            Some(_) => given.mistake(cause),
            None => given.mistake(format!("with no `secret`, `key-file` or `jwks-url`, the issuer is asked; {cause}")),
        })?;
        source.refuse_zero("refetch-interval", &self.refetch_interval)?;
        Ok(ProviderSettings {
            url: given.with(url),
            discovers: self.jwks_url.is_none(),
            ca_file: source.optional(&self.ca_file, |path| folder.join(path)),
            refetch_interval: self.refetch_interval.as_ref().map_or(DEFAULT_REFETCH_INTERVAL, |it| it.get_ref().0),
        })
    }
}
