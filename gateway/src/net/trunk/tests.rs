use bytes::{Buf, BytesMut};
use crossdock_session::{
    Answer, Command, DeliveryId, Error, ErrorKind, Event, EventKind, Outcome, Reach, Reply, Request, RequestId, Retry,
    SHORTAGES, SessionId, Settle, Target, Wire,
};

use super::codec::{Codec, Downward, Upward, read_downward, take_frame};

/// The one frame on the wire, which is not there until its last byte is.
fn frame_on(mut wire: Wire) -> BytesMut {
    let (bytes, mut input) = (wire.copy_to_bytes(wire.len()), BytesMut::new());
    for byte in bytes {
        assert!(take_frame(&mut input).unwrap().is_none());
        input.extend([byte]);
    }
    take_frame(&mut input).unwrap().filter(|_| input.is_empty()).unwrap()
}

#[test]
fn commands_cross_unchanged_and_a_frame_that_is_cut_short_is_an_error() {
    let settle = |reach, outcome| {
        let target = Target::Delivery(DeliveryId(9));
        Command::Settle(Settle { target, reach, outcome, transaction: None, tolerate_late: true })
    };
    let commands = [
        settle(Reach::Only, Outcome::Accept),
        settle(Reach::AndEarlierInSession, Outcome::Accept),
        settle(Reach::AndEarlierOfItsConsumer, Outcome::Accept),
        settle(Reach::Only, Outcome::Retry(Retry::Failed)),
        Command::PurgeQueue("long".repeat(2000).into()),
    ];
    for (command, answer) in commands.into_iter().zip([Answer::Always, Answer::OnFailure].into_iter().cycle()) {
        let (request, mut wire) =
            (Request { session: SessionId(3), id: RequestId(7), answer, command }, Wire::default());
        Codec::default().put_request(&request, |_| 0, &mut wire);
        let (frame, read) = (frame_on(wire), |frame: &[u8]| Codec::default().read_upward(frame, |_, _| None));
        assert!(matches!(read(&frame), Ok(Upward::Request(read)) if format!("{read:?}") == format!("{request:?}")));
        assert!((0..frame.len()).all(|len| read(&frame[..len]).is_err()));
    }
}

#[test]
fn events_cross_unchanged() {
    let replies = [Reply::Done, Reply::Removed(4), Reply::Failed(Error::new(ErrorKind::Locked, "taken"))];
    let replies = replies.into_iter().map(|reply| EventKind::Reply(RequestId(7), reply));
    for kind in replies.chain(SHORTAGES.map(EventKind::Blocked)) {
        let (event, mut wire) = (Event { session: SessionId(3), kind }, Wire::default());
        Codec::default().put_event(&event, &mut wire);
        let read = read_downward(&frame_on(wire), |_| unreachable!());
        assert!(matches!(read, Ok(Downward::Event(read)) if format!("{read:?}") == format!("{event:?}")));
    }
}
