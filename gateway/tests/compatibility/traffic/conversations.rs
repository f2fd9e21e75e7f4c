//! What is recorded. Each step waits for the one before it, so that a broker has only one way to answer.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bytes::Buf;
use crossdock_message::{Annotations, Table, Value};
use crossdock_native::{ClientCodec, FORMAT};
use crossdock_session::Command::*;
use crossdock_session::{
    Answer, Command, ConsumerId, Credentials, Credit, DeliveryId, IfExists, IfUnknown, OnFailure, Outcome, QueueSpec,
    Reach, Request, RequestId, Secret, SessionId, Target, TransactionId, UploadId, Wire,
};

use super::meaning::Hearing;

/// The Rust client, as an application uses it.
pub(super) async fn client(address: SocketAddr) {
    use crossdock_client::{Binding, Client, Exchange, Message, Mode, Queue, Xid};

    use crate::stock::{large_body, native_messages, next, send, xid};

    let builder = Client::builder().url(format!("crossdock://guest:guest@{address}")).client_id("desk");
    let client = builder.heartbeat(Duration::ZERO).spare_sessions(0).connect().await.unwrap();
    let session = client.session(Mode::Client).await.unwrap();
    let binding = Binding::to_queue("events", "orders.*", "orders").argument("x-selector", "skip IS NULL");
    session.declare_exchange(Exchange::new("events", "topic")).await.unwrap();
    session.declare_queue(Queue::new("orders").argument("x-max-delivery-attempts", 9)).await.unwrap();
    session.bind(binding.clone()).await.unwrap();
    let producer = session.producer("/exchange/events/orders.new").await.unwrap().mandatory();
    for message in native_messages().into_iter().chain([Message::bytes(large_body()[..200_000].to_vec())]) {
        producer.send(message).await.unwrap();
    }
    session.flush().await.unwrap();
    producer.send(Message::text("unwanted").with_property("skip", true)).await.unwrap().await.unwrap_err();

    let mut browser = session.browser("orders").await.unwrap();
    while browser.receive().await.unwrap().is_some() {}
    let mut consumer = session.consumer("orders").prefetch(1).selector("JMSType = 'order'").await.unwrap();
    next(&mut consumer).await.retry().unwrap();
    next(&mut consumer).await.release().unwrap();
    next(&mut consumer).await.ack_durably().await.unwrap();
    consumer.close().await.unwrap();
    session.queue_status("orders").await.unwrap();
    session.purge_queue("orders").await.unwrap();

    let mut alerts = session.consumer("/topic/prices.*").durable("alerts").await.unwrap();
    send(&session, "/topic/prices.tea,/queue/archive", "dear").await;
    next(&mut alerts).await.reject().unwrap();
    alerts.close().await.unwrap();
    session.unsubscribe("alerts").await.unwrap();

    let scans = session.producer(session.temporary_queue().await.unwrap()).await.unwrap();
    scans.send_from(Message::bytes(""), &large_body()[..]).await.unwrap().await.unwrap();
    let mut downloads = session.consumer(scans.destination()).downloads().await.unwrap();
    let mut scan = downloads.receive().await.unwrap();
    tokio::io::copy(&mut scan, &mut tokio::io::sink()).await.unwrap();
    scan.ack().unwrap();

    let transacted = client.session(Mode::Transacted).await.unwrap();
    let mut archive = transacted.consumer("archive").await.unwrap();
    for commits in [false, true] {
        send(&transacted, "orders", next(&mut archive).await.message().clone()).await;
        if commits { transacted.commit().await } else { transacted.rollback().await }.unwrap();
    }
    transacted.close().await.unwrap();

    let (xa, idle) = (client.xa_session().await.unwrap(), Xid::new(-1, "idle", "").unwrap());
    xa.start_with_timeout(&xid(), Duration::from_secs(600)).await.unwrap();
    send(&xa, "orders", "in a branch").await;
    xa.end(&xid()).await.unwrap();
    xa.join(&xid()).await.unwrap();
    xa.end(&xid()).await.unwrap();
    xa.prepare(&xid()).await.unwrap();
    xa.recover().await.unwrap();
    xa.commit(&xid()).await.unwrap();
    xa.start(&idle).await.unwrap();
    xa.end(&idle).await.unwrap();
    xa.prepare(&idle).await.unwrap();
    xa.rollback(&idle).await.unwrap_err();
    xa.forget(&idle).await.unwrap_err();

    session.unbind(binding).await.unwrap();
    session.delete_exchange("events").await.unwrap();
    session.delete_queue("orders").await.unwrap();
    client.close().await.unwrap();
}

