//! An input's parts are the frames of an export, each a kind and its contents. Their lengths and checksums are added here.

use std::sync::Arc;

use crossdock_engine::store::Store;
use crossdock_message::CHUNK_BYTES;
use crossdock_store::{DiskSettings, Journal, MemoryStore, tools};

use crate::broker::Broker;
use crate::journal::TUNING;
use crate::simulated::SimulatedDisk;
use crate::{FORMATS, parts};

const MAGIC: &[u8] = b"crossdock export 1\n";
/// In place of a kind: a chunk that zeros fill to its full size, since no input is that long.
const FULL_CHUNK: u8 = b'F';
const MAX_FULL_CHUNKS: usize = 2;
const CHUNK: u8 = 3;

pub fn export(input: &[u8]) {
    // Without the sealing, it tries the framing itself.
    let _ = tools::verify(&mut &[MAGIC, input].concat()[..]);

    let (file, disk, mut memory) = (seal(input), Arc::<SimulatedDisk>::default(), MemoryStore::default());
    let journal = || Journal::open_on(disk.clone(), FORMATS, DiskSettings::default(), Some(TUNING)).expect("it opens");
    let import = |store: &mut dyn Store| tools::import(&mut &file[..], store, FORMATS).ok();
    let summary = import(&mut memory);
    assert_eq!(summary, import(&mut journal()));
    if summary.is_none() {
        return;
    }
    let check = |store: &mut dyn Store| store.snapshot().and_then(|it| tools::check(&it)).expect("the store is sound");
    assert_eq!(check(&mut memory), check(&mut journal()));
    if let Ok(mut broker) = Broker::on(Box::new(journal())) {
        broker.pass_a_second();
        let _ = broker.commit();
    }
}

fn seal(input: &[u8]) -> Vec<u8> {
    let (mut file, mut hasher, mut full_chunks) = (MAGIC.to_vec(), crc32fast::Hasher::new(), 0);
    for (&(mut kind), contents) in parts(input).filter_map(<[u8]>::split_first) {
        let (start, mut len) = (file.len(), contents.len());
        if kind == FULL_CHUNK && full_chunks < MAX_FULL_CHUNKS {
            (kind, len, full_chunks) = (CHUNK, CHUNK_BYTES, full_chunks + 1);
        }
        file.extend_from_slice(&[&[kind][..], &(len as u64).to_le_bytes(), contents].concat());
        file.extend_from_slice(&vec![0; len - contents.len()]);
        hasher.update(&file[start..]);
        file.extend(hasher.clone().finalize().to_le_bytes());
    }
    file
}
