//! Passwords and keys, which the file may hold, or leave to another file or a variable. No mistake quotes one.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use serde::Deserialize;
use toml::Spanned;

use super::ConfigError;
use super::mistake::{Given, Source};

#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub(crate) struct Secret(pub(super) String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Password {
    Written(Secret),
    File(PathBuf),
    Variable(String),
}

type Key<T> = Option<Spanned<T>>;

impl Password {
    /// From whichever is given of `KEY`, `KEY-file` and `KEY-env`.
    pub(super) fn one_of(
        key: &str,
        (written, file, variable): (&Key<Secret>, &Key<PathBuf>, &Key<String>),
        source: &Source<'_>,
        folder: &Path,
    ) -> Result<Option<Given<Self>>, ConfigError> {
        let all = [
            source.optional(written, |text| Self::Written(text.clone())),
            source.optional(file, |path| Self::File(folder.join(path))),
            source.optional(variable, |name| Self::Variable(name.clone())),
        ];
        let mut given = all.into_iter().flatten();
        match (given.next(), given.next()) {
            (_, Some(second)) => Err(second.mistake(format!("give only one of `{key}`, `{key}-file` and `{key}-env`"))),
            (first, None) => Ok(first),
        }
    }
}

impl Given<Password> {
    pub(crate) fn read(&self) -> Result<String, ConfigError> {
        match &self.value {
            Password::Written(Secret(text)) => Ok(text.clone()),
            // Editors and `echo` end a file with a line break, and some begin it with a byte order mark.
            Password::File(path) => fs::read_to_string(path)
                .map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
                .map_err(|error| self.mistake(format!("cannot read the password from {}: {error}", path.display()))),
            // The system's error would quote a value that is not Unicode.
            Password::Variable(name) => {
                env::var(name).map_err(|_| self.mistake(format!("the variable {name:?} is not set, or is not UTF-8")))
            }
        }
    }

    pub(crate) fn read_filled(&self) -> Result<String, ConfigError> {
        Some(self.read()?).filter(|text| !text.is_empty()).ok_or_else(|| self.mistake("the password is empty"))
    }
}
