//! A broker's settings, and their defaults.

mod bridge_end;
mod bridges;
mod changes;
mod cluster;
mod features;
mod file;
mod jwt;
mod ldap;
mod listeners;
mod logins;
mod mistake;
mod origins;
mod queue_settings;
mod secret;
mod store;
mod tls;
mod units;
mod users;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

pub(crate) use bridge_end::ThisBroker;
pub(crate) use cluster::ClusterSettings;
use crossdock_bridge::Bridge;
use crossdock_engine::Options;
use crossdock_engine::access::{self, Account, Quotas};
use crossdock_session::Limits;
pub(crate) use features::Feature;
use file::{File, Nack};
pub(crate) use jwt::{JwtSettings, KeySource, ProviderSettings};
pub(crate) use ldap::LdapSettings;
pub use listeners::{ListenAddress, Listener};
use logins::LoginSettings;
pub(crate) use logins::{CertificateSettings, NameFrom};
pub use mistake::ConfigError;
pub(crate) use mistake::Given;
pub(crate) use origins::{Origins, is_loopback};
pub(crate) use secret::Password;
pub(crate) use store::{StoreKind, StoreSettings};
pub use tls::ClientCertificates;
pub(crate) use tls::TlsSettings;
pub(crate) use users::FileUser;

use crate::cluster::MAX_ENGINES;
use crate::machine;

/// More would gain little, since what does not fit is paged, and the system caches what was written lately.
const DEFAULT_MEMORY: u64 = 256 << 20;

/// A broker's settings. The default serves every protocol on loopback, with a journal in `./crossdock-data`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    file: File,
}

