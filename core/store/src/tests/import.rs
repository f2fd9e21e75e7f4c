//! Exports that match their checksums, and that no broker would have written.

use crossdock_engine::store::Record;
use crossdock_message::{CHUNK_BYTES, Extent};

use super::fixtures::{FORMATS, define, enqueue, enqueue_extent, enqueue_sized, open, remove, reserve, spool};
use super::simulated::SimulatedDisk;
use crate::{MemoryStore, record, tools};

type Frame = (u8, Vec<u8>);

fn records(records: &[Record]) -> Frame {
    let mut bytes = Vec::new();
    records.iter().for_each(|record| record::encode(record, &mut bytes));
    (2, bytes)
}

fn import(unused: u64, frames: impl IntoIterator<Item = Frame>) -> Result<tools::Summary, String> {
    let head = (1, [&[0; 16][..], &unused.to_le_bytes(), &[1]].concat());
    let (mut file, mut hasher) = (b"crossdock export 1\n".to_vec(), crc32fast::Hasher::new());
    for (kind, contents) in [head].into_iter().chain(frames).chain([(4, Vec::new())]) {
        let frame = [&[kind][..], &(contents.len() as u64).to_le_bytes(), &contents].concat();
        hasher.update(&frame);
        file.extend_from_slice(&frame);
        file.extend(hasher.clone().finalize().to_le_bytes());
    }
    let mut journal = open(&SimulatedDisk::default()).unwrap();
    tools::import(&mut &file[..], &mut journal, FORMATS).map_err(|error| error.to_string())
}

#[test]
fn a_head_whose_object_no_store_could_read_back_is_refused() {
    for unused in [record::MAX_SERIAL + 1, u64::MAX] {
        assert_eq!(import(unused, []).unwrap_err(), "there is an invalid serial number");
    }
}

#[test]
fn no_record_may_touch_the_mark() {
    assert_eq!(import(2, [records(&[define(1)])]).unwrap().queues, 1);
    assert!(import(2, [records(&[define(2)])]).unwrap_err().contains("its head does not allow for"));
    assert!(import(2, [records(&[remove(2)])]).unwrap_err().contains("a removal"));
}

#[test]
fn a_message_out_of_order_is_refused_and_not_passed_over() {
    // The large one ends a commit, after which the journal has taken in the reservation.
    let across_commits = vec![reserve(2, 9), enqueue_sized(1, &[1], 8 << 20), enqueue(2, &[1])];
    for messages in [vec![enqueue(2, &[1]), enqueue(1, &[1])], vec![enqueue(1, &[1]); 2], across_commits] {
        let error = import(2, [records(&[define(1)]), records(&messages)]).unwrap_err();
        assert!(error.contains("a message out of order"), "{error}");
    }
}

#[test]
fn only_the_last_chunk_of_a_body_may_be_short() {
    let import_chunks = |sizes: &[usize]| {
        let body = Extent { len: sizes.iter().sum(), ..spool(&MemoryStore::default(), &[]) };
        let Record::Enqueue { id, message, queues } = enqueue_extent(1, &[1], body) else { unreachable!() };
        let mut apart = Vec::new();
        record::encode_enqueue(id, &queues, &message, Some(0), &mut apart);
        let chunks = sizes.iter().map(|size| (3, vec![0; *size]));
        import(2, [records(&[define(1)])].into_iter().chain(chunks).chain([(2, apart)]))
    };
    assert_eq!(import_chunks(&[CHUNK_BYTES, 1]).unwrap().messages, 1);
    for sizes in [&[1, 1][..], &[CHUNK_BYTES + 1], &[0]] {
        assert_eq!(import_chunks(sizes).unwrap_err(), "a chunk of a body has the wrong size");
    }
}
