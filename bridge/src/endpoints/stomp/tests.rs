//! The endpoint against a broker whose every word the test writes.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::{
    BodyKind, Endpoint, Failure, Parcel, Received, Remote, Source, SourceOptions, Target, TargetOptions, Value,
};

struct Broker {
    listener: TcpListener,
    endpoint: Arc<dyn Endpoint>,
    connected: String,
}

struct Script(BufReader<TcpStream>);

impl Script {
    /// Empty once the endpoint has hung up.
    async fn hear(&mut self) -> String {
        let mut frame = Vec::new();
        self.0.read_until(0, &mut frame).await.ok();
        String::from_utf8(frame).unwrap().trim_start().trim_end_matches('\0').to_owned()
    }

    async fn say(&mut self, frame: &str) {
        self.0.write_all(format!("{frame}\0").as_bytes()).await.unwrap();
    }

    async fn confirm(&mut self) -> String {
        let frame = self.hear().await;
        let receipt = frame.lines().find_map(|line| line.strip_prefix("receipt:")).unwrap();
        self.say(&format!("RECEIPT\nreceipt-id:{receipt}\n\n")).await;
        frame
    }
}

impl Broker {
    async fn new(server: &str) -> Self {
        Self::answering(&format!("CONNECTED\nversion:1.2\nserver:{server}/1\n\n")).await
    }

    async fn answering(connected: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let remote = Remote::new(&format!("stomp://ana:s3cret@{}", listener.local_addr().unwrap())).unwrap();
        Self { listener, endpoint: remote.into_endpoint().unwrap(), connected: connected.into() }
    }

    async fn accept(&self) -> Script {
        let mut script = Script(BufReader::new(self.listener.accept().await.unwrap().0));
        assert!(script.hear().await.contains("\nlogin:ana\npasscode:s3cret\n"));
        script.say(&self.connected).await;
        script
    }

    async fn try_target(&self, destination: &str) -> (Result<Box<dyn Target>, Failure>, Script) {
        tokio::join!(self.endpoint.open_target(TargetOptions::new(destination)), self.accept())
    }

    async fn target(&self) -> (Box<dyn Target>, Script) {
        let (target, script) = self.try_target("/topic/t").await;
        (target.unwrap(), script)
    }

    async fn source(&self, prefetch: u16) -> (Box<dyn Source>, Script) {
        let subscribed = async {
            let mut script = self.accept().await;
            assert!(script.confirm().await.contains("\nack:client-individual\n"));
            script
        };
        let (source, script) =
            tokio::join!(self.endpoint.open_source(SourceOptions::new("/topic/t", prefetch)), subscribed);
        (source.unwrap(), script)
    }
}

async fn receive(source: &mut Box<dyn Source>) -> Result<Received, Failure> {
    poll_fn(|cx| source.poll_receive(cx)).await
}

async fn received(server: &str, headers: &str) -> Received {
    let (mut source, mut script) = Broker::new(server).await.source(1).await;
    script.say(&format!("MESSAGE\ndestination:/topic/t\nsubscription:bridge\nack:a\n{headers}\n\nbody")).await;
    receive(&mut source).await.unwrap()
}

async fn sent(server: &str, parcel: &Parcel) -> String {
    let (mut target, mut script) = Broker::new(server).await.target().await;
    let (confirmation, frame) = tokio::join!(target.send(parcel), script.confirm());
    assert_eq!(confirmation.await, Ok(()));
    frame
}

/// What becomes of three sends when the broker says this and hangs up.
async fn verdicts(broker: &Broker, answers: &[&str]) -> Vec<&'static str> {
    let (mut target, mut script) = broker.target().await;
    let mut confirmations = Vec::new();
    for _ in 0..3 {
        confirmations.push(target.send(&Parcel::transient("x")).await);
        script.hear().await;
    }
    for answer in answers {
        script.say(answer).await;
    }
    drop(script);
    let name = |verdict| match verdict {
        Ok(()) => "stored",
        Err(Failure::Refused(_)) => "refused",
        Err(Failure::Suspected(_)) => "suspected",
        Err(_) => "outage",
    };
    futures_util::future::join_all(confirmations).await.into_iter().map(name).collect()
}

const FIRST_STORED: &str = "RECEIPT\nreceipt-id:1\n\n";

#[tokio::test]
async fn an_error_is_the_fault_of_the_message_that_it_names() {
    let (broker, second_refused) =
        (Broker::new("Crossdock").await, "ERROR\nreceipt-id:2\nmessage:\"is shutting down\" is full\n\n");
    assert_eq!(verdicts(&broker, &[FIRST_STORED, second_refused]).await, ["stored", "refused", "outage"]);
    assert_eq!(verdicts(&broker, &[FIRST_STORED, "ERROR\nmessage:no\n\n"]).await, ["stored", "suspected", "suspected"]);
    assert_eq!(
        verdicts(&broker, &["ERROR\nreceipt-id:1\nmessage:the broker is shutting down\n\n"]).await,
        ["outage"; 3]
    );

    let answers = [second_refused, "RECEIPT\nreceipt-id:3\n\n"];
    assert_eq!(verdicts(&Broker::new("ActiveMQ").await, &answers).await, ["outage", "refused", "stored"]);
}

