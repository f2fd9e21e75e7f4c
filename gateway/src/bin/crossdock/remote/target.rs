//! Which broker a command talks to, and as whom.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use crossdock_tcp::tls::read_certificates;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Url, redirect};

use super::api::{Api, Login, root_cause};
use super::failure::{Exit, Failure, Result};
use super::secrets;

const GUEST: &str = "guest";
const PASSWORD_VARIABLE: &str = "CROSSDOCK_PASSWORD";
const TOKEN_VARIABLE: &str = "CROSSDOCK_TOKEN";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The broker closes an idle connection, and a send that met the closing could not safely be repeated.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(next_help_heading = "Broker")]
pub(super) struct Target {
    /// Its HTTP port, as http://HOST:PORT or https://HOST:PORT
    #[arg(
        long,
        global = true,
        env = "CROSSDOCK_URL",
        hide_env_values = true,
        default_value = "http://127.0.0.1:15672"
    )]
    url: String,
    /// The virtual host [default: /]
    #[arg(long, global = true, env = "CROSSDOCK_VHOST", value_name = "NAME")]
    vhost: Option<String>,
    /// Who logs in [default: guest]
    #[arg(long, global = true, env = "CROSSDOCK_USER", value_name = "NAME")]
    user: Option<String>,
    /// A file with their password [default: CROSSDOCK_PASSWORD, or else ask]
    #[arg(long, global = true, env = "CROSSDOCK_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// A file with a token, in place of a user and a password [default: CROSSDOCK_TOKEN]
    #[arg(long, global = true, env = "CROSSDOCK_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// For https, trust only the certificates in this PEM file [default: the system's]
    #[arg(long, global = true, env = "CROSSDOCK_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// For https, a PEM file with a client certificate and its key
    #[arg(long, global = true, env = "CROSSDOCK_IDENTITY", value_name = "FILE")]
    identity: Option<PathBuf>,
    /// How long to wait for an answer, except to a long job
    #[arg(long, global = true, env = "CROSSDOCK_TIMEOUT", value_name = "TIME", default_value = "1m")]
    timeout: humantime::Duration,
}

impl Target {
    /// For the commands that otherwise cover every virtual host.
    pub(super) fn chosen_host(&self) -> Option<&str> {
        self.vhost.as_deref()
    }

    pub(super) fn host(&self) -> &str {
        self.chosen_host().unwrap_or("/")
    }

    /// It connects at the first request.
    pub(super) fn api(&self) -> Result<Api> {
        let url = self.url()?;
        // A redirect would turn a send into a GET, or repeat it somewhere else.
        let mut client = Client::builder().redirect(redirect::Policy::none());
        client = client.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(IDLE_TIMEOUT);
        if is_loopback(&url) {
            client = client.no_proxy();
        }
        let client = self.with_tls(client, &url)?.user_agent(concat!("crossdock/", env!("CARGO_PKG_VERSION"))).build();
        let client =
            client.map_err(|error| Exit::Failed.because(format!("cannot set up TLS: {}", root_cause(&error))))?;
        Ok(Api::new(client, &url, self.host(), self.login()?, *self.timeout))
    }

    /// No error repeats the URL, which may hold a password.
    fn url(&self) -> Result<Url> {
        let mistake = |cause: &str| Err(Exit::Usage.because(format!("--url {cause}")));
        let Some(url) = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return mistake("must be the broker's HTTP port, such as http://127.0.0.1:15672 or https://HOST:PORT");
        };
        if !url.username().is_empty() || url.password().is_some() {
            return mistake("cannot hold a login; use --user, and CROSSDOCK_PASSWORD or --password-file");
        }
        if url.query().is_some() || url.fragment().is_some() {
            return mistake("cannot have a `?` or a `#`");
        }
        Ok(url)
    }

    fn with_tls(&self, mut client: ClientBuilder, url: &Url) -> Result<ClientBuilder> {
        if url.scheme() == "http" {
            if self.ca.is_some() || self.identity.is_some() {
                return Err(Exit::Usage.because(format!("--ca and --identity need an https URL, and {url} is not one")));
            }
            // This works even on a system that has no certificates.
            return Ok(client.tls_certs_only([]));
        }
        let unreadable = |path: &Path, error| Failure::system(format!("read {}", path.display()), &error);
        if let Some(path) = &self.ca {
            client = client.tls_certs_only(read_authorities(path).map_err(|error| unreadable(path, error))?);
        }
        if let Some(path) = &self.identity {
            client = client.identity(read_identity(path).map_err(|error| unreadable(path, error))?);
        }
        Ok(client)
    }

    fn login(&self) -> Result<Login> {
        if let Some(token) = secrets::given(self.token_file.as_deref(), TOKEN_VARIABLE)? {
            return match self.user {
                None => Ok(Login::Token(token)),
                Some(_) => Err(Exit::Usage.because("there is both a user and a token; give only one")),
            };
        }
        let user = self.user.clone().unwrap_or_else(|| GUEST.into());
        let password = match secrets::given(self.password_file.as_deref(), PASSWORD_VARIABLE)? {
            Some(password) => password,
            None if user == GUEST => GUEST.into(),
            None => secrets::ask(&format!("Password of {user}"))?.ok_or_else(|| {
                Exit::Usage.because(format!("{user:?} needs a password; set {PASSWORD_VARIABLE} or --password-file"))
            })?,
        };
        Ok(Login::Password { user, password })
    }
}

fn read_authorities(path: &Path) -> io::Result<Vec<Certificate>> {
    read_certificates(path)?.iter().map(|der| Certificate::from_der(der).map_err(io::Error::other)).collect()
}

fn read_identity(path: &Path) -> io::Result<Identity> {
    let identity = Identity::from_pem(&std::fs::read(path)?);
    identity.map_err(|_| io::Error::other("it must hold a certificate and a private key, as PEM"))
}

/// A proxy's loopback is not ours, and the broker's `guest` must not be offered to it.
fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
