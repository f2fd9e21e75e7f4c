//! Where the engine's owner has a say: who may log in, and what clients may do.
//!
//! Hooks sit on the session interface, so no protocol goes round them. None is called under a lock.

use std::net::SocketAddr;
use std::pin::Pin;

use crossdock_message::{Message, Name};
use crossdock_session::Credentials;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::Engine;
use crate::access::{Principal, Standing};

pub const GUEST: &str = "guest";

/// Where a connection comes from. The default is this process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    pub address: Option<SocketAddr>,
    /// The client's verified certificate, in DER.
    pub certificate: Option<Vec<u8>>,
    /// The broker's end of the connection.
    pub local_address: Option<SocketAddr>,
    pub is_encrypted: bool,
    /// Other connections may have the same two addresses, as over QUIC.
    pub shares_address: bool,
    /// For operators, such as `AMQP 0-9-1`.
    pub protocol: &'static str,
    /// It is one of the broker's own bridges, which need no login.
    pub is_broker: bool,
    /// The other node of the cluster that it has come through.
    pub via: Option<Box<Via>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Via {
    pub node: Name,
    /// By their names in the settings. Only for HTTP, whose health checks are about the node that is asked.
    pub listeners: Vec<(Name, SocketAddr)>,
}

impl Peer {
    pub fn is_local(&self) -> bool {
        self.address.is_none_or(|address| address.ip().to_canonical().is_loopback())
    }
}

/// Who the client is, or what to tell a client that is refused.
pub type Verdict = Pin<Box<dyn Future<Output = Result<Principal, String>> + Send>>;

pub trait Authenticator: Send + Sync {
    /// Only that connection waits for the verdict.
    fn authenticate(&self, engine: &Engine, credentials: Credentials, peer: &Peer) -> Verdict;
}

/// Lets in `guest`, with the password `guest` or no login at all, from this machine.
#[derive(Debug)]
pub(crate) struct Guest;

impl Authenticator for Guest {
    fn authenticate(&self, _: &Engine, credentials: Credentials, peer: &Peer) -> Verdict {
        let is_guest = match credentials {
            Credentials::Anonymous => true,
            Credentials::Password { user, password } => user == GUEST && bool::from(password.0.ct_eq(GUEST.as_bytes())),
        };
        Box::pin(std::future::ready(match (is_guest, peer.is_local()) {
            (true, true) => {
                Ok(Principal { name: GUEST.into(), roles: Vec::new(), standing: Standing::Account, expires_at: None })
            }
            (true, false) => Err("user 'guest' can only connect via localhost".to_owned()),
            (false, _) => Err("wrong user name or password".to_owned()),
        }))
    }
}

/// A client that has logged in.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: Name,
    pub virtual_host: Name,
    pub client_id: Option<Name>,
    pub peer: Peer,
}

/// Runs on the connection's task. An error refuses the command, and is what the client is told.
pub trait Interceptor: Send + Sync {
    /// Before the message is routed.
    fn on_send(&self, caller: &Caller, message: &mut Message) -> Result<(), String>;

    /// Before the client consumes, browses or fetches from a queue, also one that a wildcard has found.
    fn on_consume(&self, caller: &Caller, queue: &str) -> Result<(), String>;

    fn on_deliver(&self, caller: &Caller, queue: &str, message: &Message);
}
