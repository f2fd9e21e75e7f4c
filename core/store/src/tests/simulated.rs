//! A disk in memory that fails on demand, and that keeps only its promises when the power is cut.
//!
//! Each sector written since its file's last sync ends up old, new or garbled, and each change to the folder since its
//! last sync happens or does not, all independently.

#![allow(dead_code, reason = "the crate's own tests and the simulation each use a part")]

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::{Access, BLOCK, Disk, DiskFile, Space};

const SECTOR: usize = 512;
const TOTAL_BYTES: usize = 1 << 40;

pub(super) type Files = BTreeMap<String, Vec<u8>>;

/// SplitMix64, so that a seed means the same in every release.
#[derive(Default)]
pub(super) struct Random(pub(super) u64);

impl Random {
    pub(super) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Clone, Default)]
pub(super) struct SimulatedDisk(Arc<Mutex<State>>);

/// A file's sync that fails by itself drops the dirty sectors, as Linux does: only the cache still has them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The step fails, and so does every later one.
    Crash,
    /// Only that step fails.
    Glitch,
    /// The first sync from that step on fails.
    FailedSync,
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
    capacity: Option<usize>,
    refused_writes: usize,
    reads: usize,
    opens: usize,
    /// The opens that find no file handle.
    shortage: Range<usize>,
    is_ignored: Option<fn(&str) -> bool>,
    salts: u64,
    background: Background,
}

