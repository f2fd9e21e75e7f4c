//! Large bodies that a session moves in pieces: uploads for a later send, and reads of what it has been delivered.

use std::sync::Arc;
use std::task::Poll;

use crossdock_message::{BodyBuilder, BodyKind, CHUNK_BYTES, Message};
use crossdock_session::{Error, ErrorKind, UploadId};
use foldhash::HashMap;

use super::client::Context;
use super::sender::check_size;
use crate::errands::Desk;
use crate::mailbox::Promise;

/// What an upload counts for among the connection's uncommitted bytes, beside its own.
const UPLOAD_WEIGHT: usize = 4096;

#[derive(Default)]
pub(super) struct Bodies {
    uploads: HashMap<UploadId, BodyBuilder>,
    /// For the `Read` that the session waits at.
    reading: Option<Promise<std::io::Result<Vec<u8>>>>,
}

impl Bodies {
    pub(super) fn append(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: UploadId,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let begun = self.remove(cx, id).filter(|body| offset > 0 && body.len() as u64 == offset);
        let mut body = if offset == 0 { BodyBuilder::default() } else { begun.ok_or_else(|| unknown(id))? };
        check_size(cx.work.core, body.len() + bytes.len())?;
        body.copy(bytes);
        body.spool_if_large(cx.client.spool.as_deref());
        let (weight, limit) = (weight_of(cx, &body), cx.work.core.limits.max_uncommitted_size());
        if cx.client.uncommitted_weight + weight > limit {
            let cause = format!("the connection's unfinished messages would be over {limit} bytes; send fewer at once");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        cx.client.uncommitted_weight += weight;
        self.uploads.insert(id, body);
        Ok(())
    }

    pub(super) fn remove(&mut self, cx: &mut Context<'_, '_>, id: UploadId) -> Option<BodyBuilder> {
        self.uploads.remove(&id).inspect(|body| cx.client.uncommitted_weight -= weight_of(cx, body))
    }

    pub(super) fn close(self, cx: &mut Context<'_, '_>) {
        cx.client.uncommitted_weight -= self.uploads.values().map(|body| weight_of(cx, body)).sum::<usize>();
    }

    /// Gives the message with the upload for its body.
    pub(super) fn attach(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: UploadId,
        message: &Message,
    ) -> Result<Message, Error> {
        let message = message.with_body(self.remove(cx, id).ok_or_else(|| unknown(id))?);
        let is_mislabelled = message.body().kind() == BodyKind::Text && !message.body().is_text();
        Ok(if is_mislabelled { message.with_body_kind(BodyKind::Bytes) } else { message })
    }

    /// `message` is none if it is no longer held. While this is pending, it must be asked again for the same.
    pub(super) fn read(
        &mut self,
        cx: &Context<'_, '_>,
        message: Option<&Message>,
        offset: u64,
    ) -> Poll<Result<Vec<u8>, Error>> {
        let offset = usize::try_from(offset).unwrap_or(usize::MAX);
        let outcome = match (&self.reading, message) {
            (Some(reading), _) => reading.take(),
            (None, None) => {
                return Poll::Ready(Err(Error::new(ErrorKind::UnknownDelivery, "the delivery is not held")));
            }
            (None, Some(message)) if message.body().extent().is_none() => {
                Some(message.body().read(offset, CHUNK_BYTES))
            }
            (None, Some(message)) => {
                let ((reading, keep), message) = (Promise::new(Arc::clone(&cx.client.mailbox)), message.clone());
                cx.work.core.errands.send(Desk::Reading, move |_| keep(message.body().read(offset, CHUNK_BYTES)));
                self.reading = Some(reading);
                None
            }
        };
        let Some(outcome) = outcome else { return Poll::Pending };
        self.reading = None;
        Poll::Ready(outcome.map_err(|error| {
            tracing::error!(%error, "cannot read a message's body");
            Error::new(ErrorKind::Unreadable, "the broker cannot read the body at present; its log has the cause")
        }))
    }
}

fn weight_of(cx: &Context<'_, '_>, body: &BodyBuilder) -> usize {
    UPLOAD_WEIGHT + body.len().min(cx.work.core.limits.max_unspooled_size)
}

fn unknown(UploadId(id): UploadId) -> Error {
    Error::new(ErrorKind::NotFound, format!("the session has no upload {id} of that length; start it again"))
}
