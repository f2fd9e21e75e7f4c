//! What subscriptions and acknowledgements ask of the engine.

use crossdock_message::{Identity, Value};
use crossdock_session::{Command, Credit, DeliveryId, IfExists, Outcome, Reach, Retry, Settle, Target};

use crate::fixture::{Fixture, header};

fn settled(fixture: &mut Fixture, frame: &str) -> Settle {
    match fixture.run(format!("{frame}\n\n\0"))[..] {
        [Command::Settle(settle)] => settle,
        ref other => panic!("{other:?}"),
    }
}

#[test]
fn a_queue_is_used_as_it_is_unless_the_frame_shapes_it() {
    for (headers, expected) in [("x-trace:1", IfExists::UseAsItIs), ("x-max-length:9", IfExists::MustMatch)] {
        let frame = format!("SUBSCRIBE\nid:1\ndestination:/queue/q\nprefetch-count:3\nx-priority:5\n{headers}\n\n\0");
        let commands = Fixture::connected("1.2").run(frame);
        let [Command::DeclareQueue(spec, if_exists), Command::Consume(consume)] = &commands[..] else {
            panic!("{commands:?}")
        };
        assert_eq!((spec.durable, *if_exists, consume.credit), (true, expected, Credit::Window(3)));
        assert_eq!(consume.arguments.get("x-priority"), Some(&Value::Untyped("5".into())));
    }
}

#[test]
fn a_topic_subscription_has_a_private_queue_that_goes_with_it() {
    let commands = Fixture::connected("1.2").run("SUBSCRIBE\nid:1\ndestination:/topic/a.>\n\n\0");
    let [Command::DeclareSubscription(subscription), Command::Consume(_)] = &commands[..] else {
        panic!("{commands:?}")
    };
    let (spec, [binding]) = (&subscription.queue, &subscription.bindings[..]) else { panic!("{subscription:?}") };
    assert_eq!(spec.topic.as_deref(), Some("a.#"));
    assert!(spec.exclusive && spec.auto_delete && !spec.durable);
    assert_eq!([&binding.source, &binding.key], ["amq.topic", "a.#"]);
}

#[test]
fn a_durable_subscription_is_removed_only_on_request_and_from_any_connection() {
    let headers = "id:audit\ndestination:/topic/t\ndurable:true\n\n\0";
    let mut fixture = Fixture::connected("1.2");
    let Command::DeclareSubscription(made) = fixture.run(format!("SUBSCRIBE\n{headers}")).remove(0) else { panic!() };
    let spec = made.queue;
    assert!(spec.durable && !spec.exclusive && !spec.auto_delete);
    assert_eq!(spec.name, "stomp-subscription-audit@/topic/t");
    assert!(matches!(fixture.run("UNSUBSCRIBE\nid:audit\n\n\0")[..], [Command::Cancel { requeue: true, .. }]));
    let commands = Fixture::connected("1.2").run(format!("UNSUBSCRIBE\n{headers}"));
    assert!(matches!(&commands[..], [Command::DeleteQueue { name, .. }] if *name == spec.name));
}

#[test]
fn a_temporary_queue_is_subscribed_to_implicitly_until_a_subscribe_takes_over() {
    let mut fixture = Fixture::connected("1.2");
    let request = "SEND\ndestination:q\nreply-to:/temp-queue/r\n\n\0";
    let commands = fixture.run(request);
    let [Command::DeclareQueue(spec, _), Command::Consume(implicit), Command::Send(send)] = &commands[..] else {
        panic!("{commands:?}")
    };
    assert_eq!(send.message.properties().reply_to.unwrap(), spec.name);
    assert_eq!(fixture.run(request).len(), 1);
    fixture.deliver(implicit.consumer, &send.message);
    assert_eq!(header(&fixture.frame(), "subscription"), ["/temp-queue/r"]);

    let commands = fixture.run("SUBSCRIBE\nid:mine\ndestination:/temp-queue/r\n\n\0");
    let [Command::Consume(explicit), Command::Cancel { consumer, .. }] = &commands[..] else { panic!("{commands:?}") };
    assert_eq!((*consumer, &explicit.queue), (implicit.consumer, &spec.name));
}

#[test]
fn a_delivery_that_crosses_an_unsubscribe_is_passed_on_unless_it_will_be_requeued() {
    for (mode, expected) in [("auto", 1), ("client", 0)] {
        let mut fixture = Fixture::connected("1.2");
        let message = fixture.send("SEND\ndestination:q\n\n\0").message;
        let consumer = fixture.subscribe(&format!("id:1\ndestination:q\nack:{mode}"));
        fixture.write("UNSUBSCRIBE\nid:1\n\n\0");
        fixture.deliver(consumer, &message);
        assert_eq!(fixture.frames().len(), expected);
    }
}

#[test]
fn the_token_settles_its_delivery_in_its_subscriptions_mode() {
    for (mode, reach) in [("client", Reach::AndEarlierOfItsConsumer), ("client-individual", Reach::Only)] {
        let mut fixture = Fixture::connected("1.2");
        let message = fixture.send("SEND\ndestination:q\n\n\0").message;
        let consumer = fixture.subscribe(&format!("id:1\ndestination:q\nack:{mode}"));
        fixture.deliver(consumer, &message);
        let token = header(&fixture.frame(), "ack").concat();
        for (start, outcome) in [
            ("ACK", Outcome::Accept),
            ("NACK", Outcome::Retry(Retry::Returned)),
            ("NACK\nrequeue:false", Outcome::Reject),
        ] {
            let target = Target::Delivery(DeliveryId(1));
            let expected = Settle { target, reach, outcome, transaction: None, tolerate_late: true };
            assert_eq!(settled(&mut fixture, &format!("{start}\nid:{token}")), expected);
        }
    }
}

#[test]
fn a_message_id_settles_in_any_version_and_covers_less_when_in_doubt() {
    let identity = Identity { origin: 1, sequence: 2 };
    for (version, name) in [("1.0", "message-id"), ("1.1", "message-id"), ("1.2", "id"), ("1.2", "message-id")] {
        let mut fixture = Fixture::connected(version);
        let ack = format!("ACK\n{name}:{identity}");
        let consumer = fixture.subscribe("id:1\ndestination:q\nack:client");
        assert_eq!(settled(&mut fixture, &ack).reach, Reach::AndEarlierOfItsConsumer);
        fixture.subscribe("id:2\ndestination:r\nack:client-individual");
        assert_eq!(settled(&mut fixture, &ack).reach, Reach::Only);
        let named = settled(&mut fixture, &format!("{ack}\nsubscription:1"));
        assert_eq!(named.target, Target::Message(identity, Some(consumer)));
        assert_eq!(named.reach, Reach::AndEarlierOfItsConsumer);
    }
}

#[test]
fn in_1_0_a_subscription_may_go_by_its_padded_destination() {
    let mut fixture = Fixture::connected("1.0");
    let subscribed = fixture.subscribe("destination: /queue/q");
    let commands = fixture.run("UNSUBSCRIBE\ndestination:/queue/q\n\n\0");
    assert!(matches!(commands[..], [Command::Cancel { consumer, .. }] if consumer == subscribed));
}
