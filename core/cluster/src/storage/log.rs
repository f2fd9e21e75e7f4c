//! The Raft log: one thread that writes and syncs whatever is waiting, and the newest entries in memory.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use crossdock_engine::store::StoreError;
use crossdock_store::{EntryLog, EntryReader, JournalError};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::encoding::{LogNote, decode_entry, encode_entry};
use super::{Failure, closed};
use crate::types::{Entry, LogId, Types, Vote, weight};

/// Entries that are on the disk stay in memory up to this weight.
const CACHE_BYTES: usize = 16 << 20;
/// How much is read at a time, to send or to apply.
const READ_BYTES: usize = 2 << 20;
const REST_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct LogStore {
    recent: Arc<Mutex<Recent>>,
    reader: EntryReader,
    jobs: Sender<Job>,
    failure: Failure,
    has_ended: CancellationToken,
}

/// A log that has been read, and has no thread yet.
pub(super) struct Unstarted(LogStore, EntryLog, Receiver<Job>);

#[derive(Default)]
struct Recent {
    /// The end of the log, with all that is not yet written.
    entries: BTreeMap<u64, Entry>,
    weight: usize,
    note: LogNote,
}

type Change = Box<dyn Fn(&mut EntryLog) -> Result<(), JournalError> + Send>;

enum Job {
    Append(Vec<Entry>, IOFlushed<Types>),
    Change(Change, oneshot::Sender<()>),
    Close,
}

impl Unstarted {
    pub(super) fn start(self) -> io::Result<LogStore> {
        let Self(store, log, jobs) = self;
        let (recent, failure, ending) = (Arc::clone(&store.recent), store.failure.clone(), store.has_ended.clone());
        thread::Builder::new().name("crossdock-log".into()).spawn(move || {
            let _ending = ending.drop_guard();
            if let Err(error) = write(log, &jobs, &recent, &failure) {
                failure.report(error);
            }
        })?;
        Ok(store)
    }
}

impl LogStore {
    pub(super) fn read(log: EntryLog, failure: Failure) -> Result<Unstarted, StoreError> {
        let recent = Arc::new(Mutex::new(Recent { note: LogNote::decode(log.note())?, ..Recent::default() }));
        let (jobs, waiting) = mpsc::channel();
        let store = Self { recent, reader: log.reader(), jobs, failure, has_ended: CancellationToken::new() };
        Ok(Unstarted(store, log, waiting))
    }

    pub(super) async fn close(&self) {
        let _ = self.jobs.send(Job::Close);
        self.has_ended.cancelled().await;
    }

    /// For each segment that is full, oldest first: the index after its last entry, and its size.
    pub(crate) fn sealed_segments(&self) -> Vec<(u64, u64)> {
        self.reader.sealed_segments()
    }

    /// Returns once it is durable, and all that was appended before.
    async fn change(
        &self,
        change: impl Fn(&mut EntryLog) -> Result<(), JournalError> + Send + 'static,
    ) -> io::Result<()> {
        let (done, is_done) = oneshot::channel();
        self.jobs.send(Job::Change(Box::new(change), done)).map_err(|_| closed())?;
        is_done.await.map_err(|_| closed())
    }

    /// The first of the entries, up to about `enough` bytes.
    async fn entries(&self, indexes: Range<u64>, enough: usize) -> io::Result<Vec<Entry>> {
        if indexes.is_empty() {
            return Ok(Vec::new());
        }
        let (older, newer) = self.recent.lock().divide(indexes, enough);
        if older.is_empty() {
            return Ok(newer);
        }
        let (reader, failure, end) = (self.reader.clone(), self.failure.clone(), older.end);
        let read = spawn_blocking(move || {
            failure.wait_out(|| reader.read(older.clone(), enough as u64).map_err(JournalError::for_engine))
        })
        .await?;
        let mut entries: Vec<_> = read
            .map_err(|error| self.failure.report(error))?
            .into_iter()
            .map(decode_entry)
            .collect::<Result<_, _>>()?;
        if entries.last().is_none_or(|last| last.log_id.index + 1 == end) {
            entries.extend(newer);
        }
        Ok(entries)
    }
}

impl Recent {
    /// Gives the indexes that only the disk has, and the entries that follow them.
    fn divide(&self, indexes: Range<u64>, enough: usize) -> (Range<u64>, Vec<Entry>) {
        let mut total = 0;
        let is_wanted = |entry: &&Entry| {
            total += weight(entry);
            total - weight(entry) < enough
        };
        let first_cached = self.entries.keys().next().map_or(indexes.end, |first| indexes.end.min(*first));
        let newer = self.entries.range(indexes.clone()).map(|(_, entry)| entry).take_while(is_wanted);
        (indexes.start..first_cached, newer.cloned().collect())
    }