#[derive(Default)]
enum Background {
    #[default]
    AtOnce,
    Threads,
    Deferred(Vec<Box<dyn FnOnce() + Send>>),
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// The least size that it has had since the last sync.
    shortest: usize,
    dirty_sectors: Vec<Range<usize>>,
    has_dropped_sectors: bool,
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
            state.inodes.push(Inode { shortest: bytes.len(), cached: bytes.clone(), durable: bytes, ..<_>::default() });
        }
        state.durable_names = state.names.clone();
        Self(Arc::new(Mutex::new(state)))
    }

    /// Without this, background work is done at once, which makes a run repeatable.
    pub(super) fn use_threads(&self) {
        self.0.lock().background = Background::Threads;
    }

    /// Keeps background work for [`SimulatedDisk::run_deferred`].
    pub(super) fn defer_work(&self) {
        self.0.lock().background = Background::Deferred(Vec::new());
    }

    pub(super) fn has_deferred(&self) -> bool {
        matches!(&self.0.lock().background, Background::Deferred(deferred) if !deferred.is_empty())
    }

    pub(super) fn run_deferred(&self) {
        let deferred = match &mut self.0.lock().background {
            Background::Deferred(deferred) => std::mem::take(deferred),
            _ => Vec::new(),
        };
        deferred.into_iter().for_each(|work| work());
    }

    pub(super) fn files(&self) -> Files {
        let state = self.0.lock();
        state.names.iter().map(|(name, &inode)| (name.clone(), state.inodes[inode].cached.clone())).collect()
    }

    pub(super) fn bytes_used(&self) -> usize {
        self.0.lock().bytes_used()
    }

    pub(super) fn steps(&self) -> Vec<String> {
        self.0.lock().steps.clone()
    }

    pub(super) fn step_count(&self) -> usize {
        self.0.lock().steps.len()
    }

    pub(super) fn reads(&self) -> usize {
        self.0.lock().reads
    }

    pub(super) fn opens(&self) -> usize {
        self.0.lock().opens
    }

    /// Has the opens with these numbers find no file handle.
    pub(super) fn lack_handles_for(&self, opens: Range<usize>) {
        self.0.lock().shortage = opens;
    }

    pub(super) fn fail_after(&self, steps: usize, fault: Fault) {
        let mut state = self.0.lock();
        state.fault = Some((state.steps.len() + steps, fault));
    }

    /// The fault, once it has struck.
    pub(super) fn struck(&self) -> Option<Fault> {
        let state = self.0.lock();
        state.fault.filter(|(step, _)| *step < state.steps.len()).map(|(_, fault)| fault)
    }

    /// Where in [`SimulatedDisk::steps`] the fault has struck.
    pub(super) fn struck_at(&self) -> Option<usize> {
        let state = self.0.lock();
        state.fault.map(|(step, _)| step).filter(|step| *step < state.steps.len())
    }

    /// Calls off the fault, and returns the step that it struck, if it did.
    pub(super) fn repair(&self) -> Option<String> {
        let mut state = self.0.lock();
        state.fault.take().and_then(|(step, _)| state.steps.get(step).cloned())
    }

    /// Bounds the size of all files together. A write that would pass it is done in part, and fails.
    pub(super) fn set_capacity(&self, bytes: Option<usize>) {
        self.0.lock().capacity = bytes;
    }

    pub(super) fn refused_writes(&self) -> usize {
        self.0.lock().refused_writes
    }

    /// Syncs of the files with such names, or of the `folder`, report success and do nothing.
    pub(super) fn ignore_syncs(&self, is_ignored: fn(&str) -> bool) {
        self.0.lock().is_ignored = Some(is_ignored);
    }

    /// Shows what has been synced of a file.
    pub(super) fn with_durable<T>(&self, name: &str, look: impl FnOnce(&[u8]) -> T) -> T {
        let state = self.0.lock();
        let inode = &state.inodes[state.names[name]];
        look(&inode.durable[..inode.shortest])
    }

    /// In what has been synced. Reads see it at once.
    pub(super) fn flip(&self, name: &str, offset: usize, bit: usize) {
        let state = &mut *self.0.lock();
        let inode = &mut state.inodes[state.names[name]];
        inode.cached[offset] ^= 1 << bit;
        inode.durable[offset] ^= 1 << bit;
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
        self.steps.push([action, name].join(" "));
        match &mut self.fault {
            Some((at, Fault::FailedSync)) if step == *at && action != "sync" => *at += 1,
            Some((at, fault)) if step == *at || (step > *at && *fault == Fault::Crash) => {
                return Err(io::Error::other("fault"));
            }
            _ => {}
        }
        Ok(())
    }

    fn bytes_used(&self) -> usize {
        self.names.values().map(|&inode| self.inodes[inode].cached.len()).sum()
    }

    fn free(&self) -> usize {
        self.capacity.map_or(TOTAL_BYTES, |capacity| capacity.saturating_sub(self.bytes_used()))
    }

    fn ignores_sync(&self, name: &str) -> bool {
        self.is_ignored.is_some_and(|is_ignored| is_ignored(name))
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
    fn write(&mut self, start: usize, bytes: &[u8]) {
        if start > self.cached.len() {
            resize(&mut self.cached, start);
        }
        let (over, beyond) = bytes.split_at(bytes.len().min(self.cached.len() - start));
        self.cached[start..][..over.len()].copy_from_slice(over);
        self.cached.extend_from_slice(beyond);
        self.dirty_sectors.push(start / SECTOR..(start + bytes.len()).div_ceil(SECTOR));
    }

    /// Makes of the durable bytes what a sync would.
    fn write_back(&self, image: &mut Vec<u8>) {
        let size = self.cached.len();
        image.truncate(self.shortest);
        resize(image, size);
        for sectors in &self.dirty_sectors {
            let range = (sectors.start * SECTOR).min(size)..(sectors.end * SECTOR).min(size);
            image[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }

    fn sync(&mut self) {
        let mut durable = std::mem::take(&mut self.durable);
        self.write_back(&mut durable);
        (self.shortest, self.durable) = (durable.len(), durable);
        self.dirty_sectors.clear();
    }

    fn drop_cache(&mut self) {
        if std::mem::take(&mut self.has_dropped_sectors) {
            let mut image = self.durable.clone();
            self.write_back(&mut image);
            self.cached = image;
        }
    }

    fn cut_power(&mut self, random: &mut Random) {
        let (old, new) = (self.durable.len(), self.cached.len());
        if self.dirty_sectors.is_empty() && !self.has_dropped_sectors && [old, new] == [self.shortest; 2] {
            return;
        }
        let size = [old, new, new, old.min(new) + random.below(old.abs_diff(new) + 1)][random.below(4)];
        resize(&mut self.durable, size);
        let odds_of_loss = random.pick(&[1, 2, 20, 1000]);
        for sector in self.dirty_sectors.drain(..).flatten() {
            let range = sector * SECTOR..((sector + 1) * SECTOR).min(size).min(new);
            match (self.durable.get_mut(range.clone()), random.one_in(odds_of_loss)) {
                (Some(bytes), false) => bytes.copy_from_slice(&self.cached[range]),
                (Some(bytes), true) if random.one_in(4) => bytes.fill(random.next() as u8),
                _ => {}
            }
        }
        self.cached.clone_from(&self.durable);
        (self.shortest, self.has_dropped_sectors) = (size, false);
    }
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(bytes: &mut Vec<u8>, size: usize) {
    bytes.truncate(size);
    bytes.reserve(size - bytes.len());
    while bytes.len() < size {
        bytes.extend_from_slice(&[0; BLOCK][..BLOCK.min(size - bytes.len())]);
    }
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

    fn unlock(&self) {}

    fn space(&self) -> io::Result<Space> {
        let state = self.0.lock();
        Ok(Space { free: state.free() as u64, total: state.capacity.unwrap_or(TOTAL_BYTES) as u64 })
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.0.lock();
        state.opens += 1;
        if state.shortage.contains(&(state.opens - 1)) {
            return Err(rustix::io::Errno::MFILE.into());
        }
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
        let state = &mut *self.0.lock();
        state.step("sync", "folder")?;
        if !state.ignores_sync("folder") {
            state.unsynced_changes.drain(..).for_each(|change| change.apply(&mut state.durable_names));
        }
        Ok(())
    }

    fn salt(&self) -> u64 {
        let mut state = self.0.lock();
        state.salts += 1;
        Random(state.salts).next()
    }

    fn spawn(&self, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let mut state = self.0.lock();
        match &mut state.background {
            Background::AtOnce => {
                drop(state);
                work();
            }
            Background::Threads => drop(std::thread::spawn(work)),
            Background::Deferred(deferred) => deferred.push(work),
        }
        Ok(())
    }
}

impl DiskFile for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().inodes[self.inode].cached.len() as u64)
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let (mut state, start) = (self.disk.0.lock(), offset as usize);
        state.reads += 1;
        let found = state.inodes[self.inode].cached.get(start..start + into.len());
        into.copy_from_slice(found.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (start, end) = (offset as usize, offset as usize + bytes.len());
        let is_aligned = [start, end, bytes.as_ptr().addr()].iter().all(|at| at.is_multiple_of(BLOCK));
        assert!(self.access == Access::Write || (self.access == Access::WriteBlocks && is_aligned));
        let mut state = self.disk.0.lock();
        state.step("write", &self.name)?;
        let limit = state.inodes[self.inode].cached.len() + state.free();
        if end <= limit {
            state.inodes[self.inode].write(start, bytes);
            return Ok(());
        }
        if let fitting @ 1.. = (limit / BLOCK * BLOCK).saturating_sub(start) {
            state.inodes[self.inode].write(start, &bytes[..fitting]);
        }
        state.refused_writes += 1;
        Err(io::ErrorKind::StorageFull.into())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.step("truncate", &self.name)?;
        let inode = &mut state.inodes[self.inode];
        resize(&mut inode.cached, size as usize);
        inode.shortest = inode.shortest.min(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        let (outcome, is_ignored) = (state.step("sync", &self.name), state.ignores_sync(&self.name));
        let has_crashed = matches!(state.fault, Some((_, Fault::Crash)));
        let inode = &mut state.inodes[self.inode];
        if outcome.is_err() && !has_crashed {
            inode.dirty_sectors.clear();
            inode.has_dropped_sectors = true;
        } else if outcome.is_ok() && !is_ignored {
            inode.sync();
        }
        outcome
    }

    fn drop_cache(&self) {
        self.disk.0.lock().inodes[self.inode].drop_cache();
    }
}
