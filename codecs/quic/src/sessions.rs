//! Carries each session of the native protocol on a stream of its own.
//!
//! Frames keep their order within a session, and have none between sessions. The client opens every stream, and each
//! lasts as long as the connection, because session ids are reused. The end of session 0's stream is the hang-up, so
//! it is sent only once the peer has acknowledged all the other streams.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::BytesMut;
use crossdock_session::{Transport, Wire};
use quinn::{Connection, ConnectionError, RecvStream, SendStream, VarInt};

use crate::Rebinder;
use crate::endpoint::handshake_error;
use crate::frame::{CONNECTION, Header, MAX_STREAMS, violation};
use crate::lane::{Arrival, Lane};
use crate::woken::Woken;

const READ_BATCH_BYTES: usize = 128 * 1024;
/// Bounds a read of streams that complete no frame.
const READ_BATCH_TURNS: usize = 256;
/// Frames may pass those of stalled streams until this much is waiting. The rest stay on the wire.
const MAX_UNSENT_BYTES: usize = 8 << 20;
/// The codes that a connection closes with.
const GOODBYE: VarInt = VarInt::from_u32(0);
const VIOLATION: VarInt = VarInt::from_u32(1);

type Task<T> = Pin<Box<dyn Future<Output = T> + Send + Sync>>;
type NextStream = Task<Result<(SendStream, RecvStream), ConnectionError>>;

/// Either end of a QUIC connection that speaks the native protocol. Dropping it closes the connection at once.
pub struct Sessions {
    connection: Connection,
    rebinder: Rebinder,
    lanes: Vec<Lane>,
    lane_of_session: HashMap<u32, usize>,
    readable: Woken,
    writable: Woken,
    unsent_bytes: usize,
    /// The peer's next stream, or the end of the connection.
    accepting: NextStream,
    /// A client's lanes that have no stream yet, and the stream for the first of them.
    unopened: VecDeque<usize>,
    opening: Option<NextStream>,
    /// Why nothing more will arrive, to report after what came before it.
    ending: Option<io::Result<()>>,
    closing: Closing,
}

/// Each wait is for the peer to acknowledge the end of streams.
enum Closing {
    NotYet,
    Sessions(Task<()>),
    Connection(Task<()>),
    Done,
}

impl Sessions {
    /// The broker's end of a connection made with [`server_config`](crate::server_config).
    pub fn accept(connection: Connection) -> Self {
        Self::new(connection, Rebinder::BROKER)
    }

    /// Lets the client of a connection open a stream for every session, where at first it may open one.
    pub fn allow_all(connection: &Connection) {
        connection.set_max_concurrent_bi_streams(MAX_STREAMS.into());
        crate::widen_window(connection);
    }

    pub(crate) fn new(connection: Connection, rebinder: Rebinder) -> Self {
        Self {
            accepting: accept_stream(connection.clone()),
            connection,
            rebinder,
            lanes: Vec::new(),
            lane_of_session: HashMap::new(),
            readable: Woken::default(),
            writable: Woken::default(),
            unsent_bytes: 0,
            unopened: VecDeque::new(),
            opening: None,
            ending: None,
            closing: Closing::NotYet,
        }
    }

    pub fn rebinder(&self) -> Rebinder {
        self.rebinder.clone()
    }

    fn add_lane(&mut self, session: Option<u32>) -> usize {
        let index = self.lanes.len();
        self.lanes.push(Lane::new(session, self.readable.waker(index), self.writable.waker(index)));
        index
    }

    fn accept_streams(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while let Poll::Ready(accepted) = self.accepting.as_mut().poll(cx) {
            self.accepting = accept_stream(self.connection.clone());
            let Ok(stream) = accepted else {
                self.note_closed();
                break;
            };
            if self.lanes.len() == MAX_STREAMS as usize {
                return Err(violation(format!("a connection may have {MAX_STREAMS} streams")));
            }
            let index = self.add_lane(None);
            self.lanes[index].stream = Some(stream);
            self.readable.push(index);
        }
        Ok(())
    }

    fn note_closed(&mut self) {
        let ending = match self.connection.close_reason() {
            Some(ConnectionError::ApplicationClosed(close)) if close.error_code == GOODBYE => Ok(()),
            Some(ConnectionError::LocallyClosed) | None => Ok(()),
            // A client learns that its certificate was refused only after its own handshake has finished.
            Some(error @ ConnectionError::ConnectionClosed(_)) => Err(handshake_error(error)),
            Some(error) => Err(error.into()),
        };
        self.ending.get_or_insert(ending);
    }

