//! The `[tls]` table. Each setting remembers its line, because the files that it names are judged later.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::ConfigError;
use super::mistake::{Given, Source};
use super::units::deserialize_text;

/// Whether a TLS client must show a certificate. One that is shown is always verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientCertificates {
    /// A client without one may go on to log in.
    Optional,
    /// A client without one fails the handshake.
    Required,
}

impl FromStr for ClientCertificates {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match text {
            "optional" => Ok(Self::Optional),
            "required" => Ok(Self::Required),
            _ => Err(ConfigError::unplaced(format!("{text:?} is neither \"optional\" nor \"required\""))),
        }
    }
}

impl<'de> Deserialize<'de> for ClientCertificates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "\"optional\" or \"required\"")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct TlsTable {
    certificate: Option<Spanned<PathBuf>>,
    key: Option<Spanned<PathBuf>>,
    client_ca: Option<Spanned<PathBuf>>,
    client_certificates: Option<Spanned<ClientCertificates>>,
}

impl TlsTable {
    pub(super) fn to_settings(&self, source: &Source<'_>, folder: &Path) -> TlsSettings {
        let path = |path: &Spanned<PathBuf>| source.given(path.span().start, folder.join(path.get_ref()));
        let client_certificates = self.client_certificates.as_ref();
        TlsSettings {
            certificate: self.certificate.as_ref().map(path),
            key: self.key.as_ref().map(path),
            client_ca: self.client_ca.as_ref().map(path),
            client_certificates: client_certificates.map(|it| source.given(it.span().start, *it.get_ref())),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TlsSettings {
    pub(crate) certificate: Option<Given<PathBuf>>,
    pub(crate) key: Option<Given<PathBuf>>,
    pub(crate) client_ca: Option<Given<PathBuf>>,
    pub(crate) client_certificates: Option<Given<ClientCertificates>>,
}

impl TlsSettings {
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.certificate, &self.key, &self.client_ca].into_iter().flatten().map(|path| path.value.as_path())
    }

    /// Finds a setting that would do nothing without another.
    pub(super) fn check_pairs(&self) -> Result<(), ConfigError> {
        match self {
            Self { certificate: Some(alone), key: None, .. } => Err(alone.mistake("`tls.certificate` needs `tls.key`")),
            Self { key: Some(alone), certificate: None, .. } => Err(alone.mistake("`tls.key` needs `tls.certificate`")),
            Self { client_certificates: Some(alone), client_ca: None, .. } => {
                Err(alone.mistake("`tls.client-certificates` needs `tls.client-ca`, to verify them with"))
            }
            _ => Ok(()),
        }
    }
}
