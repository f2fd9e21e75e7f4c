//! Receives a body through a reader, a few chunks ahead of the application.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::{Buf, Bytes};
use crossdock_message::CHUNK_BYTES;
use crossdock_session::Reply;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::io::{AsyncRead, ReadBuf};

use crate::channel::Answered;
use crate::{Consumer, Delivery, Error, Message, Result};

const CHUNKS_IN_FLIGHT: usize = 4;

/// A [`Consumer`] that gives [`Download`]s, made by [`ConsumerBuilder::downloads`](crate::ConsumerBuilder::downloads).
#[derive(Debug)]
pub struct Downloads(pub(crate) Consumer);

impl Downloads {
    /// As [`Consumer::receive`].
    pub async fn receive(&mut self) -> Result<Download> {
        self.0.receive().await.map(Download::of)
    }

    /// As [`Consumer::close`].
    pub async fn close(self) -> Result<()> {
        self.0.close().await
    }
}

impl Stream for Downloads {
    type Item = Result<Download>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx).map_ok(Download::of)
    }
}

/// A delivery whose body is an [`AsyncRead`]. However large that is, about a mebibyte of it is in memory at once.
///
/// A read that fails gives an I/O error with an [`Error`] inside. After a break, the message comes again from its start.
pub struct Download {
    delivery: Delivery,
    size: u64,
    unread: Bytes,
    /// Where `unread` ends in the body.
    arrived: u64,
    asked: VecDeque<Answered>,
}

impl Download {
    fn of(delivery: Delivery) -> Self {
        let unread = delivery.to_bytes();
        let arrived = unread.len() as u64;
        Self { size: arrived + delivery.withheld, delivery, unread, arrived, asked: VecDeque::new() }
    }

    /// The length of the whole body, in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// For its properties. The body of one over 1 MiB is empty here.
    pub fn message(&self) -> &Message {
        self.delivery.message()
    }

    /// As [`Delivery::ack`].
    pub fn ack(self) -> Result<()> {
        self.delivery.ack()
    }

    /// Stops reading, to settle it in some other way.
    pub fn into_delivery(self) -> Delivery {
        self.delivery
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes>> {
        while self.asked.len() < CHUNKS_IN_FLIGHT {
            let offset = self.arrived + (self.asked.len() * CHUNK_BYTES) as u64;
            if offset >= self.size {
                break;
            }
            self.asked.push_back(self.delivery.read_from(offset)?);
        }
        let reply = ready!(self.asked[0].poll_unpin(cx))?;
        self.asked.pop_front();
        Poll::Ready(match reply {
            Reply::Chunk(chunk) if chunk.len() as u64 == (self.size - self.arrived).min(CHUNK_BYTES as u64) => {
                Ok(chunk.into())
            }
            _ => Err(Error::new(crate::ErrorKind::Protocol, "the broker did not give the next part of the body")),
        })
    }
}

impl AsyncRead for Download {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() && self.arrived < self.size {
            let chunk = ready!(self.poll_chunk(cx));
            // After a failure, the next read asks again from the same place.
            self.unread = chunk.inspect_err(|_| self.asked.clear()).map_err(io::Error::other)?;
            self.arrived += self.unread.len() as u64;
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread[..count]);
        self.unread.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").field("delivery", &self.delivery).field("size", &self.size).finish_non_exhaustive()
    }
}
