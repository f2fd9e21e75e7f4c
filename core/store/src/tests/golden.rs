//! Pins the stored formats to the `.hex` files: dumps of small data folders and of an export, without rows of zeros.
//!
//! Every later release must read those dumps. A change to what is written needs a new dump beside it, and a new format
//! version unless older releases can read it too.

use std::fmt::Write;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::access::{self, Account, PasswordHash, Permission};
use crossdock_engine::admin::{self, HostSpec, Policy};
use crossdock_engine::store::{Definition, Mark, ObjectId, PageSummary, PageTally, Record, Settlement, Store};
use crossdock_message::{
    Annotations, BodyKind, Death, DeathReason, Identity, MAX_UNSPOOLED_BYTES, Message, Name, Parcel, Table, Timestamp,
    Value,
};
use crossdock_session::{Binding, Bound, ExchangeSpec, Outcome, QueueSpec, Retry, Xid};

use super::fixtures::*;
use super::simulated::{Files, SimulatedDisk};
use crate::journal::Tuning;
use crate::record::with_checksum;
use crate::{DiskSettings, Journal, MemoryStore, tools};

const FORMAT_1: &str = include_str!("format-1.hex");
/// Has every other kind of definition.
const FORMAT_1_DEFINITIONS: &str = include_str!("format-1-definitions.hex");
/// Has what paging adds: its records and definitions, a body kept apart, an index, and the checkpoint's last part.
const FORMAT_1_PAGING: &str = include_str!("format-1-paging.hex");
/// As a crash has left it: the newest segment is in a reused file, with a stale batch, and there is a spare.
const FORMAT_1_REUSED: &str = include_str!("format-1-reused.hex");
/// Has what clustered queues add: a receipt, and a parcel.
const EXPORT_1_PARTS: &str = include_str!("export-1-parts.hex");
const EXPORT_1: &str = include_str!("export-1.hex");
const ROW: usize = 48;

#[test]
fn format_1_is_read() {
    let [queue, exchange, binding] = definitions();
    let expected = [queue, exchange, binding, progress(1, 1, 2, 5000), progress(1, 3, 1, 0), ornate(), last()];
    let (records, recovery) = replay(&mut open(&SimulatedDisk::with_files(parse(FORMAT_1))).unwrap()).unwrap();
    assert_eq!(records, described(&expected));
    assert_eq!((recovery.closed_cleanly, recovery.next_object.0, recovery.next_message.0.get()), (true, 5, 4));
}

#[test]
fn format_1_is_written() {
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    let [queue, exchange, binding] = definitions();
    journal.commit(&[queue, define(4), ornate(), progress(1, 1, 2, 5000)]).unwrap();
    journal.commit(&[enqueue_sized(2, &[], 20_000)]).unwrap();
    idle(&mut journal);
    journal.commit(&[exchange, binding, last(), progress(1, 3, 1, 0), settle(4, 3), remove(4)]).unwrap();
    journal.close().unwrap();
    assert_only_adds_to(FORMAT_1, disk.files());
}

#[test]
fn format_1_has_every_kind_of_definition() {
    let disk = SimulatedDisk::default();
    let mut journal = open(&disk).unwrap();
    replay(&mut journal).unwrap();
    journal.commit(&other_definitions()).unwrap();
    journal.close().unwrap();
    assert_only_adds_to(FORMAT_1_DEFINITIONS, disk.files());

    let (records, _) = replay(&mut open(&SimulatedDisk::with_files(parse(FORMAT_1_DEFINITIONS))).unwrap()).unwrap();
    assert_eq!(records, described(&other_definitions()));
}

