//! Control methods, consumers, and the closing of channels.

use amq_protocol::protocol::connection::TuneOk;
use amq_protocol::types::AMQPValue;
use crossdock_session::{
    Answer, Bound, Command, Credit, DeliveryId, Error, ErrorKind, EventKind, Limits, Outcome, Protocol, Reach, Reply,
    Retry, Target,
};

use crate::fixture::{Fixture, NO_PROPERTIES, encode, frame, method, publish, sized, table};

fn not_found(cause: &str) -> Reply {
    Reply::Failed(Error::new(ErrorKind::NotFound, cause))
}

#[test]
fn a_failure_names_its_method_and_frees_the_channel_at_close_ok() {
    let mut client = Fixture::open();
    client.send(1, method!(Basic, basic::Get { queue: "q".into() }));
    client.answer([not_found("no queue 'q'")]);
    client.feed(&publish(1, NO_PROPERTIES, b"discarded"));
    assert!(matches!(client.answer_all()[..], [Command::Close]));
    let text = "NOT_FOUND - no queue 'q'".into();
    let close = method!(Channel, channel::Close { reply_code: 404, reply_text: text, class_id: 60, method_id: 70 });
    assert_eq!(client.methods(), [close]);

    client.send(1, method!(Channel, channel::CloseOk));
    assert!(matches!(client.call(1, method!(Channel, channel::Open))[..], [Command::Open(_)]));
}

#[test]
fn a_long_cause_with_a_nul_still_fits_a_close() {
    let mut client = Fixture::open();
    client.send(1, method!(Basic, basic::Get { queue: "q".into() }));
    client.answer([not_found(&format!("\0{}", "é".repeat(300)))]);
    client.assert_closes(1, 404, "\\0é");
}

#[test]
fn a_name_with_a_nul_is_refused_where_a_reply_would_repeat_it() {
    let declare = &b"\0\x32\0\x0a\0\0\x01\0\0\0\0\0\0"[..];
    for payload in [declare, b"\0\x3c\0\x14\0\0\x01q\x01\0\0\0\0\0\0", b"\0\x3c\0\x1e\x01\0\0"] {
        let mut client = Fixture::open();
        client.feed(&frame(1, 1, payload));
        client.assert_closes(1, 406, "NUL");
    }
}

#[test]
fn our_own_error_waits_for_earlier_replies() {
    let mut client = Fixture::open();
    client.send(1, method!(Basic, basic::Qos));
    client.send(1, method!(Tx, tx::Commit));
    client.answer([Reply::Done]);
    assert_eq!(client.methods(), [method!(Basic, basic::QosOk)]);
    client.assert_closes(1, 406, "channel is not transactional");
}

#[test]
fn crossing_closes_leave_the_channel_free() {
    let mut client = Fixture::open();
    client.send(1, method!(Tx, tx::Commit));
    client.send(1, method!(Channel, channel::Close));
    client.answer_all();
    assert_eq!(client.methods()[1], method!(Channel, channel::CloseOk));
    client.send(1, method!(Channel, channel::CloseOk));
    assert!(matches!(client.call(1, method!(Channel, channel::Open))[..], [Command::Open(_)]));
}

#[test]
fn a_generated_name_can_be_used_before_it_is_answered() {
    let mut client = Fixture::open();
    client.send(1, method!(Queue, queue::Declare { nowait: true }));
    client.send(1, method!(Queue, queue::Bind { exchange: "lo\r\ngs".into(), nowait: true }));
    let [Command::DeclareQueue(spec, _), Command::Bind(binding)] = &client.answer_all()[..] else { panic!() };
    assert!(spec.generated_name && spec.name.starts_with("amq.gen-"));
    assert_eq!((&binding.destination, &binding.key), (&Bound::Queue(spec.name.clone()), &spec.name));
    assert_eq!(binding.source, "logs");
    assert_eq!(client.frames(), []);
}

#[test]
fn arguments_may_nest_only_so_deep() {
    let nested = (0..32).fold(b"V".to_vec(), |inner, _| [&b"A"[..], &sized(&inner)].concat());
    let arguments = sized(&[&b"\x01k"[..], &nested].concat());
    let mut client = Fixture::open();
    client.feed(&frame(1, 1, &[&b"\0\x32\0\x0a\0\0\x01q\0"[..], &arguments].concat()));
    client.assert_closes(1, 406, "32 deep");
}

#[test]
fn prefetch_applies_to_later_consumers_or_to_the_channel() {
    let mut client = Fixture::open();
    let mut credit_after = |count| {
        client.call(1, method!(Basic, basic::Qos { prefetch_count: count }));
        let commands = client.call(1, method!(Basic, basic::Consume { queue: "q".into() }));
        let [Command::Consume(consume)] = &commands[..] else { panic!() };
        consume.credit
    };
    assert_eq!([credit_after(5), credit_after(0)], [Credit::Window(5), Credit::Unlimited]);
    let global = client.call(1, method!(Basic, basic::Qos { prefetch_count: 7, global: true }));
    assert!(matches!(global[..], [Command::SetWindow(Some(7))]));
    assert!(matches!(client.call(1, method!(Basic, basic::Qos { prefetch_count: 3 }))[..], [Command::SetWindow(None)]));
}

