//! A node's data folder. The file `node` says who the node is and which journal counts; whatever that does not name
//! is a leftover. Each further engine has such a folder of its own, within the first's.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use crossdock_engine::store::{Store, StoreError};
use crossdock_store::{DiskSettings, EntryLog, Formats, Journal, JournalError, Notes, tools};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::encoding::{from_cbor, to_cbor};
use super::wait_out_briefly;
use crate::EngineSet;
use crate::census::MAX_ENGINES;
use crate::types::{ClusterId, NodeId};

const FILE: &str = "node";
const VERSION: u32 = 1;
const LOG: &str = "log";
const LOG_HEAD: &str = "head";
const JOURNAL_PREFIX: &str = "journal-";
/// Every journal has this file.
pub(super) const JOURNAL_FORMAT: &str = "format";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// None until the node knows whether it founds the cluster or joins it.
    pub(crate) id: Option<NodeId>,
    pub(crate) cluster: ClusterId,
    /// While it founds the cluster: how many nodes that is to start with.
    pub(crate) founders: Option<usize>,
    /// It has been a voter, so a cluster that does not know it has removed it.
    pub(crate) was_admitted: bool,
    /// Why its data cannot be trusted.
    pub(crate) damage: Option<String>,
    /// In the first engine's folder: the further engines that it has been told are established.
    pub(crate) established: EngineSet,
    /// A lone broker's journal is on its way to becoming this node's.
    pub(super) is_seeding: bool,
    journal: u64,
}

impl Identity {
    pub(crate) fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Serialize, Deserialize)]
struct Card {
    version: u32,
    name: String,
    identity: Identity,
}

/// Every method blocks.
pub(crate) struct Home {
    pub(super) notes: Notes,
    pub(super) formats: Formats,
    pub(super) disk: DiskSettings,
    name: String,
    identity: Mutex<Identity>,
    last_journal: AtomicU64,
}

/// Deleted when dropped, unless it has been adopted.
pub(super) struct JournalFolder {
    number: u64,
    path: Option<PathBuf>,
}

/// The folder of the journal in a data folder: that itself, unless it is a node's. A node must not be running on it.
pub fn journal_in(folder: &Path) -> Result<PathBuf, StoreError> {
    if !folder.join(FILE).is_file() {
        return Ok(folder.into());
    }
    Ok(journal_path(folder, read_card(&Notes::claim(folder)?)?.identity.journal))
}

/// The numbers and the data folders of the further engines that have data in a node's folder.
pub fn further_engines_in(folder: &Path) -> Vec<(usize, PathBuf)> {
    let folders = (1..MAX_ENGINES).map(|engine| (engine, engine_folder(folder, engine)));
    folders.filter(|(_, folder)| folder.join(LOG).is_dir()).collect()
}

/// That of a further engine.
pub(crate) fn engine_folder(folder: &Path, engine: usize) -> PathBuf {
    folder.join(format!("engine-{engine}"))
}

/// How many engines the node has had. It blocks.
pub(crate) fn engines_in(folder: &Path) -> usize {
    1 + (1..MAX_ENGINES).rfind(|engine| engine_folder(folder, *engine).is_dir()).unwrap_or(0)
}

fn journal_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{JOURNAL_PREFIX}{number}"))
}

fn read_card(notes: &Notes) -> Result<Card, StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let bytes = notes.read(FILE)?;
    match from_cbor::<Versioned>(&bytes)?.version {
        VERSION => Ok(from_cbor(&bytes)?),
        found => Err(JournalError::NewerFormat { folder: notes.path().into(), found, supported: VERSION }.into()),
    }
}

pub(crate) fn is_corruption(error: &StoreError) -> bool {
    matches!(error.downcast_ref(), Some(JournalError::Corrupt { .. }))
}

impl Home {
    /// Locks the folder. A lone broker's journal is taken only by a node that `is_alone` in its settings.
    pub(crate) fn claim(
        folder: &Path,
        name: &str,
        is_alone: bool,
        formats: Formats,
        disk: DiskSettings,
    ) -> Result<Self, StoreError> {
        let (notes, shown) = (Notes::claim(folder)?, folder.display());
        let names = notes.names()?;
        let is_lone = names.iter().any(|name| name == JOURNAL_FORMAT);
        let identity = match read_card(&notes) {
            Ok(card) if card.name == name => card.identity,
            Ok(card) => {
                return Err(format!("the data folder {shown} is that of node {:?}, not {name:?}", card.name).into());
            }
            Err(error) if !is_corruption(&error) => return Err(error),
            Err(error) if folder.join(FILE).is_file() || folder.join(LOG).join(LOG_HEAD).is_file() => {
                Identity { damage: Some(error.to_string()), ..Identity::default() }
            }
            Err(_) if is_lone && is_alone => Identity { is_seeding: true, ..Identity::default() },
            Err(_) if is_lone => {
                let advice = "start it with only itself in `cluster.members`, and only then start the others, with empty data folders";
                return Err(
                    format!("the data folder {shown} is a lone broker's; to grow a cluster from it, {advice}").into()
                );
            }
            Err(_) => match names.into_iter().min() {
                Some(entry) => return Err(JournalError::Foreign { folder: folder.into(), entry }.into()),
                None => Identity::default(),
            },
        };
        let last_journal = identity.journal.into();
        let home = Self { notes, formats, disk, name: name.into(), identity: Mutex::new(identity), last_journal };
        if !folder.join(FILE).exists() {
            home.update(|_| {})?;
        }
        Ok(home)
    }

