//! The `[store]` table. A key that its kind of store would not use is a mistake.

use std::path::{Path, PathBuf};

use crossdock_store::DiskSettings;
use serde::Deserialize;
use toml::Spanned;

use super::mistake::Source;
use super::secret::{Password, Secret};
use super::units::Size;
use super::{ConfigError, Feature};
use crate::database::Database;

const DEFAULT_DATA_DIR: &str = "crossdock-data";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct StoreTable {
    kind: Option<Spanned<Kind>>,
    data_dir: Option<Spanned<PathBuf>>,
    min_free_disk: Option<Spanned<Size>>,
    io_uring: Option<Spanned<bool>>,
    url: Option<Spanned<Secret>>,
    url_file: Option<Spanned<PathBuf>>,
    url_env: Option<Spanned<String>>,
    node: Option<Spanned<String>>,
    shared: Option<Spanned<bool>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    #[default]
    Journal,
    Memory,
    Sql,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StoreSettings {
    pub(crate) kind: StoreKind,
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) disk: DiskSettings,
    pub(crate) is_shared: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum StoreKind {
    #[default]
    Journal,
    Memory,
    Sql(Database),
}

impl StoreTable {
    pub(super) fn to_settings(&self, source: &Source<'_>, folder: &Path) -> Result<StoreSettings, ConfigError> {
        if let Some(key) = self.kind.as_ref().filter(|kind| *kind.get_ref() == Kind::Sql) {
            Feature::SQL.require(key, source)?;
        }
        let given = source.optional(&self.kind, |kind| *kind).unwrap_or_default();
        let url = Password::one_of("url", (&self.url, &self.url_file, &self.url_env), source, folder)?;
        let node = source.optional(&self.node, |name| name.trim().to_owned());
        if let (Some(key), true) = (&self.io_uring, given.value != Kind::Journal) {
            return Err(source.blame(key, "only a journal uses `io-uring`"));
        }
        if let (Some(key), Kind::Memory) = (&self.min_free_disk, given.value) {
            return Err(source.blame(key, "a store in memory uses no disk, and so no `min-free-disk`"));
        }
        if let (Some(key), Kind::Memory) = (&self.data_dir, given.value) {
            return Err(source.blame(key, "a store in memory uses no disk, and so no `data-dir`"));
        }
        if let (Some(key), Kind::Memory) = (&self.shared, given.value) {
            return Err(source.blame(key, "a store in memory cannot be `shared`"));
        }
        let kind = match (given.value, url, node) {
            (Kind::Sql, None, _) => return Err(given.mistake("an SQL store needs `url`, `url-file` or `url-env`")),
            (Kind::Sql, Some(url), node) => StoreKind::Sql(Database::new(url, node, folder)?),
            (_, Some(url), _) => return Err(url.mistake("a `url` needs `kind = \"sql\"`")),
            (_, _, Some(node)) => return Err(node.mistake("a `node` needs `kind = \"sql\"`")),
            (Kind::Journal, ..) => StoreKind::Journal,
            (Kind::Memory, ..) => StoreKind::Memory,
        };
        let disk = DiskSettings {
            min_free: self.min_free_disk.as_ref().map(|size| size.get_ref().bytes() as u64),
            io_uring: self.io_uring.as_ref().is_some_and(|wanted| *wanted.get_ref()),
        };
        let is_shared = self.shared.as_ref().is_some_and(|wanted| *wanted.get_ref());
        Ok(StoreSettings {
            kind,
            is_shared,
            data_dir: self.data_dir.as_ref().map(|path| folder.join(path.get_ref())),
            disk,
        })
    }
}

impl StoreSettings {
    pub(crate) fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new(DEFAULT_DATA_DIR))
    }

    pub(super) fn database(&self) -> Option<&Database> {
        if let StoreKind::Sql(database) = &self.kind { Some(database) } else { None }
    }
}
