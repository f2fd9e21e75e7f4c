//! What both ends of a TLS connection need: the cryptography, the roots to trust, and PEM files.
//!
//! The provider is always passed by hand and never installed, because the process may belong to another application.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use rustls::RootCertStore;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// The authorities that the operating system trusts. It blocks.
pub fn system_roots() -> RootCertStore {
    let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
    found.errors.iter().for_each(|error| tracing::debug!(%error, "could not read some of the system's roots"));
    roots.add_parsable_certificates(found.certs);
    roots
}

/// Every certificate in a PEM file, in order. There is at least one.
pub fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let found = found.and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) });
    found.map_err(|error| malformed(path, "certificate", &error))
}

/// The first private key in a PEM file.
pub fn read_private_key(path: &Path) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read(path)?).map_err(|error| malformed(path, "unencrypted private key", &error))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    fs::read(path).map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display())))
}

fn malformed(path: &Path, wanted: &str, error: &pem::Error) -> io::Error {
    let cause = match error {
        pem::Error::NoItemsFound => format!("{} holds no {wanted} in PEM form", path.display()),
        // The parser's own words would quote the file, which may hold a key.
        _ => format!("{} is damaged or cut short: it is not valid PEM", path.display()),
    };
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