    /// Gives each woken lane a turn, and tells whether all of them have run dry.
    fn read_lanes(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> io::Result<bool> {
        let full = input.len() + READ_BATCH_BYTES;
        for _ in 0..READ_BATCH_TURNS {
            let Some(index) = self.readable.pop(cx.waker()) else { return Ok(true) };
            let lane = &mut self.lanes[index];
            let (was_known, before) = (lane.session().is_some(), input.len());
            match lane.poll_read(input) {
                Poll::Pending => {}
                Poll::Ready(Ok(Arrival::Bytes)) => self.readable.push(index),
                Poll::Ready(Ok(Arrival::Finished)) if lane.session() == Some(CONNECTION) => {
                    self.ending.get_or_insert(Ok(()));
                }
                Poll::Ready(Ok(Arrival::Finished)) => {}
                // The other lanes may still hold frames that came before the end.
                Poll::Ready(Err(_)) if self.connection.close_reason().is_some() => self.note_closed(),
                Poll::Ready(Err(error)) => return Err(error),
            }
            if !was_known
                && let Some(session) = self.lanes[index].session()
                && self.lane_of_session.insert(session, index).is_some()
            {
                input.truncate(before);
                return Err(violation(format!("session {session} has a stream already")));
            }
            if input.len() >= full {
                break;
            }
        }
        Ok(false)
    }

    fn route(&mut self, mut frames: &[u8]) -> io::Result<()> {
        while !frames.is_empty() {
            let header = Header::parse(frames)?.filter(|header| header.frame_len <= frames.len());
            let Header { session, frame_len } = header.ok_or_else(|| violation("a frame was written in part"))?;
            let frame;
            (frame, frames) = frames.split_at(frame_len);
            let index = match self.lane_of_session.get(&session) {
                Some(index) => *index,
                // A client that has not spoken for a session is not listening for it either.
                None if self.connection.side().is_server() => continue,
                None => {
                    let index = self.add_lane(Some(session));
                    self.lane_of_session.insert(session, index);
                    self.unopened.push_back(index);
                    index
                }
            };
            if self.lanes[index].unsent_len() == 0 {
                self.writable.push(index);
            }
            self.lanes[index].queue(frame);
            self.unsent_bytes += frame_len;
        }
        Ok(())
    }

    fn write_lanes(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while let Some(&index) = self.unopened.front() {
            let opening = self.opening.get_or_insert_with(|| open_stream(self.connection.clone()));
            let Poll::Ready(opened) = opening.as_mut().poll(cx) else { break };
            self.opening = None;
            self.lanes[index].stream = Some(opened?);
            self.unopened.pop_front();
            self.lanes[index].read_waker.wake_by_ref();
            self.writable.push(index);
        }
        while let Some(index) = self.writable.pop(cx.waker()) {
            let lane = &mut self.lanes[index];
            let before = lane.unsent_len();
            let written = lane.write();
            self.unsent_bytes -= before - lane.unsent_len();
            // Listed again, so that the next call fails too instead of waiting.
            written.inspect_err(|_| self.writable.push(index))?;
        }
        Ok(())
    }

    /// The task is done when the peer has the whole of the chosen streams, or has gone.
    fn finish_streams(&mut self, chosen: fn(Option<u32>) -> bool) -> Task<()> {
        let lanes = self.lanes.iter_mut().filter(|lane| chosen(lane.session()));
        let finish = |(stream, _): &mut (SendStream, RecvStream)| stream.finish().ok().map(|()| stream.stopped());
        let receipts: Vec<_> = lanes.filter_map(|lane| lane.stream.as_mut().and_then(finish)).collect();
        Box::pin(async move {
            for receipt in receipts {
                // A peer that has gone needs nothing more.
                let _ = receipt.await;
            }
        })
    }
}

impl Transport for Sessions {
    const FRAMED: bool = true;

    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<io::Result<usize>> {
        // Only a pass that begins after the end is sure to have seen all that came before it.
        let (before, had_ended) = (input.len(), self.ending.is_some());
        let dry = self.accept_streams(cx).and_then(|()| self.read_lanes(cx, input)).unwrap_or_else(|error| {
            self.connection.close(VIOLATION, error.to_string().as_bytes());
            self.ending = Some(Err(error));
            self.lanes.iter_mut().for_each(|lane| lane.stream = None);
            false
        });
        match &mut self.ending {
            _ if input.len() > before => return Poll::Ready(Ok(input.len() - before)),
            Some(ending) if dry && had_ended => return Poll::Ready(std::mem::replace(ending, Ok(())).map(|()| 0)),
            None if dry => {}
            _ => cx.waker().wake_by_ref(),
        }
        Poll::Pending
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>> {
        loop {
            while self.unsent_bytes < MAX_UNSENT_BYTES
                && let Some(frames) = wire.pop_frame()
            {
                self.route(&frames)?;
            }
            let was_full = self.unsent_bytes >= MAX_UNSENT_BYTES;
            self.write_lanes(cx)?;
            if !was_full || self.unsent_bytes >= MAX_UNSENT_BYTES {
                break;
            }
        }
        if self.unsent_bytes == 0 {
            return Poll::Ready(Ok(()));
        }
        self.connection.close_reason().map_or(Poll::Pending, |reason| Poll::Ready(Err(reason.into())))
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_write(cx, &mut Wire::default()))?;
        loop {
            self.closing = match &mut self.closing {
                Closing::NotYet => Closing::Sessions(self.finish_streams(|session| session != Some(CONNECTION))),
                Closing::Sessions(receipts) => {
                    ready!(receipts.as_mut().poll(cx));
                    Closing::Connection(self.finish_streams(|session| session == Some(CONNECTION)))
                }
                Closing::Connection(receipt) => {
                    ready!(receipt.as_mut().poll(cx));
                    if !self.lane_of_session.contains_key(&CONNECTION) {
                        // There was no stream to hang up on.
                        self.connection.close(GOODBYE, b"");
                    }
                    Closing::Done
                }
                Closing::Done => return Poll::Ready(Ok(())),
            };
        }
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        self.connection.close(GOODBYE, b"");
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions").field("peer", &self.connection.remote_address()).finish_non_exhaustive()
    }
}

fn accept_stream(connection: Connection) -> NextStream {
    Box::pin(async move { connection.accept_bi().await })
}

fn open_stream(connection: Connection) -> NextStream {
    Box::pin(async move { connection.open_bi().await })
}