    /// An engine that has stopped may go on holding this for a moment, but must not keep the folder locked.
    pub(crate) fn release(&self) {
        self.notes.release();
    }

    pub(crate) fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    pub(crate) fn update(&self, change: impl Fn(&mut Identity)) -> Result<(), StoreError> {
        wait_out_briefly(|| {
            let mut identity = self.identity.lock();
            let mut card = Card { version: VERSION, name: self.name.clone(), identity: identity.clone() };
            change(&mut card.identity);
            self.notes.write(FILE, to_cbor(&card)).map_err(JournalError::for_engine)?;
            *identity = card.identity;
            Ok(())
        })
    }

    /// Makes the node a new one, with no data.
    pub(crate) fn begin(&self, cluster: ClusterId, id: NodeId, founders: Option<usize>) -> Result<(), StoreError> {
        self.data_folders()?.iter().try_for_each(|name| remove(&self.notes.path().join(name)))?;
        EntryLog::create(&self.log_path())?;
        drop(Journal::open(&journal_path(self.notes.path(), 0), self.formats, self.disk)?);
        self.update(|it| {
            *it = Identity { id: Some(id), cluster, founders, was_admitted: founders.is_some(), ..Identity::default() }
        })
    }

    /// Reads all of data that has been found damaged, since an operator may have mended it.
    pub(crate) fn review_damage(&self) -> Result<(), StoreError> {
        let Identity { id: Some(_), damage: Some(_), .. } = self.identity() else { return Ok(()) };
        let check = || {
            self.open_log()?;
            let mut journal = Journal::open_existing(&self.journal_path(), self.formats)?;
            tools::check(&journal.snapshot()?)
        };
        if check().is_ok() { self.update(|identity| identity.damage = None) } else { Ok(()) }
    }

    /// Moves the data out of the way, and says where to. It may be the last copy of something, so it is not deleted.
    pub(crate) fn set_aside(&self, cause: &str) -> Result<PathBuf, StoreError> {
        self.update(|identity| identity.damage = Some(cause.into()))?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let aside = Notes::claim(&self.notes.path().join(format!("set-aside-{}", now.as_millis())))?;
        for name in self.data_folders()? {
            fs::rename(self.notes.path().join(&name), aside.path().join(name))?;
        }
        Ok(aside.path().into())
    }

    /// Whether sends will soon be refused.
    pub(crate) fn is_short_of_disk(&self) -> bool {
        self.disk.is_nearly_spent_at(self.notes.path())
    }

    fn data_folders(&self) -> Result<Vec<String>, JournalError> {
        let is_journal =
            |name: &str| name.strip_prefix(JOURNAL_PREFIX).is_some_and(|number| number.parse::<u64>().is_ok());
        Ok(self.notes.names()?.into_iter().filter(|name| name == LOG || is_journal(name)).collect())
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.notes.path().join(LOG)
    }

    pub(super) fn journal_path(&self) -> PathBuf {
        journal_path(self.notes.path(), self.identity.lock().journal)
    }

    pub(super) fn open_log(&self) -> Result<EntryLog, StoreError> {
        Ok(EntryLog::open(&self.log_path(), self.disk)?)
    }

    /// Recovers it too, and deletes any other.
    pub(super) fn open_journal(&self) -> Result<Journal, StoreError> {
        let path = self.journal_path();
        if !path.join(JOURNAL_FORMAT).exists() {
            let cause = "the file is missing".into();
            return Err(JournalError::Corrupt { path: path.join(JOURNAL_FORMAT), offset: 0, cause }.into());
        }
        let mut journal = Journal::open(&path, self.formats, self.disk)?;
        journal.recover()?;
        let others = self.data_folders()?.into_iter().map(|name| self.notes.path().join(name));
        others.filter(|other| *other != path && *other != self.log_path()).try_for_each(|other| remove(&other))?;
        Ok(journal)
    }

    /// An empty one, which has not been recovered.
    pub(super) fn new_journal(&self) -> Result<(JournalFolder, Journal), StoreError> {
        let number = self.last_journal.fetch_add(1, Ordering::Relaxed) + 1;
        let path = journal_path(self.notes.path(), number);
        let folder = JournalFolder { number, path: Some(path.clone()) };
        Ok((folder, Journal::open(&path, self.formats, self.disk)?))
    }

    /// Makes it the journal that counts, and deletes the old one once `switch` has let go of that.
    pub(super) fn adopt(&self, mut folder: JournalFolder, switch: impl FnOnce()) -> Result<(), StoreError> {
        // A write that fails may still have taken effect.
        let (old, _) = (self.journal_path(), folder.path.take());
        self.update(|identity| identity.journal = folder.number)?;
        switch();
        remove(&old)
    }
}

impl Drop for JournalFolder {
    fn drop(&mut self) {
        // The next start deletes whatever is left.
        let _ = self.path.as_deref().map(remove);
    }
}

pub(super) fn remove(folder: &Path) -> Result<(), StoreError> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(format!("cannot delete {}: {error}", folder.display()).into())
        }
        _ => Ok(()),
    }
}
