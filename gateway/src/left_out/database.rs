//! Stands in for `database.rs` without the feature `sql`. The settings refuse such a store, so none ever exists.

use std::path::Path;

use crossdock_engine::store::{Store, StoreError};

use crate::config::{Feature, Given, Password, StoreSettings};
use crate::data::Existing;
use crate::standby::Cause;
use crate::{ConfigError, Error};

#[derive(Clone, Debug)]
pub(crate) enum Database {}

impl Database {
    pub(crate) fn new(url: Given<Password>, _: Option<Given<String>>, _: &Path) -> Result<Self, ConfigError> {
        Err(url.mistake(Feature::SQL.lack()))
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        match *self {}
    }

    pub(crate) fn has_url_of(&self, _: &Self) -> bool {
        match *self {}
    }

    pub(crate) fn has_node_of(&self, _: &Self) -> bool {
        match *self {}
    }

    pub(crate) fn open(&self, _: &StoreSettings) -> Result<Box<dyn Store>, Error> {
        match *self {}
    }

    pub(crate) fn open_existing(&self) -> Result<Box<dyn Existing>, Error> {
        match *self {}
    }
}

pub(crate) fn cause_to_wait(_: &StoreError) -> Option<Cause> {
    None
}
