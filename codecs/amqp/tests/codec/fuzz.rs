//! Where input is cut changes nothing, and no input causes a panic or a frame that a client could not parse.

use crossdock_amqp::{Amqp, FORMAT};
use crossdock_session::{Command, Limits};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fixture::{Fixture, NO_PROPERTIES, encode, frame, method, publish, start_ok, with_headers};
use crate::test_splits::{assert_splits_change_nothing, commands};

fn opening() -> Vec<Vec<u8>> {
    let methods = [start_ok(&[]), method!(Connection, connection::TuneOk), method!(Connection, connection::Open)];
    [b"AMQP\0\0\x09\x01".to_vec()].into_iter().chain(methods.map(|method| encode(0, method))).collect()
}

fn work() -> Vec<Vec<u8>> {
    vec![
        encode(1, method!(Channel, channel::Open)),
        encode(1, method!(Confirm, confirm::Select)),
        encode(1, method!(Exchange, exchange::Declare { exchange: "x".into(), kind: "topic".into() })),
        encode(1, method!(Queue, queue::Declare { queue: "q".into() })),
        encode(1, method!(Queue, queue::Bind { exchange: "x".into() })),
        encode(1, method!(Basic, basic::Consume { consumer_tag: "tag".into() })),
        publish(1, &with_headers(b"\x03BCCA\0\0\0\x06S\0\0\0\x01b\x01kF\0\0\0\x03\x01kV"), b"body"),
        frame(8, 0, b""),
        publish(1, b"\x19\x10\x02\x07\x03250\x03ana", b""),
        encode(1, method!(Basic, basic::Ack { delivery_tag: 1 })),
        encode(1, method!(Basic, basic::Cancel { consumer_tag: "tag".into() })),
        encode(1, method!(Channel, channel::Close)),
    ]
}

/// Plays a client's pieces to an engine that agrees to everything, and gives the commands that it got.
fn play<'a>(client: &mut Fixture, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Command> {
    let mut commands = Vec::new();
    for piece in pieces {
        client.feed(piece);
        while !client.out.requests.is_empty() && !client.out.finished {
            commands.extend(client.answer_all());
        }
    }
    commands
}

#[test]
fn input_may_be_cut_at_any_byte() {
    let input = [opening(), work()].concat().concat();
    let outcome = |pieces: &[&[u8]]| commands(|now| Amqp::new(now, Limits::default()), pieces);
    assert_eq!(assert_splits_change_nothing(&input, outcome).concat().matches("Send(").count(), 2);
}

proptest! {
    #[test]
    fn a_large_body_survives_any_cuts(len in 0..150_000_usize, piece in 1000..100_000_usize) {
        let body: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(600)[..len].to_vec();
        let commands = play(&mut Fixture::open(), publish(1, NO_PROPERTIES, &body).chunks(piece));
        prop_assert!(matches!(&commands[..], [Command::Send(send)] if send.message.body().to_vec() == body));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn damaged_input_gets_well_formed_answers(
        damage in prop::collection::vec((any::<Index>(), prop_oneof![0..4_u8, any::<u8>()]), 1..4),
    ) {
        let mut input = [opening(), work()].concat().concat();
        for (place, byte) in damage {
            *place.get_mut(&mut input[8..]) = byte;
        }
        let mut client = Fixture::new(Limits::default());
        play(&mut client, [&input[..]]);
        prop_assert!(!client.frames().is_empty());
    }

    #[test]
    fn frames_in_any_order_can_still_be_shut_down(
        steps in prop::collection::vec((any::<Index>(), any::<bool>()), 0..24),
    ) {
        let mut frames = work();
        frames.extend([method!(Channel, channel::CloseOk), method!(Tx, tx::Commit)].map(|method| encode(1, method)));
        let mut client = Fixture::open();
        for (index, answer) in steps {
            client.feed(index.get::<Vec<u8>>(&frames));
            if answer {
                client.answer_all();
            }
        }
        client.shut_down();
        client.answer_all();
        prop_assert_eq!(client.closed().0, 0);
    }

    #[test]
    fn garbage_properties_are_refused_or_kept_as_sent(
        flags in prop_oneof![Just(0x2000_u16), any::<u16>()],
        bytes in prop::collection::vec(prop_oneof![prop::sample::select(&b"\0\0\x01AFSVt"[..]), any::<u8>()], 0..24),
    ) {
        let properties =
            if flags == 0x2000 { with_headers(&bytes) } else { [&flags.to_be_bytes()[..], &bytes].concat() };
        FORMAT.decode(&properties);
        let mut client = Fixture::open();
        match &play(&mut client, [&publish(1, &properties, b"x")[..]])[..] {
            [Command::Send(send)] => prop_assert_eq!(send.message.encoded_properties(), &properties),
            _ => prop_assert!([406, 502].contains(&client.closed().1)),
        }
    }
}