#[test]
fn format_1_with_paging_is_written() {
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    let archive = journal.archive();
    journal.commit(&[define(1), enqueue_kept(&*archive, 1, &[1], 30), enqueue(2, &[1]), enqueue(3, &[1])]).unwrap();
    journal.commit(&[enqueue_sized(4, &[], 20_000)]).unwrap();
    idle(&mut journal);
    journal.commit(&paging_definitions()).unwrap();
    journal.commit(&[enqueue_kept(&*archive, 5, &[1], 20), purge(1, [3, 4]), reserve(20, 30)]).unwrap();
    journal.close().unwrap();
    let written = dump(&disk.files());
    assert!(written == FORMAT_1_PAGING, "the journal now writes:\n{written}");
}

#[test]
fn format_1_with_paging_is_read_with_and_without_a_check_of_old_segments() {
    let messages = [enqueue_sized(1, &[1], 30), enqueue(2, &[1]), enqueue_sized(5, &[1], 20)];
    let expected = described(&[&[define(1)][..], &paging_definitions(), &messages].concat());
    for checked_at_start in [0, u64::MAX] {
        let (disk, tuning) =
            (SimulatedDisk::with_files(parse(FORMAT_1_PAGING)), Tuning { checked_at_start, ..SMALL_SEGMENTS });
        let mut journal = Journal::open_on(Arc::new(disk), FORMATS, DiskSettings::default(), Some(tuning)).unwrap();
        let (records, holdings) = replay(&mut journal).unwrap();
        assert_eq!(records, expected);
        assert_eq!((holdings.closed_cleanly, holdings.next_object.0, holdings.next_message.get()), (true, 20, 30));
    }
}

#[test]
fn format_1_with_a_reused_file_is_written_and_read() {
    let (disk, tuning) = (SimulatedDisk::default(), Tuning { segment_bytes: 16 << 10, ..SMALL_SEGMENTS });
    let mut journal = Journal::open_on(Arc::new(disk.clone()), FORMATS, DiskSettings::default(), Some(tuning)).unwrap();
    replay(&mut journal).unwrap();
    journal.commit(&[define(1)]).unwrap();
    (2..=10).for_each(|id| journal.commit(&[enqueue_sized(id, &[1], 12), settle(1, id - 1)]).unwrap());
    let written = dump(&disk.files());
    assert!(written == FORMAT_1_REUSED, "the journal now writes:\n{written}");

    let found = restart(&SimulatedDisk::with_files(parse(FORMAT_1_REUSED)));
    assert_eq!(found, described(&[define(1), enqueue_sized(10, &[1], 12)]));
}

#[test]
fn export_1_is_written() {
    let (mut store, mut file) = (MemoryStore::default(), Vec::new());
    store.commit(&[&exported()[..], &[progress(1, 1, 2, 5000), reserve(20, 30)]].concat()).unwrap();
    store.close().unwrap();
    tools::export_as(&store.snapshot().unwrap(), 7, &mut file).unwrap();
    let written = dump(&Files::from([("export".into(), file)]));
    assert!(written == EXPORT_1, "an export is now:\n{written}");
}

#[test]
fn export_1_is_read() {
    let mut store = MemoryStore::default();
    tools::import(&mut &parse(EXPORT_1)["export"][..], &mut store, FORMATS).unwrap();
    let (records, holdings) = replay(&mut store).unwrap();
    assert_eq!(records, described(&exported()));
    assert!(holdings.closed_cleanly && holdings.next_object.0 >= 20 && holdings.next_message.get() == 30);
}

#[test]
fn what_clustered_queues_store_is_written_and_read() {
    let Record::Enqueue { id, mut message, queues } = enqueue(1, &[1]) else { unreachable!() };
    message.annotations_mut().extras_mut().parcel = Some(Box::new(Parcel {
        id: u64::MAX,
        host: "/".into(),
        queue: "work".into(),
        queue_id: 1,
        death: Some(DeathReason::Rejected),
        attempts: Some(2),
        time_to_live: Some(Duration::from_secs(3)),
        expires_at: Some(Timestamp::from_secs(4)),
    }));
    let receipt = numbered_from(2, [Definition::Receipt { engine: 1, parcels: vec![5, 6] }]);
    let records = [&[define(1)][..], &receipt, &[Record::Enqueue { id, message, queues }]].concat();
    let (mut store, mut file, mut imported) = (MemoryStore::default(), Vec::new(), MemoryStore::default());
    store.commit(&records).unwrap();
    tools::export_as(&store.snapshot().unwrap(), 7, &mut file).unwrap();
    let written = dump(&Files::from([("export".into(), file)]));
    assert!(written == EXPORT_1_PARTS, "an export is now:\n{written}");

    tools::import(&mut &parse(EXPORT_1_PARTS)["export"][..], &mut imported, FORMATS).unwrap();
    assert_eq!(replay(&mut imported).unwrap().0, described(&records));
}

