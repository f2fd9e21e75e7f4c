//! What ActiveMQ's and Artemis's headers and destinations ask of the engine.

use std::time::Duration;

use crossdock_message::{Table, Value};
use crossdock_session::{Command, Consume, Delivery, DeliveryId, EventKind, Outcome, Retry, Subscription};
use crossdock_stomp::Settings;

use crate::fixture::{Fixture, delivered, header};

fn identified() -> Fixture {
    let mut fixture = Fixture::accepted();
    let commands = fixture.run("CONNECT\naccept-version:1.2\nclient-id:ana\n\n\0");
    assert!(matches!(&commands[1], Command::Attach { client_id: Some(id), .. } if id == "ana"));
    fixture.frames();
    fixture
}

fn subscription(fixture: &mut Fixture, headers: &str) -> (Subscription, Consume) {
    match <[_; 2]>::try_from(fixture.run(format!("SUBSCRIBE\nid:1\n{headers}\n\n\0"))) {
        Ok([Command::DeclareSubscription(subscription), Command::Consume(consume)]) => (*subscription, *consume),
        other => panic!("{other:?}; {:?}", fixture.frames()),
    }
}

fn consumer(headers: &str) -> Consume {
    match <[_; 1]>::try_from(identified().run(format!("SUBSCRIBE\n{headers}\n\n\0"))) {
        Ok([Command::Consume(consume)]) => *consume,
        other => panic!("{other:?}"),
    }
}

#[test]
fn directives_become_annotations_and_the_first_of_a_repeat_counts() {
    let frame = "SEND\ndestination:q\nx-delay:50\nx-delay:soon\nJMSXGroupID:a\\cb\nJMSXDeliveryCount:9\n\n\0";
    let mut message = identified().send(frame).message;
    let extras = message.annotations_mut().extras_mut();
    assert_eq!(extras.schedule.take().unwrap().delay, Duration::from_millis(50));
    assert_eq!(extras.group.as_deref(), Some("a:b"));
    extras.served_delay = Some(50);
    let frame = delivered("1.2", &message);
    let values = ["x-delay", "JMSXGroupID", "JMSXDeliveryCount"].map(|name| header(&frame, name).concat());
    assert_eq!(values, ["-50", "a\\cb", ""]);
}

#[test]
fn a_filter_goes_on_a_topics_binding_and_on_a_queues_consumer() {
    let expected = Table::from_iter([("x-selector", Value::from("n = 1")), ("x-no-local", true.into())]);
    for filter in ["selector:n = 1\nactivemq.noLocal:true", "x-selector:n = 1\nno-local:true"] {
        let (topic, consume) = subscription(&mut identified(), &format!("destination:/topic/t\n{filter}"));
        assert_eq!((&topic.bindings[0].arguments, consume.arguments), (&expected, Table::new()));
        assert_eq!(consumer(&format!("destination:/amq/queue/q\n{filter}")).arguments, expected);
    }
}

#[test]
fn other_brokers_consumer_headers_become_arguments() {
    for (given, name, value) in [
        ("browser:true", "x-browse", Value::Bool(true)),
        ("activemq.exclusive:true", "x-exclusive-consumer", Value::Bool(true)),
        ("activemq.priority:3", "x-priority", Value::Untyped("3".into())),
        ("consumer-priority:3", "x-priority", Value::Untyped("3".into())),
    ] {
        let consume = consumer(&format!("destination:/amq/queue/q\n{given}"));
        assert_eq!((consume.arguments, consume.exclusive), (Table::from_iter([(name, value)]), false));
    }
}

#[test]
fn a_wildcard_declares_nothing_and_an_existing_queues_name_is_literal() {
    let wild = consumer("destination:/queue/a.>,b.*");
    let also = Value::List(vec!["b.*".into()]);
    assert_eq!(wild.queue, "a.#");
    assert_eq!(wild.arguments, Table::from_iter([("x-wildcard", true.into()), ("x-also-from", also)]));
    let literal = consumer("destination:/amq/queue/a.*,b.>");
    assert_eq!((literal.queue.as_str(), literal.arguments), ("a.*,b.>", Table::new()));
}

#[test]
fn each_kind_of_name_gives_its_own_queue_and_lifetime() {
    for (name, queue, durable, sole) in [
        ("activemq.subscriptionName:s", "amq.durable.ana.s", true, true),
        ("durable-subscription-name:s", "amq.durable.ana.s", true, true),
        ("durable-subscriber-name:s", "amq.durable.ana.s", true, true),
        ("shared-subscription-name:s\ndurable:true", "amq.durable.ana.s", true, false),
        ("shared-subscription-name:s", "amq.shared.ana.s", false, false),
    ] {
        let (made, consume) = subscription(&mut identified(), &format!("destination:/topic/t\n{name}"));
        let spec = made.queue;
        assert!(spec.generated_name && !spec.exclusive && spec.topic.as_deref() == Some("t"));
        assert_eq!((&*spec.name, spec.durable, spec.auto_delete, consume.exclusive), (queue, durable, !durable, sole));
    }
}

