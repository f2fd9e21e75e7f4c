#[path = "../../../../../gateway/src/net/trunk/codec.rs"]
mod codec;

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use codec::{Codec, Downward, Upward, read_downward, take_frame};
use crossdock_fuzz::parts;
use crossdock_message::{Blob, Extent, Message};
use crossdock_session::{Command, EventKind, Reply, Wire};

/// A body that travels apart from its frame.
#[derive(Debug)]
struct Absent;

impl Blob for Absent {
    fn read_chunk(&self, _: u64) -> io::Result<Bytes> {
        Err(io::ErrorKind::NotFound.into())
    }
}

fn absent(len: usize) -> Extent {
    Extent::whole(Arc::new(Absent), len)
}

pub(crate) fn trunk(input: &[u8]) {
    let mut unread = BytesMut::from(input);
    while let Ok(Some(_)) = take_frame(&mut unread) {}

    let mut leader = Codec::default();
    for frame in parts(input) {
        if let Some(written) = rewrite_request(&mut leader, frame) {
            assert_eq!(rewrite_request(&mut Codec::default(), &written), Some(written));
        }
        if let Some(written) = rewrite_event(frame) {
            assert_eq!(rewrite_event(&written), Some(written));
        }
    }
}

fn rewrite_request(leader: &mut Codec, frame: &[u8]) -> Option<BytesMut> {
    let (mut codec, mut wire) = (Codec::default(), Wire::default());
    match leader.read_upward(frame, |number, len| (number > 0).then(|| absent(len))).ok()? {
        Upward::Request(request) => {
            if let Command::Send(send) = &request.command {
                send.message.properties();
            }
            codec.put_request(&request, |_| 1, &mut wire);
        }
        Upward::Chunk(body, chunk) => codec.put_chunk(body, chunk, &mut wire),
        Upward::Forget(body) => codec.put_forget(body, &mut wire),
    }
    Some(frame_on(wire))
}

/// Gives nothing either for a frame whose body would follow it.
fn rewrite_event(frame: &[u8]) -> Option<BytesMut> {
    let (mut codec, mut wire) = (Codec::default(), Wire::default());
    match read_downward(frame, absent).ok()? {
        Downward::Event(event) => {
            if let Some(message) = message_of(&event.kind) {
                message.body().extent().is_none().then_some(())?;
                crossdock_fuzz::deliver(message);
            }
            codec.put_event(&event, &mut wire);
        }
        Downward::Eviction(cause) => codec.put_eviction(&cause, &mut wire),
    }
    Some(frame_on(wire))
}

fn message_of(event: &EventKind) -> Option<&Message> {
    match event {
        EventKind::Delivery(_, delivery) | EventKind::Reply(_, Reply::Fetched { delivery, .. }) => {
            Some(&delivery.message)
        }
        EventKind::Reply(_, Reply::Returned(message)) => Some(message),
        _ => None,
    }
}

fn frame_on(mut wire: Wire) -> BytesMut {
    let mut written = wire.copy_to_bytes(wire.len()).into();
    take_frame(&mut written).ok().flatten().filter(|_| written.is_empty()).expect("exactly one frame was written")
}
