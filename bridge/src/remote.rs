//! Reads a broker's URL, login and trust, and chooses the endpoint that speaks its protocol.

use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::address::Address;
use crate::endpoints::{amqp10, amqp091, crossdock, stomp};
use crate::{Endpoint, SettingsError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    Native,
    Amqp091,
    Amqp10,
    Stomp,
}

/// With its default port, and whether it is encrypted.
const SCHEMES: [(&str, Protocol, u16, bool); 9] = [
    ("crossdock", Protocol::Native, crossdock_native::PORT, false),
    ("crossdocks", Protocol::Native, crossdock_native::TLS_PORT, true),
    ("quic", Protocol::Native, crossdock_native::PORT, true),
    ("amqp", Protocol::Amqp091, 5672, false),
    ("amqps", Protocol::Amqp091, 5671, true),
    ("amqp10", Protocol::Amqp10, 5672, false),
    ("amqp10s", Protocol::Amqp10, 5671, true),
    ("stomp", Protocol::Stomp, 61613, false),
    ("stomps", Protocol::Stomp, 61614, true),
];

/// A broker at `SCHEME://[USER[:PASSWORD]@]HOST[:PORT][/VIRTUAL-HOST]`.
///
/// The schemes are `crossdock`, `quic`, `stomp`, `amqp` (0-9-1) and `amqp10`, and all but `quic` take a final `s` for
/// TLS. Certificates are always verified.
#[derive(Clone, Debug)]
#[must_use]
pub struct Remote {
    protocol: Protocol,
    address: Address,
}

impl Remote {
    /// Reads a URL. An error never quotes it, since it may have a password.
    pub fn new(url: &str) -> Result<Self, SettingsError> {
        let invalid = |why: &str| SettingsError::new("url", format!("the URL {why}"));
        let url = Url::parse(url.trim()).map_err(|error| invalid(&format!("is not valid: {error}")))?;
        let unknown = || invalid(&format!("must start with one of {}", SCHEMES.map(|scheme| scheme.0).join(", ")));
        let (scheme, protocol, port, is_encrypted) =
            SCHEMES.into_iter().find(|it| it.0 == url.scheme()).ok_or_else(unknown)?;
        if url.query().is_some() || url.fragment().is_some() || url.path().contains('@') {
            return Err(invalid("has a `?`, a `#` or a late `@`; in a password, write ?, # and / as %3F, %23 and %2F"));
        }
        let decode = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned());
        let address = Address {
            scheme,
            host: url
                .host_str()
                .filter(|host| !host.is_empty())
                .ok_or_else(|| invalid("has no host"))?
                .trim_matches(['[', ']'])
                .to_lowercase(),
            port: url.port().unwrap_or(port),
            user: decode(url.username()),
            password: url.password().and_then(decode),
            virtual_host: decode(url.path().strip_prefix('/').unwrap_or_default()),
            is_encrypted,
            ca_file: None,
            client_certificate: None,
            detects_duplicates: protocol == Protocol::Native,
        };
        Ok(Self { protocol, address })
    }

    /// Who to log in as, in place of the URL's user.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.address.user = Some(user.into());
        self
    }

    /// The password, in place of the URL's.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.address.password = Some(password.into());
        self
    }

    /// Trusts the certificates in this PEM file, in place of the system's. It is read again for each connection.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.address.ca_file = Some(path.into());
        self
    }

    /// Presents this certificate chain and key, from PEM files.
    pub fn client_certificate(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.address.client_certificate = Some((chain.into(), key.into()));
        self
    }

    /// Says that the broker honours `_AMQ_DUPL_ID`, as Artemis and Crossdock do. Only the native protocol can tell.
    pub fn detects_duplicates(mut self) -> Self {
        self.address.detects_duplicates = true;
        self
    }

    /// Checks the settings and reads the TLS files, but does not connect.
    pub fn into_endpoint(self) -> Result<Arc<dyn Endpoint>, SettingsError> {
        let Self { protocol, address } = self;
        if address.is_encrypted {
            address.tls_config().map_err(|error| SettingsError::new("url", error.to_string()))?;
        } else if address.ca_file.is_some() || address.client_certificate.is_some() {
            return Err(SettingsError::new("url", format!("certificates need TLS; write `{}s://`", address.scheme)));
        }
        if address.password.is_some() && address.user.is_none() {
            return Err(SettingsError::new("url", "there is a password, but no user"));
        }
        Ok(match protocol {
            Protocol::Native => Arc::new(crossdock::endpoint(address)),
            Protocol::Amqp091 => Arc::new(amqp091::endpoint(address)),
            Protocol::Amqp10 => Arc::new(amqp10::endpoint(address)),
            Protocol::Stomp => Arc::new(stomp::endpoint(address)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_decoded_and_its_password_is_never_shown() {
        let remote = Remote::new("amqps://app:s%2Fcret@Broker.example/%2Fsales").unwrap();
        let Address { user, password, virtual_host, port, .. } = &remote.address;
        let parts = [user, password, virtual_host].map(|part| part.as_deref().unwrap());
        assert_eq!((parts, *port), (["app", "s/cret", "/sales"], 5671));
        assert!(!format!("{remote:?}").contains("cret"));

        for url in ["jms://app:secret@host", "amqp://app:secret/x@host", "amqp://app:1/secret@host", "amqp://a:secret@"]
        {
            assert!(!Remote::new(url).unwrap_err().to_string().contains("secret"), "{url}");
        }
    }
}
