//! Makes a lone broker's journal the data of a cluster of one, which others can then join.
//!
//! Each step can be done again, so a crash halfway loses nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};

use crossdock_engine::store::{Definition, Store, StoreError};
use crossdock_store::{EntryLog, Journal};

use super::encoding::{LogNote, Position, log_id};
use super::filer::record_of;
use super::home::{Home, remove};
use crate::types::{ClusterId, Member, Membership, NodeId, SnapshotMeta, StoredMembership, Vote};

impl Home {
    /// Does nothing unless the folder was a lone broker's. It blocks.
    pub(crate) fn seed(&self, (cluster, id): (ClusterId, NodeId), own: Member) -> Result<(), StoreError> {
        if !self.identity().is_seeding {
            return Ok(());
        }
        let (root, path) = (self.notes.path(), self.journal_path());
        fs::create_dir_all(&path)?;
        for name in self.notes.names()?.into_iter().filter(|name| Journal::owns_file(name)) {
            fs::rename(root.join(&name), path.join(name))?;
        }
        [&*path, root].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())?;

        let mut journal = Journal::open(&path, self.formats, self.disk)?;
        let holdings = journal.recover()?;
        if holdings.objects.values().any(|object| matches!(*object.definition, Definition::Import { .. })) {
            return Err(
                format!("{} holds an import that was cut short; import into a new folder", path.display()).into()
            );
        }
        // As if a first leader had committed it all and trimmed the log, so that the others are sent a snapshot.
        let first = Some(log_id([1, id, 0]));
        let members = Membership::new(vec![BTreeSet::from([id])], BTreeMap::from([(id, own)]))?;
        let meta = SnapshotMeta { last_log_id: first, last_membership: StoredMembership::new(first, members) };
        journal.commit(&[record_of(&Position { meta, next_part: 0, is_open: !holdings.closed_cleanly })])?;

        remove(&self.log_path())?;
        EntryLog::create(&self.log_path())?;
        self.open_log()?.drop_before(1, LogNote { vote: Some(Vote::new_committed(1, id)), purged: first }.encode())?;
        self.update(|it| (it.cluster, it.id, it.was_admitted, it.is_seeding) = (cluster, Some(id), true, false))
    }
}
