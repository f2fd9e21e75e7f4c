//! TLS towards the servers that vouch for users, and towards other nodes.

use std::path::PathBuf;
use std::sync::Arc;

use crossdock_tcp::tls::{provider, system_roots};
use rustls::ClientConfig;
use rustls::sign::SingleCertAndKey;

use super::files::{configured_identity, read_authorities};
use crate::ConfigError;
use crate::config::{Given, TlsSettings};

/// Trusts only the authorities in this file, or the system's if there is none.
pub(crate) fn trusting(authorities: Option<&Given<PathBuf>>) -> Result<ClientConfig, ConfigError> {
    let roots = authorities.map(read_authorities).transpose()?.unwrap_or_else(system_roots);
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    Ok(builder.map_err(ConfigError::unplaced)?.with_root_certificates(roots).with_no_client_auth())
}

/// Shows this node's own certificate, should the other ask for one.
pub(crate) fn between_nodes(
    authorities: Option<&Given<PathBuf>>,
    own: &TlsSettings,
) -> Result<ClientConfig, ConfigError> {
    let mut config = trusting(authorities)?;
    if let Some(identity) = configured_identity(own)?.filter(|_| own.client_ca.is_some()) {
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(config)
}
