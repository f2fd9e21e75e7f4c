//! The client's TLS settings. The broker's certificate is always verified.

use std::path::PathBuf;

use crossdock_tcp::tls::{provider, read_certificates, read_private_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(crate) enum Pem {
    File(PathBuf),
    Text(Vec<u8>),
}

impl Pem {
    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        match self {
            Self::File(path) => read_certificates(path).map_err(fault),
            Self::Text(text) => match CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>() {
                Ok(certificates) if !certificates.is_empty() => Ok(certificates),
                _ => Err(fault("the PEM text holds no valid certificate")),
            },
        }
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>> {
        match self {
            Self::File(path) => read_private_key(path).map_err(fault),
            Self::Text(text) => {
                PrivateKeyDer::from_pem_slice(text).map_err(|_| fault("the PEM text holds no valid private key"))
            }
        }
    }
}

/// Whose signature on a certificate counts. If it names nobody, that of the system's roots does.
#[derive(Clone, Default)]
pub(crate) struct Trust {
    pub(crate) named: Vec<Pem>,
    pub(crate) also_system: bool,
}

impl Trust {
    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        if self.named.is_empty() || self.also_system {
            let system = rustls_native_certs::load_native_certs();
            system.errors.iter().for_each(|error| tracing::debug!(%error, "could not read some of the system's roots"));
            roots.add_parsable_certificates(system.certs);
        }
        for pem in &self.named {
            pem.certificates()?.into_iter().try_for_each(|certificate| roots.add(certificate)).map_err(fault)?;
        }
        Ok(roots)
    }
}

/// Reads files, so it blocks. `identity` is a chain of certificates and its key.
pub(crate) fn tls_config(trust: &Trust, identity: Option<&(Pem, Pem)>) -> Result<ClientConfig> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().map_err(fault)?;
    let builder = builder.with_root_certificates(trust.roots()?);
    match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain.certificates()?, key.key()?).map_err(fault),
        None => Ok(builder.with_no_client_auth()),
    }
}

fn fault(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Tls, format_args!("cannot set up TLS: {cause}"))
}