    fn retain(&mut self, is_kept: impl Fn(u64) -> bool) {
        self.entries.retain(|index, _| is_kept(*index));
        self.weight = self.entries.values().map(weight).sum();
    }

    fn evict_up_to(&mut self, written: u64) {
        while self.weight > CACHE_BYTES
            && let Some(oldest) = self.entries.first_entry().filter(|oldest| *oldest.key() <= written)
        {
            self.weight -= weight(&oldest.remove());
        }
    }
}

fn write(mut log: EntryLog, jobs: &Receiver<Job>, recent: &Mutex<Recent>, failure: &Failure) -> Result<(), StoreError> {
    loop {
        let mut next = match jobs.recv_timeout(REST_AFTER) {
            Err(RecvTimeoutError::Timeout) => log.rest().map(|()| jobs.recv().ok())?,
            next => next.ok(),
        }
        .or(Some(Job::Close));
        let (mut entries, mut callbacks) = (Vec::new(), Vec::new());
        while let Some(Job::Append(more, callback)) = next.take_if(|job| matches!(job, Job::Append(..))) {
            entries.extend(more.iter().map(|entry| (entry.log_id.index, encode_entry(entry))));
            callbacks.push(callback);
            next = jobs.try_recv().ok();
        }
        if let Some((last, _)) = entries.last() {
            failure.wait_out(|| log.append(&entries).map_err(JournalError::for_engine))?;
            recent.lock().evict_up_to(*last);
        }
        callbacks.into_iter().for_each(|callback| callback.io_completed(Ok(())));
        match next {
            Some(Job::Change(change, done)) => {
                failure.wait_out(|| change(&mut log).map_err(JournalError::for_engine))?;
                let _ = done.send(());
            }
            Some(Job::Close) => return Ok(log.rest()?),
            Some(Job::Append(..)) | None => {}
        }
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.entries(half_open(&range), usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.entries(start..end, READ_BYTES).await
    }

    /// A little at a time, since a node that restarts or catches up may have much to apply.
    async fn entries_stream<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> impl futures_util::Stream<Item = io::Result<Entry>> + Send {
        use futures_util::{TryStreamExt, stream};
        let parts = stream::try_unfold((self.clone(), half_open(&range)), |(log, rest)| async move {
            let entries = log.entries(rest.clone(), READ_BYTES).await?;
            let next = entries.last().map(|last| last.log_id.index + 1);
            io::Result::Ok(next.map(|next| (stream::iter(entries.into_iter().map(Ok)), (log, next..rest.end))))
        });
        parts.try_flatten()
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.recent.lock().note.vote)
    }
}

fn half_open(range: &impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(start) => *start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(end) => *end,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let cached = self.recent.lock().entries.keys().next_back().copied();
        let last = match cached.or_else(|| self.reader.last_index()) {
            Some(index) => self.entries(index..index + 1, usize::MAX).await?.pop(),
            None => None,
        };
        let purged = self.recent.lock().note.purged;
        Ok(LogState { last_purged_log_id: purged, last_log_id: last.map(|entry| entry.log_id).or(purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let note = LogNote { vote: Some(*vote), ..self.recent.lock().note.clone() }.encode();
        self.change(move |log| log.set_note(note.clone())).await?;
        self.recent.lock().note.vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        let is_behind = {
            let mut recent = self.recent.lock();
            for entry in &entries {
                recent.weight += weight(entry);
                recent.weight -= recent.entries.insert(entry.log_id.index, entry.clone()).as_ref().map_or(0, weight);
            }
            recent.weight > 2 * CACHE_BYTES
        };
        self.jobs.send(Job::Append(entries, callback)).map_err(|_| closed())?;
        // The others can commit without this disk, so nothing else holds a leader back.
        if is_behind { self.change(|_| Ok(())).await } else { Ok(()) }
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let first_cut = last.map_or(0, |last| last.index + 1);
        self.change(move |log| log.cut_from(first_cut)).await?;
        self.recent.lock().retain(|index| index < first_cut);
        Ok(())
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let note = {
            let mut recent = self.recent.lock();
            recent.note.purged = recent.note.purged.max(Some(last));
            recent.note.encode()
        };
        self.change(move |log| log.drop_before(last.index + 1, note.clone())).await?;
        self.recent.lock().retain(|index| index > last.index);
        Ok(())
    }
}
