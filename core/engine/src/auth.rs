//! Who may log in: `guest`, with the password `guest`, from this machine.

use crossdock_message::Name;
use crossdock_session::{Credentials, Error, ErrorKind};
use subtle::ConstantTimeEq;

const GUEST: &str = "guest";

/// Where a connection comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Loopback,
    Remote,
}

/// Gives the user's name.
pub(crate) fn log_in(credentials: &Credentials, peer: Peer) -> Result<Name, Error> {
    let is_guest = match credentials {
        Credentials::Anonymous => true,
        Credentials::Password { user, password } => user == GUEST && bool::from(password.0.ct_eq(GUEST.as_bytes())),
    };
    let cause = match (is_guest, peer) {
        (true, Peer::Loopback) => return Ok(GUEST.into()),
        (true, Peer::Remote) => "user 'guest' can only connect via localhost",
        (false, _) => "wrong user name or password",
    };
    Err(Error::new(ErrorKind::LoginRefused, cause))
}
