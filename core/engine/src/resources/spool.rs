//! Moves bytes out of memory behind the caller's back: large bodies as they arrive, and what is paged or shed.
//!
//! A blob can be read from the moment that it is handed over. Its chunks stay in memory until they are written, and
//! count against the limit and against whoever caused them, which is what makes a sender wait for the disk.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::{fmt, io};

use bytes::Bytes;
use crossdock_message::{Blob, CHUNK_BYTES, Draft, Extent, Message, Spool};
use crossdock_session::{Error, ErrorKind};

use super::disk::disk_full;
use crate::engine::Core;
use crate::errands::Desk;
use crate::locks::Mutex;
use crate::mailbox::Mailbox;
use crate::store::{NoRoom, SpoolFile, StoreError, Unavailable};

/// A smaller body takes no more memory than the note of where it has gone.
const MIN_SHED_BYTES: usize = 256;
/// Ten seconds of the pagers' ticks. An upload waits no longer, since it may itself hold what is short, such as a quota.
const MAX_FAILED_WRITES: u32 = 20;

/// One connection's way to the spool.
pub(crate) struct Uploads {
    pub(crate) core: Weak<Core>,
    pub(crate) mailbox: Arc<Mailbox>,
}

impl Spool for Uploads {
    fn begin(&self) -> Arc<dyn Draft> {
        let upload = Spooled::new(Weak::clone(&self.core), Some(Arc::clone(&self.mailbox)), true);
        self.core.upgrade().inspect(|core| core.uploads.add(&upload));
        upload
    }
}

impl fmt::Debug for Uploads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Uploads")
    }
}

/// The uploads that no send has yet taken.
#[derive(Default)]
pub(crate) struct OpenUploads(Mutex<Vec<Weak<Spooled>>>);

impl OpenUploads {
    fn add(&self, upload: &Arc<Spooled>) {
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(upload));
    }

    /// Or a client that stalls in mid-upload would keep the disk full for everyone.
    pub(crate) fn fail_all_if_short(&self, core: &Core) {
        if core.disk.is_low() {
            let all = std::mem::take(&mut *self.0.lock());
            all.iter().filter_map(Weak::upgrade).for_each(|upload| upload.give_up(core));
        }
    }
}

pub(crate) struct Spooled {
    core: Weak<Core>,
    mailbox: Option<Arc<Mailbox>>,
    /// Nobody has been promised anything yet, so a full disk fails it. Any other waits for room.
    is_upload: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<Arc<dyn SpoolFile>>,
    written: u64,
    /// An errand is under way for as long as there are any.
    unwritten: VecDeque<Bytes>,
    /// In a row, on a disk that has room.
    failed_writes: u32,
    has_failed: bool,
    is_being_kept: bool,
    has_waited: bool,
    kept: Option<Extent>,
}

impl Spooled {
    fn new(core: Weak<Core>, mailbox: Option<Arc<Mailbox>>, is_upload: bool) -> Arc<Self> {
        Arc::new(Self { core, mailbox, is_upload, state: Mutex::default() })
    }

    /// For bytes that the broker already answers for.
    pub(crate) fn holding(core: &Core, mailbox: Option<&Arc<Mailbox>>, bytes: Vec<u8>) -> Extent {
        let (blob, len) = (Self::new(Weak::clone(&core.this), mailbox.cloned(), false), bytes.len());
        let mut rest = Bytes::from(bytes);
        while !rest.is_empty() {
            Arc::clone(&blob).append(rest.split_to(rest.len().min(CHUNK_BYTES)));
        }
        Extent::whole(blob, len)
    }

    /// Of a message whose body has just been uploaded: ready once all of that is written and, if it is to be stored,
    /// kept. The uploader's mailbox is signalled then.
    #[inline]
    pub(crate) fn poll_upload(core: &Core, message: &mut Message, is_stored: bool) -> Poll<Result<(), Error>> {
        if message.body().extent().is_none() {
            Poll::Ready(Ok(()))
        } else {
            Self::poll_extent(core, message, is_stored)
        }
    }

    fn poll_extent(core: &Core, message: &mut Message, is_stored: bool) -> Poll<Result<(), Error>> {
        let Some(upload) = message.body().extent().and_then(Extent::blob_as::<Self>) else {
            return Poll::Ready(Ok(()));
        };
        let mut state = upload.state.lock();
        if state.has_failed {
            return Poll::Ready(Err(if state.failed_writes > MAX_FAILED_WRITES { unwritable() } else { disk_full() }));
        }
        let Some(file) = state.file.clone().filter(|_| state.unwritten.is_empty()) else { return Poll::Pending };
        let written = Extent::whole(file, message.body().len());
        let Some(body) = (if is_stored { state.kept.clone() } else { Some(written.clone()) }) else {
            if !std::mem::replace(&mut state.is_being_kept, true) {
                let upload = Arc::downgrade(&upload);
                core.errands.send(Desk::Keeping, move |core| keep(core, upload, written));
            }
            return Poll::Pending;
        };
        *message = message.with_extent(body);
        Poll::Ready(Ok(()))
    }

