//! Turns the files that the settings name into TLS configurations, blaming each failure on the setting at fault.

use std::path::PathBuf;
use std::sync::Arc;

use crossdock_tcp::tls::{provider, read_certificates, read_private_key};
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::server::ParsedCertificate;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};

use super::{Credentials, SelfSigned};
use crate::config::{Given, TlsSettings};
use crate::{ClientCertificates, ConfigError};

/// A chain of certificates, and the key that fits the first.
pub(super) type Identity = Arc<CertifiedKey>;

pub(crate) fn check(settings: &TlsSettings) -> Result<(), ConfigError> {
    configured_identity(settings)?;
    client_verifier(settings).map(drop)
}

pub(super) fn load(settings: &TlsSettings, fallback: Option<&Arc<SelfSigned>>) -> Result<Credentials, ConfigError> {
    let identity = configured_identity(settings)?.or_else(|| fallback.map(|fallback| Arc::clone(&fallback.lasting)));
    let identity = identity.ok_or_else(|| ConfigError::unplaced("TLS needs `tls.certificate` and `tls.key`"))?;
    let certificate_pem = to_pem(&identity);
    // Each configuration has its own cache of sessions, so none resumes past a change of the client CA.
    let tcp = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(ConfigError::unplaced)?
        .with_client_cert_verifier(client_verifier(settings)?)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    let mut quic = tcp.clone();
    if let Some(fallback) = fallback {
        quic.cert_resolver = Arc::<SelfSigned>::clone(fallback);
    }
    let quic = crossdock_quic::server_config(quic).map_err(ConfigError::unplaced)?;
    Ok(Credentials { tcp: Arc::new(tcp), quic: Arc::new(quic), certificate_pem })
}

pub(super) fn to_pem(identity: &Identity) -> String {
    let chain: Vec<_> = identity.cert.iter().map(|der| Pem::new("CERTIFICATE", der.to_vec())).collect();
    pem::encode_many_config(&chain, EncodeConfig::new().set_line_ending(LineEnding::LF))
}

pub(super) fn configured_identity(settings: &TlsSettings) -> Result<Option<Identity>, ConfigError> {
    let files = settings.certificate.as_ref().zip(settings.key.as_ref());
    files.map(|(certificate, key)| read_identity(certificate, key)).transpose()
}

pub(super) fn read_identity(certificate: &Given<PathBuf>, key: &Given<PathBuf>) -> Result<Identity, ConfigError> {
    let chain = read_certificates(&certificate.value).map_err(|error| certificate.mistake(error))?;
    ParsedCertificate::try_from(&chain[0]).map_err(|error| unusable(certificate, error))?;
    let der = read_private_key(&key.value).map_err(|error| key.mistake(error))?;
    CertifiedKey::from_der(chain, der, &provider()).map(Arc::new).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => key.mistake(format!(
            "the key in {} does not fit the first certificate in {}",
            key.value.display(),
            certificate.value.display()
        )),
        error => unusable(key, error),
    })
}

fn client_verifier(settings: &TlsSettings) -> Result<Arc<dyn ClientCertVerifier>, ConfigError> {
    let Some(authorities) = &settings.client_ca else { return Ok(WebPkiClientVerifier::no_client_auth()) };
    let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(read_authorities(authorities)?), provider());
    let verifier = match settings.client_certificates.as_ref().map(|given| given.value) {
        Some(ClientCertificates::Optional) => verifier.allow_unauthenticated(),
        Some(ClientCertificates::Required) | None => verifier,
    };
    verifier.build().map_err(|error| unusable(authorities, error))
}

pub(super) fn read_authorities(file: &Given<PathBuf>) -> Result<RootCertStore, ConfigError> {
    let mut roots = RootCertStore::empty();
    for authority in read_certificates(&file.value).map_err(|error| file.mistake(error))? {
        roots.add(authority).map_err(|error| unusable(file, error))?;
    }
    Ok(roots)
}

fn unusable(file: &Given<PathBuf>, cause: impl std::fmt::Display) -> ConfigError {
    file.mistake(format!("cannot use {}: {cause}", file.value.display()))
}
