//! Bodies that are uploaded in pieces, withheld from deliveries, and read in pieces.

use crossdock_engine::Peer;

use crate::disk::Disk;
use crate::fixture::*;

const UPLOAD: UploadId = UploadId(1);
const PIECE: usize = 200_000;
const MAX_SIZE: usize = 8 << 20;

/// The client is multiplexed, as a native one is.
fn start() -> (Fixture, Client) {
    let broker = Fixture::on(Disk::for_paging(), |options| {
        (options.memory_limit, options.limits.max_message_size) = (4 << 20, MAX_SIZE);
    });
    let mut client = connect(&broker);
    client.declare("q", "");
    (broker, client)
}

fn connect(broker: &Fixture) -> Client {
    broker.log_in(broker.adopt(broker.engine.connect(Peer::default()).multiplexed()), "/", None, None).unwrap()
}

fn body(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn append(upload: UploadId, offset: usize, bytes: &[u8]) -> Command {
    Command::Append { upload, offset: offset as u64, bytes: Box::new(bytes.to_vec().into()) }
}

fn upload(client: &mut Client, body: &[u8]) {
    (0..).step_by(PIECE).zip(body.chunks(PIECE)).for_each(|(offset, piece)| client.ok(append(UPLOAD, offset, piece)));
}

fn send_upload(message: Message) -> Command {
    Command::Send(Send { message, mandatory: true, transaction: None, create: None, upload: Some(UPLOAD) })
}

fn withholding() -> Consume {
    Consume { arguments: arguments("x-withhold=true"), ..consume(1, "q", Credit::Unlimited) }
}

fn read(client: &mut Client, delivery: &Delivery) -> Vec<u8> {
    let mut body = Vec::new();
    loop {
        match client.call(Command::Read { delivery: delivery.id, offset: body.len() as u64 }) {
            Reply::Chunk(chunk) if chunk.is_empty() => return body,
            Reply::Chunk(chunk) if chunk.len() <= CHUNK_BYTES => body.extend(chunk),
            other => panic!("{other:?}"),
        }
    }
}

#[track_caller]
fn assert_nothing_left(broker: &Fixture) {
    broker.sync();
    assert_eq!((broker.engine.memory_used(), broker.disk.spool_files()), (0, 0));
}

#[test]
fn a_body_over_the_memory_limit_crosses_the_broker_and_a_crash_in_pieces() {
    let ((broker, mut client), body) = (start(), body(MAX_SIZE));
    upload(&mut client, &body);
    client.ok(send_upload(persistent("q", "")));
    assert!(broker.engine.memory_used() < 1000 && client.notices().is_empty());

    drop(client);
    let broker = broker.crash_and_restart();
    let mut client = connect(&broker);
    client.consume(withholding());
    let [delivery] = client.received_in_the_end().try_into().unwrap();
    assert_eq!((delivery.withheld, delivery.message.body().len()), (MAX_SIZE as u64, 0));
    assert!(read(&mut client, &delivery) == body);
    client.settle(&delivery, Outcome::Accept);
    assert_eq!(client.failure(Command::Read { delivery: delivery.id, offset: 0 }).kind(), ErrorKind::UnknownDelivery);
    assert_nothing_left(&broker);
}

#[test]
fn only_large_bodies_are_withheld_and_a_requeued_one_is_whole() {
    let ((broker, mut client), body) = (start(), body(MAX_UNSPOOLED_BYTES + 1));
    for len in [MAX_UNSPOOLED_BYTES, MAX_UNSPOOLED_BYTES + 1] {
        upload(&mut client, &body[..len]);
        client.ok(send_upload(transient("q", "")));
    }
    client.consume(withholding());
    let [whole, withheld] = client.received_in_the_end().try_into().unwrap();
    assert_eq!((whole.withheld, whole.message.body().len()), (0, MAX_UNSPOOLED_BYTES));
    assert!(
        matches!(client.call(Command::Read { delivery: withheld.id, offset: u64::MAX }), Reply::Chunk(it) if it.is_empty())
    );
    client.settle(&whole, Outcome::Accept);

    drop(client);
    assert!(broker.client().fetch("q").message.body().read(0, usize::MAX).unwrap() == body);
}

#[test]
fn withholding_needs_a_multiplexed_consumer_that_settles() {
    let (broker, mut client) = start();
    let careless = Command::Consume(Box::new(Consume { auto_accept: true, ..withholding() }));
    assert_eq!(client.failure(careless).kind(), ErrorKind::InvalidArgument);
    assert_eq!(broker.client().failure(Command::Consume(Box::new(withholding()))).kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_wrong_offset_ends_the_upload_and_an_unknown_one_sends_nothing() {
    let (broker, mut client) = start();
    assert_eq!(client.failure(append(UPLOAD, 5, b"late")).kind(), ErrorKind::NotFound);
    upload(&mut client, &body(2 << 20));
    assert_eq!(client.failure(append(UPLOAD, 5, b"astray")).kind(), ErrorKind::NotFound);
    assert_eq!(client.failure(send_upload(persistent("q", ""))).kind(), ErrorKind::NotFound);
    assert!(client.drain("q").is_empty());
    assert_nothing_left(&broker);
}

#[test]
fn an_upload_fails_as_soon_as_it_is_too_large() {
    let (broker, mut client) = start();
    upload(&mut client, &body(MAX_SIZE));
    assert_eq!(client.failure(append(UPLOAD, MAX_SIZE, b"x")).kind(), ErrorKind::LimitExceeded);
    assert_nothing_left(&broker);
}

#[test]
fn a_connection_may_have_only_so_many_uploads() {
    let (_broker, mut client) = start();
    client.execute((0..70_000).map(|id| unanswered(append(UploadId(id), 0, b""))));
    let failures = client.replies();
    assert_eq!(failures.len(), 70_000 - 65_536);
    assert!(failures.iter().all(|it| matches!(it, Reply::Failed(error) if error.kind() == ErrorKind::LimitExceeded)));
    client.ok(Command::Discard(UPLOAD));
    client.ok(append(UploadId(70_000), 0, b""));
}

#[test]
fn an_abandoned_upload_leaves_nothing() {
    let endings: [fn(Client) -> Option<Client>; 4] = [
        |mut client| matches!(client.call(Command::Discard(UPLOAD)), Reply::Done).then_some(client),
        |mut client| matches!(client.call(append(UPLOAD, 0, b"afresh")), Reply::Done).then_some(client),
        |mut client| matches!(client.call(Command::Close), Reply::Done).then_some(client),
        |_| None,
    ];
    for end in endings {
        let (broker, mut client) = start();
        upload(&mut client, &body(2 << 20));
        client.pipeline(SESSION, [append(UPLOAD, 2 << 20, &body(CHUNK_BYTES))]);
        assert_eq!(broker.disk.spool_files(), 1);
        let _still_connected = end(client);
        assert_nothing_left(&broker);
    }
}

#[test]
fn an_upload_that_fills_the_disk_is_refused_even_if_room_has_come_since() {
    let (broker, mut client) = start();
    broker.disk.set_room(-1);
    upload(&mut client, &body(2 << 20));
    broker.disk.set_room(1 << 30);
    broker.tick();
    let reply = client.call(send_upload(transient("q", "")));
    assert!(matches!(&reply, Reply::Refused(error) if error.kind() == ErrorKind::DiskFull), "{reply:?}");
    assert_nothing_left(&broker);
}

#[test]
fn a_send_waits_for_its_body_while_the_store_is_away_and_is_not_overtaken() {
    let (broker, mut client) = start();
    upload(&mut client, &vec![b'x'; 2 << 20]);
    broker.disk.set_away(true);
    client.pipeline(SESSION, [send_upload(persistent("q", "")), send(transient("q", "next"))]);
    client.finish();
    assert!(client.replies().is_empty());

    broker.disk.set_away(false);
    broker.tick();
    client.finish();
    assert!(matches!(client.replies()[..], [Reply::Done, Reply::Done]));
    assert_eq!(Vec::from_iter(client.drain("q").iter().map(String::len)), [2 << 20, 4]);
}

#[test]
fn an_upload_in_a_transaction_arrives_with_the_commit_and_goes_with_a_rollback() {
    let ((broker, mut client), body) = (start(), body(2 << 20));
    let end_with = |client: &mut Client, end| {
        upload(client, &body);
        let (message, upload) = (persistent("q", ""), Some(UPLOAD));
        client.ok(Command::Send(Send { message, mandatory: true, transaction: Some(TX), create: None, upload }));
        assert_eq!(broker.counts("q").ready, 0);
        client.ok(end);
    };
    end_with(&mut client, Command::Rollback(TX));
    assert_nothing_left(&broker);
    end_with(&mut client, Command::Commit(TX));

    let mut client = broker.crash_and_restart().client();
    let delivery = client.fetch("q");
    assert!(read(&mut client, &delivery) == body);
}

#[test]
fn queues_share_one_copy_of_a_large_body_until_the_last_is_done_with_it() {
    let ((broker, mut client), body) = (start(), body(2 << 20));
    client.declare("other", "");
    client.ok(declare(QueueSpec { name: "passing".into(), ..QueueSpec::default() }));
    let queues = ["q", "other", "passing"];
    queues.iter().for_each(|queue| client.bind(queue, "amq.fanout", "", ""));
    upload(&mut client, &body);
    client.ok(send_upload(with(message("amq.fanout", "", "", ""), |it| it.persistent = true)));
    for queue in queues {
        assert_eq!(broker.disk.spool_files(), 1);
        let delivery = client.fetch(queue);
        assert!(read(&mut client, &delivery) == body);
        client.settle(&delivery, Outcome::Accept);
    }
    assert_nothing_left(&broker);
}

#[test]
fn a_large_body_stays_out_of_memory_when_it_is_scheduled_and_dead_lettered() {
    let ((broker, mut client), body) = (start(), body(2 << 20));
    client.declare("strict", "x-dead-letter-queue=q");
    upload(&mut client, &body);
    client.ok(send_upload(directed("strict", "", "x-delay=5000")));
    broker.advance(secs(5));
    let rejected = client.fetch("strict");
    client.settle(&rejected, Outcome::Reject);
    assert!(broker.engine.memory_used() < 4096);

    let mut client = broker.crash_and_restart().client();
    let dead_letter = client.fetch("q");
    assert!(read(&mut client, &dead_letter) == body && client.drain("strict").is_empty());
}

#[test]
fn a_large_transient_body_survives_the_paging_of_its_message() {
    let ((broker, mut client), body) = (start(), body(2 << 20));
    client.flood(0..10, |body| transient("q", body));
    upload(&mut client, &body);
    client.ok(send_upload(transient("q", "")));
    client.flood(10..8000, |body| transient("q", body));
    client.declare("other", "");
    client.flood(0..8000, |body| transient("other", body));
    assert_eq!(broker.counts("q").paged, 8001);
    let large = (0..=10).map(|_| client.fetch("q")).last().unwrap();
    assert!(read(&mut client, &large) == body);
}

#[test]
fn an_uploader_that_outruns_the_disk_is_not_read_until_that_has_caught_up() {
    let broker = Fixture::paging(usize::MAX);
    let (mut client, piece) = (connect(&broker), body(PIECE));
    let offsets = (0..1000).map(|count| count * PIECE);
    let taken = offsets.take_while(|offset| {
        client.pipeline(SESSION, [append(UPLOAD, *offset, &piece)]);
        client.connection.wants_requests()
    });
    assert!(taken.count() * PIECE < 17 << 20);
    client.finish();
    assert!(client.connection.wants_requests() && broker.engine.memory_used() == 0);
}

#[test]
fn many_uploaders_together_take_little_more_than_the_memory_limit() {
    let (broker, piece) = (Fixture::paging(4 << 20), body(CHUNK_BYTES));
    let mut uploads = Vec::from_iter((0..10).map(|_| (broker.client(), BodyBuilder::default())));
    for (client, body) in &mut uploads {
        // As a codec does.
        while client.connection.wants_requests() {
            body.copy(&piece);
            body.spool_if_large(client.connection.spool().as_deref());
        }
    }
    assert!(broker.engine.memory_used() < (4 << 20) + 10 * (MAX_UNSPOOLED_BYTES + CHUNK_BYTES));
    broker.sync();
    assert!(uploads.iter().all(|(client, _)| client.connection.wants_requests()));
}

#[test]
fn an_upload_is_text_only_if_all_of_it_is() {
    let (_broker, mut client) = start();
    let text = "€".repeat(1 << 20).into_bytes();
    for (end, kind) in [(&b"."[..], BodyKind::Text), (b"\0", BodyKind::Bytes), (b"\xe2\x82", BodyKind::Bytes)] {
        upload(&mut client, &[&text, end].concat());
        client.ok(send_upload(transient("q", "").with_body_kind(BodyKind::Text)));
        assert_eq!(client.fetch("q").message.body().kind(), kind);
    }
}

#[test]
fn an_upload_that_has_stalled_gives_its_space_back_when_the_disk_is_full() {
    let (broker, mut client) = start();
    upload(&mut client, &body(3 << 20));
    broker.sync();
    assert_eq!(broker.disk.spool_files(), 1);

    broker.disk.set_room(-1);
    broker.tick();
    assert_nothing_left(&broker);

    broker.disk.set_room(1 << 30);
    broker.tick();
    let reply = client.call(send_upload(persistent("q", "")));
    assert!(matches!(&reply, Reply::Refused(error) if error.kind() == ErrorKind::DiskFull), "{reply:?}");
}

#[test]
fn an_upload_waits_out_a_short_lack_of_file_handles_and_is_refused_after_a_long_one() {
    for (ticks, is_taken) in [(5, true), (25, false)] {
        let ((broker, mut client), body) = (start(), body(2 << 20));
        broker.disk.set_lacks_handles(true);
        upload(&mut client, &body);
        (0..ticks).for_each(|_| broker.tick());
        broker.disk.set_lacks_handles(false);
        broker.tick();
        match client.call(send_upload(persistent("q", ""))) {
            Reply::Done if is_taken => {
                let delivery = client.fetch("q");
                assert!(read(&mut client, &delivery) == body);
            }
            Reply::Refused(error) if !is_taken => {
                assert!(error.cause().contains("cannot write large bodies"), "{error}");
                assert_nothing_left(&broker);
            }
            other => panic!("{other:?} after {ticks} ticks"),
        }
    }
}
