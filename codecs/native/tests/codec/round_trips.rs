//! Every command and event comes out as it went in.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use crossdock_message::{BodyKind, Identity, Message, Table, Timestamp};
use crossdock_native::Incoming;
use crossdock_session::*;

use crate::fixture::*;

fn arguments() -> Table {
    [("x-max-length", 7)].into_iter().collect()
}

fn queue() -> QueueSpec {
    let (name, topic) = ("orders".into(), Some("prices".into()));
    QueueSpec { name, topic, durable: true, auto_delete: true, arguments: arguments(), ..QueueSpec::default() }
}

fn binding(destination: Bound) -> Binding {
    Binding { source: "amq.topic".into(), destination, key: "a.*".into(), arguments: arguments() }
}

fn xid() -> Xid {
    Xid { format: -2, global: b"global".into(), branch: b"branch".into() }
}

fn annotated() -> Message {
    let mut message = with_header("colour", "red").with_body_kind(BodyKind::Text);
    let annotations = message.annotations_mut();
    (annotations.exchange, annotations.persistent, annotations.priority) = ("sales".into(), true, Some(200));
    let extras = annotations.extras_mut();
    (extras.time_to_live, extras.expires_at) = (Some(Duration::from_millis(250)), Some(Timestamp::NEVER));
    extras.copy_keys = vec!["audit".into()];
    message
}

/// Every command that leaves the connection open, with each of its variants.
pub(crate) fn requests() -> Vec<Request> {
    let (consumer, transaction, identity) = (ConsumerId(300), TransactionId(9), Identity { origin: !0, sequence: 5 });
    let consume = |credit, auto_accept: bool| {
        let (queue, exclusive) = ("orders".into(), !auto_accept);
        Command::Consume(Box::new(Consume {
            further_parts: 0,
            consumer,
            label: None,
            queue,
            auto_accept,
            credit,
            exclusive,
            arguments: arguments(),
        }))
    };
    let settle = |target, reach, outcome, transaction: Option<_>| {
        Command::Settle(Settle { target, reach, outcome, transaction, tolerate_late: transaction.is_none() })
    };
    let creating = |create: QueueSpec| {
        let create = Some(Arc::new(create));
        Command::Send(Send {
            message: annotated(),
            mandatory: true,
            transaction: Some(transaction),
            create,
            upload: None,
        })
    };
    let exchange = ExchangeSpec { name: "x".into(), kind: "topic".into(), internal: true, ..ExchangeSpec::default() };
    let private = QueueSpec { generated_name: true, exclusive: true, jms_priorities: true, ..QueueSpec::default() };
    let xa = |xa| Command::Xa(Box::new(xa));
    let commands = [
        Command::LogIn(Box::new(Credentials::Password { user: "ana".into(), password: Secret(b"secret".into()) })),
        Command::JoinClient(ClientKey(u128::MAX - 1)),
        Command::Attach {
            virtual_host: "v".into(),
            if_unknown: IfUnknown::TakeOnly,
            client_id: Some("me".into()),
            client_properties: <_>::default(),
        },
        Command::UpdateSecret(Secret(b"new".into())),
        Command::Open(OnFailure::Continue),
        Command::Open(OnFailure::Halt),
        Command::Ping,
        Command::DeclareExchange(Box::new(exchange)),
        Command::InspectExchange("x".into()),
        Command::DeleteExchange { name: "x".into(), if_unused: true },
        Command::DeclareQueue(Box::new(queue()), IfExists::MustMatch),
        Command::DeclareQueue(Box::new(private.clone()), IfExists::UseAsItIs),
        Command::InspectQueue { name: "q".into(), any_owner: true },
        Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: true },
        Command::PurgeQueue("q".into()),
        Command::DeclareSubscription(Box::new(Subscription {
            queue: queue(),
            bindings: vec![binding(Bound::Queue("a".into())), binding(Bound::Queue("b".into()))],
        })),
        Command::Bind(Box::new(binding(Bound::Queue("q".into())))),
        Command::Unbind(Box::new(binding(Bound::Exchange("x".into())))),
        Command::Identify { producer: ProducerId(1 << 100), epoch: u64::MAX },
        send(message(b"")),
        send(message(b"same route")),
        creating(queue()),
        creating(queue()),
        creating(private),
        send(annotated()),
        consume(Credit::Unlimited, true),
        consume(Credit::Window(0), false),
        consume(Credit::Granted(u32::MAX), false),
        Command::Cancel { consumer, requeue: true },
        Command::Fetch { queue: "q".into(), auto_accept: true },
        settle(Target::Delivery(DeliveryId(77)), Reach::Only, Outcome::Accept, None),
        settle(Target::Message(identity, None), Reach::AndEarlierInSession, Outcome::Reject, Some(transaction)),
        settle(Target::Message(identity, Some(consumer)), Reach::AndEarlierOfItsConsumer, Outcome::Release, None),
        settle(Target::All, Reach::Only, Outcome::Retry(Retry::Returned), None),
        settle(Target::All, Reach::Only, Outcome::Retry(Retry::Failed), None),
        Command::Grant { consumer, credit: 12, drain: true },
        Command::SetWindow(None),
        Command::SetWindow(Some(0)),
        Command::SetPaused(true),
        Command::Commit(transaction),
        Command::Rollback(transaction),
        xa(Xa::Start { xid: xid(), transaction, join: true, timeout: None }),
        xa(Xa::Start { xid: xid(), transaction, join: false, timeout: Some(Duration::from_secs(3)) }),
        xa(Xa::End { xid: xid(), failed: true }),
        xa(Xa::Prepare(xid())),
        xa(Xa::Commit { xid: xid(), one_phase: true }),
        xa(Xa::Rollback(xid())),
        xa(Xa::Recover),
        xa(Xa::Forget(xid())),
        Command::Close,
    ];
    let numbered = commands.into_iter().zip(1000..).map(|(command, id)| request(2047, id, command));
    let upload = UploadId(300);
    let of_large_bodies = [
        Command::Append { upload, offset: 1 << 32, bytes: Box::new("piece".into()) },
        Command::Discard(upload),
        Command::Read { delivery: DeliveryId(77), offset: 1 << 32 },
        Command::Send(Send {
            message: message(b""),
            mandatory: false,
            transaction: Some(transaction),
            create: None,
            upload: Some(upload),
        }),
    ];
    let of_large_bodies = of_large_bodies.into_iter().zip(1..).map(|(command, id)| request(5, id, command));
    numbered.chain([quiet(1, u64::MAX, Command::Ping)]).chain(of_large_bodies).collect()
}