#[test]
fn only_its_name_removes_a_durable_subscription() {
    let (mut fixture, name) = (identified(), "activemq.subscriptionName:s");
    subscription(&mut fixture, &format!("destination:/topic/t\n{name}"));
    assert!(matches!(fixture.run("UNSUBSCRIBE\nid:1\ndurable:true\n\n\0")[..], [Command::Cancel { .. }]));
    let by_name = format!("UNSUBSCRIBE\n{name}\n\n\0");
    assert!(matches!(fixture.run(&by_name)[..], [Command::DeleteQueue { if_unused: true, .. }]));
    subscription(&mut fixture, &format!("destination:/topic/t\n{name}"));
    assert!(matches!(fixture.run(&by_name)[..], [Command::Cancel { .. }, Command::DeleteQueue { .. }]));
}

#[test]
fn a_queue_that_the_client_names_adds_to_its_bindings() {
    let commands = identified().run("SUBSCRIBE\nid:1\ndestination:/topic/t\nx-queue-name:mine\n\n\0");
    let [Command::InspectExchange(_), Command::DeclareQueue(spec, _), Command::Bind(_), Command::Consume(_)] =
        &commands[..]
    else {
        panic!("{commands:?}")
    };
    assert_eq!((spec.name.as_str(), &spec.topic), ("mine", &None));
}

#[test]
fn a_subscribe_inherits_what_waits_for_a_temporary_topic() {
    let mut fixture = identified();
    let commands = fixture.run("SEND\ndestination:/temp-topic/r\n\n\0");
    let [Command::DeclareSubscription(implicit), Command::Consume(_), Command::Send(_)] = &commands[..] else {
        panic!("{commands:?}")
    };
    let commands = fixture.run("SUBSCRIBE\ndestination:/temp-topic/r\n\n\0");
    let [Command::Consume(explicit), Command::Cancel { .. }] = &commands[..] else { panic!("{commands:?}") };
    assert_eq!(explicit.queue, implicit.queue.name);
}

#[test]
fn a_composite_send_is_a_transaction_whose_messages_share_the_body() {
    let commands = identified().run(format!("SEND\ndestination:a,/topic/b\n\n{}\0", "x".repeat(100_000)));
    let [Command::Send(first), Command::Send(second), Command::Commit(id)] = &commands[..] else { panic!() };
    assert_eq!([first.transaction, second.transaction], [Some(*id); 2]);
    let [one, other] = [first, second].map(|send| send.message.body().chunks()[0].as_ptr());
    assert_eq!(one, other);
}

#[test]
fn a_redelivery_says_how_often_in_both_spellings() {
    let mut fixture = identified();
    let message = fixture.send("SEND\ndestination:q\n\n\0").message;
    let consumer = fixture.subscribe("destination:q");
    let delivery =
        Delivery { id: DeliveryId(1), message, redelivered: true, attempts: 2, attempts_matter: false, withheld: 0 };
    fixture.event(EventKind::Delivery(consumer, delivery));
    let frame = fixture.frame();
    assert_eq!([header(&frame, "x-delivery-count"), header(&frame, "JMSXDeliveryCount")], [["2"], ["3"]]);
}

#[test]
fn the_setting_decides_only_a_nack_that_does_not_say() {
    let mut fixture = Fixture::with_settings(Settings { nack_dead_letters: true });
    fixture.run("CONNECT\naccept-version:1.2\n\n\0");
    for (headers, expected) in [("", Outcome::Reject), ("requeue:true\n", Outcome::Retry(Retry::Returned))] {
        let commands = fixture.run(format!("NACK\nid:only-1\n{headers}\n\0"));
        assert!(matches!(commands[..], [Command::Settle(settle)] if settle.outcome == expected));
    }
}

#[test]
fn what_cannot_do_as_the_client_means_is_refused_and_declares_nothing() {
    for (frame, cause) in [
        ("SEND\ndestination:q\nAMQ_SCHEDULED_DELAY:soon", "must be a number of milliseconds"),
        ("SUBSCRIBE\ndestination:q\nselector:n >", "invalid selector"),
        ("SUBSCRIBE\ndestination:q\nbrowser:yes", "true or false"),
        ("SUBSCRIBE\ndestination:a.*,/amq/queue/b.*", "taken for a wildcard"),
        ("SUBSCRIBE\ndestination:/topic/t\nbrowser:true", "with a topic"),
        ("SUBSCRIBE\ndestination:/topic/t\nactivemq.subscriptionName:s", "without a `client-id`"),
        ("SUBSCRIBE\ndestination:/topic/t\ndurable:true\nno-local:true", "has a `client-id`"),
        ("SUBSCRIBE\ndestination:/temp-topic/t\ndurable:true", "outlast a temporary topic"),
        ("SUBSCRIBE\ndestination:q\nshared-subscription-name:s", "with a queue"),
        ("SUBSCRIBE\ndestination:/topic/t\nshared-subscription-name:s\nno-local:true", "with a shared"),
        ("SUBSCRIBE\ndestination:/topic/t\nshared-subscription-name:s\nx-queue-name:q", "another name"),
        ("SUBSCRIBE\ndestination:/topic/t\nshared-subscription-name:s\nauto-delete:false", "lifetime"),
    ] {
        let mut fixture = Fixture::connected("1.2");
        let commands = fixture.run(format!("{frame}\nid:1\n\n\0"));
        assert!(commands.iter().all(|command| matches!(command, Command::Close)), "{commands:?}");
        assert!(fixture.error_after("").contains(cause), "{frame}");
    }
}
