//! `crossdock export` and `crossdock import`, in the format of RabbitMQ's definitions.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Run;
use crate::remote::failure::{Exit, Failure, Result};
use crate::remote::output::{Output, remark};
use crate::remote::progress;
use crate::remote::table::{self, Column, Form};
use crate::remote::target::Target;
use crate::remote::text::counted;
use crate::whole_file::WholeFile;

const NOT_APPLIED: &[Column] = &[
    Column("NOT APPLIED", "/kind", Form::Text),
    Column("NAME", "/name", Form::Text),
    Column("VHOST", "/vhost", Form::Text),
    Column("REASON", "/reason", Form::Text),
];

#[derive(Args)]
pub(crate) struct Export {
    /// Where to write them [default: standard output]
    file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Import {
    /// A JSON file, or - for standard input
    file: PathBuf,
}

#[derive(Default, Deserialize)]
struct Imported {
    not_applied: Vec<Value>,
}

/// With a virtual host, only what is in it.
fn route(target: &Target) -> Vec<&str> {
    ["api", "definitions"].into_iter().chain(target.chosen_host()).collect()
}

impl Run for Export {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let definitions: Value = target.api()?.request(Method::GET, &route(target)).fetch().await?;
        if let Some(host) = target.chosen_host() {
            remark(&format!("These are of the virtual host {host} alone, without users or permissions."));
        }
        let Some(path) = self.file.filter(|path| path != "-") else { return output.json(&definitions) };
        let written = WholeFile::begin(&path).and_then(|mut whole| {
            whole.draft.write_all(format!("{definitions:#}\n").as_bytes())?;
            whole.finish()
        });
        written.map_err(|error| Failure::system(format!("write {}", path.display()), &error))?;
        output.outcome(&json!({ "file": path.to_string_lossy() }), &format!("Exported to {}", path.display()))
    }
}

impl Run for Import {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let (api, definitions) = (target.api()?, self.read()?);
        let progress = progress::waiting("Importing");
        let request = api.request(Method::POST, &route(target)).body("application/json", definitions);
        let Imported { not_applied } = request.without_timeout().fetch::<Option<_>>().await?.unwrap_or_default();
        drop(progress);
        if output.is_json || not_applied.is_empty() {
            output.outcome(&json!({ "not_applied": not_applied }), "Imported everything")?;
        } else {
            output.write(table::rows(&not_applied, NOT_APPLIED).as_bytes())?;
        }
        match not_applied.len() as u64 {
            0 => Ok(()),
            count => Err(Exit::Incomplete.because(format!("imported all but {}", counted(count, "definition")))),
        }
    }
}

impl Import {
    fn read(&self) -> Result<Vec<u8>> {
        let (name, read) = if self.file == Path::new("-") {
            let mut bytes = Vec::new();
            ("standard input".into(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (self.file.display().to_string(), fs::read(&self.file))
        };
        read.map_err(|error| Failure::system(format!("read {name}"), &error))
    }
}
