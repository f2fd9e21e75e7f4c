//! `web.allowed-origins`: the web pages that may use the HTTP and WebSocket ports.

use std::str::FromStr;

use serde::{Deserialize, Deserializer};
use url::{Host, Url};

use super::units::deserialize_text;

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Origins(Vec<Allowed>);

#[derive(Clone, Debug)]
enum Allowed {
    /// On any port.
    Loopback,
    Exactly(Url),
}

impl Default for Origins {
    fn default() -> Self {
        Self(vec![Allowed::Loopback])
    }
}

impl Origins {
    /// `origin` is the value of an `Origin` header.
    pub(crate) fn allows(&self, origin: &[u8]) -> bool {
        let Some(origin) = str::from_utf8(origin).ok().and_then(read_origin) else { return false };
        self.0.iter().any(|allowed| match allowed {
            Allowed::Loopback => matches!(origin.scheme(), "http" | "https") && is_loopback(&origin),
            Allowed::Exactly(listed) => *listed == origin,
        })
    }

    /// Whether a `Host` header has a name that no stranger's DNS can point here.
    pub(crate) fn trusts_host(&self, host: &str) -> bool {
        let Some(asked) = read_origin(&format!("http://{host}")) else { return false };
        let is_listed = |allowed: &Allowed| matches!(allowed, Allowed::Exactly(it) if it.host() == asked.host());
        asked.domain().is_none() || is_loopback(&asked) || self.0.iter().any(is_listed)
    }
}

/// Browsers keep every name under `localhost` on this machine (RFC 6761).
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// A scheme, a host and perhaps a port, with nothing else.
fn read_origin(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| url.has_host() && url.path().len() <= 1)?;
    url.set_path("/");
    (!text.contains(['@', '?', '#', '*'])).then_some(url)
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, read_origin(text)) {
            ("loopback", _) => Ok(Self::Loopback),
            (_, Some(origin)) => Ok(Self::Exactly(origin)),
            _ => Err(format!(
                "{text:?} is not an origin; write \"loopback\", or \"https://HOST[:PORT]\" with no path or wildcard"
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Allowed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "an origin such as \"https://app.example.com\"")
    }
}