#[tokio::test]
async fn a_broker_that_keeps_hanging_up_makes_the_messages_suspect() {
    let broker = Broker::new("RabbitMQ").await;
    for expected in ["outage", "outage", "suspected", "suspected"] {
        assert_eq!(verdicts(&broker, &[]).await, [expected; 3]);
    }
    assert_eq!(verdicts(&broker, &[FIRST_STORED]).await, ["stored", "outage", "outage"]);
    assert_eq!(verdicts(&broker, &[]).await, ["outage"; 3]);
}

#[tokio::test]
async fn a_refused_login_is_an_outage_that_does_not_show_the_password() {
    let broker = Broker::answering("ERROR\nmessage:Bad CONNECT\n\npasscode s3cret is wrong").await;
    let Err(Failure::Outage(cause)) = broker.try_target("/queue/q").await.0 else { panic!("not an outage") };
    assert!(cause.ends_with("the login was refused: Bad CONNECT: passcode *** is wrong"), "{cause}");
}

#[tokio::test]
async fn what_a_broker_would_ignore_is_unusable() {
    assert!(matches!(Broker::new("ActiveMQ").await.try_target("/exchange/x/k").await.0, Err(Failure::Unusable(_))));
    let plain = SourceOptions::new("/queue/q", 1);
    let (selecting, transacted) = (
        SourceOptions { selector: Some("a = 1".into()), ..plain.clone() },
        SourceOptions { transacted: true, ..plain },
    );
    for (server, options) in
        [("RabbitMQ", selecting), ("RabbitMQ", transacted.clone()), ("ActiveMQ-Artemis", transacted)]
    {
        let broker = Broker::new(server).await;
        let (source, _script) = tokio::join!(broker.endpoint.open_source(options), broker.accept());
        assert!(matches!(source, Err(Failure::Unusable(_))), "{server}");
    }
}

#[tokio::test]
async fn activemq_is_asked_for_maps_as_xml_unless_that_makes_it_hang_up_twice() {
    let broker = Broker::new("ActiveMQ").await;
    let script = async {
        for _ in 0..2 {
            assert!(broker.accept().await.hear().await.contains("\ntransformation:jms-xml\n"));
        }
        let mut third = broker.accept().await;
        assert!(!third.confirm().await.contains("transformation"));
        third
    };
    let (source, _script) = tokio::join!(broker.endpoint.open_source(SourceOptions::new("/queue/q", 1)), script);
    assert!(source.is_ok());
}

#[tokio::test]
async fn artemis_has_its_own_name_for_the_content_type_of_an_amqp_message() {
    let message = received("Artemis", "message-id:1\nJMS_AMQP_ContentType:image/png").await;
    assert_eq!(message.parcel.content_type.as_deref(), Some("image/png"));
}

#[tokio::test]
async fn an_idle_connection_beats_and_gives_up_on_a_silent_broker() {
    let broker = Broker::answering("CONNECTED\nversion:1.1\nheart-beat:10000,10000\n\n").await;
    let (mut source, mut script) = broker.source(1).await;
    tokio::time::pause();
    assert_eq!(receive(&mut source).await.unwrap_err(), Failure::Outage("the broker has been silent for 30 s".into()));
    assert!(script.0.fill_buf().await.unwrap().starts_with(b"\n"));
}

#[tokio::test]
async fn a_source_keeps_to_its_prefetch_and_flushes_by_a_receipt() {
    let (mut source, mut script) = Broker::answering("CONNECTED\nversion:1.1\n\n").await.source(1).await;
    script.say("MESSAGE\nmessage-id:m\\c1\n\n\0MESSAGE\nmessage-id:m2\n\n").await;
    let first = receive(&mut source).await.unwrap();
    assert!(receive(&mut source).now_or_never().is_none());

    source.acknowledge(&[first.token]).await.unwrap();
    assert!(source.flush().now_or_never().is_none());
    assert!(script.confirm().await.starts_with("ACK\nmessage-id:m\\c1\nsubscription:bridge\n"));
    source.flush().await.unwrap();
    receive(&mut source).await.unwrap();

    drop(source);
    assert_eq!(script.hear().await, "");
}

#[tokio::test]
async fn a_broker_that_ignores_the_prefetch_cannot_fill_the_memory() {
    let (mut source, mut script) = Broker::new("Plain").await.source(1).await;
    script.say(&["MESSAGE\nack:a\n\n"; 1100].join("\0")).await;
    assert_eq!(script.hear().await, "");
    assert!(receive(&mut source).await.unwrap_err().to_string().ends_with("it ignores the prefetch"));
}

