//! Waits for a shared store to come free. Whichever broker holds the store's lock is the live one.

use std::pin::pin;
use std::time::Duration;

use crossdock_engine::store::Store;
use crossdock_store::JournalError;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::Error;
use crate::config::StoreSettings;
use crate::data::open_store;
use crate::database::cause_to_wait;
use crate::error::internal;

const PAUSE: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// None if `stop` completes while it waits. A store that is not shared gets one try.
pub(crate) async fn claim_store(
    settings: &StoreSettings,
    stop: impl Future<Output = ()>,
) -> Result<Option<Box<dyn Store>>, Error> {
    let (mut stop, mut last_cause) = (pin!(stop), None);
    loop {
        let own = settings.clone();
        let error = match spawn_blocking(move || open_store(&own)).await.map_err(internal)? {
            Ok(store) => {
                last_cause.inspect(|_| tracing::info!("the store is free, so this broker takes over"));
                return Ok(Some(store));
            }
            Err(error) => error,
        };
        let Some(cause) = Cause::of(&error).filter(|_| settings.is_shared) else { return Err(error) };
        if last_cause.as_ref() != Some(&cause) {
            cause.log();
        }
        let pause = if cause == Cause::Taken { PAUSE } else { PAUSE_AFTER_FAILURE };
        last_cause = Some(cause);
        if timeout(pause, &mut stop).await.is_ok() {
            return Ok(None);
        }
    }
}

/// Why it waits.
#[derive(PartialEq, Eq)]
pub(crate) enum Cause {
    Taken,
    Failure(String),
}

impl Cause {
    fn of(error: &Error) -> Option<Self> {
        let Error::Store(error) = error else { return None };
        match error.downcast_ref() {
            Some(JournalError::Locked { .. }) => Some(Self::Taken),
            _ => cause_to_wait(error),
        }
    }

    fn log(&self) {
        match self {
            Self::Taken => tracing::info!("standing by, since another broker has the store"),
            Self::Failure(cause) => tracing::warn!(cause, "cannot open the store, and will go on trying"),
        }
    }
}
