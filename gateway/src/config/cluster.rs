//! The `[cluster]` table.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::mistake::{Given, Source};
use super::secret::{Password, Secret};
use super::{Config, ConfigError, Feature, ListenAddress, Listener, StoreKind};
use crate::cluster::MAX_ENGINES;

const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct ClusterTable {
    node: Spanned<String>,
    members: BTreeMap<String, Spanned<String>>,
    secret: Option<Spanned<Secret>>,
    secret_file: Option<Spanned<PathBuf>>,
    secret_env: Option<Spanned<String>>,
    #[serde(default)]
    tls: bool,
    ca_file: Option<Spanned<PathBuf>>,
    engines: Option<Spanned<i64>>,
}

#[derive(Clone, Debug)]
pub(crate) struct ClusterSettings {
    pub(crate) node: Given<String>,
    /// `HOST:PORT` by name.
    pub(crate) members: BTreeMap<String, String>,
    pub(crate) secret: Given<Password>,
    pub(crate) is_tls: bool,
    pub(crate) ca: Option<Given<PathBuf>>,
    pub(crate) engines: Option<usize>,
}

impl ClusterTable {
    pub(super) fn to_settings(&self, source: &Source<'_>, folder: &Path) -> Result<ClusterSettings, ConfigError> {
        Feature::CLUSTER.require(&self.node, source)?;
        let (node, mut members) =
            (source.at(&self.node, |name| name.trim().to_owned()), BTreeMap::<String, String>::new());
        for (name, given) in &self.members {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
            if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_plain) {
                let rule = format!("1 to {MAX_NAME_BYTES} letters, digits, dots, hyphens or underscores");
                return Err(source.blame(given, format!("{name:?} cannot name a node; use {rule}")));
            }
            let address = member_address(given.get_ref()).ok_or_else(|| {
                source
                    .blame(given, format!("{:?} is no address that a node can dial; write HOST:PORT", given.get_ref()))
            })?;
            if let Some((other, _)) = members.iter().find(|(_, taken)| **taken == address) {
                return Err(source.blame(given, format!("the members {other:?} and {name:?} have the same address")));
            }
            members.insert(name.clone(), address);
        }
        if !members.contains_key(&node.value) {
            return Err(node.mistake(format!("the node {:?} is not among `cluster.members`", node.value)));
        }
        let secret = Password::one_of("secret", (&self.secret, &self.secret_file, &self.secret_env), source, folder)?;
        let secret = secret.ok_or_else(|| node.mistake("a cluster needs `secret`, `secret-file` or `secret-env`"))?;
        if let (Some(key), false) = (&self.ca_file, self.tls) {
            return Err(source.blame(key, "`cluster.ca-file` needs `cluster.tls = true`"));
        }
        let engines = self.engines.as_ref().map(|given| {
            let count = usize::try_from(*given.get_ref()).ok().filter(|count| (1..=MAX_ENGINES).contains(count));
            count.ok_or_else(|| source.blame(given, format!("`cluster.engines` must be from 1 to {MAX_ENGINES}")))
        });
        Ok(ClusterSettings {
            engines: engines.transpose()?,
            node,
            members,
            secret,
            is_tls: self.tls,
            ca: source.optional(&self.ca_file, |it| folder.join(it)),
        })
    }
}

/// In one spelling, since the nodes compare their lists.
fn member_address(text: &str) -> Option<String> {
    if let Ok(address) = text.trim().parse::<SocketAddr>() {
        return (address.port() != 0 && !address.ip().is_unspecified()).then(|| address.to_string());
    }
    let (host, port) = text.trim().rsplit_once(':')?;
    let port = port.parse::<u16>().ok().filter(|port| *port != 0)?;
    let Ok(url::Host::Domain(host)) = url::Host::parse(host) else { return None };
    Some(format!("{host}:{port}"))
}

impl ClusterSettings {
    /// The one that the other nodes dial.
    fn listener(&self) -> Listener {
        if self.is_tls { Listener::NativeTls } else { Listener::Native }
    }

    /// A node listens where the others look for it. Nodes on 127.0.0.2 and so on keep their other ports apart too.
    pub(super) fn default_address(&self, listener: Listener) -> ListenAddress {
        let own = &self.members[&self.node.value];
        let own = own.parse().unwrap_or_else(|_| {
            let (host, port) = own.rsplit_once(':').unwrap_or_default();
            let ip = if host == "localhost" { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
            SocketAddr::new(IpAddr::V4(ip), port.parse().unwrap_or_default())
        });
        match listener.default_address().socket() {
            _ if listener == self.listener() => own.into(),
            Some(usual) if listener == Listener::Native && usual.port() == own.port() => ListenAddress::OFF,
            Some(usual) if own.ip().is_loopback() && own.is_ipv4() => SocketAddr::new(own.ip(), usual.port()).into(),
            _ => listener.default_address(),
        }
    }

    pub(super) fn check(&self, config: &Config) -> Result<(), ConfigError> {
        let listener = self.listener();
        let mistake = match config.store() {
            store if !matches!(store.kind, StoreKind::Journal) => {
                "a cluster's node needs `store.kind = \"journal\"`".into()
            }
            store if store.is_shared => "a cluster's nodes share nothing; leave out `store.shared`".into(),
            _ if config.address(listener) == ListenAddress::OFF => {
                format!("the other nodes need the listener `{listener}`")
            }
            _ if self.is_tls && config.tls().certificate.is_none() => {
                "`cluster.tls` needs `tls.certificate` and `tls.key`".into()
            }
            _ => return crate::cluster::check(config),
        };
        Err(self.node.mistake(mistake))
    }
}
