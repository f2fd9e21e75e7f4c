//! Opens and closes a connection for a client. All of a client's connections give the same key, and so share its id
//! and its temporary queues.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use crossdock_message::Name;
use crossdock_session::{
    Answer, ClientKey, Command, Credentials, EventKind, IfExists, IfUnknown, OnFailure, QueueSpec, Reply, Request,
    RequestId, SessionId,
};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Endpoint, Routes, Socket};
use crate::{Error, ErrorKind, Result, Retry};

/// What it takes to connect, and to connect again.
pub(crate) struct Profile {
    pub(crate) routes: Routes,
    pub(crate) tls: Option<rustls::ClientConfig>,
    pub(crate) key: ClientKey,
    pub(crate) client_id: Option<Name>,
    pub(crate) heartbeat: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) first_delay: Duration,
    pub(crate) longest_delay: Duration,
    pub(crate) reconnect_limit: Option<Duration>,
    pub(crate) temporary_queues: Mutex<BTreeSet<Name>>,
}

impl Profile {
    /// Tries each endpoint once. A connection that has broken gives the route that it had.
    pub(super) async fn connect(&self, earlier: Option<usize>) -> Result<Socket> {
        let mut failures = Vec::new();
        for (route, endpoint) in self.routes.in_order(earlier) {
            let too_slow =
                |_| Error::new(ErrorKind::Unreachable, format_args!("no answer in {:?}", self.connect_timeout));
            let error = match timeout(self.connect_timeout, self.log_in(&endpoint)).await.map_err(too_slow).flatten() {
                Ok(mut socket) => {
                    self.routes.note_success(route, &endpoint, socket.cluster.as_deref());
                    socket.route = route;
                    return Ok(socket);
                }
                Err(error) if error.kind() == ErrorKind::ConnectionLost => Error::new(ErrorKind::Unreachable, error),
                Err(error) => error,
            };
            failures.push(error.within(format_args!("cannot connect to {endpoint}")));
            if is_final(&error) {
                break;
            }
        }
        let last = failures.last().expect("there is at least one endpoint");
        let causes: Vec<_> = failures.iter().map(Error::to_string).collect();
        let may_pass = !is_final(last) && failures.iter().any(|failure| failure.retry() == Retry::NotDone);
        Err(Error::new(last.kind(), causes.join("; ")).with_retry(if may_pass {
            Retry::NotDone
        } else {
            Retry::Permanent
        }))
    }

    async fn log_in(&self, endpoint: &Endpoint) -> Result<Socket> {
        let mut socket = self.dial(endpoint).await?;
        let credentials = endpoint
            .login
            .clone()
            .map_or(Credentials::Anonymous, |(user, password)| Credentials::Password { user, password });
        let virtual_host = endpoint.virtual_host.clone().unwrap_or_else(|| "/".into());
        let attach = Command::Attach {
            virtual_host,
            if_unknown: IfUnknown::Refuse,
            client_id: self.client_id.clone(),
            client_properties: <_>::default(),
        };
        let commands = vec![Command::LogIn(Box::new(credentials)), Command::JoinClient(self.key), attach];
        converse(&mut socket, SessionId::CONNECTION, commands).await?;

        // They went with the client's last connection, and no session may go on without them.
        let spec = |name: &Name| Box::new(QueueSpec { name: name.clone(), ..QueueSpec::temporary() });
        let declare = |name| Command::DeclareQueue(spec(name), IfExists::UseAsItIs);
        let mut commands: Vec<_> = self.temporary_queues.lock().iter().map(declare).collect();
        if !commands.is_empty() {
            commands.insert(0, Command::Open(OnFailure::Continue));
            commands.push(Command::Close);
            converse(&mut socket, SessionId(1), commands).await?;
        }
        Ok(socket)
    }
}

/// Whether the broker has refused us in a way that no retry would change.
pub(super) fn is_final(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::LoginRefused | ErrorKind::UnknownVirtualHost | ErrorKind::AccessRefused)
}

/// Returns once the broker has let go of the connection, so that the client id is free for the next.
pub(super) async fn log_out(mut socket: Socket) {
    if converse(&mut socket, SessionId::CONNECTION, vec![Command::Close]).await.is_ok() {
        poll_fn(|cx| socket.poll_close(cx)).await;
    }
}

/// Sends the commands together, and waits for all their answers or the first failure.
async fn converse(socket: &mut Socket, session: SessionId, commands: Vec<Command>) -> Result<()> {
    let (mut unanswered, mut events) = (commands.len(), Vec::new());
    for command in commands {
        socket.put(&Request { session, id: RequestId::default(), answer: Answer::Always, command });
    }
    poll_fn(|cx| {
        // If writing fails then so will reading, after it has given the broker's reason for hanging up.
        _ = socket.write(cx, Instant::now());
        while unanswered > 0 {
            ready!(socket.poll_read(cx, Instant::now(), &mut events))?;
            for event in events.drain(..) {
                match event.kind {
                    EventKind::Reply(_, Reply::Failed(error)) => return Poll::Ready(Err(Error::from_broker(&error))),
                    EventKind::Reply(..) => unanswered = unanswered.saturating_sub(1),
                    _ => {}
                }
            }
        }
        Poll::Ready(Ok(()))
    })
    .await
}
