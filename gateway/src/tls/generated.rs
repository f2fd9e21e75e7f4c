//! The secrets that QUIC makes for itself: a self-signed certificate, and the key of its stateless resets.
//!
//! With a data folder both outlive a restart, so that clients go on trusting the broker, and learn at once that their
//! connections are gone. Every file is private to the user, and appears whole or not at all.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use crossdock_tcp::tls::provider;
use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::client::verify_server_name;
use rustls::pki_types::ServerName;
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;

use super::files::{Identity, read_identity, to_pem};
use crate::Error;

const CERTIFICATE_FILE: &str = "quic-certificate.pem";
const KEY_FILE: &str = "quic-key.pem";
const RESET_SECRET_FILE: &str = "quic-reset-secret";
const RESET_SECRET_BYTES: usize = 32;

/// A self-signed certificate for loopback and for `listening_on`.
pub(super) fn identity(folder: Option<&Path>, listening_on: IpAddr) -> Result<Identity, Error> {
    let mut names = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
    if !listening_on.is_unspecified() && !names.contains(&listening_on.to_string()) {
        names.push(listening_on.to_string());
    }
    let Some(folder) = folder else {
        let (identity, _) = sign(&names)?;
        tracing::info!(
            ?names,
            certificate = %format_args!("\n{}", to_pem(&identity)),
            "QUIC has a self-signed certificate for this run; give it to clients to trust, or set `tls.certificate`"
        );
        return Ok(identity);
    };

    let (certificate, key) = (folder.join(CERTIFICATE_FILE), folder.join(KEY_FILE));
    let kept = read_identity(&certificate.clone().into(), &key.clone().into()).map_err(|error| error.to_string());
    let identity = match kept.and_then(|kept| covering(kept, &names)) {
        Ok(kept) => kept,
        Err(cause) => {
            if certificate.exists() {
                tracing::warn!(cause, "replacing QUIC's self-signed certificate; clients must trust the new one");
            }
            let (identity, key_pem) = sign(&names)?;
            save(&key, key_pem.as_bytes())?;
            save(&certificate, to_pem(&identity).as_bytes())?;
            identity
        }
    };
    tracing::info!(
        ?names,
        file = %std::path::absolute(&certificate).unwrap_or(certificate).display(),
        "QUIC has a self-signed certificate; give clients this file to trust, or set `tls.certificate`"
    );
    Ok(identity)
}

pub(super) fn reset_secret(folder: Option<&Path>) -> Result<Vec<u8>, Error> {
    let path = folder.map(|folder| folder.join(RESET_SECRET_FILE));
    if let Some(Ok(kept)) = path.as_ref().map(fs::read)
        && kept.len() == RESET_SECRET_BYTES
    {
        return Ok(kept);
    }
    let mut secret = vec![0; RESET_SECRET_BYTES];
    provider()
        .secure_random
        .fill(&mut secret)
        .map_err(|_| Error::Internal("the system gave no random bytes".into()))?;
    if let Some(path) = path {
        save(&path, &secret)?;
    }
    Ok(secret)
}

fn covering(identity: Identity, names: &[String]) -> Result<Identity, String> {
    let certificate = ParsedCertificate::try_from(&identity.cert[0]).map_err(|error| error.to_string())?;
    let covers =
        |name: &str| ServerName::try_from(name).is_ok_and(|name| verify_server_name(&certificate, &name).is_ok());
    match names.iter().find(|name| !covers(name)) {
        Some(name) => Err(format!("it is not valid for {name}")),
        None => Ok(identity),
    }
}

/// A new identity, and its key as PEM.
fn sign(names: &[String]) -> Result<(Identity, String), Error> {
    sign_with(CertificateParams::new(names).map_err(cannot_sign)?)
}

pub(super) fn sign_with(mut params: CertificateParams) -> Result<(Identity, String), Error> {
    let mut attempt = || -> Result<_, Box<dyn std::error::Error>> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        params.distinguished_name.push(DnType::CommonName, "Crossdock, self-signed");
        let (certificate, key_pem) = (params.self_signed(&key)?, key.serialize_pem());
        Ok((Arc::new(CertifiedKey::from_der(vec![certificate.into()], key.into(), &provider())?), key_pem))
    };
    attempt().map_err(cannot_sign)
}

pub(super) fn cannot_sign(cause: impl std::fmt::Display) -> Error {
    Error::Internal(format!("cannot make a self-signed certificate: {cause}"))
}

fn save(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let partial = path.with_extension("partial");
    let attempt = || {
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    attempt().map_err(|error| Error::Internal(format!("cannot write {}: {error}", path.display())))
}
