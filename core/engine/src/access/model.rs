//! Who may do what, as plain data.
//!
//! Stores keep accounts and permissions by their serde names, so a field may be added but never renamed.

use crossdock_message::{Name, Timestamp};
use serde::{Deserialize, Serialize};

/// Someone who has logged in.
#[derive(Clone, Debug, PartialEq)]
pub struct Principal {
    pub name: Name,
    /// RabbitMQ's tags are roles too. For an account, its present roles count, not these.
    pub roles: Vec<Name>,
    pub standing: Standing,
    /// When the token that it came with runs out, which ends its connection unless the secret is updated first.
    pub expires_at: Option<Timestamp>,
}

/// Where a principal's rights come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// The [`Account`] of its name.
    Account,
    /// A directory, a token or a certificate vouches for it. It has only what rules give its roles.
    External { virtual_hosts: Vec<Name> },
    /// An embedding application vouches for it. It reaches every virtual host, and only rules restrict it.
    Embedded,
    /// The broker itself, as for one of its own bridges. Nothing restricts it.
    Broker,
}

/// What a principal's roles allow in the management API. As in RabbitMQ, none of it is a right to any message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// See the virtual hosts that it reaches, and its own connections: any of the roles below, or `management`.
    Manage,
    /// `policymaker`: set the policies of those virtual hosts.
    MakePolicy,
    /// `monitoring`: see every virtual host and connection.
    Monitor,
    /// `administrator` or `admin`: everything.
    Administer,
}

impl Duty {
    pub(super) fn is_among(self, roles: &[Name]) -> bool {
        roles.iter().any(|role| match role.as_str() {
            "administrator" | "admin" => true,
            "monitoring" => matches!(self, Self::Manage | Self::Monitor),
            "policymaker" => matches!(self, Self::Manage | Self::MakePolicy),
            "management" => self == Self::Manage,
            _ => false,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Right {
    /// Also to delete and to change.
    Create,
    Read,
    Write,
}

impl Right {
    pub(super) const ALL: [Self; 3] = [Self::Create, Self::Read, Self::Write];
}

/// In RabbitMQ's words, because clients match on them.
impl std::fmt::Display for Right {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Create => "configure",
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

/// One `[[security]]` table: the roles that have each right to the names that fit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// `*` is one word, and `#` any number.
    pub pattern: Name,
    pub create: Vec<Name>,
    pub read: Vec<Name>,
    pub write: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub name: Name,
    /// With none, no password logs it in.
    pub password: Option<PasswordHash>,
    pub roles: Vec<Name>,
    /// Those that it reaches without a [`Permission`]. Only the file gives any.
    pub virtual_hosts: Vec<Name>,
    #[serde(skip)]
    pub origin: Origin,
}

/// The engine keeps these without reading them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PasswordHash {
    /// As RabbitMQ's `hashing_algorithm`, or `argon2`.
    pub algorithm: Name,
    pub text: String,
}

impl std::fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("PasswordHash(..)")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// Made through the API, and kept in the store.
    #[default]
    Stored,
    /// From the configuration file, which alone can change it.
    File,
    /// `guest`, who is there while the file names no user, until the API changes or deletes it. It has no hash.
    BuiltIn,
}

/// RabbitMQ's kind of grant: regular expressions on names, for one user in one virtual host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permission {
    pub user: Name,
    pub host: Name,
    pub configure: String,
    pub write: String,
    pub read: String,
}

impl Permission {
    const EVERYTHING: &str = ".*";

    pub fn full(user: Name, host: Name) -> Self {
        let [configure, write, read] = [Self::EVERYTHING; 3].map(String::from);
        Self { user, host, configure, write, read }
    }

    pub(super) fn is_full(&self) -> bool {
        [&self.configure, &self.write, &self.read] == [Self::EVERYTHING; 3]
    }

    pub(super) fn key(&self) -> (Name, Name) {
        (self.user.clone(), self.host.clone())
    }
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quotas {
    pub connections: Option<usize>,
    pub connections_per_user: Option<usize>,
    pub channels_per_connection: Option<usize>,
    /// In all virtual hosts together.
    pub queues: Option<usize>,
}

/// What the configuration file says, which can be replaced while the broker runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub accounts: Vec<Account>,
    pub rules: Vec<Rule>,
    pub quotas: Quotas,
}
