//! The fixtures: a folder for each release that has changed a format, with an archive for each kind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::process::output_of;

const SETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compatibility/sets");
const FIRST: &str = "0.1.0";

/// The file of that name in each set that has one.
pub(crate) fn each(file: &str) -> Vec<PathBuf> {
    assert!(Path::new(SETS).join(FIRST).join(file).exists(), "the first release's {file} is gone");
    let files = fs::read_dir(SETS).unwrap().map(|set| set.unwrap().path().join(file));
    files.filter(|file| file.exists()).collect()
}

/// A copy of each set's archive of that kind.
pub(crate) fn unpacked(kind: &str) -> impl Iterator<Item = TempDir> {
    each(&format!("{kind}.tar.gz")).into_iter().map(|archive| {
        eprintln!("opening {}", archive.display());
        let folder = tempfile::tempdir().unwrap();
        output_of(Command::new("tar").current_dir(&folder).arg("-xzf").arg(archive)).unwrap();
        folder
    })
}

/// Adds an archive to the set that `$CROSSDOCK_RECORD` names.
pub(crate) fn pack(kind: &str, folder: &Path, files: &[&str]) {
    let set = Path::new(SETS).join(std::env::var("CROSSDOCK_RECORD").expect("name the new set in $CROSSDOCK_RECORD"));
    let archive = set.join(format!("{kind}.tar.gz"));
    assert!(!archive.exists(), "{} is there already, and is never replaced", archive.display());
    fs::create_dir_all(set).unwrap();
    let mut tar = Command::new("tar");
    tar.current_dir(folder).args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mtime=@0"]);
    // A generated certificate names its machine, and comes with a private key.
    output_of(tar.arg("--exclude=*quic-*").arg("-czf").arg(archive).args(files)).unwrap();
}

/// Runs the command in `folder`. It must succeed.
pub(crate) fn crossdock(folder: &Path, words: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    output_of(command.env_clear().current_dir(folder).args(words.split(' '))).unwrap()
}
