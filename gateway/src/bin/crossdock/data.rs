//! `crossdock data`: the tools for the store of a broker that is stopped.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use crossdock::{Config, Data, DataReport, Error};

use crate::remote::Exit;
use crate::whole_file::WholeFile;

const STANDARD_STREAM: &str = "-";

#[derive(Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    tool: Tool,
    /// The broker's configuration file, for its `[store]`
    #[arg(long, global = true, env = "CROSSDOCK_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The journal's folder [default: ./crossdock-data]
    #[arg(long, global = true, env = "CROSSDOCK_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Tool {
    /// Read everything, and fail if any of it is damaged
    Check,
    /// Copy what is whole of a damaged store to a new journal, and list what was lost
    Salvage {
        /// The new journal's folder, missing or empty
        #[arg(long, value_name = "DIR")]
        into: PathBuf,
    },
    /// Write everything, messages too, to a file that any kind of store can import
    Export {
        /// Where to write it, or - for standard output
        file: PathBuf,
    },
    /// Load an export or a backup into a store that is missing or empty
    Import {
        /// The export, or - for standard input
        file: PathBuf,
    },
}

pub(crate) fn run(Options { tool, config, data_dir }: Options) -> Result<ExitCode, Error> {
    let config = config.map(Config::from_file).transpose()?.unwrap_or_default();
    let data = Data::of(&data_dir.into_iter().fold(config, Config::with_data_dir));
    match tool {
        Tool::Check => say(&format!("No damage in {}", data.check()?)),
        Tool::Export { file } if file == Path::new(STANDARD_STREAM) => {
            if io::stdout().is_terminal() {
                return Err(Error::Internal("an export is not text; name a file, or redirect the output".into()));
            }
            export(&data, io::stdout().lock(), &file).map(drop)
        }
        Tool::Export { file } => {
            let whole = WholeFile::begin(&file).map_err(cannot("write", &file))?;
            let report = export(&data, &whole.draft, &file)?;
            whole.finish().map_err(cannot("write", &file))?;
            say(&format!("Exported {report}"))
        }
        Tool::Import { file } => say(&format!("Imported {}", import(&data, &file)?)),
        Tool::Salvage { into } => return salvage(&data, &into),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn export(data: &Data, out: impl Write, name: &Path) -> Result<DataReport, Error> {
    let mut out = BufWriter::new(out);
    let report = data.export(&mut out)?;
    out.flush().map_err(cannot("write", name))?;
    Ok(report)
}

fn import(data: &Data, path: &Path) -> Result<DataReport, Error> {
    if path == Path::new(STANDARD_STREAM) {
        return data.import(io::stdin().lock());
    }
    let mut file = File::open(path).map_err(cannot("read", path))?;
    // So that a damaged file leaves the store empty.
    if file.metadata().is_ok_and(|it| it.is_file()) {
        Data::verify(BufReader::new(&file))?;
        file.rewind().map_err(cannot("read", path))?;
    }
    data.import(BufReader::new(file))
}

fn salvage(data: &Data, into: &Path) -> Result<ExitCode, Error> {
    let report = data.salvage(&Data::of(&Config::default().with_data_dir(into)))?;
    report.losses().iter().try_for_each(|loss| say(loss))?;
    say(&format!("Saved {report} to {}", into.display()))?;
    Ok(if report.losses().is_empty() { ExitCode::SUCCESS } else { ExitCode::from(Exit::Incomplete as u8) })
}

fn say(line: &str) -> Result<(), Error> {
    writeln!(io::stdout(), "{line}").map_err(cannot("write", Path::new("to standard output")))
}

fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Internal(format!("cannot {verb} {}: {error}", path.display()))
}
