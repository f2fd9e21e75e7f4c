//! A disk in memory that fails on demand, and that keeps only its promises when the power is cut.
//!
//! Each sector written since its file's last sync ends up old, new or garbled, and each change to the folder since its
//! last sync happens or does not, all independently.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::fixtures::Random;
use crate::journal::disk::{Access, BLOCK, Disk, DiskFile};

const SECTOR: usize = 512;

pub(super) type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Default)]
pub(super) struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    /// The step fails, and so does every later one.
    Crash,
    /// Only that step fails.
    Glitch,
}

#[derive(Default)]
struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_changes: Vec<NameChange>,
    /// What has been asked that changes the disk, such as `sync marker`.
    steps: Vec<String>,
    fault: Option<(usize, Fault)>,
    salts: u64,
    uses_threads: bool,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
}

#[derive(Clone)]
struct NameChange {
    unlink: Option<String>,
    link: Option<(String, usize)>,
}

struct SimulatedFile {
    disk: SimulatedDisk,
    name: String,
    inode: usize,
    access: Access,
}

impl SimulatedDisk {
    pub(super) fn with_files(files: Files) -> Self {
        let mut state = State::default();
        for (name, bytes) in files {
            state.names.insert(name, state.inodes.len());
            state.inodes.push(Inode { cached: bytes.clone(), durable: bytes, ..Inode::default() });
        }
        state.durable_names = state.names.clone();
        Self(Arc::new(Mutex::new(state)))
    }

    /// Without this, background work is done at once, which makes a run repeatable.
    pub(super) fn use_threads(&self) {
        self.0.lock().uses_threads = true;
    }

    pub(super) fn files(&self) -> Files {
        let state = self.0.lock();
        state.names.iter().map(|(name, &inode)| (name.clone(), state.inodes[inode].cached.clone())).collect()
    }

    pub(super) fn bytes_used(&self) -> usize {
        let state = self.0.lock();
        state.names.values().map(|&inode| state.inodes[inode].cached.len()).sum()
    }

    pub(super) fn steps(&self) -> Vec<String> {
        self.0.lock().steps.clone()
    }

    pub(super) fn fail_after(&self, steps: usize, fault: Fault) {
        let mut state = self.0.lock();
        state.fault = Some((state.steps.len() + steps, fault));
    }

    /// Calls off the fault, and returns the step that it struck, if it did.
    pub(super) fn repair(&self) -> Option<String> {
        let mut state = self.0.lock();
        state.fault.take().and_then(|(step, _)| state.steps.get(step).cloned())
    }

    pub(super) fn cut_power(&self, random: &mut Random) {
        let state = &mut *self.0.lock();
        for change in state.unsynced_changes.drain(..).filter(|_| random.one_in(2)) {
            change.apply(&mut state.durable_names);
        }
        state.names = state.durable_names.clone();
        state.names.values().for_each(|&inode| state.inodes[inode].cut_power(random));
    }
}

impl State {
    fn step(&mut self, action: &str, name: &str) -> io::Result<()> {
        let step = self.steps.len();
        self.steps.push(format!("{action} {name}"));
        match self.fault {
            Some((at, fault)) if step == at || (step > at && fault == Fault::Crash) => Err(io::Error::other("fault")),
            _ => Ok(()),
        }
    }

    fn change(&mut self, change: NameChange) {
        change.clone().apply(&mut self.names);
        self.unsynced_changes.push(change);
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl NameChange {
    fn apply(self, names: &mut BTreeMap<String, usize>) {
        if let Some(name) = self.unlink {
            names.remove(&name);
        }
        names.extend(self.link);
    }
}

impl Inode {
    fn cut_power(&mut self, random: &mut Random) {
        let (old, new) = (self.durable.len(), self.cached.len());
        let size = [old, new, new, old.min(new) + random.below(old.abs_diff(new) + 1)][random.below(4)];
        resize(&mut self.durable, size);
        let odds_of_loss = [1, 2, 20, 1000][random.below(4)];
        for sector in std::mem::take(&mut self.dirty_sectors) {
            let range = sector * SECTOR..((sector + 1) * SECTOR).min(size).min(new);
            match (self.durable.get_mut(range.clone()), random.one_in(odds_of_loss)) {
                (Some(bytes), false) => bytes.copy_from_slice(&self.cached[range]),
                (Some(bytes), true) if random.one_in(4) => bytes.fill(random.next() as u8),
                _ => {}
            }
        }
        self.cached = self.durable.clone();
    }
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(bytes: &mut Vec<u8>, size: usize) {
    bytes.truncate(size);
    bytes.extend_from_slice(&vec![0; size - bytes.len()]);
}

impl Disk for SimulatedDisk {
    fn root(&self) -> &Path {
        Path::new("simulated")
    }

    fn make(&self) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self) -> io::Result<()> {
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.0.lock();
        if access != Access::Read && state.find(name).is_err() {
            state.step("create", name)?;
            let link = Some((name.into(), state.inodes.len()));
            state.inodes.push(Inode::default());
            state.change(NameChange { unlink: None, link });
        }
        Ok(Box::new(SimulatedFile { disk: self.clone(), name: name.into(), inode: state.find(name)?, access }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        state.step("rename", from)?;
        let link = Some((to.into(), state.find(from)?));
        state.change(NameChange { unlink: Some(from.into()), link });
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        state.step("remove", name)?;
        state.find(name)?;
        state.change(NameChange { unlink: Some(name.into()), link: None });
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.step("sync", "folder")?;
        state.unsynced_changes.clear();
        state.durable_names = state.names.clone();
        Ok(())
    }

    fn salt(&self) -> u64 {
        let mut state = self.0.lock();
        state.salts += 1;
        Random(state.salts).next()
    }

    fn spawn(&self, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let uses_threads = self.0.lock().uses_threads;
        if uses_threads {
            std::thread::spawn(work);
        } else {
            work();
        }
        Ok(())
    }
}

impl DiskFile for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().inodes[self.inode].cached.len() as u64)
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        into.copy_from_slice(&self.disk.0.lock().inodes[self.inode].cached[offset as usize..][..into.len()]);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (start, end) = (offset as usize, offset as usize + bytes.len());
        let is_aligned = [start, end, bytes.as_ptr().addr()].iter().all(|at| at.is_multiple_of(BLOCK));
        assert!(self.access == Access::Write || (self.access == Access::WriteBlocks && is_aligned));
        let mut state = self.disk.0.lock();
        state.step("write", &self.name)?;
        let inode = &mut state.inodes[self.inode];
        let size = inode.cached.len().max(end);
        resize(&mut inode.cached, size);
        inode.cached[start..end].copy_from_slice(bytes);
        inode.dirty_sectors.extend(start / SECTOR..end.div_ceil(SECTOR));
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.step("truncate", &self.name)?;
        resize(&mut state.inodes[self.inode].cached, size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.step("sync", &self.name)?;
        let inode = &mut state.inodes[self.inode];
        inode.durable.clone_from(&inode.cached);
        inode.dirty_sectors.clear();
        Ok(())
    }
}
