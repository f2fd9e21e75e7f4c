//! The bytes of one connection, both ways, in the order that they passed.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use bytes::{Buf, BufMut};

use crate::support::PATIENCE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Broker,
}

/// In a file, each turn is a byte that is 1 for the broker's, a little-endian `u32` length, and the bytes.
pub(super) struct Tape(pub(super) Vec<(Side, Vec<u8>)>);

impl Tape {
    pub(super) fn from_bytes(mut file: &[u8]) -> Self {
        let mut turns = Vec::new();
        while !file.is_empty() {
            let (side, len) = (if file.get_u8() == 1 { Side::Broker } else { Side::Client }, file.get_u32_le());
            turns.push((side, file.copy_to_bytes(len as usize).into()));
        }
        Self(turns)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut file = Vec::new();
        for (side, bytes) in &self.0 {
            file.put_u8((*side == Side::Broker).into());
            file.put_u32_le(bytes.len() as u32);
            file.put_slice(bytes);
        }
        file
    }

    pub(super) fn said_by(&self, side: Side) -> Vec<u8> {
        self.0.iter().filter(|(by, _)| *by == side).flat_map(|(_, bytes)| bytes).copied().collect()
    }

    /// Those of the records, quiet or not. It goes by the specification, and not by the codec.
    pub(super) fn kinds(&self, side: Side) -> BTreeSet<u8> {
        let (said, mut sessions) = (self.said_by(side), HashMap::<u32, Vec<u8>>::new());
        let mut frames = &said[..];
        while !frames.is_empty() {
            let len = frames.get_u32_le() as usize;
            sessions.entry(frames.get_u32_le()).or_default().extend(frames.copy_to_bytes(len));
        }
        let mut kinds = BTreeSet::new();
        for mut records in sessions.values().map(Vec::as_slice) {
            while !records.is_empty() {
                kinds.insert(records.get_u8() & 0x7f);
                let len = number(&mut records) + number(&mut records);
                records.advance(len);
            }
        }
        kinds
    }
}

fn number(input: &mut &[u8]) -> usize {
    let byte = usize::from(input.get_u8());
    if byte < 0x80 { byte } else { (byte & 0x7f) | (number(input) << 7) }
}

/// Passes one connection on to a broker, and records it.
pub(super) struct Tap {
    pub(super) address: SocketAddr,
    recording: JoinHandle<Tape>,
}

impl Tap {
    pub(super) fn before(broker: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let recording = thread::spawn(move || {
            let (client, broker) = (listener.accept().unwrap().0, TcpStream::connect(broker).unwrap());
            let turns = Mutex::new(Vec::new());
            let carry = |side, mut from: &TcpStream, mut to: &TcpStream| {
                from.set_read_timeout(Some(PATIENCE)).unwrap();
                let mut buffer = vec![0; 1 << 16];
                while let Ok(len @ 1..) = from.read(&mut buffer) {
                    // First, so that no answer is on the tape before its cause.
                    turns.lock().unwrap().push((side, buffer[..len].to_vec()));
                    to.write_all(&buffer[..len]).unwrap();
                }
                _ = to.shutdown(Shutdown::Write);
            };
            thread::scope(|scope| {
                scope.spawn(|| carry(Side::Client, &client, &broker));
                carry(Side::Broker, &broker, &client);
            });
            Tape(turns.into_inner().unwrap())
        });
        Self { address, recording }
    }

    /// Waits until both sides have hung up.
    pub(super) fn finish(self) -> Tape {
        self.recording.join().unwrap()
    }
}
