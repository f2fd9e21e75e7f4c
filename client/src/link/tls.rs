//! The client's TLS settings. The broker's certificate is always verified.

use std::path::PathBuf;

use crossdock_tcp::tls::{provider, read_certificates, read_private_key, system_roots};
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
        let mut roots = if self.named.is_empty() || self.also_system { system_roots() } else { RootCertStore::empty() };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_s_roots_count_beside_a_named_one_only_on_request() {
        let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert.pem();
        let named = vec![Pem::Text(own.into())];
        let count = |named: &[Pem], also_system| Trust { named: named.into(), also_system }.roots().unwrap().len();
        let system = system_roots().len();

        assert_eq!([count(&[], false), count(&named, false), count(&named, true)], [system, 1, system + 1]);
    }
}
