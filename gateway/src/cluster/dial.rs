//! Opens streams to other nodes, with TLS or without.

use std::io;
use std::sync::Arc;

use crossdock_cluster::{Directory, Io};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::tls::between_nodes;
use crate::{Config, ConfigError};

pub(crate) fn check(config: &Config) -> Result<(), ConfigError> {
    directory(config).map(drop)
}

/// Reads the secret and the certificates, so it blocks.
pub(super) fn directory(config: &Config) -> Result<Arc<Directory>, ConfigError> {
    let cluster = config.cluster().ok_or_else(|| ConfigError::unplaced("the settings have no `[cluster]` table"))?;
    let secret = Some(cluster.secret.read()?).filter(|secret| !secret.trim().is_empty());
    let secret = secret.ok_or_else(|| cluster.secret.mistake("the cluster's secret is empty"))?;
    let tls = cluster.is_tls.then(|| between_nodes(cluster.ca.as_ref(), config.tls())).transpose()?;
    let tls = tls.map(|tls| TlsConnector::from(Arc::new(tls)));
    let dialer = Box::new(move |address: &str| Box::pin(dial(address.to_owned(), tls.clone())) as _);
    Ok(Directory::new(&cluster.node.value, cluster.members.clone(), &secret, dialer))
}

async fn dial(address: String, tls: Option<TlsConnector>) -> io::Result<Box<dyn Io>> {
    let stream = TcpStream::connect(&address).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let host = address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(Box::new(tls.connect(name, stream).await?))
}
