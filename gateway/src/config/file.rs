//! The shape of the configuration file. An unknown key is a mistake, so that no setting is silently ignored.

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use crossdock_engine::QueueRule;
use crossdock_engine::access::Rule;
use serde::Deserialize;
use toml::Spanned;

use super::bridges::{self, BridgeSettings, BridgeTable};
use super::cluster::{ClusterSettings, ClusterTable};
use super::logins::{LoginSettings, LoginTable};
use super::mistake::{Given, Source};
use super::origins::Origins;
use super::queue_settings::{self, QueueSettings};
use super::store::{StoreSettings, StoreTable};
use super::tls::{TlsSettings, TlsTable};
use super::units::{ShortName, Size, Span};
use super::users::{self, FileUser, RuleTable, UserTable};
use super::{ConfigError, ListenAddress, Listener};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct File {
    listeners: BTreeMap<Listener, Spanned<ListenAddress>>,
    tls: TlsTable,
    store: StoreTable,
    cluster: Option<ClusterTable>,
    pub(super) limits: Limits,
    pub(super) stomp: Stomp,
    pub(super) virtual_hosts: Vec<VirtualHost>,
    queue_settings: Vec<QueueSettings>,
    bridges: Vec<BridgeTable>,
    users: Vec<UserTable>,
    security: Vec<RuleTable>,
    login: LoginTable,
    pub(super) web: Web,
    audit: Audit,
    /// What `store` comes to.
    #[serde(skip)]
    pub(super) store_settings: StoreSettings,
    /// What `cluster` comes to.
    #[serde(skip)]
    pub(super) cluster_settings: Option<ClusterSettings>,
    /// What `users` come to.
    #[serde(skip)]
    pub(super) file_users: Vec<FileUser>,
    /// What `security` comes to.
    #[serde(skip)]
    pub(super) rules: Vec<Rule>,
    /// What `login` comes to.
    #[serde(skip)]
    pub(super) login_settings: LoginSettings,
    /// What `audit` comes to.
    #[serde(skip)]
    pub(super) audit_file: Option<Given<PathBuf>>,
    /// What `queue_settings` come to.
    #[serde(skip)]
    pub(super) queue_rules: Vec<QueueRule>,
    /// What `listeners` come to.
    #[serde(skip)]
    pub(super) addresses: BTreeMap<Listener, Given<ListenAddress>>,
    /// What `tls` comes to.
    #[serde(skip)]
    pub(super) tls_settings: TlsSettings,
    /// What `bridges` come to.
    #[serde(skip)]
    pub(super) bridge_settings: Vec<BridgeSettings>,
    /// The names of the tables that were given, apart from `bridges`.
    #[serde(skip)]
    pub(super) broker_tables: Vec<String>,
    /// The first line, to blame for what is missing.
    #[serde(skip)]
    pub(super) start: Given<()>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct Limits {
    pub(super) memory: Option<Size>,
    pub(super) max_message_size: Option<Size>,
    pub(super) login_timeout: Option<Spanned<Span>>,
    pub(super) max_connections: Option<NonZeroUsize>,
    pub(super) max_connections_per_user: Option<NonZeroUsize>,
    pub(super) max_channels: Option<NonZeroUsize>,
    pub(super) max_queues: Option<NonZeroUsize>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct Web {
    pub(super) allowed_origins: Origins,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Audit {
    file: Option<Spanned<PathBuf>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct Stomp {
    pub(super) nack: Nack,
}

/// What a NACK without `requeue` does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Nack {
    #[default]
    Requeue,
    DeadLetter,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct VirtualHost {
    pub(super) name: ShortName,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        let source = Source::new(path, fs::read(path))?;
        let mut file: Self = toml::from_str(source.text()).map_err(|error| source.explain(&error))?;
        source.refuse_zero("login-timeout", &file.limits.login_timeout)?;
        // Relative to the file, so that it means the same wherever the broker is started.
        let folder = path.with_file_name("");
        file.store_settings = file.store.to_settings(&source, &folder)?;
        file.cluster_settings = file.cluster.as_ref().map(|it| it.to_settings(&source, &folder)).transpose()?;
        file.tls_settings = file.tls.to_settings(&source, &folder);
        let given = |address: &Spanned<ListenAddress>| source.given(address.span().start, *address.get_ref());
        file.addresses = file.listeners.iter().map(|(listener, address)| (*listener, given(address))).collect();
        file.queue_rules = queue_settings::to_rules(&file.queue_settings, &source)?;
        file.file_users = users::to_users(&file.users, file.login.is_used(), &source, &folder)?;
        file.rules = users::to_rules(&file.security, &source)?;
        file.login_settings = file.login.to_settings(&source, &folder)?;
        file.audit_file = source.optional(&file.audit.file, |path| folder.join(path));
        let tables: toml::Table = toml::from_str(source.text()).map_err(|error| source.explain(&error))?;
        let written = tables.get("bridges").and_then(toml::Value::as_array).map_or(&[][..], Vec::as_slice);
        file.bridge_settings = bridges::to_settings(std::mem::take(&mut file.bridges), written, &source, &folder)?;
        file.broker_tables = tables.into_iter().map(|(name, _)| name).filter(|name| name != "bridges").collect();
        file.start = source.given(0, ());
        Ok(file)
    }
}
