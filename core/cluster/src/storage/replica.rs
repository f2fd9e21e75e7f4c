//! Raft's state machine: hands committed entries to the filer's thread, and snapshots to and from its journal.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use crossdock_engine::store::StoreError;
use crossdock_store::Journal;
use futures_util::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotOf;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::filer::Filer;
use super::{Failure, Home, Image, closed};
use crate::types::{Entry, LogId, SnapshotMeta, StoredMembership, Types, weight};

/// The weight of the entries that may wait for the filer.
const WAITING_BYTES: usize = 16 << 20;
const REST_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Replica {
    home: Arc<Home>,
    jobs: Sender<Job>,
    room: Arc<Semaphore>,
    has_ended: CancellationToken,
}

type Errand = Box<dyn FnOnce(&mut Filer) -> Result<(), StoreError> + Send>;

enum Job {
    Apply(Entry, OwnedSemaphorePermit),
    Ask(Errand),
    Close,
}

impl Replica {
    pub(super) fn start(home: Arc<Home>, journal: Journal, failure: Failure) -> Result<Self, StoreError> {
        let filer = Filer::new(journal, home.formats, failure.clone())?;
        let ((jobs, waiting), has_ended) = (mpsc::channel(), CancellationToken::new());
        let ending = has_ended.clone().drop_guard();
        thread::Builder::new().name("crossdock-file".into()).spawn(move || {
            let _ending = ending;
            if let Err(error) = run(filer, &waiting) {
                failure.report(error);
            }
        })?;
        Ok(Self { home, jobs, room: Arc::new(Semaphore::new(WAITING_BYTES)), has_ended })
    }

    pub(super) async fn close(&self) {
        let _ = self.jobs.send(Job::Close);
        self.has_ended.cancelled().await;
    }

    /// Runs `errand` once the journal has all that has been applied. Its error ends the node.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        errand: impl FnOnce(&mut Filer) -> Result<T, StoreError> + Send + 'static,
    ) -> io::Result<T> {
        let (answer, answered) = oneshot::channel();
        let errand = Box::new(move |filer: &mut Filer| errand(filer).map(|outcome| _ = answer.send(outcome)));
        self.jobs.send(Job::Ask(errand)).map_err(|_| closed())?;
        answered.await.map_err(|_| closed())
    }
}

fn run(mut filer: Filer, jobs: &Receiver<Job>) -> Result<(), StoreError> {
    loop {
        let patience = filer.patience();
        match jobs.recv_timeout(patience.unwrap_or(REST_AFTER)) {
            Ok(Job::Apply(entry, _room)) => filer.apply(entry)?,
            Ok(Job::Ask(errand)) => filer.file().and_then(|()| errand(&mut filer))?,
            Err(RecvTimeoutError::Timeout) if patience.is_some() => filer.file()?,
            Err(RecvTimeoutError::Timeout) => filer.rest()?,
            Ok(Job::Close) | Err(RecvTimeoutError::Disconnected) => return filer.close(),
        }
    }
}

impl RaftSnapshotBuilder<Types> for Replica {
    type SnapshotData = Image;

    /// The journal is the snapshot, so this only brings it up to date.
    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        self.ask(|filer| Ok(openraft::Snapshot { meta: filer.meta(), snapshot: Image::Own(filer.image()?) })).await
    }
}

impl RaftStateMachine<Types> for Replica {
    type SnapshotData = Image;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        self.ask(|filer| Ok(filer.meta())).await.map(|meta| (meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let room = Arc::clone(&self.room).acquire_many_owned(weight(&entry).min(WAITING_BYTES) as u32);
            self.jobs.send(Job::Apply(entry, room.await.map_err(|_| closed())?)).map_err(|_| closed())?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, image: Image) -> io::Result<()> {
        let home = Arc::clone(&self.home);
        self.ask(move |filer| {
            let (journal, folder) = image.into_staged(&home)?.into_parts();
            let replacement = Filer::new(journal, home.formats, filer.failure.clone())?;
            home.adopt(folder, || *filer = replacement)
        })
        .await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        Ok(Some(self.build_snapshot().await?).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}
