//! The self-signed certificate of WebTransport, which a page trusts by its hash.
//!
//! Browsers take such a certificate only if it is valid for at most 14 days, while other clients keep theirs in a file
//! for years. So this is a second one. A page asks for its hash before each connection, so it need never be stored.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rcgen::CertificateParams;
use rustls::server::{ClientHello, ResolvesServerCert};
use sha2::{Digest, Sha256};

use super::files::Identity;
use super::generated::{cannot_sign, sign_with};
use crate::Error;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How far a browser's clock may be from ours.
const CLOCK_MARGIN: Duration = DAY;
const TIME_IN_USE: Duration = DAY.saturating_mul(10);

#[derive(Debug)]
pub(crate) struct BrowserCertificate(Mutex<Issued>);

#[derive(Debug)]
struct Issued {
    identity: Identity,
    at: SystemTime,
}

impl BrowserCertificate {
    pub(super) fn new() -> Result<Self, Error> {
        issue(SystemTime::now()).map(Mutex::new).map(Self)
    }

    /// SHA-256, in hexadecimal.
    pub(crate) fn hash(&self) -> String {
        hash_of(&self.current(SystemTime::now()))
    }

    fn current(&self, now: SystemTime) -> Identity {
        let mut issued = self.0.lock();
        // The clock may also have been set back.
        if !(issued.at - CLOCK_MARGIN / 2..issued.at + TIME_IN_USE).contains(&now) {
            match issue(now) {
                Ok(renewed) => *issued = renewed,
                Err(cause) => tracing::warn!(%cause, "keeping WebTransport's old certificate"),
            }
        }
        Arc::clone(&issued.identity)
    }
}

fn issue(now: SystemTime) -> Result<Issued, Error> {
    // A browser that is given the hash checks no name, but Chromium refuses a certificate that has none.
    let mut params = CertificateParams::new(["localhost".into()]).map_err(cannot_sign)?;
    (params.not_before, params.not_after) = ((now - CLOCK_MARGIN).into(), (now + TIME_IN_USE + CLOCK_MARGIN).into());
    let (identity, _) = sign_with(params)?;
    tracing::info!(sha256 = hash_of(&identity), "WebTransport has a self-signed certificate; pages trust its hash");
    Ok(Issued { identity, at: now })
}

fn hash_of(identity: &Identity) -> String {
    hex::encode(Sha256::digest(&identity.cert[0]))
}

/// QUIC's certificates, when none is configured.
#[derive(Debug)]
pub(super) struct SelfSigned {
    pub(super) lasting: Identity,
    pub(super) for_browsers: Arc<BrowserCertificate>,
}

impl ResolvesServerCert for SelfSigned {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Identity> {
        let is_browser = hello.alpn().is_some_and(crossdock_quic::chooses_web_transport);
        Some(if is_browser { self.for_browsers.current(SystemTime::now()) } else { Arc::clone(&self.lasting) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_browser_would_take_the_certificate_on_any_day_and_it_seldom_changes() {
        let (certificate, start) = (BrowserCertificate::new().unwrap(), SystemTime::now());
        let mut hashes = Vec::new();
        for day in (0..25).chain([3]) {
            let now = start + DAY * day;
            let identity = certificate.current(now);
            let (_, parsed) = x509_parser::parse_x509_certificate(&identity.cert[0]).unwrap();
            let [from, until] = [parsed.validity.not_before, parsed.validity.not_after]
                .map(|time| SystemTime::from(time.to_datetime()));
            assert!(from < now && now < until && until <= from + DAY * 14, "on day {day}");
            hashes.push(hash_of(&identity));
        }
        hashes.dedup();
        assert_eq!(hashes.len(), 4, "the first, two renewals, and one for the clock that was set back");
    }
}
