//! An input is the contents of a data folder without framing or checksums. Those are added here, as `docs/storage.md`
//! describes them, so that a mutation reaches the parsers behind them.
//!
//! Its parts are the checkpoint, the marker, damage to do after the sealing, an older segment's index and its one batch,
//! and then the batches of the log. Damage comes in fours, and a byte that is left over is the log's flag of reuse.

use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::{Snapshot, Store};
use crossdock_store::{DiskSettings, Journal, MemoryStore, Tuning, tools};

use crate::broker::Broker;
use crate::disk::BLOCK;
use crate::simulated::{Files, SimulatedDisk};
use crate::{FORMATS, audience, parts};

const SALT: u64 = 0x5a17;
const MAX_BATCHES: usize = 4;
/// With none checked, the checkpoint and the index are believed.
pub(crate) const TUNING: Tuning =
    Tuning { segment_bytes: 16 << 10, review_interval: Duration::ZERO, checked_at_start: 0 };

pub fn journal(input: &[u8]) {
    let files = seal(input);
    let open = || {
        let disk = Arc::new(SimulatedDisk::with_files(files.clone()));
        Journal::open_on(disk, FORMATS, DiskSettings::default(), Some(TUNING))
    };
    let (Ok(mut checked), Ok(mut salvaged), Ok(started)) = (open(), open(), open()) else { return };
    match checked.snapshot() {
        Ok(snapshot) => deliver_all(&snapshot),
        Err(_) => {
            _ = salvaged.salvage().and_then(|(snapshot, _)| tools::salvage(snapshot, &mut MemoryStore::default()))
        }
    }
    if let Ok(mut broker) = Broker::on(Box::new(started)) {
        broker.pass_a_second();
        let _ = broker.commit();
    }
}

fn deliver_all(snapshot: &Snapshot) {
    let _ = snapshot.holdings.read_messages(&*snapshot.shelf, &mut |_, _, message| {
        match message {
            Some(message) if message.body().extent().is_some() => _ = message.body().read(0, BLOCK),
            Some(message) => audience::deliver(&message),
            None => {}
        }
        Ok(())
    });
}

fn seal(input: &[u8]) -> Files {
    let mut parts = parts(input);
    let [checkpoint, marker, damage, index, older] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let number = |place: usize| checkpoint.as_chunks().0.get(place).map_or(1, |bytes| u64::from_le_bytes(*bytes));
    let (log_start, next_index) = (number(0), number(2));
    let (damage, rest) = damage.as_chunks();
    let reused = rest.first().copied().unwrap_or(0);
    let mut files = Files::from([
        ("checkpoint".into(), with_checksum(checkpoint)),
        ("marker".into(), with_checksum(marker)),
        ("000000000001-1.index".into(), with_checksum(&[&SALT.to_le_bytes(), index].concat())),
        ("000000000001-1.segment".into(), segment([1, 1], 1, 0, [older])),
        (format!("{log_start:012}-0.segment"), segment([log_start, 0], next_index, reused, parts.take(MAX_BATCHES))),
        body(1, &[b'a'; 30]),
        body(2, &[b'b'; 20]),
    ]);
    for &[file, low, high, flipped] in damage {
        let Some(bytes) = files.values_mut().nth(file.into()) else { continue };
        let place = usize::from(u16::from_le_bytes([low, high])).min(bytes.len());
        match bytes.get_mut(place) {
            Some(byte) if flipped != 0 => *byte ^= flipped,
            _ => bytes.truncate(place),
        }
    }
    files.insert("format".into(), b"crossdock journal 1\n".into());
    files
}

fn segment<'a>(id: [u64; 2], first_index: u64, reused: u8, batches: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let checksum = |bytes: &[u8]| crc32fast::hash(&[&numbers(id), bytes].concat()).to_le_bytes();
    let mut header = [&b"CROSSDCK"[..], &numbers(id), &numbers([first_index, SALT]), &[reused]].concat();
    header.resize(BLOCK - size_of::<u32>(), 0);
    let (mut file, mut index) = (with_checksum(&header), first_index);
    for records in batches {
        let mut head = numbers([SALT, 0, index, index.wrapping_sub(1), records.len() as u64]);
        let (mut padded, head_len) = (records.to_vec(), head.len() + 2 * size_of::<u32>());
        padded.resize((head_len + records.len()).next_multiple_of(BLOCK) - head_len, 0);
        head.extend(checksum(&padded));
        head.extend(checksum(&head));
        file.extend_from_slice(&head);
        file.extend_from_slice(&padded);
        index = index.wrapping_add(1);
    }
    if reused != 0 {
        // A block of zeros ends the log, and what the file held before follows.
        file.extend_from_slice(&[[0; BLOCK], [reused; BLOCK]].concat());
    }
    file
}

fn body(number: u64, chunk: &[u8]) -> (String, Vec<u8>) {
    let checksum = crc32fast::hash(&[&numbers([number, 0]), chunk].concat());
    (format!("{number:012}.body"), [chunk, &checksum.to_le_bytes()].concat())
}

fn numbers<const N: usize>(numbers: [u64; N]) -> Vec<u8> {
    numbers.map(u64::to_le_bytes).concat()
}

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat()
}
