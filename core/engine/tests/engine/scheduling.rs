use crate::fixture::*;

#[test]
fn a_scheduled_message_keeps_its_time_through_a_crash_and_holds_up_nothing() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-message-ttl=5000");
    client.send(directed("q", "later", "x-delay=30000"));
    client.send(directed("q", "sooner", &format!("x-delivery-time={}", START + 20_000)));
    client.send(directed("q", "overdue", "x-delivery-time=1"));
    assert_eq!(client.drain("q"), ["overdue"]);

    broker.advance(secs(19));
    let broker = broker.crash_and_restart();
    let mut client = broker.client();
    assert!(client.drain("q").is_empty());
    broker.advance(secs(1));
    assert_eq!(client.drain("q"), ["sooner"]);
    broker.advance(secs(10));
    let later = client.fetch("q");
    assert_eq!((text(&later).as_str(), later.redelivered), ("later", false));
    assert_eq!(later.message.properties().headers.get("x-delay"), Some(&Value::I64(-30_000)));
}

#[test]
fn it_reaches_those_who_are_subscribed_when_it_is_due() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.ok(Command::DeclareExchange(Box::new(exchange("x", "x-delayed-message", "x-delayed-type=fanout"))));
    let message = with(directed("", "news", "x-delay=1000"), |annotations| annotations.exchange = "x".into());
    assert!(matches!(client.call(send(message.clone())), Reply::Returned(_)));
    client.ok(Command::Send(Send { message, mandatory: false, transaction: None, create: None, upload: None }));
    client.declare("latecomer", "");
    client.bind("latecomer", "x", "", "");
    broker.advance(secs(1));
    assert_eq!(client.drain("latecomer"), ["news"]);
}

#[test]
fn repeats_are_neither_lost_nor_doubled_by_a_crash_nor_taken_for_duplicates() {
    let mut broker = Fixture::new();
    broker.client().declare("q", "");
    let words = "AMQ_SCHEDULED_DELAY=5000 AMQ_SCHEDULED_PERIOD=2000 AMQ_SCHEDULED_REPEAT=2 _AMQ_DUPL_ID=7";
    (0..2).for_each(|_| broker.client().send(directed("q", "tick", words)));
    let mut seconds = Vec::new();
    for second in 1..15 {
        broker.advance(secs(1));
        broker = broker.crash_and_restart();
        seconds.extend(broker.client().drain("q").iter().map(|_| second));
    }
    assert_eq!(seconds, [5, 7, 9]);
}

#[test]
fn a_cron_message_comes_at_each_of_its_times_until_its_queue_is_gone() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "");
    let cron = |expression: &str| {
        let directive = Directive::named(b"AMQ_SCHEDULED_CRON").unwrap();
        send(with(persistent("q", "tick"), |annotations| directive.apply(&expression.into(), annotations).unwrap()))
    };
    for invalid in ["often", "0 0 30 2 *"] {
        assert!(client.failure(cron(invalid)).cause().contains("AMQ_SCHEDULED_CRON"));
    }
    client.ok(cron("*/15 * * * *"));
    // The clock starts at 22:13:20.
    for (seconds, count) in [(99, 0), (1, 1), (899, 0), (1, 1)] {
        broker.advance(secs(seconds));
        assert_eq!(client.drain("q").len(), count);
    }
    client.ok(Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    broker.advance(secs(900));
    assert_eq!(broker.engine.memory_used(), 0);
}

#[test]
fn an_endless_repeat_stops_at_the_memory_limit() {
    let broker = Fixture::with_options(|options| options.memory_limit = 20_000);
    let mut client = broker.client();
    client.declare("q", "");
    client.send(directed("q", "tick", "AMQ_SCHEDULED_PERIOD=1000 AMQ_SCHEDULED_REPEAT=-1"));
    (0..1000).for_each(|_| broker.advance(secs(1)));
    assert!((18_000..25_000).contains(&broker.engine.memory_used()));
    broker.client().drain("q");
    broker.advance(secs(1));
    assert_eq!(broker.client().drain("q"), ["tick"]);
}

#[test]
fn a_repeat_waits_for_room_in_its_queue() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-max-length=2 x-overflow=reject-publish");
    client.send(directed("q", "tick", "AMQ_SCHEDULED_PERIOD=1000 AMQ_SCHEDULED_REPEAT=5 _AMQ_DUPL_ID=1"));
    let depths = [(); 4].map(|()| {
        (0..10).for_each(|_| broker.advance(secs(1)));
        client.drain("q").len()
    });
    assert_eq!(depths, [2, 2, 2, 0]);
    let endless = client.failure(send(directed("q", "", "AMQ_SCHEDULED_REPEAT=-1")));
    assert!(endless.cause().contains("AMQ_SCHEDULED_PERIOD"));
}

#[test]
fn taking_a_message_from_the_schedule_cancels_it_and_a_resend_never_gets_there() {
    let broker = Fixture::new();
    let mut client = broker.client();
    ["q", "other"].into_iter().for_each(|queue| client.declare(queue, ""));
    client.send(directed("q", "cancelled", "x-delay=9000"));
    for (queue, body, delay) in [("q", "original", 9000), ("q", "resend", 1000), ("other", "elsewhere", 1000)] {
        client.send(directed(queue, body, &format!("x-delay={delay} _AMQ_DUPL_ID=1")));
    }
    let cancelled = client.fetch("amq.scheduled");
    client.settle(&cancelled, Outcome::Accept);
    let delete = Command::DeleteQueue { name: "amq.scheduled".into(), if_unused: false, if_empty: false };
    assert_eq!(client.failure(delete).kind(), ErrorKind::AccessRefused);
    assert!(matches!(client.call(send(persistent("amq.scheduled", ""))), Reply::Returned(_)));

    let broker = broker.crash_and_restart();
    broker.advance(secs(9));
    assert_eq!([broker.client().drain("q"), broker.client().drain("other")], [["original"], ["elsewhere"]]);
}
