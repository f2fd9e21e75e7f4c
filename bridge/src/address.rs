//! Where a remote broker is, and how to open a socket to it.
//!
//! The password lives only in [`Address`], whose `Debug` and `Display` leave it out.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) scheme: &'static str,
    /// An IPv6 address has no brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) virtual_host: Option<String>,
    pub(crate) is_encrypted: bool,
    pub(crate) ca_file: Option<PathBuf>,
    /// The chain and its key.
    pub(crate) client_certificate: Option<(PathBuf, PathBuf)>,
    pub(crate) detects_duplicates: bool,
}

pub(crate) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync + fmt::Debug + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync + fmt::Debug + 'static> Socket for S {}

impl Address {
    /// As [`Endpoint::addresses`] wants it.
    pub(crate) fn place(&self) -> String {
        let host = self.virtual_host.as_ref().filter(|host| *host != "/");
        host.map_or_else(|| self.authority(), |host| format!("{}/{host}", self.authority()))
    }

    pub(crate) fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    /// Connects, with TLS if the scheme asks for it.
    pub(crate) async fn dial(&self) -> io::Result<Box<dyn Socket>> {
        let connect = async {
            let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
            socket.set_nodelay(true)?;
            if !self.is_encrypted {
                return Ok(Box::new(socket) as Box<dyn Socket>);
            }
            let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
            Ok(Box::new(TlsConnector::from(Arc::new(self.tls_config()?)).connect(name, socket).await?) as _)
        };
        tokio::time::timeout(DIAL_TIMEOUT, connect).await?
    }

    pub(crate) fn tls_config(&self) -> io::Result<ClientConfig> {
        let identity = self.client_certificate.as_ref().map(|(chain, key)| (chain.as_path(), key.as_path()));
        crossdock_client::internal::tls_config(self.ca_file.as_deref(), identity).map_err(io::Error::other)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.authority())?;
        self.virtual_host.iter().filter(|host| *host != "/").try_for_each(|host| write!(f, "/{}", host.escape_debug()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
