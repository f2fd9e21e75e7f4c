//! Standard output, for people or as JSON. A write that fails is an error and never a panic.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use serde_json::Value;

use super::failure::{Failure, Result};
use super::table::{self, Column};
use super::text::{escape, escape_json};

#[derive(Clone)]
pub(super) struct Output {
    /// Unlike `Stdout` it has no buffer and hides no error, so what it has taken has been written.
    file: Arc<File>,
    pub(super) is_json: bool,
    pub(super) is_terminal: bool,
    pub(super) is_file: bool,
}

impl Output {
    pub(super) fn open(is_json: bool) -> Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(unwritable)?);
        let is_file = file.metadata().map_err(unwritable)?.is_file();
        Ok(Self { is_terminal: file.is_terminal(), is_file, file: Arc::new(file), is_json })
    }

    pub(super) fn write(&self, bytes: &[u8]) -> Result<()> {
        (&*self.file).write_all(bytes).map_err(unwritable)
    }

    /// Makes what was written durable, if it went to a file.
    pub(super) fn sync(&self) -> Result<()> {
        if self.is_file { self.file.sync_data().map_err(unwritable) } else { Ok(()) }
    }

    pub(super) fn json(&self, value: &Value) -> Result<()> {
        self.write(escape_json(&format!("{value:#}\n")).as_bytes())
    }

    /// With no items there is no table, only the remark.
    pub(super) fn list(&self, items: Vec<Value>, columns: &[Column], if_none: &str) -> Result<()> {
        if self.is_json {
            return self.json(&items.into());
        }
        if items.is_empty() {
            remark(if_none);
            return Ok(());
        }
        self.write(table::rows(&items, columns).as_bytes())
    }

    /// Reports a change that has been made.
    pub(super) fn outcome(&self, json: &Value, sentence: &str) -> Result<()> {
        if self.is_json { self.json(json) } else { self.write(format!("{}\n", escape(sentence)).as_bytes()) }
    }
}

/// One line on standard error.
pub(super) fn remark(text: &str) {
    // There is nowhere left to say that this failed.
    let _ = writeln!(io::stderr(), "{}", escape(text));
}

fn unwritable(error: io::Error) -> Failure {
    Failure::system("write to standard output", &error)
}
