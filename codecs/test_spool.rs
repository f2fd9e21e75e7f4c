//! For every codec's tests: a spool in memory, and the driver's part in writing a body that is in one.

use std::io;
use std::sync::{Arc, Mutex, Weak};

use bytes::{Buf, Bytes};
use crossdock_message::{Blob, BodyBuilder, CHUNK_BYTES, Draft, Extent, MAX_UNSPOOLED_BYTES, Message, Spool};
use crossdock_session::{Output, Wire};

/// Large enough to be spooled, and no multiple of any chunk or frame.
pub(crate) const LARGE: usize = 3 * MAX_UNSPOOLED_BYTES + 12_345;

#[derive(Debug, Default)]
pub(crate) struct TestSpool(Mutex<Vec<Weak<Chunks>>>);

impl TestSpool {
    pub(crate) fn of(out: &mut Output) -> Arc<Self> {
        let spool = Arc::<Self>::default();
        out.spool = Some(spool.clone());
        spool
    }

    /// The bytes in the blobs that anything still holds.
    pub(crate) fn held(&self) -> usize {
        let len = |blob: Arc<Chunks>| blob.0.lock().unwrap().iter().map(Bytes::len).sum::<usize>();
        self.0.lock().unwrap().iter().filter_map(Weak::upgrade).map(len).sum()
    }

    /// Of a body of which `arrived` bytes have been given to the codec, in frames of at most a chunk.
    #[track_caller]
    pub(crate) fn assert_keeps_up(&self, arrived: usize) {
        let held = self.held();
        let allowed = 2 * CHUNK_BYTES + if held == 0 { MAX_UNSPOOLED_BYTES } else { 0 };
        assert!(arrived <= held + allowed, "only {held} of {arrived} bytes are spooled");
    }
}

impl Spool for TestSpool {
    fn begin(&self) -> Arc<dyn Draft> {
        let blob = Arc::<Chunks>::default();
        self.0.lock().unwrap().push(Arc::downgrade(&blob));
        blob
    }
}

#[derive(Debug, Default)]
struct Chunks(Mutex<Vec<Bytes>>);

impl Blob for Chunks {
    fn read_chunk(&self, index: u64) -> io::Result<Bytes> {
        Ok(self.0.lock().unwrap()[index as usize].clone())
    }
}

impl Draft for Chunks {
    fn append(self: Arc<Self>, chunk: Bytes) {
        let mut chunks = self.0.lock().unwrap();
        assert!(chunks.last().is_none_or(|last| last.len() == CHUNK_BYTES) && chunk.len() <= CHUNK_BYTES);
        chunks.push(chunk);
    }
}

/// Text in which a piece that is out of place shows.
pub(crate) fn letters(len: usize) -> Vec<u8> {
    let mut letters = b"abcdefghijklmnopqrstuvw".repeat(len / 23 + 1);
    letters.truncate(len);
    letters
}

/// Panics unless the body is in a blob.
pub(crate) fn spooled_body(message: &Message) -> Vec<u8> {
    assert!(message.body().extent().is_some() && message.weight() < 4096);
    message.body().read(0, usize::MAX).unwrap()
}

/// The same message twice with this body: in memory, and in a blob where it starts just before the end of a chunk.
pub(crate) fn resident_and_spooled(message: &Message, body: &[u8]) -> [Message; 2] {
    let (mut builder, start) = (BodyBuilder::default(), CHUNK_BYTES - 100);
    builder.copy(body);
    let chunks = [&vec![0; start], body].concat().chunks(CHUNK_BYTES).map(Bytes::copy_from_slice).collect();
    let extent = Extent { blob: Arc::new(Chunks(Mutex::new(chunks))), start, len: body.len() };
    [message.with_body(builder), message.with_extent(extent)]
}

/// Gives all that the wire has or has deferred, and checks that little more than a chunk is in memory at a time.
///
/// If the wire `is_framed`, each item is one frame.
pub(crate) fn write_out(wire: &mut Wire, is_framed: bool) -> Vec<Vec<u8>> {
    let (mut frames, take) = (vec![Vec::new()], if is_framed { take_frames } else { take_bytes });
    while let Some(mut deferred) = wire.deferred().pop_front() {
        take(&mut deferred.front, &mut frames);
        while deferred.rest.len > 0 {
            deferred.feed(deferred.rest.read(0).unwrap());
            assert!(deferred.front.len() < 2 * CHUNK_BYTES);
            take(&mut deferred.front, &mut frames);
        }
        assert!(deferred.front.is_empty(), "a transport would never take this");
    }
    take(wire, &mut frames);
    frames.pop_if(|frame| frame.is_empty());
    frames
}

fn take_bytes(wire: &mut Wire, pieces: &mut Vec<Vec<u8>>) {
    pieces.push(wire.copy_to_bytes(wire.len()).into());
}

fn take_frames(wire: &mut Wire, frames: &mut Vec<Vec<u8>>) {
    while let (goes_on, Some(part)) = (wire.next_is_partial(), wire.pop_frame()) {
        frames.last_mut().unwrap().extend_from_slice(&part);
        frames.extend((!goes_on).then(Vec::new));
    }
}
