//! Why a command failed, and the status that it exits with. Scripts rely on the numbers, so they never change.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use super::output::remark;

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Failed = 1,
    /// As for the mistakes that the argument parser finds.
    Usage = 2,
    Unreachable = 3,
    Refused = 4,
    NotFound = 5,
    Incomplete = 6,
    NoMessage = 7,
    /// These two are what a shell reports for SIGINT and SIGPIPE.
    Interrupted = 130,
    ClosedPipe = 141,
}

impl Exit {
    pub(super) fn because(self, reason: impl Into<String>) -> Failure {
        Failure { exit: self, reason: reason.into() }
    }
}

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) exit: Exit,
    reason: String,
}

impl Failure {
    pub(super) fn system(attempt: impl Display, error: &io::Error) -> Self {
        let exit = if error.kind() == io::ErrorKind::BrokenPipe { Exit::ClosedPipe } else { Exit::Failed };
        exit.because(format!("cannot {attempt}: {error}"))
    }

    /// Adds what it means for the job, or the way out.
    pub(super) fn and(self, more: impl Display) -> Self {
        self.exit.because(format!("{}; {more}", self.reason))
    }

    pub(super) fn report(self) -> ExitCode {
        match self.exit {
            Exit::Interrupted | Exit::ClosedPipe => {}
            Exit::NoMessage => remark(&self.reason),
            _ => remark(&format!("error: {}", self.reason)),
        }
        ExitCode::from(self.exit as u8)
    }
}
