//! What a binding on a headers exchange asks of a message.

use crossdock_message::{Name, Table, Value};
use crossdock_session::argument;

pub(crate) struct HeadersMatch {
    needs_all: bool,
    /// A null value asks only that the header be there.
    wanted: Vec<(Name, Value)>,
}

impl HeadersMatch {
    /// The error says what is wrong with `x-match`.
    pub(crate) fn new(arguments: &Table) -> Result<Self, String> {
        let (needs_all, with_x) = match arguments.get("x-match").map(|mode| (mode, mode.as_str())) {
            None | Some((_, Some("all"))) => (true, false),
            Some((_, Some("any"))) => (false, false),
            Some((_, Some("all-with-x"))) => (true, true),
            Some((_, Some("any-with-x"))) => (false, true),
            Some((mode, _)) => return Err(format!("expected all, any, all-with-x or any-with-x, not {mode}")),
        };
        let counts = |name: &str| {
            !["x-match", argument::SELECTOR, argument::NO_LOCAL].contains(&name) && (with_x || !name.starts_with("x-"))
        };
        Ok(Self { needs_all, wanted: arguments.clone().into_iter().filter(|(name, _)| counts(name)).collect() })
    }

    pub(crate) fn matches(&self, headers: &Table) -> bool {
        let is_met = |(name, wanted): &(Name, Value)| {
            headers.get(name).is_some_and(|value| *wanted == Value::Null || wanted.is_equivalent(value))
        };
        if self.needs_all { self.wanted.iter().all(is_met) } else { self.wanted.iter().any(is_met) }
    }
}
