//! The spool of a client whose node need not be the leader: chunks go straight on to the leader's.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use crossdock_message::{Blob, Draft, Extent, Spool};
use crossdock_session::Wire;
use parking_lot::Mutex;

use super::codec::Codec;

#[derive(Clone, Debug, Default)]
pub(super) struct Uploads(Arc<Mutex<Shared>>);

#[derive(Debug, Default)]
struct Shared {
    begun: u64,
    in_use: usize,
    /// Each body's chunks, and then None.
    unsent: VecDeque<(u64, Option<Bytes>)>,
}

#[derive(Debug)]
struct Upload {
    number: u64,
    uploads: Uploads,
}

impl Uploads {
    /// Call before writing a send, so that its body goes first.
    pub(super) fn flush(&self, codec: &mut Codec, wire: &mut Wire) {
        for (number, chunk) in std::mem::take(&mut self.0.lock().unsent) {
            match chunk {
                Some(chunk) => codec.put_chunk(number, chunk, wire),
                None => codec.put_forget(number, wire),
            }
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.0.lock().in_use == 0
    }

    /// Bodies are numbered from 1.
    pub(super) fn number_of(body: &Extent) -> u64 {
        body.blob_as::<Upload>().map_or(0, |upload| upload.number)
    }
}

impl Spool for Uploads {
    fn begin(&self) -> Arc<dyn Draft> {
        let mut shared = self.0.lock();
        (shared.begun, shared.in_use) = (shared.begun + 1, shared.in_use + 1);
        Arc::new(Upload { number: shared.begun, uploads: self.clone() })
    }
}

impl Draft for Upload {
    fn append(self: Arc<Self>, chunk: Bytes) {
        self.uploads.0.lock().unsent.push_back((self.number, Some(chunk)));
    }
}

impl Blob for Upload {
    fn read_chunk(&self, _: u64) -> io::Result<Bytes> {
        Err(io::Error::other("the body has gone on to the leader"))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let mut shared = self.uploads.0.lock();
        shared.in_use -= 1;
        shared.unsent.push_back((self.number, None));
    }
}
