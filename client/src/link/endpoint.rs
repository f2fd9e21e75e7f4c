//! Reads URLs. No error quotes one, since it may hold a password.

use std::fmt;

use crossdock_message::Name;
use crossdock_native::{PORT, TLS_PORT};
use crossdock_session::Secret;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::Dialer;
use crate::value::checked_name;
use crate::{Error, Result};

const WEBSOCKET_PATH: &str = "/ws";

pub(crate) struct Endpoint {
    pub(super) way: Way,
    pub(crate) login: Option<(Name, Secret)>,
    pub(crate) virtual_host: Option<Name>,
}

pub(super) enum Way {
    Remote(Remote),
    Custom(Dialer),
}

pub(super) struct Remote {
    pub(super) scheme: Scheme,
    /// An IPv6 address has no brackets.
    pub(super) host: String,
    pub(super) port: u16,
    /// Of a WebSocket.
    pub(super) path: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    Tcp,
    Tls,
    Quic,
    WebSocket,
    SecureWebSocket,
}

const SCHEMES: [(&str, Scheme); 5] = [
    ("crossdock", Scheme::Tcp),
    ("crossdocks", Scheme::Tls),
    ("quic", Scheme::Quic),
    ("ws", Scheme::WebSocket),
    ("wss", Scheme::SecureWebSocket),
];

impl Scheme {
    fn is_secure(self) -> bool {
        matches!(self, Self::Tls | Self::Quic | Self::SecureWebSocket)
    }
}

impl Remote {
    pub(super) fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl Endpoint {
    pub(crate) fn custom(dial: Dialer) -> Self {
        Self { way: Way::Custom(dial), login: None, virtual_host: None }
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let url = Url::parse(text).map_err(Error::invalid)?;
        let unknown = || Error::invalid("it must start with crossdock://, crossdocks://, quic://, ws:// or wss://");
        let (_, scheme) = SCHEMES.into_iter().find(|(name, _)| *name == url.scheme()).ok_or_else(unknown)?;
        if url.fragment().is_some() || url.path().contains('@') || url.query().is_some_and(|it| it.contains('@')) {
            return Err(Error::invalid("write `/`, `?`, `#` and `@` in its parts as %2F, %3F, %23 and %40"));
        }
        let host = match url.host().ok_or_else(|| Error::invalid("it names no host"))? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };

        let is_websocket = matches!(scheme, Scheme::WebSocket | Scheme::SecureWebSocket);
        let (path, mut virtual_host) = match url.path() {
            "" | "/" => (WEBSOCKET_PATH, None),
            path if is_websocket => (path, None),
            path => (WEBSOCKET_PATH, Some(decode("a virtual host's name", &path[1..])?)),
        };
        for (key, value) in url.query_pairs() {
            if key != "vhost" || virtual_host.replace(checked_name("a virtual host's name", &value)?).is_some() {
                return Err(Error::invalid("its only parameter is `vhost`, and it may name one virtual host"));
            }
        }

        let password = Secret(percent_decode_str(url.password().unwrap_or_default()).collect());
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = if has_login { Some((decode("a user's name", url.username())?, password)) } else { None };
        let port = url.port_or_known_default().unwrap_or(if scheme == Scheme::Tls { TLS_PORT } else { PORT });
        Ok(Self { way: Way::Remote(Remote { scheme, host, port, path: path.into() }), login, virtual_host })
    }

    pub(crate) fn is_secure(&self) -> bool {
        matches!(&self.way, Way::Remote(remote) if remote.scheme.is_secure())
    }
}

fn decode(what: &str, text: &str) -> Result<Name> {
    let text =
        percent_decode_str(text).decode_utf8().map_err(|_| Error::invalid(format_args!("{what} must be UTF-8")))?;
    checked_name(what, &text)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Way::Remote(remote) = &self.way else { return f.write_str("the broker") };
        let (scheme, _) = SCHEMES.into_iter().find(|(_, scheme)| *scheme == remote.scheme).expect("each has a name");
        write!(f, "{scheme}://{}", remote.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_address_the_login_and_the_virtual_host() {
        for (url, address, virtual_host) in [
            ("crossdock://ana:p%40ss@host", "crossdock://host:4747", None),
            ("crossdocks://ana:p%40ss@[::1]:1/a%2Fb", "crossdocks://[::1]:1", Some("a/b")),
            ("crossdocks://ana:p%40ss@host", "crossdocks://host:4748", None),
            ("quic://ana:p%40ss@host?vhost=test", "quic://host:4747", Some("test")),
            ("wss://ana:p%40ss@host/proxy/ws?vhost=test", "wss://host:443", Some("test")),
        ] {
            let endpoint = Endpoint::parse(url).unwrap();
            assert_eq!(endpoint.to_string(), address);
            assert_eq!(endpoint.login, Some(("ana".into(), Secret(b"p@ss".into()))));
            assert_eq!(endpoint.virtual_host.as_deref(), virtual_host);
        }
    }

    #[test]
    fn a_mistaken_url_is_refused_without_being_quoted() {
        for url in [
            "amqp://ana:4711@host",
            "ana:4711@host",
            "crossdock://ana:4711/x@host",
            "crossdock://ana:4711#x@host",
            "crossdock://ana:4711@host/a?vhost=b",
            "crossdock://host?password=4711",
        ] {
            assert!(!Endpoint::parse(url).err().unwrap().to_string().contains("4711"), "{url}");
        }
    }
}
