//! Moves messages from producers through one queue to consumers, and checks all that arrives.
//!
//! The clock runs from the first send until every message has been both confirmed and received.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossdock_client::{Client, Consumer, Message, Mode, Producer, Session};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::latencies::Latencies;
use super::progress::Progress;
use super::report::Flow;
use super::tally::{Receipts, Stamp, Tally};
use super::throttle::{Metronome, Traffic};
use super::{Failure, Options, PATIENCE};

/// At full speed only one message in so many is timed, since reading the clock costs a tenth as much as sending.
const SAMPLE_EVERY: u64 = 17;
/// A producer lets its connection write after about this many bytes, so that the broker works while it goes on.
const TURN_BYTES: usize = 128 * 1024;
/// What a message counts for in a turn, apart from its body.
const MESSAGE_BYTES: usize = 112;
const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// What the producers and consumers share.
struct Run {
    start: Instant,
    size: usize,
    producers: u16,
    persistent: bool,
    total: u64,
    max_in_flight: i64,
    max_unconfirmed: Option<usize>,
    metronome: Option<Arc<Metronome>>,
    traffic: Traffic,
    time_is_up: AtomicBool,
    all_received: CancellationToken,
}

pub(super) async fn measure(client: &Client, queue: &str, options: &Options) -> Result<Flow, Failure> {
    let destination = format!("/amq/queue/{queue}");
    let (mut consumers, mut producers) = (Vec::new(), Vec::new());
    for _ in 0..options.consumers {
        consumers.push(client.session(Mode::Auto).await?.consumer(&*destination).prefetch(options.prefetch()).await?);
    }
    for _ in 0..options.producers {
        let session = client.session(Mode::Auto).await?;
        producers.push((session.producer(&*destination).await?, session));
    }
    let connections = client.connection_count();

    let run = Arc::new(Run::start(options)?);
    let (mut sending, mut receiving) = (JoinSet::new(), JoinSet::new());
    for consumer in consumers {
        receiving.spawn(Arc::clone(&run).consume(consumer));
    }
    for ((producer, session), number) in producers.into_iter().zip(0..) {
        sending.spawn(Arc::clone(&run).produce(producer, session, number));
    }
    let sent = tokio::select! {
        sent = run.finish(&mut sending) => sent?,
        stalled = run.watch(options) => return Err(stalled),
        // Until all has been received, a consumer ends only by failing.
        Some(Ok(Err(failure))) = receiving.join_next() => return Err(failure),
    };
    let elapsed = run.start.elapsed();

    run.all_received.cancel();
    let (mut received, mut latencies) = (Tally::default(), Latencies::new());
    for consumed in receiving.join_all().await {
        let (tally, its_latencies) = consumed?;
        received.merge(tally);
        latencies.merge(&its_latencies);
    }
    if received != sent {
        return Err(Failure::Mismatch("some messages were lost, and others came twice"));
    }
    client.close().await?;
    Ok(Flow { messages: sent.count, elapsed, connections, latencies })
}

impl Run {
    fn start(options: &Options) -> std::io::Result<Self> {
        let start = Instant::now();
        Ok(Self {
            start,
            size: options.size,
            producers: options.producers,
            persistent: options.persistent,
            total: options.total().unwrap_or(u64::MAX),
            max_in_flight: options.in_flight().into(),
            max_unconfirmed: options.unconfirmed.map(|count| count as usize),
            metronome: options.rate.map(|rate| Metronome::start(start, rate)).transpose()?,
            traffic: Traffic::new(options.threads == 1),
            time_is_up: AtomicBool::new(false),
            all_received: CancellationToken::new(),
        })
    }

    async fn finish(&self, producers: &mut JoinSet<Result<Tally, Failure>>) -> Result<Tally, Failure> {
        let mut sent = Tally::default();
        while let Some(produced) = producers.join_next().await {
            sent.merge(produced.map_err(std::io::Error::from)??);
        }
        self.traffic.fall_to(0).await;
        Ok(sent)
    }

    /// Shows progress and calls time, for as long as the broker keeps going.
    async fn watch(&self, options: &Options) -> Failure {
        let time_limit = options.total().is_none().then_some(options.seconds);
        let progress = Progress::new(time_limit.map_or(self.total, |limit| limit.as_millis() as u64));
        let (mut last_count, mut last_change) = (0, Duration::ZERO);
        loop {
            let (now, count) = (self.start.elapsed(), self.traffic.received());
            if count != last_count {
                (last_count, last_change) = (count, now);
            } else if now - last_change > PATIENCE {
                return Failure::Stalled { sent: self.traffic.sent(), missing: self.traffic.in_flight() };
            }
            progress.show(time_limit.map_or(count, |_| now.as_millis() as u64), count);
            let time_left = time_limit.map_or(Some(REDRAW_EVERY), |limit| limit.checked_sub(now));
            self.time_is_up.store(time_left.is_none(), Ordering::Relaxed);
            tokio::time::sleep(time_left.map_or(REDRAW_EVERY, |left| left.min(REDRAW_EVERY))).await;
        }
    }

    /// The producers take the run's messages in turn.
    async fn produce(self: Arc<Self>, producer: Producer, session: Session, number: u16) -> Result<Tally, Failure> {
        let (mut tally, mut unconfirmed, mut turn_bytes) = (Tally::default(), VecDeque::new(), 0);
        for place in (u64::from(number)..self.total).step_by(self.producers.into()) {
            if turn_bytes >= TURN_BYTES {
                turn_bytes = 0;
                tokio::task::yield_now().await;
            }
            turn_bytes += self.size + MESSAGE_BYTES;
            if self.traffic.in_flight() >= self.max_in_flight {
                self.traffic.fall_to(self.max_in_flight * 7 / 8).await;
            }
            if self.max_unconfirmed == Some(unconfirmed.len())
                && let Some(oldest) = unconfirmed.pop_front()
            {
                oldest.await?;
            }
            if tally.count > 0 && self.time_is_up.load(Ordering::Relaxed) {
                break;
            }
            let sent_at = match &self.metronome {
                // From when it was due, so that a stall counts against every message that it delays.
                Some(metronome) => Some(metronome.wait_for(place).await),
                None => tally.count.is_multiple_of(SAMPLE_EVERY).then(|| self.start.elapsed()),
            };
            let stamp = Stamp { producer: number, sequence: tally.count, sent_at };
            let message = Message::bytes(stamp.to_body(self.size)).with_persistence(self.persistent);
            tally.add(stamp);
            self.traffic.count_send();
            let confirmation = producer.send(message).await?;
            if self.max_unconfirmed.is_some() {
                unconfirmed.push_back(confirmation);
            }
        }
        session.flush().await?;
        Ok(tally)
    }

    async fn consume(self: Arc<Self>, mut consumer: Consumer) -> Result<(Tally, Latencies), Failure> {
        let (mut receipts, mut latencies) = (Receipts::new(self.producers, self.size), Latencies::new());
        let receiving = async {
            loop {
                let stamp = receipts.check(consumer.receive().await?.as_bytes()).map_err(Failure::Mismatch)?;
                if let Some(sent_at) = stamp.sent_at {
                    latencies.record(self.start.elapsed().saturating_sub(sent_at));
                }
                self.traffic.count_receipt();
            }
        };
        self.all_received.run_until_cancelled(receiving).await.unwrap_or(Ok::<_, Failure>(()))?;
        Ok((receipts.tally, latencies))
    }
}
