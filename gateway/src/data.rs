//! Opens the store that the settings name: for a broker, or for the tools that work while none runs.

use std::fmt;
use std::io::{Read, Write};
use std::path::PathBuf;

use crossdock_engine::store::{Snapshot, Store, StoreError};
use crossdock_message::Format;
use crossdock_store::tools::{self, Summary};
use crossdock_store::{Journal, MemoryStore};

use crate::cluster::{further_engines_in, journal_in};
use crate::config::{StoreKind, StoreSettings};
use crate::{Config, Error};

/// Every format that a stored message may be in.
pub(crate) static FORMATS: [&dyn Format; 4] =
    [crossdock_amqp::FORMAT, crossdock_stomp::FORMAT, crossdock_native::FORMAT, crossdock_amqp1::FORMAT];

/// Makes the store if it is missing. It blocks.
pub(crate) fn open_store(settings: &StoreSettings) -> Result<Box<dyn Store>, Error> {
    Ok(match &settings.kind {
        StoreKind::Journal => Box::new(Journal::open(settings.data_dir(), &FORMATS, settings.disk).map_err(failed)?),
        StoreKind::Sql(database) => database.open(settings)?,
        StoreKind::Memory => {
            tracing::info!("the store is in memory: nothing is paged to a disk, and nothing outlives this process");
            if let Some(folder) = &settings.data_dir {
                tracing::warn!(?folder, "the data folder is not used, since `store.kind` is \"memory\"");
            }
            Box::new(MemoryStore::default())
        }
    })
}

/// The data of a broker that is not running, as `crossdock data` works on it.
///
/// Every method blocks, needs little memory however large the data is, and fails if a broker has the store open.
#[derive(Clone, Debug)]
pub struct Data(StoreSettings);

/// What a store or an export holds, and what a salvage could not save. It prints as a phrase.
#[derive(Clone, Debug)]
pub struct DataReport {
    summary: Summary,
    losses: Vec<String>,
    /// What a node's further engines hold, by their numbers. None if it has some that were not read.
    further: Option<Vec<(usize, Summary)>>,
}

impl Data {
    /// Of the store that `config` names.
    pub fn of(config: &Config) -> Self {
        Self(config.store().clone())
    }

    /// Reads all of it, changes nothing, and fails at the first damage.
    pub fn check(&self) -> Result<DataReport, Error> {
        let first = self.read(|snapshot| tools::check(snapshot).map_err(failed))?;
        let check = |(engine, folder): (usize, PathBuf)| {
            let mut journal =
                Journal::open_existing(&journal_in(&folder).map_err(failed)?, &FORMATS).map_err(failed)?;
            Ok((engine, tools::check(&journal.snapshot().map_err(failed)?).map_err(failed)?))
        };
        let further = further_engines_in(self.0.data_dir()).into_iter().map(check).collect::<Result<_, Error>>()?;
        Ok(DataReport { further: Some(further), ..first })
    }

    /// Writes all of it in the form that [`Data::import`] reads, whatever the kinds of the two stores.
    ///
    /// Of a cluster's node it writes the first engine. Each further one has a data folder `engine-K` within the node's.
    pub fn export(&self, mut out: impl Write) -> Result<DataReport, Error> {
        self.read(|snapshot| tools::export(snapshot, &mut out).map_err(failed))
    }

    /// Fails unless `export` is an export or a backup, whole and intact.
    pub fn verify(mut export: impl Read) -> Result<(), Error> {
        tools::verify(&mut export).map_err(failed)
    }

    /// Loads an export or a backup into a store that is missing or empty. If it is cut short, no broker opens the
    /// store until the same import has been run to its end.
    pub fn import(&self, mut export: impl Read) -> Result<DataReport, Error> {
        Ok(DataReport::of(tools::import(&mut export, &mut *self.open_to_fill()?, &FORMATS).map_err(failed)?))
    }

    /// Copies whatever is whole into `target`, which is missing or empty. This store is left as it is.
    pub fn salvage(&self, target: &Self) -> Result<DataReport, Error> {
        let mut store = self.open_existing()?;
        let (snapshot, damage) = store.salvage().map_err(failed)?;
        let (summary, losses) = tools::salvage(snapshot, &mut *target.open_to_fill()?).map_err(failed)?;
        let losses = damage.into_iter().chain(losses.iter().map(ToString::to_string)).collect();
        Ok(DataReport { summary, further: self.unread_engines(), losses })
    }

    fn read(&self, work: impl FnOnce(&Snapshot) -> Result<Summary, Error>) -> Result<DataReport, Error> {
        // It stays open, and so locked, until the work is done.
        let mut store = self.open_existing()?;
        let summary = work(&store.snapshot().map_err(failed)?)?;
        Ok(DataReport { further: self.unread_engines(), ..DataReport::of(summary) })
    }

    /// For a report on the first engine alone.
    fn unread_engines(&self) -> Option<Vec<(usize, Summary)>> {
        further_engines_in(self.0.data_dir()).is_empty().then(Vec::new)
    }

    fn open_existing(&self) -> Result<Box<dyn Existing>, Error> {
        match &self.0.kind {
            StoreKind::Journal => {
                let folder = journal_in(self.0.data_dir()).map_err(failed)?;
                Ok(Box::new(Journal::open_existing(&folder, &FORMATS).map_err(failed)?))
            }
            StoreKind::Sql(database) => database.open_existing(),
            StoreKind::Memory => Err(failed(IN_MEMORY)),
        }
    }

    fn open_to_fill(&self) -> Result<Box<dyn Store>, Error> {
        if matches!(self.0.kind, StoreKind::Memory) { Err(failed(IN_MEMORY)) } else { open_store(&self.0) }
    }
}

const IN_MEMORY: &str = "a store in memory holds nothing while its broker is stopped; name a journal or a database";

/// A store that was there already, and is opened only to be read.
pub(crate) trait Existing: Store {
    /// All that can still be read, and a line for each damaged place.
    fn salvage(&mut self) -> Result<(Snapshot, Vec<String>), StoreError>;
}

impl Existing for Journal {
    fn salvage(&mut self) -> Result<(Snapshot, Vec<String>), StoreError> {
        self.salvage()
    }
}

pub(crate) fn failed(cause: impl Into<StoreError>) -> Error {
    Error::Store(cause.into())
}

impl DataReport {
    fn of(summary: Summary) -> Self {
        Self { summary, losses: Vec::new(), further: Some(Vec::new()) }
    }

    /// How many messages there are. One that several queues hold counts once.
    pub fn messages(&self) -> u64 {
        self.summary.messages + self.further.iter().flatten().map(|(_, it)| it.messages).sum::<u64>()
    }

    /// A line for each damaged place, and for each queue that is known to have lost messages.
    pub fn losses(&self) -> &[String] {
        &self.losses
    }
}

impl fmt::Display for DataReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)?;
        match &self.further {
            Some(further) => further.iter().try_for_each(|(engine, it)| write!(f, "; in engine {engine}, {it}")),
            None => f.write_str("; this leaves out the folders `engine-*`, each of which is a data folder of its own"),
        }
    }
}