pub(crate) fn events() -> Vec<Event> {
    use ErrorKind::*;
    let mut message = annotated();
    message.annotations_mut().identity = Identity { origin: 0xfeed, sequence: 1 << 40 };
    message.annotations_mut().received_at = Timestamp::from_secs(1_800_000_000);
    let again = || Delivery { redelivered: true, attempts: 3, ..delivery(2, message.clone()) };
    let kinds = [LoginRefused, UnknownVirtualHost, AccessRefused, NotFound, Locked, Conflict, InvalidArgument];
    let more_kinds = [UnknownExchangeKind, UnknownDelivery, QueueFull, LimitExceeded, OutOfOrder, RolledBack];
    let failures = kinds.into_iter().chain(more_kinds).map(|kind| Reply::Failed(Error::new(kind, "why")));
    let replies = [
        Reply::Done,
        Reply::Done,
        Reply::Queue { ready: 1, consumers: 2, duplicates: 3 },
        Reply::Done,
        Reply::Removed(4),
        Reply::Fetched { delivery: again(), remaining: 5 },
        Reply::Empty,
        Reply::Resumed { last: RequestId(6), failed: vec![RequestId(2), RequestId(4)] },
        Reply::Prepared { read_only: true },
        Reply::InDoubt(vec![xid(), xid()]),
        Reply::Returned(message.clone()),
        Reply::Refused(Error::new(QueueFull, "full")),
    ];
    let others = [
        EventKind::Delivery(ConsumerId(1), Delivery { attempts_matter: true, ..delivery(1, message.clone()) }),
        EventKind::Delivery(ConsumerId(2), again()),
        EventKind::Cancelled(ConsumerId(3)),
        EventKind::BrowseEnded(ConsumerId(4)),
        EventKind::Drained(ConsumerId(5)),
        EventKind::Blocked("low on memory"),
        EventKind::Unblocked,
    ];
    let replies = replies.into_iter().chain(failures).zip(1..).map(|(answer, id)| reply(3, id, answer));
    let of_large_bodies = [
        event(5, EventKind::Delivery(ConsumerId(1), Delivery { withheld: 1 << 32, ..again() })),
        reply(5, 1, Reply::Chunk(b"piece".into())),
        reply(5, 2, Reply::Chunk(Vec::new())),
        reply(5, 3, Reply::Failed(Error::new(Unreadable, "why"))),
        reply(5, 4, Reply::Refused(Error::new(DiskFull, "why"))),
        event(0, EventKind::Blocked("low on disk")),
        event(0, EventKind::Blocked("a queue is full")),
    ];
    replies.chain(others.map(|kind| event(4, kind))).chain(of_large_bodies).collect()
}