/// The dump lacks the indexes and the checkpoint's last part, which are optional. All else must be the same.
#[track_caller]
fn assert_only_adds_to(golden: &str, mut files: Files) {
    files.retain(|name, _| !name.ends_with(".index"));
    let checkpoint = files.get_mut("checkpoint").unwrap();
    checkpoint.truncate(parse(golden)["checkpoint"].len() - size_of::<u32>());
    *checkpoint = with_checksum(std::mem::take(checkpoint));
    let written = dump(&files);
    assert!(written == golden, "the journal now writes:\n{written}");
}

/// The second message is just large enough to go in chunks.
fn exported() -> Vec<Record> {
    let large = [&b"first"[..], &vec![0; MAX_UNSPOOLED_BYTES], b"last"].concat();
    [&definitions()[..], &[progress(1, 1, 2, 5000), ornate(), enqueue_body(2, &[1], &large), last()]].concat()
}

fn paging_definitions() -> Vec<Record> {
    let (first_arrival, first_expiry) = (Timestamp::from_secs(1), Timestamp::from_secs(2));
    let tally = PageTally { bytes: 130, weight: 400, first_arrival, first_expiry };
    let page = PageSummary { queue: 1, lane: 2, priorities: [9, 4], messages: (1..=2).collect(), tally };
    let definitions =
        [Definition::Page(page), Definition::Crash { next_message: 3 }, Definition::Import { export: u128::MAX }];
    numbered_from(2, definitions)
}

fn numbered_from(first: u64, definitions: impl IntoIterator<Item = Definition>) -> Vec<Record> {
    (first..).zip(definitions).map(|(id, it)| Record::Define { id: ObjectId(id), definition: Arc::new(it) }).collect()
}

fn other_definitions() -> Vec<Record> {
    let (host, user, xid) = (Name::from("/"), Name::from("ana"), Xid { format: 1, global: vec![2], branch: vec![3] });
    let settled = vec![Settlement { queue: 1, message: NonZeroU64::MIN, outcome: Outcome::Retry(Retry::Failed) }];
    let password = Some(PasswordHash { algorithm: "argon2".into(), text: "hash".into() });
    let account = Account { name: user.clone(), password, roles: vec!["admin".into()], ..Account::default() };
    let policy = Policy {
        host: host.clone(),
        name: "cap".into(),
        pattern: "^a".into(),
        apply_to: "queues".into(),
        priority: -1,
        definition: Table::from_iter([("max-length", 9_i64)]),
    };
    let definitions = [
        Definition::Schedule { host: host.clone() },
        Definition::DuplicateId { queue: 1, digest: u128::MAX },
        Definition::Producer { host: host.clone(), id: u128::MAX, mark: Mark { last: 5, failed: [4].into() } },
        Definition::Branch { host: host.clone(), xid, user: user.clone(), sends: vec![vec![1]], settled },
        Definition::Access(access::Stored::Account(account)),
        Definition::Access(access::Stored::Permission(Permission::full(user, host.clone()))),
        Definition::Access(access::Stored::GuestRetired),
        Definition::Admin(admin::Stored::Host(HostSpec {
            name: host,
            description: "d".into(),
            tags: vec!["t".into()],
        })),
        Definition::Admin(admin::Stored::Policy(policy)),
        Definition::Admin(admin::Stored::Pause { queue: 1 }),
    ];
    numbered_from(1, definitions)
}

