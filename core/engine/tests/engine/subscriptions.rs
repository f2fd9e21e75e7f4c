use crate::fixture::*;

const QUEUE: &str = "amq.durable.ana.news";

fn subscription(key: &str, words: &str) -> Command {
    let queue = QueueSpec { generated_name: true, topic: Some(key.into()), ..durable(QUEUE, "") };
    let bindings = vec![*binding("amq.topic", Bound::Queue(QUEUE.into()), key, words)];
    Command::DeclareSubscription(Box::new(Subscription { queue, bindings }))
}

fn news(body: &str) -> Message {
    with(message("amq.topic", "news", body, ""), |annotations| annotations.persistent = true)
}

#[test]
fn a_client_id_has_one_holder_at_a_time() {
    let broker = Fixture::new();
    let holder = broker.attach("/", Some("ana")).unwrap();
    assert_eq!(broker.attach("/", Some("ana")).err().unwrap().kind(), ErrorKind::Locked);
    drop(holder);
    assert!(broker.attach("/", Some("ana")).is_ok());
}

#[test]
fn a_subscription_keeps_its_messages_until_its_topic_or_selector_changes() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(subscription("news", ""));
    ["first", "second"].into_iter().for_each(|body| client.send(news(body)));

    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    client.ok(subscription("news", ""));
    client.failure(subscription("news", "x-selector=("));
    client.consume(consume(1, QUEUE, Credit::Window(1)));
    assert_eq!(texts(&client.received()), ["first"]);
    assert_eq!(client.failure(subscription("sport", "")).kind(), ErrorKind::Conflict);

    client.ok(Command::Cancel { consumer: ConsumerId(1), requeue: true });
    client.ok(subscription("news", "x-selector=TRUE"));
    assert!(client.drain(QUEUE).is_empty());
}

#[test]
fn a_durable_no_local_subscription_knows_its_client_on_a_later_connection() {
    let broker = Fixture::new();
    broker.attach("/", Some("ana")).unwrap().ok(subscription("news", "x-no-local=true"));
    let broker = broker.crash_and_restart();
    let mut ana = broker.attach("/", Some("ana")).unwrap();
    assert!(matches!(ana.call(send(news("mine"))), Reply::Returned(_)));
    broker.client().send(news("theirs"));
    ana.ok(subscription("news", "x-no-local=true"));
    assert_eq!(ana.drain(QUEUE), ["theirs"]);
}