#[test]
fn every_command_arrives_as_it_was_sent_wherever_the_input_is_split() {
    let bytes = Pair::attached().frames(requests()).concat();
    for split in 0..=bytes.len() {
        let mut pair = Pair::attached();
        let mut arrived = pair.feed(&bytes[..split]);
        arrived.extend(pair.feed(&bytes[split..]));
        assert_eq!(shown(arrived), shown(requests()));
    }
}

#[test]
fn every_event_arrives_as_it_was_sent_a_byte_at_a_time() {
    let mut pair = Pair::attached();
    pair.frames(requests());
    let (mut input, mut heard) = (BytesMut::new(), Vec::new());
    for byte in pair.event_frames(events()).concat() {
        input.extend_from_slice(&[byte]);
        pair.client.decode(&mut input, &mut heard).unwrap();
    }
    assert_eq!(shown(heard), shown(events().into_iter().map(Incoming::Event)));
}

#[test]
fn a_record_may_be_cut_into_frames_anywhere_after_its_head() {
    let whole = || request(1, 1, send(annotated()));
    let record = Pair::attached().frames([whole()]).concat().split_off(8);
    for cut in 3..record.len() {
        let mut pair = Pair::attached();
        let neighbour = pair.frames([request(2, 1, Command::Ping)]).concat();
        let frames = [frame(1, &record[..cut]), neighbour, frame(1, &[&record[cut..], &record].concat())];
        assert_eq!(shown(pair.feed(&frames.concat())), shown([request(2, 1, Command::Ping), whole(), whole()]));
    }
}

#[test]
fn secrets_arrive_too() {
    let arrived = Pair::attached().ask(requests());
    let Command::LogIn(credentials) = &arrived[0].command else { panic!("{arrived:?}") };
    assert!(matches!(&**credentials, Credentials::Password { password, .. } if password.0 == b"secret"));
    assert!(matches!(&arrived[3].command, Command::UpdateSecret(secret) if secret.0 == b"new"));
}

#[test]
fn the_longest_list_of_branches_in_doubt_spans_frames() {
    let xids = vec![Xid { format: 1, global: vec![7; Xid::MAX_PART], branch: vec![8; Xid::MAX_PART] }; 10_000];
    let heard = Pair::attached().tell([reply(1, 1, Reply::InDoubt(xids.clone()))]);
    let [Incoming::Event(Event { kind: EventKind::Reply(_, Reply::InDoubt(arrived)), .. })] = &heard[..] else {
        panic!("expected one answer");
    };
    assert!(*arrived == xids);
}

#[test]
fn a_queue_to_create_is_one_allocation_from_frame_to_frame() {
    let mut pair = Pair::attached();
    let mut arrive = |id| {
        let create = Some(Arc::new(queue()));
        let command =
            Command::Send(Send { message: message(b""), mandatory: false, transaction: None, create, upload: None });
        match pair.ask([request(1, id, command)]).remove(0).command {
            Command::Send(send) => send.create.unwrap(),
            other => panic!("{other:?}"),
        }
    };
    assert!(Arc::ptr_eq(&arrive(1), &arrive(2)));
}
