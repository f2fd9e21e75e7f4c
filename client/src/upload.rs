//! Sends a body from a reader, a few pieces ahead of the broker's answers.

use std::collections::VecDeque;

use bytes::{BufMut, Bytes, BytesMut};
use crossdock_session::UploadId;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::channel::{Answered, Channel, State, Upload};
use crate::{Error, ErrorKind, Result};

const PIECE_BYTES: usize = 128 << 10;
const PIECES_IN_FLIGHT: usize = 8;

/// Dropping it has the broker forget whatever no send has claimed.
pub(crate) struct Uploading<'a> {
    channel: &'a Channel,
    upload: Upload,
}

impl<'a> Uploading<'a> {
    /// Returns once the broker holds all that `body` gives.
    pub(crate) async fn from_reader(channel: &'a Channel, mut body: impl AsyncRead + Unpin) -> Result<Self> {
        let this = Self { channel, upload: channel.with(State::begin_upload) };
        let (mut offset, mut answers) = (0, VecDeque::with_capacity(PIECES_IN_FLIGHT));
        loop {
            let piece = next_piece(&mut body).await?;
            let len = piece.len();
            answers.push_back(channel.with(|state| state.append(this.upload, offset, piece))?);
            offset += len as u64;
            let is_last = len < PIECE_BYTES;
            while (is_last || answers.len() == PIECES_IN_FLIGHT)
                && let Some(answer) = answers.pop_front()
            {
                this.wait_for(answer).await?;
            }
            if is_last {
                return Ok(this);
            }
        }
    }

    pub(crate) fn id(&self, state: &State) -> Result<UploadId> {
        state.upload_id(self.upload)
    }

    async fn wait_for(&self, answer: Answered) -> Result<()> {
        answer.done().await.map_err(|error| match error.kind() {
            ErrorKind::ConnectionLost | ErrorKind::StaleDelivery => Error::upload_cut_off(),
            _ => error,
        })
    }
}

impl Drop for Uploading<'_> {
    fn drop(&mut self) {
        self.channel.with(|state| state.discard(self.upload));
    }
}

/// Only the last is short.
async fn next_piece(body: &mut (impl AsyncRead + Unpin)) -> Result<Bytes> {
    let unreadable = |error| Error::new(ErrorKind::Unreadable, format_args!("cannot read the body to send: {error}"));
    let mut piece = BytesMut::with_capacity(PIECE_BYTES).limit(PIECE_BYTES);
    while piece.has_remaining_mut() && body.read_buf(&mut piece).await.map_err(unreadable)? > 0 {}
    Ok(piece.into_inner().freeze())
}
