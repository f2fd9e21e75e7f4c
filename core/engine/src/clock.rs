//! The engine's only source of time, so that tests can own it.

use std::time::SystemTime;

use crossdock_message::Timestamp;

/// Read once for a batch of work, never for a message.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

#[derive(Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }
}
