//! The network between a store and its server: a loopback port that leads to the server's socket, and that can break.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::spawn;

use parking_lot::Mutex;

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    state: Arc<Mutex<State>>,
}

/// Where the network breaks, around the next statement that has some text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Break {
    Before(&'static str),
    /// The server carries it out, and its answer is lost.
    After(&'static str),
}

#[derive(Default)]
struct State {
    clients: Vec<TcpStream>,
    planned: Option<Break>,
    /// How many new connections are still to be turned away.
    refusals: usize,
    is_dropped: bool,
}

impl State {
    fn cut(&mut self) {
        self.clients.drain(..).for_each(|client| _ = client.shutdown(Shutdown::Both));
    }
}

impl Relay {
    pub(crate) fn to(socket: PathBuf) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::clone(&relay.state);
        spawn(move || {
            for client in listener.incoming().flatten() {
                let mut locked = state.lock();
                if locked.is_dropped {
                    return;
                } else if locked.refusals > 0 {
                    locked.refusals -= 1;
                } else if let Ok(server) = UnixStream::connect(&socket) {
                    locked.clients.push(client.try_clone().unwrap());
                    carry(client, server, Arc::clone(&state));
                }
            }
        });
        relay
    }

    /// Breaks every connection, as a server's or a firewall's timeout does.
    pub(crate) fn cut(&self) {
        self.state.lock().cut();
    }

    /// Also refuses new ones, until [`Relay::mend`].
    pub(crate) fn go_away(&self) {
        self.state.lock().refusals = usize::MAX;
        self.cut();
    }

    /// With `goes_away`, no new connection is taken until [`Relay::mend`].
    pub(crate) fn plan(&self, planned: Break, goes_away: bool) {
        let mut state = self.state.lock();
        (state.planned, state.refusals) = (Some(planned), if goes_away { usize::MAX } else { 0 });
    }

    pub(crate) fn mend(&self) {
        let mut state = self.state.lock();
        assert_eq!(state.planned, None, "the break has not happened");
        state.refusals = 0;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.lock().is_dropped = true;
        self.cut();
        // It wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

fn carry(client: TcpStream, server: UnixStream, state: Arc<Mutex<State>>) {
    client.set_nodelay(true).unwrap();
    let (client, server, loses_answer) = (Arc::new(client), Arc::new(server), Arc::new(AtomicBool::new(false)));
    let (to_client, from_server, is_lost) = (Arc::clone(&client), Arc::clone(&server), Arc::clone(&loses_answer));
    spawn(move || {
        copy(&*from_server, &*to_client, |_| !is_lost.load(Ordering::SeqCst));
        let _ = to_client.shutdown(Shutdown::Both);
    });
    spawn(move || {
        copy(&*client, &*server, |bytes| {
            let is_due = |(Break::Before(text) | Break::After(text)): &mut Break| {
                bytes.windows(text.len()).any(|window| window == text.as_bytes())
            };
            let due = state.lock().planned.take_if(is_due);
            loses_answer.fetch_or(due.is_some(), Ordering::SeqCst);
            !matches!(due, Some(Break::Before(_)))
        });
        let _ = server.shutdown(Shutdown::Both);
    });
}

fn copy(mut from: impl Read, mut to: impl Write, passes: impl Fn(&[u8]) -> bool) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        if !passes(&buffer[..len]) || to.write_all(&buffer[..len]).is_err() {
            return;
        }
    }
}
