//! Compares opening a session on a connection that is there with opening a connection for it.
//!
//! The client hands out a session without waiting for the broker, so each is timed twice: until the call returns,
//! and until the broker has answered a first request. No session is opened ahead of need. The same request on an
//! open session shows how much of that is only the round trip.

use std::time::Instant;

use crossdock_client::{ClientBuilder, Mode, Result, Session};

use super::latencies::Latencies;
use super::progress::Progress;
use super::report::{Opening, Stages};
use super::{Failure, Options, PATIENCE};

const DEFAULT_COUNT: u64 = 500;

pub(super) async fn measure(builder: ClientBuilder, queue: &str, options: &Options) -> Result<Opening, Failure> {
    let (client, count) = (builder.connect().await?, options.count.unwrap_or(DEFAULT_COUNT));
    let progress = Progress::new(2 * count);
    let session = time_each(async || client.session(Mode::Auto).await, queue, 0..count, &progress).await?;
    let connection = time_each(async || client.dedicated_session(Mode::Auto).await, queue, count..2 * count, &progress);
    let connection = connection.await?;
    let request = time_requests(&client.session(Mode::Auto).await?, queue, count).await?;
    client.close().await?;
    Ok(Opening { count, session, connection, request })
}

async fn time_each(
    open: impl AsyncFn() -> Result<Session>,
    queue: &str,
    rounds: std::ops::Range<u64>,
    progress: &Progress,
) -> Result<Stages, Failure> {
    let mut stages = Stages { returned: Latencies::new(), first_answer: Latencies::new() };
    for round in rounds {
        let time_one = async {
            let start = Instant::now();
            let session = open().await?;
            stages.returned.record(start.elapsed());
            session.queue_status(queue).await?;
            stages.first_answer.record(start.elapsed());
            session.close().await
        };
        tokio::time::timeout(PATIENCE, time_one).await.map_err(std::io::Error::from)??;
        progress.show(round + 1, round + 1);
    }
    Ok(stages)
}

async fn time_requests(session: &Session, queue: &str, count: u64) -> Result<Latencies, Failure> {
    let mut latencies = Latencies::new();
    for _ in 0..count {
        let start = Instant::now();
        tokio::time::timeout(PATIENCE, session.queue_status(queue)).await.map_err(std::io::Error::from)??;
        latencies.record(start.elapsed());
    }
    Ok(latencies)
}
