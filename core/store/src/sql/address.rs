//! Which database, and under which name in it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use url::Url;

const SQLITE: &str = "sqlite://";

/// sqlx passes over any other, which would hide a misspelt `sslmode`, and logs its value, which may be a password.
const POSTGRES_PARAMETERS: &str = "sslmode ssl-mode sslrootcert ssl-root-cert ssl-ca sslcert ssl-cert sslkey ssl-key \
    statement-cache-capacity host hostaddr port dbname user password application_name options";
const MYSQL_PARAMETERS: &str = "sslmode ssl-mode sslca ssl-ca sslcert ssl-cert sslkey ssl-key tls-sni-servername \
    statement-cache-capacity socket charset collation timezone time-zone";

/// It prints without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct SqlUrl(pub(super) Address);

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Address {
    Postgres(Url),
    MySql(Url),
    Sqlite(PathBuf),
}

impl SqlUrl {
    /// Takes a relative path to an SQLite file as being in `folder`.
    #[must_use]
    pub fn relative_to(self, folder: &Path) -> Self {
        if let Address::Sqlite(path) = self.0 { Self(Address::Sqlite(folder.join(path))) } else { self }
    }
}

impl FromStr for SqlUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(path) = text.strip_prefix(SQLITE) {
            let is_a_file = !path.is_empty() && !path.starts_with(':') && !path.contains('?');
            return is_a_file
                .then(|| Self(Address::Sqlite(path.into())))
                .ok_or_else(|| format!("expected {SQLITE}PATH, with the path of a file and nothing after it"));
        }
        let expected = || format!("expected a URL that starts with postgres://, mysql://, mariadb:// or {SQLITE}");
        let url = Url::parse(text).ok().filter(|url| !url.cannot_be_a_base()).ok_or_else(expected)?;
        // Such a character in a password ends the host early, so the rest of the password would pass for a name.
        if url.path().contains('@') || url.fragment().is_some() {
            return Err("write a `/`, `?`, `#` or `@` in a password or a name as %2F, %3F, %23 or %40".into());
        }
        match url.scheme() {
            "postgres" | "postgresql" => {
                check_parameters(&url, POSTGRES_PARAMETERS)?;
                text.parse::<PgConnectOptions>().map(|_| Address::Postgres(url))
            }
            "mysql" | "mariadb" if url.path().len() <= 1 => return Err("the URL must end in a database's name".into()),
            "mysql" | "mariadb" => {
                check_parameters(&url, MYSQL_PARAMETERS)?;
                text.parse::<MySqlConnectOptions>().map(|_| Address::MySql(url))
            }
            _ => return Err(expected()),
        }
        .map(Self)
        .map_err(|error| error.to_string())
    }
}

/// The error does not repeat the parameter, which may be a part of a password.
fn check_parameters(url: &Url, known: &str) -> Result<(), String> {
    let is_known = |key: &str| known.split(' ').any(|it| it == key || (it == "options" && key.starts_with("options[")));
    if url.query_pairs().all(|(key, _)| is_known(&key)) {
        return Ok(());
    }
    Err(format!("there is an unknown parameter after the `?`; the known ones are {}", known.replace(' ', ", ")))
}

impl fmt::Display for SqlUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Address::Sqlite(path) => write!(f, "{SQLITE}{}", path.display()),
            // A password may also be among the parameters.
            Address::Postgres(url) | Address::MySql(url) => {
                let port = url.port().map_or_else(String::new, |port| format!(":{port}"));
                write!(f, "{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())
            }
        }
    }
}

impl fmt::Debug for SqlUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Tells apart the brokers that share a database. It has no capitals, since some databases ignore case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName(pub(super) String);

impl Default for NodeName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for NodeName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.');
        ((1..=64).contains(&text.len()) && text.bytes().all(is_allowed))
            .then(|| Self(text.into()))
            .ok_or_else(|| "expected 1 to 64 small letters, digits, dots, dashes and underscores".into())
    }
}
