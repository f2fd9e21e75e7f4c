//! An input's parts are what nodes send to each other. Each is tried as a frame of the trunk in both directions, and as
//! an entry, a note and a position of the Raft log. What can be read must come back when it is written again.
//!
//! The parsers are private, and the gateway is a large crate. So their files are compiled here, and this crate gives
//! them the names that they import.

#![no_main]
#![allow(dead_code, reason = "only the parsers of the included files are used")]

#[path = "../../../../../core/cluster/src/storage/encoding.rs"]
mod encoding;
mod net;
#[path = "../../../../../core/cluster/src/types.rs"]
mod types;

use bytes::Bytes;
use encoding::{LogNote, Position, decode_entry, encode_entry};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    net::trunk(input);
    crossdock_fuzz::parts(input).for_each(raft);
});

fn raft(bytes: &[u8]) {
    if let Ok(entry) = decode_entry(Bytes::copy_from_slice(bytes)) {
        assert_eq!(decode_entry(encode_entry(&entry).concat().into()).expect("it was written here"), entry);
    }
    if let Ok(note) = LogNote::decode(bytes) {
        assert_eq!(LogNote::decode(&note.encode()).expect("it was written here"), note);
    }
    if let Ok(position) = Position::decode(bytes) {
        assert_eq!(Position::decode(&position.encode()).expect("it was written here"), position);
    }
}

mod data {
    pub(crate) use crossdock_fuzz::ALL_FORMATS as FORMATS;
}

mod storage {
    pub(crate) struct Replica;
}
