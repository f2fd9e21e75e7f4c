//! An input is a selector, and then the native protocol's encoding of the properties to try it on.

use crossdock_message::{Annotations, Message, Probe, Selector};

use crate::parts;

pub fn selector(input: &[u8]) {
    let mut parts = parts(input);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let selector = match Selector::parse(&text) {
        Ok(selector) => selector,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let properties = parts.next().unwrap_or_default();
    let message = Message::new(Annotations::new("exchange", "key"), crossdock_native::FORMAT, properties, b"body");
    let probe = Probe::new(&message);
    if selector.matches(&probe)
        && let Ok(negation) = Selector::parse(&format!("NOT ({text})"))
    {
        assert!(!negation.matches(&probe), "a condition and its negation are both true");
    }
}
