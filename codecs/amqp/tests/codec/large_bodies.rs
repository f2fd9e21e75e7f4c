//! Bodies that go to the spool as they arrive, and come from it as they leave.

use std::sync::Arc;

use amq_protocol::protocol::connection::TuneOk;
use crossdock_session::{Error, ErrorKind, EventKind, Limits, Reply};

use crate::fixture::{Fixture, NO_PROPERTIES, announce, delivery, frame, method, publish};
use crate::test_spool::*;

fn spooling(frame_max: u32) -> (Fixture, Arc<TestSpool>) {
    let limits = Limits { max_message_size: 8 << 30, ..Limits::default() }.spooling(true);
    let mut client = Fixture::tuned(limits, &["connection.blocked"], TuneOk { frame_max, ..<_>::default() }).and_open();
    let spool = TestSpool::of(&mut client.out);
    (client, spool)
}

#[test]
fn a_large_body_is_spooled_as_it_arrives() {
    let ((mut client, spool), body, mut arrived) = (spooling(0), letters(LARGE), 0);
    for piece in publish(1, NO_PROPERTIES, &body).chunks(70_001) {
        client.feed(piece);
        arrived += piece.len();
        spool.assert_keeps_up(arrived);
    }
    assert!(spooled_body(&client.sent()) == body);
}

#[test]
fn a_channel_that_closes_in_the_middle_of_a_body_leaves_nothing_in_the_spool() {
    let (mut client, spool) = spooling(0);
    client.feed(&[announce(1, NO_PROPERTIES, 5 << 30), frame(3, 1, &letters(100_000)).repeat(20)].concat());
    assert!(spool.held() > 0);
    client.emit(1, EventKind::Reply(<_>::default(), Reply::Failed(Error::new(ErrorKind::NotFound, "no exchange"))));
    client.assert_closes(1, 404, "no exchange");
    assert_eq!(spool.held(), 0);
}

#[test]
fn only_what_is_in_memory_counts_among_unfinished_messages() {
    let (mut client, _spool) = spooling(0);
    let piece = frame(3, 1, &vec![0; 128_000]);
    client.feed(&announce(1, NO_PROPERTIES, 2200 * 128_000));
    (0..2200).for_each(|_| client.feed(&piece));
    assert!(client.sent().body().len() > Limits::default().max_uncommitted_size());
}

#[test]
fn a_spooled_body_leaves_in_the_same_frames_as_one_in_memory() {
    for (frame_max, len) in [(0, LARGE), (4096, LARGE), (4096, 4088), (0, 300)] {
        let (mut producer, _spool) = spooling(0);
        producer.feed(&publish(1, NO_PROPERTIES, b"small"));
        let small = producer.sent();
        let [resident, spooled] = resident_and_spooled(&small, &letters(len)).map(|message| {
            let (mut client, _spool) = spooling(frame_max);
            let consumer = client.consume("tag");
            for (id, message) in (1..).zip([&small, &message, &message, &small]) {
                client.emit(1, EventKind::Delivery(consumer, delivery(id, message.clone())));
            }
            write_out(&mut client.out.wire, false).concat()
        });
        assert!(resident.len() > 2 * len && spooled == resident, "{len} bytes in frames of {frame_max}");
    }
}

#[test]
fn a_full_disk_is_a_nack_and_a_notice_and_the_channel_goes_on() {
    let (mut client, _spool) = spooling(0);
    client.call(1, method!(Confirm, confirm::Select));
    client.feed(&publish(1, NO_PROPERTIES, b"x").repeat(2));
    client.answer([Reply::Refused(Error::new(ErrorKind::DiskFull, "the disk is nearly full"))]);
    client.emit(0, EventKind::Blocked("low on disk"));
    client.emit(0, EventKind::Unblocked);
    client.answer([Reply::Done]);
    let expected = [
        method!(Basic, basic::Nack { delivery_tag: 1 }),
        method!(Connection, connection::Blocked { reason: "low on disk".into() }),
        method!(Connection, connection::Unblocked),
        method!(Basic, basic::Ack { delivery_tag: 2 }),
    ];
    assert_eq!(client.methods(), expected);
}
