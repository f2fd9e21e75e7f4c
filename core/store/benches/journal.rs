//! Measures the journal on the disk that holds the temporary folder: `cargo bench -p crossdock-store`.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Instant;

use crossdock_engine::store::{Definition, MessageId, ObjectId, Record, Store, StoreError};
use crossdock_message::{Annotations, Format, FormatTag, Message, Properties};
use crossdock_session::QueueSpec;
use crossdock_store::{DiskSettings, Journal};

const QUEUE: ObjectId = ObjectId(1);

#[derive(Debug)]
struct Opaque;

impl Format for Opaque {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

fn main() -> Result<(), StoreError> {
    for (writer, io_uring) in [("portable", false), ("io_uring", true)] {
        let settings = DiskSettings { io_uring, ..DiskSettings::default() };
        measure(&format!("{writer}, one message a commit"), settings, 1, 5_000, true)?;
        measure(&format!("{writer}, 500 a commit, flowing"), settings, 500, 1_000, true)?;
        measure(&format!("{writer}, 500 a commit, piling up"), settings, 500, 1_000, false)?;
    }
    Ok(())
}

/// With `flowing`, each commit also settles the messages of the one before.
fn measure(name: &str, settings: DiskSettings, per_commit: u64, commits: u64, flowing: bool) -> Result<(), StoreError> {
    let folder = tempfile::tempdir()?;
    let opening = Instant::now();
    let mut journal = Journal::open(folder.path(), &[&Opaque], settings)?;
    journal.recover()?;
    let opening = opening.elapsed();
    let definition = Arc::new(Definition::Queue { host: "/".into(), spec: QueueSpec::default() });
    journal.commit(&[Record::Define { id: QUEUE, definition }])?;

    let message = Message::new(Annotations::new("", "orders"), &Opaque, &[0; 3], &[7; 1024]);
    let queues: Arc<[ObjectId]> = Arc::new([QUEUE]);
    let ids = |commit: u64| (1..=per_commit).filter_map(move |n| NonZeroU64::new(commit * per_commit + n));
    let mut times = Vec::new();
    let writing = Instant::now();
    for commit in 0..commits {
        let enqueue = |id| Record::Enqueue { id: MessageId(id), message: message.clone(), queues: queues.clone() };
        let mut records: Vec<_> = ids(commit).map(enqueue).collect();
        if flowing && commit > 0 {
            records.extend(ids(commit - 1).map(|id| Record::Settle { queue: QUEUE, id: MessageId(id) }));
        }
        let start = Instant::now();
        journal.commit(&records)?;
        times.push(start.elapsed());
    }
    let rate = (commits * per_commit) as f64 / writing.elapsed().as_secs_f64();
    drop(journal);

    let restarting = Instant::now();
    Journal::open(folder.path(), &[&Opaque], settings)?.recover()?;
    let restarting = restarting.elapsed();
    times.sort();
    let (median, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!(
        "{name}: {rate:.0} messages/s, commit median {median:.0?} p99 {p99:.0?}, first start {opening:.0?}, restart \
         {restarting:.0?}"
    );
    Ok(())
}
