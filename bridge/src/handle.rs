//! A running bridge, from outside: its status, and the orders that it takes.

use std::fmt;

use tokio::sync::watch;
use tracing::Instrument;

use crate::pump::Pump;
use crate::{Bridge, Quality};

/// What a bridge is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// One of its ends is not connected, and it is trying.
    #[default]
    Connecting,
    /// Both ends are connected.
    Running,
    /// It has been told to take nothing more.
    Paused,
    /// It has given up, for the reason in [`Status::last_error`]. [`BridgeHandle::resume`] makes it try again.
    Failed,
    /// It has been stopped.
    Stopped,
}

/// As in the log: `running`.
impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Connecting => "connecting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        })
    }
}

/// A bridge's state, and its counts since it was started. It displays as one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// What it is doing.
    pub state: State,
    /// Messages that the target has confirmed. A transaction counts whole, even what it has put back at the source.
    pub forwarded: u64,
    /// Attempts that the target has refused.
    pub refused: u64,
    /// Messages that have gone to the dead-letter queue.
    pub dead_lettered: u64,
    /// Copies from a topic that were left out, because they had come from the target.
    pub looped: u64,
    /// Messages whose fate a break left unknown, under at-most-once.
    pub possibly_lost: u64,
    /// Messages that the bridge holds now.
    pub held: u64,
    /// Connections that have broken, or could not be made.
    pub outages: u64,
    /// The latest refusal or outage.
    pub last_error: Option<String>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { state, forwarded, refused, dead_lettered, looped, possibly_lost, held, outages, last_error } = self;
        write!(f, "state={state} forwarded={forwarded} refused={refused} ")?;
        write!(f, "dead_lettered={dead_lettered} looped={looped} possibly_lost={possibly_lost} held={held} ")?;
        write!(f, "outages={outages}")?;
        last_error.iter().try_for_each(|error| write!(f, " last_error={error:?}"))
    }
}

/// One end of a bridge, as it may be shown to an operator.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// As [`Endpoint::describe`](crate::Endpoint::describe) gives it, so with no password.
    pub broker: String,
    /// Such as `/queue/orders`.
    pub destination: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Run,
    Pause,
    Stop,
}

/// A running bridge. It stops when the last clone of this is dropped.
#[derive(Clone, Debug)]
pub struct BridgeHandle {
    name: String,
    source: Place,
    target: Place,
    quality: Quality,
    orders: watch::Sender<Order>,
    status: watch::Receiver<Status>,
}

impl BridgeHandle {
    pub(crate) fn spawn(bridge: Bridge) -> Self {
        let ((orders, taken), (reported, status)) = (watch::channel(Order::Run), watch::channel(Status::default()));
        let (name, span) = (bridge.name.clone(), tracing::error_span!(parent: None, "bridge", name = bridge.name));
        let source = Place { broker: bridge.source.describe(), destination: bridge.from.clone() };
        let target = Place { broker: bridge.target.describe(), destination: bridge.to.clone() };
        let quality = bridge.quality;
        tokio::spawn(Pump::new(bridge, taken, reported).run().instrument(span));
        Self { name, source, target, quality, orders, status }
    }

    /// The bridge's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it takes messages from.
    pub fn source(&self) -> &Place {
        &self.source
    }

    /// Where it sends them.
    pub fn target(&self) -> &Place {
        &self.target
    }

    /// What it promises.
    pub fn quality(&self) -> Quality {
        self.quality
    }

    /// How it is doing.
    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// Waits until its status is as wanted, or it has stopped.
    pub async fn wait_for(&self, wanted: impl FnMut(&Status) -> bool) -> Status {
        let _ = self.status.clone().wait_for(wanted).await;
        self.status()
    }

    /// Finishes what is on its way, and sends nothing more.
    pub fn pause(&self) {
        self.give(Order::Pause);
    }

    /// Goes on after a pause, or tries again after a failure.
    pub fn resume(&self) {
        self.give(Order::Run);
    }

    /// Finishes what is on its way, gives the rest back to the source, and disconnects. It takes a few seconds at most.
    pub async fn stop(&self) {
        self.give(Order::Stop);
        self.wait_for(|status| status.state == State::Stopped).await;
    }

    fn give(&self, order: Order) {
        self.orders.send_modify(|current| *current = if *current == Order::Stop { Order::Stop } else { order });
    }
}