/// The records that the Rust client has no use for, written by its codec.
pub(super) fn records(address: SocketAddr) {
    let mut peer = Peer::connect(address);
    peer.ask(0, log_in("guest"));
    peer.ask(0, attach("elsewhere", IfUnknown::TakeOnly));
    peer.ask(0, UpdateSecret(Secret("guest".into())));
    peer.codec.beat(&mut peer.wire);
    peer.ask(1, Open(OnFailure::Continue));

    let fetch = || Fetch { queue: "single".into(), auto_accept: false };
    peer.ask(1, declare_single("single", "reject"));
    peer.ask(1, fetch());
    peer.ask(1, send("single"));
    peer.ask(1, send("single"));
    peer.ask(1, fetch());
    let (target, transaction) = (Target::Delivery(DeliveryId(1)), Some(TransactionId(1)));
    let (reach, outcome) = (Reach::AndEarlierInSession, Outcome::Accept);
    let settle = crossdock_session::Settle { target, reach, outcome, transaction, tolerate_late: false };
    peer.ask(1, Settle(settle));
    peer.ask(1, Rollback(TransactionId(1)));
    let outcome = Outcome::Release;
    peer.ask(1, Settle(crossdock_session::Settle { target: Target::All, outcome, transaction: None, ..settle }));

    let consume = crossdock_session::Consume {
        consumer: ConsumerId(5),
        label: None,
        queue: "single".into(),
        auto_accept: true,
        credit: Credit::Granted(0),
        exclusive: true,
        arguments: Table::new(),
        further_parts: 0,
    };
    peer.ask(1, SetWindow(Some(10)));
    peer.ask(1, Consume(Box::new(consume)));
    peer.ask(1, Grant { consumer: ConsumerId(5), credit: 3, drain: true });
    peer.await_line("drained");
    peer.ask(1, DeleteQueue { name: "single".into(), if_unused: true, if_empty: true });
    peer.ask(1, DeleteQueue { name: "single".into(), if_unused: false, if_empty: false });
    peer.await_line("cancelled");

    peer.ask(1, Append { upload: UploadId(1), offset: 0, bytes: Box::new("piece".into()) });
    peer.ask(1, Discard(UploadId(1)));

    peer.ask(2, Open(OnFailure::Halt));
    peer.ask(1, declare_single("blocking", "block"));
    peer.ask(1, send("blocking"));
    peer.put(1, send("blocking"));
    peer.await_line("connection: blocked");
    peer.ask(2, PurgeQueue("blocking".into()));
    peer.await_line("unblocked");
    peer.ask(1, Ping);
    peer.ask(2, InspectExchange("missing".into()));
    peer.ask(2, Close);
    peer.ask(0, Close);
}

pub(super) fn refused(address: SocketAddr) {
    let mut peer = Peer::connect(address);
    peer.ask(0, log_in("wrong"));
    peer.await_line("goodbye");
}

pub(super) fn node(address: SocketAddr) {
    let mut peer = Peer::connect(address);
    peer.ask(0, LogIn(Box::new(Credentials::Anonymous)));
    peer.ask(0, attach("/", IfUnknown::Refuse));
    peer.ask(0, Close);
}

fn log_in(password: &str) -> Command {
    LogIn(Box::new(Credentials::Password { user: "guest".into(), password: Secret(password.into()) }))
}

fn attach(host: &str, if_unknown: IfUnknown) -> Command {
    Attach { virtual_host: host.into(), if_unknown, client_id: None, client_properties: Table::new() }
}

/// A queue with room for one message.
fn declare_single(name: &str, overflow: &str) -> Command {
    let arguments = Table::from_iter([("x-max-length", Value::I64(1)), ("x-overflow", overflow.into())]);
    DeclareQueue(Box::new(QueueSpec { arguments, ..QueueSpec::on_demand(name.into()) }), IfExists::MustMatch)
}

fn send(queue: &str) -> Command {
    let mut annotations = Annotations::new("", queue);
    annotations.extras_mut().copy_keys.push("copy".into());
    let message = crossdock_message::Message::new(annotations, FORMAT, &[], b"transient");
    Send(crossdock_session::Send { message, mandatory: false, transaction: None, create: None, upload: None })
}

struct Peer {
    socket: TcpStream,
    codec: ClientCodec,
    wire: Wire,
    hearing: Hearing,
    last_id: u64,
}

impl Peer {
    fn connect(address: SocketAddr) -> Self {
        let mut wire = Wire::default();
        let codec = ClientCodec::new(Duration::from_secs(600), &mut wire);
        Self { socket: TcpStream::connect(address).unwrap(), codec, wire, hearing: Hearing::new(), last_id: 0 }
    }

    fn put(&mut self, session: u32, command: Command) {
        self.last_id += 1;
        let (session, id) = (SessionId(session), RequestId(self.last_id));
        self.codec.encode(&Request { session, id, answer: Answer::Always, command }, &mut self.wire);
        self.codec.flush(&mut self.wire);
        self.socket.write_all(&self.wire.copy_to_bytes(self.wire.len())).unwrap();
    }

    fn ask(&mut self, session: u32, command: Command) {
        self.put(session, command);
        self.await_line(&format!("session {session}: {} ", self.last_id));
    }

    fn await_line(&mut self, words: &str) {
        self.hearing.listen(&mut self.socket, |heard| heard.to_string().contains(words));
    }
}
