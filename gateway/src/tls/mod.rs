//! The certificates that the listeners present, and their renewal while the broker runs.
//!
//! A handshake uses one whole, checked set of files: a reload replaces all of them or nothing. Connections that are
//! already open keep theirs.

mod files;
mod for_browsers;
mod generated;
mod outgoing;

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::task::spawn_blocking;

use crate::config::{StoreKind, TlsSettings};
use crate::{Config, ConfigError, Error, Listener};
pub(crate) use files::check;
pub(crate) use for_browsers::BrowserCertificate;
use for_browsers::SelfSigned;
pub(crate) use outgoing::{between_nodes, trusting};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// What a handshake needs.
pub(crate) struct Credentials {
    pub(crate) tcp: Arc<rustls::ServerConfig>,
    pub(crate) quic: Arc<quinn::ServerConfig>,
    pub(crate) certificate_pem: String,
}

pub(crate) struct Tls {
    settings: TlsSettings,
    /// Stands in for a certificate that the settings lack.
    self_signed: Option<Arc<SelfSigned>>,
    pub(crate) quic_reset_secret: Vec<u8>,
    current: RwLock<Arc<Credentials>>,
    /// Of the files as they were last tried, so that a bad one is reported once. Held throughout a reload.
    fingerprint: Mutex<u64>,
    hasher: RandomState,
}

impl Tls {
    /// `None` if no listener needs it. It may write to the data folder, so the store must have claimed that first.
    pub(crate) fn open(config: &Config) -> Result<Option<Arc<Self>>, Error> {
        let (settings, addresses) = (config.tls().clone(), config.addresses());
        let quic = addresses.iter().find(|(listener, _)| *listener == Listener::Quic);
        if quic.is_none() && !addresses.iter().any(|(listener, _)| listener.is_tls_over_tcp()) {
            if settings.files().next().is_some() {
                tracing::warn!("the TLS settings have no effect, because no listener that uses them is on");
            }
            return Ok(None);
        }
        let folder: Option<&Path> = match config.store().kind {
            StoreKind::Memory => None,
            _ => Some(config.store().data_dir()),
        };
        let self_signed = quic.filter(|_| settings.certificate.is_none());
        let self_signed = match self_signed {
            Some((_, address)) => Some(Arc::new(SelfSigned {
                lasting: generated::identity(folder, address.ip())?,
                for_browsers: Arc::new(BrowserCertificate::new()?),
            })),
            None => None,
        };
        let hasher = RandomState::new();
        Ok(Some(Arc::new(Self {
            fingerprint: Mutex::new(fingerprint(&hasher, &settings)),
            current: RwLock::new(Arc::new(files::load(&settings, self_signed.as_ref())?)),
            quic_reset_secret: generated::reset_secret(folder.filter(|_| quic.is_some()))?,
            settings,
            self_signed,
            hasher,
        })))
    }

    pub(crate) fn current(&self) -> Arc<Credentials> {
        Arc::clone(&self.current.read())
    }

    /// `None` if a certificate is configured, or QUIC is off.
    pub(crate) fn browser_certificate(&self) -> Option<Arc<BrowserCertificate>> {
        self.self_signed.as_ref().map(|self_signed| Arc::clone(&self_signed.for_browsers))
    }

    /// Compares contents rather than times, because tools renew certificates by swapping links and folders.
    pub(crate) async fn watch_files(self: Arc<Self>) {
        while self.settings.files().next().is_some() {
            tokio::time::sleep(POLL_INTERVAL).await;
            let tls = Arc::clone(&self);
            // A failure has been logged.
            let _ = spawn_blocking(move || tls.reload(|changed| changed)).await;
        }
    }

    fn reload(&self, wanted: impl FnOnce(bool) -> bool) -> Result<(), ConfigError> {
        let mut tried = self.fingerprint.lock();
        // Taken first, so that a change during the load is seen by the next poll.
        let found = fingerprint(&self.hasher, &self.settings);
        if !wanted(std::mem::replace(&mut *tried, found) != found) {
            return Ok(());
        }
        let loaded = files::load(&self.settings, self.self_signed.as_ref());
        let loaded = loaded.inspect_err(|cause| tracing::warn!(%cause, "keeping the old TLS certificates"))?;
        *self.current.write() = Arc::new(loaded);
        tracing::info!("reloaded the TLS certificates");
        Ok(())
    }
}

fn fingerprint(hasher: &RandomState, settings: &TlsSettings) -> u64 {
    hasher.hash_one(settings.files().map(|path| fs::read(path).ok()).collect::<Vec<_>>())
}

/// Makes a running broker read its TLS files now, instead of within the few seconds that it takes to notice a change.
#[derive(Clone)]
pub(crate) struct CertificateReloader(pub(crate) Option<Arc<Tls>>);

impl CertificateReloader {
    /// Reads the certificate, the key and the client CA, blocking while it does. On an error the old ones stay in use.
    pub(crate) fn reload(&self) -> Result<(), ConfigError> {
        match self.0.as_ref().filter(|tls| tls.settings.files().next().is_some()) {
            Some(tls) => return tls.reload(|_| true),
            None => tracing::info!("there are no TLS files to reload"),
        }
        Ok(())
    }
}
