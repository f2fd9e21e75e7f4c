//! A snapshot for a node that the log cannot bring up to date. It travels as an export, in bounded memory.

use std::io::{self, Read};
use std::thread;

use crossdock_engine::store::{NoRoom, Snapshot, StoreError, Unavailable};
use crossdock_store::{Journal, tools};

use super::home::{Home, JournalFolder};

pub(crate) enum Image {
    /// A view of this node's journal.
    Own(Snapshot),
    Staged(Box<Staged>),
}

/// A whole journal beside the one in use. It is deleted unless it takes that one's place.
pub(crate) struct Staged {
    journal: Journal,
    folder: JournalFolder,
}

impl Staged {
    /// Blocks.
    pub(crate) fn import(home: &Home, export: &mut dyn Read) -> Result<Self, StoreError> {
        let (folder, mut journal) = home.new_journal()?;
        let imported = tools::import(export, &mut journal, home.formats);
        let staged = Self { journal, folder };
        match imported {
            Err(error) if error.is::<Unavailable>() && home.is_short_of_disk() => Err(NoRoom.into()),
            imported => imported.map(|_| staged),
        }
    }

    pub(super) fn into_parts(self) -> (Journal, JournalFolder) {
        (self.journal, self.folder)
    }
}

impl Image {
    /// Blocks.
    pub(crate) fn export(&self, out: &mut dyn io::Write) -> Result<(), StoreError> {
        match self {
            Self::Own(snapshot) => tools::export(snapshot, out).map(drop),
            Self::Staged(_) => Err("a snapshot is passed on only once it has been installed".into()),
        }
    }

    /// Blocks.
    pub(super) fn into_staged(self, home: &Home) -> Result<Staged, StoreError> {
        let snapshot = match self {
            Self::Staged(staged) => return Ok(*staged),
            Self::Own(snapshot) => snapshot,
        };
        let (reader, mut writer) = io::pipe()?;
        thread::scope(|scope| {
            // If it fails, the import is cut short.
            scope.spawn(move || tools::export(&snapshot, &mut writer));
            Staged::import(home, &mut { reader })
        })
    }
}