fn definitions() -> [Record; 3] {
    let integers = [Value::I8(-1), Value::U8(2), Value::I16(-3), Value::U16(4), Value::I32(-5), Value::U32(6)];
    let numbers =
        [Value::I64(-7), Value::U64(8), Value::F32(0.5), Value::F64(0.1), Value::Decimal { digits: 9, scale: 1 }];
    let texts = [Value::String("a".into()), Value::Untyped("b".into()), Value::Bytes(vec![0, 255])];
    let others =
        [Value::Null, Value::Bool(true), Value::Timestamp(Timestamp::from_secs(1)), Value::Table(Table::new())];
    let arguments = Table::from_iter([("all", Value::List([&integers[..], &numbers, &texts, &others].concat()))]);
    let queue = QueueSpec {
        topic: None,
        name: "work".into(),
        generated_name: true,
        durable: true,
        exclusive: true,
        auto_delete: true,
        jms_priorities: true,
        arguments,
    };
    let arguments = Table::from_iter([("x", true)]);
    let spec = ExchangeSpec {
        name: "orders".into(),
        kind: "topic".into(),
        durable: true,
        auto_delete: true,
        internal: true,
        arguments: arguments.clone(),
    };
    let binding =
        Binding { source: "orders".into(), destination: Bound::Queue("work".into()), key: "#".into(), arguments };
    let define = |id, definition| Record::Define { id: ObjectId(id), definition: Arc::new(definition) };
    [
        define_as(1, queue),
        define(2, Definition::Exchange { host: "/".into(), spec }),
        define(3, Definition::Binding { host: "/".into(), binding }),
    ]
}

fn ornate() -> Record {
    let mut annotations = Annotations::new("orders", "eu.new");
    annotations.persistent = true;
    annotations.priority = Some(3);
    annotations.identity = Identity { origin: 7, sequence: 8 };
    annotations.received_at = Timestamp::from_secs(1_700_000_000);
    let extras = annotations.extras_mut();
    extras.time_to_live = Some(Duration::from_millis(1500));
    extras.expires_at = Some(Timestamp::from_secs(1_800_000_000));
    extras.copy_keys.push("copy".into());
    extras.blind_copy_keys.push("audit".into());
    extras.history.get_or_insert_default().record(Death {
        queue: "intake".into(),
        reason: DeathReason::Expired,
        count: 1,
        time: Timestamp::from_secs(2),
        exchange: "orders".into(),
        routing_keys: vec!["eu.new".into()],
        time_to_live: Some(Duration::from_secs(3)),
    });
    enqueue_message(1, &[1], Message::new(annotations, &Opaque, b"properties", b"hello").with_body_kind(BodyKind::Text))
}

fn last() -> Record {
    enqueue_body(3, &[1], b"\x00\xff")
}

fn dump(files: &Files) -> String {
    let mut text = String::new();
    for (name, bytes) in files {
        writeln!(text, "{name} {}", bytes.len()).unwrap();
        for (row, bytes) in bytes.chunks(ROW).enumerate().filter(|(_, bytes)| bytes.iter().any(|byte| *byte != 0)) {
            let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            writeln!(text, "  {:04} {hex}", row * ROW).unwrap();
        }
    }
    text
}

fn parse(dump: &str) -> Files {
    let mut files: Vec<(String, Vec<u8>)> = Vec::new();
    for line in dump.lines() {
        let (first, second) = line.trim().split_once(' ').unwrap();
        if line.starts_with(' ') {
            let (_, bytes) = files.last_mut().unwrap();
            for (byte, at) in bytes[first.parse().unwrap()..].iter_mut().zip((0..second.len()).step_by(2)) {
                *byte = u8::from_str_radix(&second[at..at + 2], 16).unwrap();
            }
        } else {
            files.push((first.into(), vec![0; second.parse().unwrap()]));
        }
    }
    files.into_iter().collect()
}
