//! The ports that a broker can open.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::ConfigError;
use super::units::deserialize_text;

/// One of a broker's ports. Those that end in `Tls` need a certificate, and are off until given an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Listener {
    /// AMQP 0-9-1 and 1.0.
    Amqp,
    /// STOMP over TCP.
    Stomp,
    /// STOMP, AMQP 1.0 or the native protocol over WebSocket.
    #[serde(rename = "websocket")]
    WebSocket,
    /// The console, the HTTP APIs, metrics and health checks.
    Http,
    /// The native protocol over TCP.
    Native,
    /// The native protocol or STOMP over QUIC, on a UDP port. Without a certificate it signs one of its own.
    Quic,
    /// [`Amqp`](Self::Amqp) over TLS.
    AmqpTls,
    /// [`Stomp`](Self::Stomp) over TLS.
    StompTls,
    /// [`WebSocket`](Self::WebSocket) over TLS.
    #[serde(rename = "websocket-tls")]
    WebSocketTls,
    /// [`Http`](Self::Http) over TLS.
    HttpTls,
    /// [`Native`](Self::Native) over TLS.
    NativeTls,
}

impl Listener {
    pub(crate) const ALL: [Self; 11] = [
        Self::Amqp,
        Self::Stomp,
        Self::WebSocket,
        Self::Http,
        Self::Native,
        Self::Quic,
        Self::AmqpTls,
        Self::StompTls,
        Self::WebSocketTls,
        Self::HttpTls,
        Self::NativeTls,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Amqp => "amqp",
            Self::Stomp => "stomp",
            Self::WebSocket => "websocket",
            Self::Http => "http",
            Self::Native => "native",
            Self::Quic => "quic",
            Self::AmqpTls => "amqp-tls",
            Self::StompTls => "stomp-tls",
            Self::WebSocketTls => "websocket-tls",
            Self::HttpTls => "http-tls",
            Self::NativeTls => "native-tls",
        }
    }

    pub(crate) fn is_tls_over_tcp(self) -> bool {
        matches!(self, Self::AmqpTls | Self::StompTls | Self::WebSocketTls | Self::HttpTls | Self::NativeTls)
    }

    pub(super) fn default_address(self) -> ListenAddress {
        match self {
            Self::Amqp => ListenAddress::loopback(5672),
            Self::Stomp => ListenAddress::loopback(61613),
            Self::WebSocket => ListenAddress::loopback(15674),
            Self::Http => ListenAddress::loopback(15672),
            Self::Native | Self::Quic => ListenAddress::loopback(crossdock_native::PORT),
            Self::AmqpTls | Self::StompTls | Self::WebSocketTls | Self::HttpTls | Self::NativeTls => ListenAddress::OFF,
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Where a listener listens. Parses from `HOST:PORT`, a bare port on loopback, or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListenAddress(Option<SocketAddr>);

impl ListenAddress {
    /// Nowhere.
    pub const OFF: Self = Self(None);

    /// A port on 127.0.0.1. With 0, the system picks a free one.
    pub fn loopback(port: u16) -> Self {
        SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()
    }

    pub(super) fn socket(self) -> Option<SocketAddr> {
        self.0
    }
}

impl From<SocketAddr> for ListenAddress {
    fn from(address: SocketAddr) -> Self {
        Self(Some(address))
    }
}

impl FromStr for ListenAddress {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self::OFF);
        }
        if let Ok(port) = text.parse() {
            return Ok(Self::loopback(port));
        }
        let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
        found.map(Self::from).ok_or_else(|| {
            ConfigError::unplaced(format!("{text:?} is not an address; write HOST:PORT, a port, or \"off\""))
        })
    }
}

impl<'de> Deserialize<'de> for ListenAddress {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "an address such as \"127.0.0.1:5672\"")
    }
}
