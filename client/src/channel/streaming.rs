//! Moves a large body in pieces. Neither an upload nor a delivery outlasts its connection.

use bytes::Bytes;
use crossdock_session::{Command, UploadId};

use super::State;
use super::op::{Answered, Repeat};
use super::receiving::Handle;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Upload {
    id: UploadId,
    epoch: u64,
}

impl State {
    pub(crate) fn begin_upload(&mut self) -> Upload {
        self.last_upload = self.last_upload.wrapping_add(1);
        Upload { id: UploadId(self.last_upload), epoch: self.epoch }
    }

    /// Fails if the connection has broken since it began.
    pub(crate) fn upload_id(&self, upload: Upload) -> Result<UploadId> {
        self.check_open()?;
        (upload.epoch == self.epoch).then_some(upload.id).ok_or_else(Error::upload_cut_off)
    }

    pub(crate) fn append(&mut self, upload: Upload, offset: u64, bytes: Bytes) -> Result<Answered> {
        let upload = self.upload_id(upload)?;
        self.call(Repeat::Stale, move || Command::Append { upload, offset, bytes: Box::new(bytes.clone()) })
    }

    pub(crate) fn discard(&mut self, upload: Upload) {
        if let Ok(id) = self.upload_id(upload) {
            self.note(Command::Discard(id));
        }
    }

    pub(crate) fn read(&mut self, handle: Handle, offset: u64) -> Result<Answered> {
        if handle.epoch != self.epoch {
            return Err(Error::stale());
        }
        self.call(Repeat::Stale, move || Command::Read { delivery: handle.id, offset })
    }
}
