//! `crossdock backup`: an export of a running broker.

use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use crossdock::Data;
use reqwest::Method;
use serde_json::json;

use super::Run;
use crate::remote::failure::{Exit, Failure, Result};
use crate::remote::output::Output;
use crate::remote::progress;
use crate::remote::target::Target;
use crate::whole_file::WholeFile;

#[derive(Args)]
pub(crate) struct Backup {
    /// Where to write it, or - for standard output
    file: PathBuf,
}

impl Run for Backup {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let api = target.api()?;
        let request = api.request(Method::GET, &["v1", "backup"]).without_timeout();
        if self.file == Path::new("-") {
            if output.is_terminal {
                return Err(Exit::Usage.because("a backup is not text; name a file, or redirect the output"));
            }
            return request.download(|piece| output.write(piece)).await.and_then(|()| output.sync());
        }
        let name = self.file.display();
        let unwritable = |error| Failure::system(format!("write {name}"), &error);
        let (mut whole, progress) =
            (WholeFile::begin(&self.file).map_err(unwritable)?, progress::waiting("Backing up"));
        request.download(|piece| whole.draft.write_all(piece).map_err(unwritable)).await?;
        let verified = Data::verify(BufReader::new(whole.draft.reopen().map_err(unwritable)?));
        verified.map_err(|error| Exit::Failed.because(format!("what arrived is not a whole backup: {error}")))?;
        whole.finish().map_err(unwritable)?;
        drop(progress);
        output.outcome(&json!({ "file": self.file.to_string_lossy() }), &format!("Backed up to {name}"))
    }
}