#[tokio::test]
async fn a_transaction_with_a_refused_send_is_aborted_and_not_committed() {
    let (mut source, mut script) = Broker::new("ActiveMQ").await.source(1).await;
    script.say("MESSAGE\nack:a\n\n").await;
    let Received { token, parcel, .. } = receive(&mut source).await.unwrap();
    let batch = [(token, parcel)];
    let refusing = async {
        assert!(script.hear().await.starts_with("BEGIN") && script.hear().await.starts_with("SEND"));
        script.say("ERROR\nreceipt-id:2\nmessage:no\n\n").await;
        assert!(script.hear().await.starts_with("ABORT"));
        assert!(script.hear().await.starts_with("BEGIN"));
        for command in ["SEND\n", "ACK\nid:a\n", "COMMIT\n"] {
            let frame = script.confirm().await;
            assert!(frame.starts_with(command) && frame.contains("\ntransaction:bridge-2\n"), "{frame}");
        }
    };
    let forwarding = async { [source.forward(&batch, "/queue/q").await, source.forward(&batch, "/queue/q").await] };
    assert_eq!(tokio::join!(forwarding, refusing).0, [Err(Failure::Refused("ActiveMQ said: no".into())), Ok(())]);
}

#[tokio::test]
async fn a_message_keeps_its_properties_and_sheds_its_delivery() {
    let headers = "message-id:ID\\c7\nredelivered:true\npersistent:true\npriority:7\nexpires:9000\ntimestamp:8000\n\
                   reply-to:/queue/r\nAMQ_SCHEDULED_DELAY:5\nregion:north\nregion:south";
    let Received { parcel, stable_id, .. } = received("ActiveMQ", headers).await;
    let at = |secs| Some(UNIX_EPOCH + Duration::from_secs(secs));
    let expected = Parcel {
        kind: BodyKind::Text,
        persistent: true,
        priority: Some(7),
        expires_at: at(9),
        timestamp: at(8),
        message_id: Some("ID:7".into()),
        reply_to: Some("r".into()),
        headers: vec![("region".into(), "north".into())],
        ..Parcel::transient("body")
    };
    assert_eq!((parcel, stable_id.as_deref()), (expected, Some("ID:7")));

    let parcel = received("RabbitMQ", "timestamp:8\nexpires:never\nexpiration:60000\ncontent-length:4").await.parcel;
    assert_eq!(
        (parcel.kind, parcel.timestamp, parcel.header("expires")),
        (BodyKind::Bytes, at(8), Some(&"never".into()))
    );
    assert!(parcel.remaining_lifetime().unwrap() > Duration::from_secs(50));
}

#[tokio::test]
async fn only_an_id_that_outlasts_its_delivery_is_stable() {
    for (server, headers, expected) in [
        ("RabbitMQ", "message-id:T_bridge@@s@@1", None),
        ("RabbitMQ", "message-id:T_bridge@@s@@1\namqp-message-id:7", Some("7")),
        ("ActiveMQ-Artemis", "message-id:12,34\ntimestamp:56", Some("34@56")),
        ("Plain", "message-id:1", None),
    ] {
        assert_eq!(received(server, headers).await.stable_id.as_deref(), expected, "{server}");
    }
}

#[tokio::test]
async fn each_broker_gets_its_own_spelling() {
    let parcel = Parcel {
        priority: Some(200),
        timestamp: Some(UNIX_EPOCH + Duration::from_secs(8)),
        expires_at: Some(SystemTime::now() + Duration::from_secs(60)),
        reply_to: Some("r".into()),
        ..Parcel::transient("x")
    };
    for (server, lines) in [
        ("RabbitMQ", ["\npriority:200\nexpiration:", "\ntimestamp:8\nreply-to:r\n"]),
        ("ActiveMQ", ["\npriority:9\nexpires:", "\ntimestamp:8000\nreply-to:/queue/r\n"]),
        ("ActiveMQ-Artemis", ["\ndestination:t\ndestination-type:MULTICAST\n", "\ncontent-length:1\n"]),
    ] {
        let frame = sent(server, &parcel).await;
        assert!(lines.iter().all(|line| frame.contains(line)), "{frame}");
    }
}

#[tokio::test]
async fn no_applications_header_acts_as_the_frames() {
    let mut parcel =
        Parcel { kind: BodyKind::Text, reply_to: Some("/temp-queue/t".into()), ..Parcel::transient("text") };
    for name in ["transaction", " receipt", "content-length", "x-max-length"] {
        parcel.set_header(name, 1);
    }
    parcel.set_header("note", "a\ndestination:b");
    parcel.set_header("list", Value::List(vec![true.into(), "b".into()]));
    let expected = "SEND\ndestination:/topic/t\nreceipt:1\npersistent:false\nx-app-reply-to:/temp-queue/t\n\
                    x-app-transaction:1\nx-app- receipt:1\nx-app-content-length:1\nx-app-x-max-length:1\n\
                    note:a\\ndestination\\cb\nlist:[true,\"b\"]\n\ntext";
    assert_eq!(sent("RabbitMQ", &parcel).await, expected);
}
