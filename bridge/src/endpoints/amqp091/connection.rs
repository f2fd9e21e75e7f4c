//! One connection, and what its errors mean to a bridge.
//!
//! A dropped [`Link`] says goodbye if it can, and is gone within [`CLOSE_TIMEOUT`] if it cannot.

use std::time::Duration;

use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::protocol::{AMQPErrorKind, AMQPHardError};
use lapin::uri::{AMQPUri, AMQPUserInfo};
use lapin::{Channel, Connection, ConnectionProperties, ErrorKind};
use tokio::runtime::Handle;

use super::wire::{self, Lifeline};
use crate::Failure;
use crate::address::Address;

/// A silent broker is given up after twice this.
const HEARTBEAT_SECONDS: u16 = 10;
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Link {
    /// `None` once it is closed.
    open: Option<(Connection, Lifeline)>,
    /// The most bytes that a frame, and so a message's properties, may have.
    pub(super) frame_max: usize,
    pub(super) is_rabbitmq: bool,
    runtime: Handle,
}

impl Link {
    /// `name` is what the broker's console shows.
    pub(super) async fn open(address: &Address, name: &str) -> Result<Self, Failure> {
        let mut uri = AMQPUri { vhost: address.virtual_host.as_deref().unwrap_or("/").into(), ..AMQPUri::default() };
        if u8::try_from(uri.vhost.len()).is_err() {
            return Err(Failure::Unusable("a virtual host's name has at most 255 bytes".into()));
        }
        let (username, password) = match &address.user {
            Some(user) => (user.clone(), address.password.clone().unwrap_or_default()),
            None => ("guest".into(), "guest".into()),
        };
        uri.authority.userinfo = AMQPUserInfo { username, password };
        uri.query.heartbeat = Some(HEARTBEAT_SECONDS);

        let failed = |cause: String| Failure::Outage(format!("cannot connect to {address}: {cause}"));
        let socket = address.dial().await.map_err(|error| failed(error.to_string()))?;
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let (open, is_rabbitmq) =
            wire::handshake(socket, uri, properties).await.map_err(|error| failed(cause(&error)))?;
        let frame_max = open.0.configuration().frame_max() as usize;
        Ok(Self { open: Some(open), frame_max, is_rabbitmq, runtime: Handle::current() })
    }

    pub(super) async fn channel(&self) -> Result<Channel, Failure> {
        self.connection()?.create_channel().await.map_err(outage)
    }

    pub(super) fn health(&self) -> Result<(), Failure> {
        self.connection().map(drop)
    }

    pub(super) async fn close(&mut self) {
        if let Some(open) = self.open.take() {
            close(open).await;
        }
    }

    fn connection(&self) -> Result<&Connection, Failure> {
        let connection = self.open.as_ref().map(|(connection, _)| connection);
        connection.filter(|it| it.status().connected()).ok_or_else(broken)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            self.runtime.spawn(close(open));
        }
    }
}

async fn close((connection, _lifeline): (Connection, Lifeline)) {
    // If this fails, the lifeline does the job.
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, connection.close(REPLY_SUCCESS, "OK".into())).await;
}

pub(super) fn broken() -> Failure {
    Failure::Outage("the connection is broken".into())
}

pub(super) fn outage(error: lapin::Error) -> Failure {
    Failure::Outage(cause(&error))
}

/// For an error that came while messages were being published, which one of them may have caused.
pub(super) fn blame(error: lapin::Error) -> Failure {
    use AMQPHardError::{FRAMEERROR, SYNTAXERROR};
    match error.kind() {
        ErrorKind::ProtocolError(close) => match close.kind() {
            AMQPErrorKind::Soft(_) | AMQPErrorKind::Hard(FRAMEERROR | SYNTAXERROR) => Failure::Suspected(cause(&error)),
            AMQPErrorKind::Hard(_) => outage(error),
        },
        _ => outage(error),
    }
}

fn cause(error: &lapin::Error) -> String {
    match error.kind() {
        ErrorKind::ProtocolError(close) => format!("the broker said {} {}", close.get_id(), close.get_message()),
        ErrorKind::IOError(error) => error.to_string(),
        ErrorKind::ParsingError(_) => {
            "the broker sent a frame that cannot be read, such as a message whose routing key or header name is not UTF-8".into()
        }
        _ => error.to_string(),
    }
}