#[test]
fn celerys_prefetch_is_always_for_the_channel() {
    let mut client = Fixture::greeted(Limits::default());
    let properties = table([("product", AMQPValue::LongString("py-amqp".into()))]);
    let (mechanism, response) = ("PLAIN".into(), "\0ana\0pw".into());
    client.call(
        0,
        method!(
            Connection,
            connection::StartOk { client_properties: properties, mechanism: mechanism, response: response }
        ),
    );
    client.send(0, method!(Connection, connection::TuneOk));
    let commands = client.and_open().call(1, method!(Basic, basic::Qos { prefetch_count: 4 }));
    assert!(matches!(commands[..], [Command::SetWindow(Some(4))]));
}

#[test]
fn acknowledgements_become_settlements() {
    let (third, earlier) = (Target::Delivery(DeliveryId(3)), Reach::AndEarlierInSession);
    let cases = [
        (method!(Basic, basic::Ack { delivery_tag: 3 }), third, Reach::Only, Outcome::Accept),
        (method!(Basic, basic::Ack { multiple: true }), Target::All, earlier, Outcome::Accept),
        (method!(Basic, basic::Nack { delivery_tag: 3, multiple: true }), third, earlier, Outcome::Reject),
        (
            method!(Basic, basic::Nack { delivery_tag: 3, requeue: true }),
            third,
            Reach::Only,
            Outcome::Retry(Retry::Returned),
        ),
        (
            method!(Basic, basic::Reject { delivery_tag: 3, requeue: true }),
            third,
            Reach::Only,
            Outcome::Retry(Retry::Failed),
        ),
    ];
    let mut client = Fixture::open();
    for (method, target, reach, outcome) in cases {
        client.send(1, method);
        let request = client.requests().remove(0);
        let Command::Settle(settle) = request.command else { panic!() };
        assert_eq!((settle.target, settle.reach, settle.outcome), (target, reach, outcome));
        assert_eq!(request.answer, Answer::OnFailure);
    }
}

#[test]
fn a_tag_in_use_closes_the_connection_and_a_cancelled_one_does_not() {
    let mut client = Fixture::open();
    let first = client.consume("tag");
    client.send(1, method!(Basic, basic::Cancel { consumer_tag: "tag".into() }));
    let again = method!(Basic, basic::Consume { queue: "q".into(), consumer_tag: "tag".into() });
    let [Command::Cancel { .. }, Command::Consume(second)] = &client.call(1, again.clone())[..] else { panic!() };
    assert_ne!(second.consumer, first);
    client.send(1, again);
    client.assert_closes(0, 530, "attempt to reuse consumer tag 'tag'");
}

#[test]
fn a_cancel_notice_goes_only_to_a_client_that_asked_and_is_not_cancelling() {
    let notices = |capabilities, cancelling| {
        let mut client = Fixture::tuned(Limits::default(), capabilities, TuneOk::default()).and_open();
        let consumer = client.consume("tag");
        if cancelling {
            client.send(1, method!(Basic, basic::Cancel { consumer_tag: "tag".into(), nowait: true }));
        }
        client.emit(1, EventKind::Cancelled(consumer));
        client.answer_all();
        client.methods()
    };
    let cancel = method!(Basic, basic::Cancel { consumer_tag: "tag".into(), nowait: true });
    assert_eq!(notices(&["consumer_cancel_notify"], false), [cancel]);
    assert_eq!(notices(&["consumer_cancel_notify"], true), []);
    assert_eq!(notices(&[], false), []);
}

#[test]
fn transactions_and_confirms_exclude_each_other() {
    let (tx, confirm) = (method!(Tx, tx::Select), method!(Confirm, confirm::Select));
    for (first, second) in [(tx.clone(), confirm.clone()), (confirm, tx)] {
        let mut client = Fixture::open();
        client.call(1, first);
        client.send(1, second);
        client.assert_closes(1, 406, "cannot switch");
    }
}

#[test]
fn a_flood_of_methods_waits_for_its_answers() {
    let mut client = Fixture::open();
    client.feed(&encode(1, method!(Access, access::Request)).repeat(300));
    assert!(!client.codec.wants_input());
    assert_eq!([client.answer_all().len(), client.answer_all().len()], [256, 44]);
    assert_eq!(client.methods().len(), 300);
}

#[test]
fn a_channel_may_have_any_number() {
    let commands = Fixture::open().call(u16::MAX, method!(Channel, channel::Open));
    assert!(matches!(commands[..], [Command::Open(_)]));
}
