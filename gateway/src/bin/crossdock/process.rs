//! What belongs to the whole process, and so is the command's business rather than the library's.

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossdock::Reloader;
use crossdock::bridge::BridgeHandle;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::cli::Serve;

const LOG_VARIABLE: &str = "CROSSDOCK_LOG";

/// Tokio wakes its idle blocking threads in turn, so with its default of ten seconds a few calls a second keep alive all
/// that a burst has started. Each holds some MiB of the allocator's.
const IDLE_THREAD_LIFETIME: Duration = Duration::from_millis(200);

pub(crate) fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread().enable_all().thread_keep_alive(IDLE_THREAD_LIFETIME).build()
}

pub(crate) fn start_logging() -> Result<(), String> {
    let level = match std::env::var(LOG_VARIABLE) {
        Ok(level) if !level.is_empty() => level.parse().map_err(|error| format!("{LOG_VARIABLE}: {error}"))?,
        _ => LevelFilter::INFO,
    };
    let format = tracing_subscriber::fmt().with_target(false).with_ansi(io::stderr().is_terminal());
    // A bridge reports its own failures, and lapin would call each look for a missing queue an error.
    let lapin = if level >= LevelFilter::DEBUG { level } else { LevelFilter::OFF };
    // So does a node, and openraft would report each call to one that is down.
    let openraft = if level >= LevelFilter::DEBUG { LevelFilter::INFO } else { LevelFilter::OFF };
    let targets = Targets::new().with_default(level).with_target("lapin", lapin).with_target("openraft", openraft);
    format.with_max_level(level).with_writer(io::stderr).log_internal_errors(false).finish().with(targets).init();
    Ok(())
}

/// The usual soft limit of 1,024 would be a limit on connections.
pub(crate) fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

/// Listens from now on, so that a signal during recovery is not fatal.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}

/// Listens from now on, for the same reason.
pub(crate) fn reload_signal() -> io::Result<Signal> {
    signal(SignalKind::hangup())
}

pub(crate) async fn reload_on(mut signals: Signal, reloader: Reloader, arguments: Serve) {
    while signals.recv().await.is_some() {
        let arguments = arguments.clone();
        // A failure has been logged, and the old settings serve on.
        let _ = reloader.reload_from(|| arguments.into_config()).await;
    }
}

/// The signals by which an operator steers every bridge at once.
pub(crate) struct BridgeSignals {
    pause: Signal,
    resume: Signal,
    report: Signal,
}

impl BridgeSignals {
    /// Listens from now on, since by default each of them would end the process.
    pub(crate) fn listen() -> io::Result<Self> {
        let (pause, resume) = (signal(SignalKind::user_defined1())?, signal(SignalKind::user_defined2())?);
        Ok(Self { pause, resume, report: signal(SignalKind::hangup())? })
    }

    pub(crate) async fn pass_to(mut self, bridges: impl Fn() -> Vec<BridgeHandle>) {
        let report =
            |bridge: &BridgeHandle| tracing::info!("status of bridge {:?}: {}", bridge.name(), bridge.status());
        loop {
            tokio::select! {
                Some(()) = self.pause.recv() => bridges().iter().for_each(BridgeHandle::pause),
                Some(()) = self.resume.recv() => bridges().iter().for_each(BridgeHandle::resume),
                Some(()) = self.report.recv() => bridges().iter().for_each(report),
                else => return,
            }
        }
    }
}
