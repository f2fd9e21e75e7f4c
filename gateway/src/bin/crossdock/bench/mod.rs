//! `crossdock bench`: measures a broker through the Rust client, over any of its transports.
//!
//! Each run has a queue of its own, which it deletes however it ends, and which expires if it is killed.

mod flow;
mod latencies;
mod opening;
mod options;
mod progress;
mod report;
mod tally;
mod throttle;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use crossdock::Broker;
use crossdock_client::{ClientBuilder, ErrorKind, Mode, Queue};
pub(crate) use options::Options;
use report::Report;

use crate::remote::Exit;

/// Random enough, and of a usual length: names of over 23 bytes cost a little more for each message.
const QUEUE_NAME_BYTES: usize = 18;
/// How long a run's queue outlives a process that could not delete it, in milliseconds.
const QUEUE_EXPIRY: i64 = 600_000;
/// How long the broker may make no progress before the run is given up.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Client(#[from] crossdock_client::Error),
    #[error(transparent)]
    Broker(#[from] crossdock::Error),
    #[error(transparent)]
    System(#[from] std::io::Error),
    #[error("the broker made no progress for {PATIENCE:?}, with {missing} of {sent} messages not received")]
    Stalled { sent: u64, missing: i64 },
    #[error("the broker did not deliver what was sent: {0}")]
    Mismatch(&'static str),
    #[error("interrupted")]
    Interrupted,
}

impl Failure {
    fn exit(&self) -> Exit {
        match self {
            Self::Client(error) => match error.kind() {
                ErrorKind::Unreachable | ErrorKind::Tls => Exit::Unreachable,
                ErrorKind::LoginRefused | ErrorKind::AccessRefused => Exit::Refused,
                ErrorKind::UnknownVirtualHost => Exit::NotFound,
                _ => Exit::Failed,
            },
            Self::Interrupted => Exit::Interrupted,
            _ => Exit::Failed,
        }
    }
}

pub(crate) fn main(options: &Options) -> ExitCode {
    let Err(failure) = run(options) else { return ExitCode::SUCCESS };
    eprintln!("error: {failure}");
    ExitCode::from(failure.exit() as u8)
}

fn run(options: &Options) -> Result<(), Failure> {
    let mut runtime = match options.threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.worker_threads(options.threads.into()).enable_all().build()?;
    let report = match options.embedded {
        true => runtime.block_on(measure_embedded(options))?,
        false => runtime.block_on(measure(options.client()?, options))?,
    };
    Ok(writeln!(std::io::stdout(), "{report}")?)
}

async fn measure_embedded(options: &Options) -> Result<String, Failure> {
    let mut broker = Broker::builder();
    if let Some(folder) = &options.data_dir {
        broker = broker.data_dir(folder);
    }
    let broker = broker.start().await?;
    let report = measure(broker.client(), options).await;
    broker.shutdown().await?;
    report
}

async fn measure(builder: ClientBuilder, options: &Options) -> Result<String, Failure> {
    // A run that went on after a break would measure the reconnection.
    let builder = builder.reconnect_limit(Duration::ZERO).spare_sessions(0);
    let control = builder.clone().connect().await?;
    let session = control.session(Mode::Auto).await?;
    let name = crossdock_session::unique_name("bench-")[..QUEUE_NAME_BYTES].to_owned();
    let queue = Queue::new(&name).argument("x-expires", QUEUE_EXPIRY);
    session.declare_queue(if options.persistent { queue } else { queue.transient() }).await?;

    let measuring = async {
        if options.opening {
            return opening::measure(builder, &name, options).await.map(|report| report.render(options));
        }
        let client = builder.sessions_per_connection(options.sessions_per_connection.into()).connect().await?;
        flow::measure(&client, &name, options).await.map(|report| report.render(options))
    };
    let report = tokio::select! {
        report = measuring => report,
        Ok(()) = tokio::signal::ctrl_c() => Err(Failure::Interrupted),
    };
    let cleaning = async { session.delete_queue(&name).await.and(control.close().await) };
    let cleaned = tokio::time::timeout(PATIENCE, cleaning).await.map_err(std::io::Error::from);
    let report = report?;
    cleaned??;
    Ok(report)
}
