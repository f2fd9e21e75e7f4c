//! TLS towards the servers that vouch for users.

use std::path::PathBuf;

use crossdock_tcp::tls::provider;
use rustls::{ClientConfig, RootCertStore};

use super::files::read_authorities;
use crate::ConfigError;
use crate::config::Given;

/// Trusts only the authorities in this file, or the system's if there is none.
pub(crate) fn trusting(authorities: Option<&Given<PathBuf>>) -> Result<ClientConfig, ConfigError> {
    let roots = authorities.map(read_authorities).transpose()?.unwrap_or_else(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    });
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    Ok(builder.map_err(ConfigError::unplaced)?.with_root_certificates(roots).with_no_client_auth())
}