impl Config {
    /// Reads a TOML file. What it leaves out keeps its default.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        File::read(path.as_ref()).map(|file| Self { file })
    }

    /// No port and no disk.
    pub(crate) fn self_contained() -> Self {
        let mut config =
            Listener::ALL.into_iter().fold(Self::default(), |it, one| it.with_listener(one, ListenAddress::OFF));
        config.file.store_settings.kind = StoreKind::Memory;
        config
    }

    pub(crate) fn with_durable_store(mut self) -> Self {
        if let StoreKind::Memory = self.file.store_settings.kind {
            self.file.store_settings.kind = StoreKind::Journal;
        }
        self
    }

    /// Sets the folder of the journal, or of an SQL store's temporary files. A store in memory has none, and stays in
    /// memory: [`BrokerBuilder::data_dir`](crate::BrokerBuilder::data_dir) also chooses the journal.
    #[must_use]
    pub fn with_data_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.file.store_settings.data_dir = Some(folder.into());
        self
    }

    /// Moves a listener, or turns it off.
    #[must_use]
    pub fn with_listener(mut self, listener: Listener, address: ListenAddress) -> Self {
        self.file.addresses.insert(listener, address.into());
        self
    }

    /// Sets what the TLS and QUIC listeners present: PEM files of a certificate chain, leaf first, and of its key.
    ///
    /// The broker reads them again when they change.
    #[must_use]
    pub fn with_tls_certificate(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.file.tls_settings.certificate = Some(certificate.into().into());
        self.file.tls_settings.key = Some(key.into().into());
        self
    }

    /// Asks TLS and QUIC clients for a certificate from one of the authorities in this PEM file.
    #[must_use]
    pub fn with_tls_client_ca(mut self, authorities: impl Into<PathBuf>) -> Self {
        self.file.tls_settings.client_ca = Some(authorities.into().into());
        self
    }

    /// Says whether clients must have such a certificate. By default they must.
    #[must_use]
    pub fn with_tls_client_certificates(mut self, policy: ClientCertificates) -> Self {
        self.file.tls_settings.client_certificates = Some(policy.into());
        self
    }

    /// Looks for settings that do not fit together, and reads the certificates, keys and passwords that they name.
    /// Starting a broker does this too.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.tls().check_pairs()?;
        for (listener, address) in &self.file.addresses {
            if listener.is_tls_over_tcp() && address.value != ListenAddress::OFF && self.tls().certificate.is_none() {
                return Err(address.mistake(format!("the listener `{listener}` needs `tls.certificate` and `tls.key`")));
            }
        }
        self.store().database().map(|database| database.check()).transpose()?;
        crate::tls::check(self.tls())?;
        self.cluster().map(|cluster| cluster.check(self)).transpose()?;
        if let (Some(login), None) = (&self.logins().certificates, &self.tls().client_ca) {
            return Err(login.name_from.mistake("`login.certificates` needs `tls.client-ca`, to verify them with"));
        }
        crate::login::check(self)?;
        self.audit_file().map(crate::audit::check).transpose()?;
        self.bridges(Some(&ThisBroker { addresses: Vec::new(), client: Default::default() })).map(drop)
    }

    /// The bridges, to be run with no broker as `crossdock bridge` does. An end without a `url` is a mistake here, and
    /// so is having no bridge. Settings that only a broker uses are logged as a warning.
    pub fn standalone_bridges(&self) -> Result<Vec<Bridge>, ConfigError> {
        if self.file.bridge_settings.is_empty() {
            return Err(self.file.start.mistake("there is no bridge to run; add a `[[bridges]]` table"));
        }
        let (bridges, unused) = (self.bridges(None)?, &self.file.broker_tables);
        if !unused.is_empty() {
            tracing::warn!("there is no broker, so these settings are not used: {}", unused.join(", "));
        }
        Ok(bridges)
    }

    pub(crate) fn bridges(&self, broker: Option<&ThisBroker>) -> Result<Vec<Bridge>, ConfigError> {
        self.file.bridge_settings.iter().map(|bridge| bridge.build(broker)).collect()
    }

    /// One for each bridge, in order.
    pub(crate) fn bridge_fingerprints(&self) -> Result<Vec<u64>, ConfigError> {
        self.file.bridge_settings.iter().map(|bridge| bridge.fingerprint()).collect()
    }

    pub(crate) fn users(&self) -> &[FileUser] {
        &self.file.file_users
    }

    pub(crate) fn logins(&self) -> &LoginSettings {
        &self.file.login_settings
    }

    pub(crate) fn origins(&self) -> &Origins {
        &self.file.web.allowed_origins
    }

    pub(crate) fn audit_file(&self) -> Option<&Given<PathBuf>> {
        self.file.audit_file.as_ref()
    }

    pub(crate) fn cluster(&self) -> Option<&ClusterSettings> {
        self.file.cluster_settings.as_ref()
    }

    /// The least number of engines. A cluster that has had more keeps them.
    pub(crate) fn engines(&self) -> usize {
        let Some(cluster) = self.cluster() else { return 1 };
        cluster.engines.unwrap_or(if self.has_clustered_queues() { cluster.members.len().min(MAX_ENGINES) } else { 1 })
    }

    fn has_clustered_queues(&self) -> bool {
        self.file.queue_rules.iter().any(crossdock_engine::QueueRule::clusters)
    }

    pub(crate) fn tls(&self) -> &TlsSettings {
        &self.file.tls_settings
    }

    pub(crate) fn store(&self) -> &StoreSettings {
        &self.file.store_settings
    }

    pub(crate) fn addresses(&self) -> Vec<(Listener, SocketAddr)> {
        Listener::ALL.into_iter().filter_map(|listener| Some((listener, self.address(listener).socket()?))).collect()
    }

    fn address(&self, listener: Listener) -> ListenAddress {
        let default = self.cluster().map_or(listener.default_address(), |cluster| cluster.default_address(listener));
        self.file.addresses.get(&listener).map_or(default, |it| it.value)
    }

    pub(crate) fn limits(&self) -> Limits {
        let (given, defaults) = (&self.file.limits, Limits::default());
        Limits {
            max_message_size: given.max_message_size.map_or(defaults.max_message_size, |size| size.bytes()),
            login_timeout: given.login_timeout.as_ref().map_or(defaults.login_timeout, |span| span.get_ref().0),
            ..defaults
        }
    }

    pub(crate) fn stomp(&self) -> crossdock_stomp::Settings {
        crossdock_stomp::Settings { nack_dead_letters: self.file.stomp.nack == Nack::DeadLetter }
    }

    /// `accounts` are those of [`Config::users`], with their passwords hashed.
    pub(crate) fn engine_options(&self, accounts: Vec<Account>) -> Options {
        let limits = &self.file.limits;
        let quotas = Quotas {
            connections: limits.max_connections.map(NonZeroUsize::get),
            connections_per_user: limits.max_connections_per_user.map(NonZeroUsize::get),
            channels_per_connection: limits.max_channels.map(NonZeroUsize::get),
            queues: limits.max_queues.map(NonZeroUsize::get),
        };
        Options {
            virtual_hosts: self.file.virtual_hosts.iter().map(|host| host.name.0.clone()).collect(),
            limits: self.limits(),
            queue_rules: self.file.queue_rules.clone(),
            access: access::Settings { accounts, rules: self.file.rules.clone(), quotas },
            memory_limit: limits.memory.map_or_else(|| self.default_memory(), |size| size.bytes()),
            ..Options::default()
        }
    }

    fn default_memory(&self) -> usize {
        let most = if matches!(self.store().kind, StoreKind::Memory) { u64::MAX } else { DEFAULT_MEMORY };
        usize::try_from(most.min(machine::memory() / 5 * 2)).unwrap_or(usize::MAX)
    }
}
