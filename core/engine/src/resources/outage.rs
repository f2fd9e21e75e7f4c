//! Whether the store is away: because it says so, or because it says nothing.

use crate::locks::Mutex;
use crate::store::{StoreError, Unavailable};

/// Five seconds of the pagers' ticks.
const SILENT_TICKS: u32 = 10;

#[derive(Default)]
pub(crate) struct Outage(Mutex<State>);

#[derive(Default)]
struct State {
    cause: Option<String>,
    /// How many ticks the call that is under way has lasted.
    waited: Option<u32>,
}

impl Outage {
    pub(crate) fn cause(&self) -> Option<String> {
        self.0.lock().cause.clone()
    }

    pub(crate) fn watch(&self, call: impl FnOnce() -> Result<(), StoreError>) -> Result<(), StoreError> {
        self.0.lock().waited = Some(0);
        let outcome = call();
        let mut state = self.0.lock();
        state.waited = None;
        match &outcome {
            Err(error) if error.is::<Unavailable>() => state.begin(error.to_string()),
            Ok(()) if state.cause.take().is_some() => tracing::info!("the store is back"),
            _ => {}
        }
        outcome
    }

    pub(crate) fn tick(&self) {
        let mut state = self.0.lock();
        state.waited = state.waited.map(|ticks| ticks.saturating_add(1));
        if state.waited == Some(SILENT_TICKS) {
            state.begin("it has not answered for five seconds".into());
        }
    }
}

impl State {
    fn begin(&mut self, cause: String) {
        if self.cause.is_none() {
            tracing::error!(cause, "the store is unavailable; confirms wait until it is back");
        }
        self.cause = Some(cause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_hangs_is_an_outage_until_it_returns_and_idling_is_none() {
        let outage = Outage::default();
        let after = |ticks| {
            (0..ticks).for_each(|_| outage.tick());
            outage.cause().is_some()
        };
        assert!(!after(2 * SILENT_TICKS));
        let hang = || {
            assert_eq!([after(SILENT_TICKS - 1), after(1)], [false, true]);
            Ok(())
        };
        outage.watch(hang).unwrap();
        assert!(!after(2 * SILENT_TICKS));
    }
}
