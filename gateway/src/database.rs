//! The database that an SQL store's settings name. `left_out/database.rs` stands in for it.

use std::path::{Path, PathBuf};

use crossdock_engine::store::{Snapshot, Store, StoreError};
use crossdock_store::{NodeName, SqlError, SqlStore, SqlUrl};

use crate::config::{Given, Password, StoreSettings};
use crate::data::{Existing, FORMATS, failed};
use crate::standby::Cause;
use crate::{ConfigError, Error};

#[derive(Clone, Debug)]
pub(crate) struct Database {
    /// It may hold a password.
    url: Given<Password>,
    folder: PathBuf,
    node: NodeName,
}

impl Database {
    /// A relative path in `url` starts from `folder`.
    pub(crate) fn new(url: Given<Password>, node: Option<Given<String>>, folder: &Path) -> Result<Self, ConfigError> {
        let parse = |name: Given<String>| name.value.parse().map_err(|why| name.mistake(format!("`node`: {why}")));
        Ok(Self { url, folder: folder.into(), node: node.map(parse).transpose()?.unwrap_or_default() })
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.url().map(drop)
    }

    pub(crate) fn has_url_of(&self, other: &Self) -> bool {
        self.url().ok() == other.url().ok()
    }

    pub(crate) fn has_node_of(&self, other: &Self) -> bool {
        self.node == other.node
    }

    pub(crate) fn open(&self, settings: &StoreSettings) -> Result<Box<dyn Store>, Error> {
        let opened = SqlStore::open(self.url()?, self.node.clone(), settings.data_dir(), &FORMATS, settings.disk);
        let store = opened.map_err(failed)?;
        Ok(Box::new(if settings.is_shared { store.leased() } else { store }))
    }

    pub(crate) fn open_existing(&self) -> Result<Box<dyn Existing>, Error> {
        Ok(Box::new(SqlStore::open_existing(self.url()?, self.node.clone(), &FORMATS).map_err(failed)?))
    }

    fn url(&self) -> Result<SqlUrl, ConfigError> {
        let url = self.url.read()?.trim().parse::<SqlUrl>();
        Ok(url.map_err(|why| self.url.mistake(format!("the store's `url`: {why}")))?.relative_to(&self.folder))
    }
}

impl Existing for SqlStore {
    fn salvage(&mut self) -> Result<(Snapshot, Vec<String>), StoreError> {
        self.salvage()
    }
}

/// None unless it is a database's error that waiting may mend.
pub(crate) fn cause_to_wait(error: &StoreError) -> Option<Cause> {
    match error.downcast_ref()? {
        SqlError::InUse { .. } => Some(Cause::Taken),
        failure @ SqlError::Failed { .. } => Some(Cause::Failure(failure.to_string())),
        _ => None,
    }
}