    /// Tells whether there is more to write.
    fn write_next(&self, core: &Core) -> Result<bool, StoreError> {
        let state = self.state.lock();
        let Some(chunk) = state.unwritten.front().cloned() else { return Ok(false) };
        let (file, index) = (state.file.clone(), state.written);
        drop(state);
        core.measure_disk();
        if core.disk.is_low() {
            return Err(Unavailable("the disk is nearly full".into()).into());
        }
        let file = file.map_or_else(|| core.archive.create(), Ok)?;
        file.write_chunk(index, &chunk)?;

        let mut state = self.state.lock();
        (state.file, state.written, state.failed_writes) = (Some(file), index + 1, 0);
        state.unwritten.pop_front();
        // A spilled page has this state for as long as it lasts.
        if state.unwritten.is_empty() && !self.is_upload {
            state.unwritten = VecDeque::new();
        }
        self.count(core, chunk.len(), 0);
        Ok(!state.unwritten.is_empty())
    }

    /// For an upload whose write has failed: whether the cause may pass by itself, as a lack of file handles does.
    fn may_wait(&self, core: &Core, error: &StoreError) -> bool {
        core.measure_disk();
        if core.disk.is_low() || core.disk.room() < 2 * CHUNK_BYTES as i64 {
            return false;
        }
        let mut state = self.state.lock();
        state.failed_writes += 1;
        if state.failed_writes > MAX_FAILED_WRITES {
            tracing::warn!(%error, "a large body could not be written for ten seconds, so its send is refused");
        }
        state.failed_writes <= MAX_FAILED_WRITES
    }

    fn give_up(&self, core: &Core) {
        let mut state = self.state.lock();
        (state.file, state.kept, state.has_failed) = (None, None, true);
        self.count(core, state.unwritten.drain(..).map(|chunk| chunk.len()).sum(), 0);
        self.signal();
    }

    fn signal(&self) {
        self.mailbox.iter().for_each(|mailbox| mailbox.signal());
    }

    fn count(&self, core: &Core, before: usize, after: usize) {
        core.memory.change_in_transit(before, after);
        if let Some(mailbox) = &self.mailbox {
            let count = if self.is_upload { &mailbox.weight_in_transit } else { &mailbox.weight_being_shed };
            count.fetch_add(after.wrapping_sub(before), Relaxed);
            if after < before {
                mailbox.signal();
            }
        }
    }
}

fn unwritable() -> Error {
    let cause = "the broker cannot write large bodies at present, so nothing was stored; its log has the cause";
    Error::new(ErrorKind::DiskFull, cause)
}

/// One chunk at a time, so that blobs take turns.
fn write(core: &Core, handle: Weak<Spooled>) {
    let Some(blob) = handle.upgrade() else { return };
    match blob.write_next(core) {
        Ok(false) => {}
        Ok(true) => core.errands.send(Desk::Writing, |core| write(core, handle)),
        Err(error) if !error.is::<Unavailable>() => core.log.fail(error),
        Err(error) if blob.is_upload && !blob.may_wait(core, &error) => blob.give_up(core),
        Err(_) => core.errands.send_later(Desk::Writing, |core| write(core, handle)),
    }
}

fn keep(core: &Core, handle: Weak<Spooled>, written: Extent) {
    let Some(upload) = handle.upgrade().filter(|upload| !upload.state.lock().has_failed) else { return };
    match core.archive.keep(&written) {
        Ok(kept) => {
            upload.state.lock().kept = Some(kept);
            upload.signal();
        }
        Err(error) if error.is::<NoRoom>() => upload.give_up(core),
        Err(error) if error.is::<Unavailable>() => {
            if !std::mem::replace(&mut upload.state.lock().has_waited, true) {
                tracing::warn!(%error, "a large body cannot be stored at present; its sender waits");
            }
            core.errands.send_later(Desk::Keeping, |core| keep(core, handle, written));
        }
        Err(error) => core.log.fail(error),
    }
}

impl Draft for Spooled {
    fn append(self: Arc<Self>, chunk: Bytes) {
        let mut state = self.state.lock();
        let Some(core) = self.core.upgrade().filter(|_| !state.has_failed) else { return };
        self.count(&core, 0, chunk.len());
        state.unwritten.push_back(chunk);
        if state.unwritten.len() == 1 {
            let handle = Arc::downgrade(&self);
            core.errands.send(Desk::Writing, |core| write(core, handle));
        }
    }
}

impl Blob for Spooled {
    fn read_chunk(&self, index: u64) -> io::Result<Bytes> {
        let state = self.state.lock();
        if let Some(chunk) = index.checked_sub(state.written).and_then(|at| state.unwritten.get(at as usize)) {
            return Ok(chunk.clone());
        }
        let file = state.file.clone();
        drop(state);
        file.ok_or(io::ErrorKind::NotFound)?.read_chunk(index)
    }
}

impl Drop for Spooled {
    fn drop(&mut self) {
        if let Some(core) = self.core.upgrade() {
            self.give_up(&core);
        }
    }
}

impl fmt::Debug for Spooled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Spooled")
    }
}

/// Moves the bodies of messages that must stay in memory to the spool. Gives the weight that they have lost.
pub(crate) fn shed<'a>(
    core: &Core,
    mailbox: Option<&Arc<Mailbox>>,
    messages: impl Iterator<Item = &'a mut Message>,
) -> usize {
    let is_worth_it =
        |message: &&mut Message| message.body().len() >= MIN_SHED_BYTES && message.body().extent().is_none();
    let (messages, mut bodies) = (messages.filter(is_worth_it).collect::<Vec<_>>(), Vec::new());
    messages.iter().flat_map(|message| message.body().slices()).for_each(|slice| bodies.extend_from_slice(slice));
    let (all, mut start) = (Spooled::holding(core, mailbox, bodies), 0);
    for message in messages {
        let len = message.body().len();
        *message = message.with_extent(Extent { blob: Arc::clone(&all.blob), start, len });
        start += len;
    }
    start
}
