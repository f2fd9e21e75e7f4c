//! Carries the steward's orders from the first engine to the further ones, and their reports back.
//!
//! Orders are one frame. A report is two: itself or an error's text, and then its parcels as stores keep messages.
//! Between reports, an empty frame asks for a round.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use crossdock_engine::parts::{Orders, Report, Steward};
use crossdock_engine::{Engine, Peer};
use crossdock_message::Message;
use futures_util::StreamExt;
use futures_util::future::{join_all, select_all};
use futures_util::stream::BoxStream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::connections::Service;
use super::relay::Relay;
use super::trunk::{put_cbor, take_cbor, take_frame};
use crate::data::FORMATS;

/// How long a round waits for one engine, which is time enough for it to fail over.
const PATIENCE: Duration = Duration::from_secs(5);
/// For one that did not answer in the last round, which must not hold up the others in each.
const LITTLE_PATIENCE: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_millis(20);

/// Gives the work that goes round for as long as it is polled. The engine knows of the others at once.
pub(crate) fn go_round(engine: &Engine, relay: Arc<Relay>) -> impl Future<Output = ()> + use<> {
    let further = |relay: &Relay| (relay.engines() - 1) as u8;
    let (mut steward, mut calls) = (engine.steward(further(&relay)), Vec::new());
    async move {
        let mut engines = relay.node().watch_engines();
        loop {
            engines.mark_unchanged();
            calls.extend((calls.len() + 1..).map_while(|number| relay.of_engine(number)).map(Call::new));
            steward.count_engines(calls.len() as u8);
            let has_calls = !calls.is_empty();
            let rest = if has_calls { make_round(&mut steward, &mut calls).await } else { Duration::MAX };
            tokio::select! {
                _ = timeout(rest, steward.is_wanted()) => {}
                Ok(()) = engines.changed() => {}
                _ = async { select_all(calls.iter_mut().map(|call| Box::pin(call.rings()))).await }, if has_calls => {}
            }
        }
    }
}

async fn make_round(steward: &mut Steward, calls: &mut [Call]) -> Duration {
    let round = steward.begin().await;
    let reports = join_all(calls.iter_mut().zip(&round.orders).map(|(call, orders)| call.give(orders))).await;
    steward.finish(round, reports).await
}

/// The steward's way to one engine.
struct Call {
    relay: Arc<Relay>,
    line: Option<Line>,
    is_silent: bool,
}

struct Line {
    to_engine: Box<dyn AsyncWrite + Unpin + Send>,
    from_engine: BoxStream<'static, BytesMut>,
    input: BytesMut,
}

impl Call {
    fn new(relay: Arc<Relay>) -> Self {
        Self { relay, line: None, is_silent: false }
    }

    /// Completes when the engine asks for a round, or has gone.
    async fn rings(&mut self) {
        let Some(line) = &mut self.line else { return std::future::pending().await };
        if line.next_frame().await.is_err() {
            self.line = None;
        }
    }

    async fn give(&mut self, orders: &Orders) -> Result<Report, String> {
        let (mut encoded, mut cause) = (Vec::new(), "it has no leader".to_owned());
        put_cbor(&mut encoded, orders);
        let patience = if self.is_silent { LITTLE_PATIENCE } else { PATIENCE };
        let insisting = async {
            loop {
                match self.attempt(&encoded).await {
                    Ok(report) => return report,
                    Err(error) => cause = error.to_string(),
                }
                sleep(RETRY_AFTER).await;
            }
        };
        let outcome = timeout(patience, insisting).await;
        if !std::mem::replace(&mut self.is_silent, outcome.is_err()) && self.is_silent {
            tracing::warn!(cause, "an engine does not answer");
        }
        outcome.map_err(|_| cause)
    }

    /// A line is kept only between whole exchanges.
    async fn attempt(&mut self, orders: &[u8]) -> io::Result<Report> {
        let mut line = match self.line.take() {
            Some(line) => line,
            None => {
                let found = self.relay.find_leader(Service::Steward, Peer::default()).await;
                let (upstream, leader_lost) = found.map_err(|cause| io::Error::other(cause.text()))?;
                Line {
                    to_engine: upstream.input,
                    from_engine: upstream.output.until(leader_lost),
                    input: BytesMut::new(),
                }
            }
        };
        write_frames(&mut line.to_engine, &[orders]).await?;
        let mut head = BytesMut::new();
        while head.is_empty() {
            head = line.next_frame().await?;
        }
        let mut report = take_cbor::<Result<Report, String>>(&mut &head[..])?.map_err(io::Error::other)?;
        let parcels = line.next_frame().await?;
        let mut parcels = &parcels[..];
        while !parcels.is_empty() {
            report.parcels.push(Message::decode(&mut parcels, &FORMATS).map_err(io::Error::other)?);
        }
        // A copy of what is left, so that the parcels' memory is freed.
        self.line = Some(Line { input: line.input[..].into(), ..line });
        Ok(report)
    }
}

impl Line {
    async fn next_frame(&mut self) -> io::Result<BytesMut> {
        loop {
            if let Some(frame) = take_frame(&mut self.input)? {
                return Ok(frame);
            }
            self.input.unsplit(self.from_engine.next().await.ok_or_else(|| io::Error::other("its leader has gone"))?);
        }
    }
}

/// A further engine's end. `turn` keeps a deposed steward's last orders apart from its successor's.
pub(super) async fn obey(engine: Engine, turn: Arc<Mutex<()>>, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let serving = async {
        let mut input = BytesMut::new();
        loop {
            while let Some(frame) = take_frame(&mut input)? {
                let (orders, only_one) = (take_cbor(&mut &frame[..])?, turn.lock().await);
                let report = engine.obey(orders).await.map_err(|error| error.to_string());
                drop(only_one);
                let mut head = Vec::new();
                put_cbor(&mut head, &report);
                let parcels = encode_parcels(report.map(|it| it.parcels).unwrap_or_default()).await?;
                write_frames(&mut stream, &[&head, &parcels]).await?;
            }
            tokio::select! {
                count = stream.read_buf(&mut input) => if count? == 0 { return io::Result::Ok(()) },
                () = engine.has_parcels() => write_frames(&mut stream, &[&[]]).await?,
            }
        }
    };
    if let Err(error) = serving.await {
        tracing::debug!(%error, "the steward's connection failed");
    }
}

async fn encode_parcels(parcels: Vec<Message>) -> io::Result<Vec<u8>> {
    if parcels.is_empty() {
        return Ok(Vec::new());
    }
    // A body may have been shed to the spool.
    let encode = move || {
        parcels.iter().try_fold(Vec::new(), |mut out, message| {
            message.encode_head(&mut out);
            out.extend(message.body().read(0, usize::MAX)?);
            Ok(out)
        })
    };
    spawn_blocking(encode).await?
}

async fn write_frames(to: &mut (impl AsyncWrite + Unpin), frames: &[&[u8]]) -> io::Result<()> {
    for frame in frames {
        to.write_u32_le(frame.len().try_into().map_err(io::Error::other)?).await?;
        to.write_all(frame).await?;
    }
    to.flush().await
}
