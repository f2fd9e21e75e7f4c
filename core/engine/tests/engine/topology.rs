use crossdock_engine::Peer;

use crate::fixture::*;

#[test]
fn guest_logs_in_from_loopback_only_and_a_refusal_ends_everything() {
    let broker = Fixture::new();
    let remote = || Peer { address: Some(([192, 0, 2, 1], 5672).into()), ..Peer::default() };
    let password = |text: &str| Credentials::Password { user: "guest".into(), password: Secret(text.into()) };
    for (peer, credentials) in
        [(remote(), password("guest")), (remote(), Credentials::Anonymous), (Peer::default(), password("gues"))]
    {
        let mut client = broker.connect(peer);
        let attach = Command::Attach {
            virtual_host: "/".into(),
            if_unknown: IfUnknown::Refuse,
            client_id: None,
            client_properties: <_>::default(),
        };
        client.pipeline(SessionId::CONNECTION, [Command::LogIn(Box::new(credentials)), attach]);
        client.pipeline(SESSION, [Command::Open(OnFailure::Continue), declare(durable("q", ""))]);
        assert!(matches!(&client.replies()[..], [Reply::Failed(error)] if error.kind() == ErrorKind::LoginRefused));
    }
    assert!(!broker.client().exists("q"));
}

#[test]
fn virtual_hosts_share_nothing_even_across_a_restart() {
    let broker = Fixture::with_options(|options| options.virtual_hosts.push("tenant".into()));
    for host in ["/", "tenant"] {
        let mut client = broker.client_of(host);
        client.declare("q", "");
        client.fill("q", host);
    }
    let broker = broker.crash_and_restart();
    assert_eq!(broker.client().drain("q"), ["/"]);
    assert_eq!(broker.client_of("tenant").drain("q"), ["tenant"]);
}

#[test]
fn declarations_are_compared_by_their_known_arguments_whatever_the_types() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-max-length=5 x-colour=red");
    let typed = [("x-max-length", Value::U8(5)), ("x-queue-type", "classic".into())].into_iter().collect();
    client.ok(declare(QueueSpec { arguments: typed, ..durable("q", "") }));
    assert_eq!(
        client.failure(declare(durable("q", ""))).cause(),
        "inequivalent arg 'x-max-length' for queue 'q' in vhost '/': received none but current is '5'"
    );
}

#[test]
fn an_argument_that_cannot_be_honoured_is_refused_by_name() {
    let broker = Fixture::new();
    let mut client = broker.client();
    for word in [
        "x-message-ttl=-1",
        "x-expires=0",
        "x-max-length=many",
        "x-max-priority=256",
        "x-overflow=spill",
        "x-queue-type=stream",
        "x-dead-letter-routing-key=k",
    ] {
        let error = client.failure(declare(durable("q", word)));
        assert!(error.cause().contains(word.split('=').next().unwrap()), "{error}");
    }
    let transient_quorum = QueueSpec { durable: false, ..durable("q", "x-queue-type=quorum") };
    assert_eq!(client.failure(declare(transient_quorum)).kind(), ErrorKind::InvalidArgument);
    assert_eq!(client.failure(declare(durable("amq.mine", ""))).kind(), ErrorKind::AccessRefused);
    assert!(!client.exists("q"));
}

#[test]
fn an_exclusive_queue_goes_with_its_connection_and_takes_unused_exchanges_along() {
    let broker = Fixture::new();
    let (mut owner, mut other) = (broker.client(), broker.client());
    owner.ok(declare(QueueSpec { exclusive: true, ..durable("mine", "") }));
    for name in ["near", "far"] {
        owner
            .ok(Command::DeclareExchange(Box::new(ExchangeSpec { auto_delete: true, ..exchange(name, "fanout", "") })));
    }
    owner.ok(Command::Bind(binding("far", Bound::Exchange("near".into()), "", "")));
    owner.bind("mine", "near", "", "");
    assert_eq!(other.failure(Command::PurgeQueue("mine".into())).kind(), ErrorKind::Locked);

    drop(owner);
    assert!(!other.exists("mine"));
    assert_eq!(other.failure(Command::InspectExchange("far".into())).kind(), ErrorKind::NotFound);
}

#[test]
fn a_queue_expires_only_after_going_unused_for_its_whole_time() {
    let broker = Fixture::new();
    let mut client = broker.client();
    client.declare("q", "x-expires=10000");
    client.consume(consume(1, "q", Credit::Unlimited));
    broker.advance(secs(60));
    client.ok(Command::Cancel { consumer: ConsumerId(1), requeue: false });
    broker.advance(secs(9));
    assert!(client.try_fetch("q", true).is_none());
    broker.advance(secs(9));
    client.fill("q", "sending-is-no-use");
    broker.advance(secs(1));
    assert!(!client.exists("q"));
    assert_eq!(broker.engine.memory_used(), 0);
}

#[test]
fn a_halting_session_ignores_what_was_pipelined_behind_a_failure() {
    let broker = Fixture::new();
    let (mut client, session) = (broker.client(), SessionId(2));
    client.declare("q", "");
    let commands = [
        Command::Open(OnFailure::Halt),
        send(persistent("q", "before")),
        send(message("absent", "", "", "")),
        send(persistent("q", "after")),
        Command::Close,
    ];
    client.pipeline(session, commands);
    client.finish();
    assert!(matches!(client.replies()[..], [Reply::Done, Reply::Done, Reply::Failed(_), Reply::Done]));
    assert_eq!(client.drain("q"), ["before"]);
}
