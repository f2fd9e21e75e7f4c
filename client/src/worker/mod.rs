//! Workers: an async handler that is called for each message, in the role of a message-driven bean.
//!
//! A handler never holds its delivery, so however it ends, it is the worker that settles the message.

mod attachment;
mod builder;
mod job;
mod supervisor;

use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinHandle};

pub use builder::WorkerBuilder;
pub use job::{Job, JobError};

use crate::{Client, Error, IntoDestination, Result};

/// Calls a handler for each message, in the background and through reconnections.
///
/// Success acknowledges the message. After an error or a panic it comes again, later. A message can be handled more
/// than once, as when the connection breaks before its acknowledgement arrives.
///
/// ```no_run
/// # async fn run(client: crossdock_client::Client, stop: impl Future<Output = ()>) -> crossdock_client::Result<()> {
/// let worker = client.worker("/queue/orders").concurrency(8).start(|job| async move {
///     println!("packing {}", job.as_text()?);
///     Ok(())
/// });
/// worker.await?.run_until(stop).await
/// # }
/// ```
///
/// Dropping it does what [`Worker::shutdown`] does, without waiting.
#[derive(Debug)]
#[must_use = "a worker shuts down when it is dropped"]
pub struct Worker {
    /// Dropping this is the signal to stop.
    stop: oneshot::Sender<()>,
    supervisor: JoinHandle<Result<()>>,
}

impl Client {
    /// Describes a [`Worker`], which will have a session of its own.
    pub fn worker(&self, source: impl IntoDestination) -> WorkerBuilder {
        WorkerBuilder::new(self.clone(), source.into_destination())
    }
}

impl Worker {
    /// Stops taking messages, lets the running handlers finish, and gives back the rest with no attempt counted.
    ///
    /// Handlers that outlast the [`drain_timeout`](WorkerBuilder::drain_timeout) are cancelled and their messages given
    /// back, and it then fails as [`TimedOut`](crate::ErrorKind::TimedOut). If the worker had already ended, it fails
    /// with the cause.
    pub async fn shutdown(self) -> Result<()> {
        drop(self.stop);
        outcome(self.supervisor.await)
    }

    /// Works until `stop` completes, and then [shuts down](Worker::shutdown).
    ///
    /// It fails sooner if the worker cannot go on: its queue is deleted, or its client is closed or gives up
    /// reconnecting.
    pub async fn run_until(mut self, stop: impl Future) -> Result<()> {
        tokio::select! {
            ended = &mut self.supervisor => return outcome(ended),
            _ = stop => {}
        }
        self.shutdown().await
    }
}

fn outcome(ended: Result<Result<()>, JoinError>) -> Result<()> {
    ended.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(Error::closed("runtime")),
    })
}
