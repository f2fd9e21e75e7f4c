//! A bridge's `source` or `target`: which broker, and how to log in to it.
//!
//! A URL or a password is held only as a [`Secret`], and no mistake quotes one.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossdock_bridge::{CrossdockEndpoint, Endpoint, Remote};
use crossdock_client::ClientBuilder;
use serde::Deserialize;
use toml::Spanned;

use super::ConfigError;
use super::mistake::{Given, Source};
use super::secret::{Password, Secret};
use super::units::ShortName;

/// What an end without a `url` stands for.
pub(crate) struct ThisBroker {
    pub(crate) addresses: Vec<String>,
    pub(crate) client: ClientBuilder,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table such as { destination = \"/queue/orders\" }"
)]
pub(super) struct EndTable {
    destination: Spanned<String>,
    url: Option<Spanned<Secret>>,
    virtual_host: Option<Spanned<ShortName>>,
    user: Option<Spanned<String>>,
    password: Option<Spanned<Secret>>,
    password_file: Option<Spanned<PathBuf>>,
    password_env: Option<Spanned<String>>,
    ca_file: Option<Spanned<PathBuf>>,
    client_certificate: Option<Spanned<PathBuf>>,
    client_key: Option<Spanned<PathBuf>>,
    detects_duplicates: Option<Spanned<bool>>,
}

#[derive(Clone, Debug)]
pub(super) struct End {
    destination: Given<String>,
    url: Option<Given<Secret>>,
    virtual_host: Option<String>,
    user: Option<String>,
    password: Option<Given<Password>>,
    ca_file: Option<PathBuf>,
    client_certificate: Option<(PathBuf, PathBuf)>,
    detects_duplicates: Option<Given<bool>>,
}

impl EndTable {
    pub(super) fn offset(&self) -> usize {
        self.destination.span().start
    }

    pub(super) fn to_end(&self, file: &Source<'_>, folder: &Path) -> Result<End, ConfigError> {
        if let Some((offset, cause)) = self.misfit() {
            return Err(file.mistake(offset, cause.to_owned()));
        }
        let keys = (&self.password, &self.password_file, &self.password_env);
        let password = Password::one_of("password", keys, file, folder)?;
        if let (Some(password), None, None) = (&password, &self.user, &self.url) {
            return Err(password.mistake("there is a password, but no `user`"));
        }
        let path = |key: &Option<Spanned<PathBuf>>| key.as_ref().map(|path| folder.join(path.get_ref()));
        Ok(End {
            destination: file.given(self.offset(), self.destination.get_ref().clone()),
            url: file.optional(&self.url, Secret::clone),
            virtual_host: self.virtual_host.as_ref().map(|name| name.get_ref().0.to_string()),
            user: self.user.clone().map(Spanned::into_inner),
            password,
            ca_file: path(&self.ca_file),
            client_certificate: path(&self.client_certificate).zip(path(&self.client_key)),
            detects_duplicates: file.optional(&self.detects_duplicates, bool::clone),
        })
    }

    /// Finds a key that would do nothing beside the others.
    fn misfit(&self) -> Option<(usize, &'static str)> {
        let certificate = [&self.ca_file, &self.client_certificate].into_iter().flatten().next();
        let (span, cause) = match (self, certificate) {
            _ if self.destination.get_ref().contains("://") => {
                (self.destination.span(), "a destination is written as `/queue/NAME`; the broker goes in `url`")
            }
            (Self { url: Some(_), virtual_host: Some(host), .. }, _) => {
                (host.span(), "`virtual-host` is for this broker; write another's as the path of its `url`")
            }
            (Self { client_certificate: Some(alone), client_key: None, .. }, _) => {
                (alone.span(), "`client-certificate` needs `client-key`")
            }
            (Self { client_key: Some(alone), client_certificate: None, .. }, _) => {
                (alone.span(), "`client-key` needs `client-certificate`")
            }
            (Self { url: None, .. }, Some(path)) => {
                (path.span(), "certificates need a `url`; without one, this broker is reached in process")
            }
            _ => return None,
        };
        Some((span.start, cause))
    }
}

impl End {
    pub(super) fn destination(&self) -> &str {
        &self.destination.value
    }

    pub(super) fn endpoint(&self, broker: Option<&ThisBroker>) -> Result<Arc<dyn Endpoint>, ConfigError> {
        let password = self.read_password()?;
        let endpoint = match (&self.url, broker) {
            (Some(url), _) => self.remote(&url.value.0, password).map_err(|cause| url.mistake(cause))?,
            (None, Some(broker)) => self.local(broker, password),
            (None, None) => {
                return Err(self
                    .destination
                    .mistake("this end needs a `url`, since `crossdock bridge` runs no broker"));
            }
        };
        match &self.detects_duplicates {
            Some(denial) if !denial.value && endpoint.abilities().detects_duplicates => {
                Err(denial.mistake("Crossdock always detects duplicates"))
            }
            _ => Ok(endpoint),
        }
    }

    /// What it reads from outside the configuration file.
    pub(super) fn outside_inputs(&self) -> Result<Vec<Vec<u8>>, ConfigError> {
        let identity = self.client_certificate.iter().flat_map(|(chain, key)| [chain, key]);
        let files = self.ca_file.iter().chain(identity).map(|path| fs::read(path).unwrap_or_default());
        Ok(self.read_password()?.map(String::into_bytes).into_iter().chain(files).collect())
    }

    fn read_password(&self) -> Result<Option<String>, ConfigError> {
        self.password.as_ref().map(Given::read).transpose()
    }

    fn remote(
        &self,
        url: &str,
        password: Option<String>,
    ) -> Result<Arc<dyn Endpoint>, crossdock_bridge::SettingsError> {
        let mut remote = Remote::new(url)?;
        if let Some(user) = &self.user {
            remote = remote.user(user);
        }
        if let Some(password) = password {
            remote = remote.password(password);
        }
        if let Some(path) = &self.ca_file {
            remote = remote.ca_file(path);
        }
        if let Some((chain, key)) = &self.client_certificate {
            remote = remote.client_certificate(chain, key);
        }
        if self.detects_duplicates.as_ref().is_some_and(|claim| claim.value) {
            remote = remote.detects_duplicates();
        }
        remote.into_endpoint()
    }

    fn local(&self, broker: &ThisBroker, password: Option<String>) -> Arc<dyn Endpoint> {
        let (mut client, mut description) = (broker.client.clone(), "this broker".to_owned());
        let mut addresses = broker.addresses.clone();
        if let Some(user) = &self.user {
            client = client.credentials(user, password.unwrap_or_default());
        }
        if let Some(host) = self.virtual_host.as_ref().filter(|host| *host != "/") {
            (client, description) = (client.virtual_host(host), format!("this broker's virtual host {host:?}"));
            addresses.iter_mut().for_each(|address| *address += &format!("/{host}"));
        }
        Arc::new(CrossdockEndpoint::new(description, addresses, move || client.clone()))
    }
}
