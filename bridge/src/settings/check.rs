//! Whether a bridge's settings make sense, and its two ends can keep their promise.

use std::time::Duration;

use crossdock_message::MAX_NAME_BYTES;
use crossdock_session::Destination;

use crate::{Bridge, Quality, SettingsError};

/// Twice this is the prefetch, which AMQP keeps in 16 bits. It also keeps a resend within a target's duplicate window.
const MAX_BATCH_SIZE: usize = 5000;
const MAX_BRIDGE_NAME_BYTES: usize = 128;
/// Far below what would overflow a clock.
const MAX_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) fn plain_destination(setting: &'static str, text: &str) -> Result<String, SettingsError> {
    let invalid = |why: String| SettingsError::new(setting, format!("invalid destination {text:?}: {why}"));
    match text.parse::<Destination>().map_err(|error| invalid(error.to_string()))? {
        Destination::TempQueue(_) | Destination::TempTopic(_) | Destination::ReplyQueue(_) => {
            Err(invalid("a bridge needs one that outlasts a connection".into()))
        }
        _ if text.contains(',') => Err(invalid("a bridge has one at each end; make a bridge for each".into())),
        destination => Ok(destination.to_string()),
    }
}

/// The one spelling of a destination that has two.
pub(crate) fn canonical(destination: &str) -> String {
    let queue = |name| [Destination::QUEUE, name].concat();
    destination.strip_prefix(Destination::EXISTING_QUEUE).map_or_else(|| destination.to_owned(), queue)
}

pub(super) fn problem(bridge: &Bridge) -> Option<(&'static str, String)> {
    let (source, target) = (bridge.source.abilities(), bridge.target.abilities());
    let (from, to) = (bridge.source.describe(), bridge.target.describe());
    let is_sound = |multiplier: f64| (1.0..=1000.0).contains(&multiplier);
    let is_name = |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len());
    let is_once = bridge.quality == Quality::ExactlyOnce;
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_. ".contains(letter);
    let waits = [
        ("batch-time", bridge.batch_time),
        ("reconnect-interval", bridge.reconnection.first),
        ("max-reconnect-interval", bridge.reconnection.longest),
        ("redelivery-delay", bridge.redelivery.first),
        ("max-redelivery-delay", bridge.redelivery.longest),
    ];
    Some(if !(1..=MAX_BRIDGE_NAME_BYTES).contains(&bridge.name.len()) || !bridge.name.chars().all(is_plain) {
        ("name", format!("a bridge's name has 1 to {MAX_BRIDGE_NAME_BYTES} bytes of letters, digits, spaces and `-_.`"))
    } else if !(1..=MAX_BATCH_SIZE).contains(&bridge.batch_size) {
        ("batch-size", format!("the batch size goes from 1 to {MAX_BATCH_SIZE}"))
    } else if !is_sound(bridge.reconnection.multiplier) {
        ("reconnect-multiplier", "a multiplier goes from 1 to 1000".into())
    } else if !is_sound(bridge.redelivery.multiplier) {
        ("redelivery-multiplier", "a multiplier goes from 1 to 1000".into())
    } else if bridge.reconnection.first.is_zero() {
        ("reconnect-interval", "the interval must be above zero".into())
    } else if let Some((setting, _)) = waits.into_iter().find(|(_, wait)| *wait > MAX_WAIT) {
        (setting, "a wait lasts a year at most".into())
    } else if bridge.max_attempts == Some(0) {
        ("max-delivery-attempts", "a message needs at least one attempt".into())
    } else if !bridge.id_header.as_deref().is_none_or(is_name) {
        ("message-id-header", format!("a header's name has 1 to {MAX_NAME_BYTES} bytes"))
    } else if bridge.has_one_broker() && canonical(&bridge.from) == canonical(&bridge.to) {
        ("target", "the target is the source".into())
    } else if !canonical(&bridge.dead_letter_queue).starts_with(Destination::QUEUE) {
        ("dead-letter-queue", "it must be a queue, since a topic or an exchange may keep nothing".into())
    } else if canonical(&bridge.dead_letter_queue) == canonical(&bridge.from) {
        ("dead-letter-queue", "the dead-letter queue is the source; name another".into())
    } else if bridge.selector.is_some() && !source.selects {
        ("selector", format!("the source {from} has no selectors"))
    } else if bridge.subscription.is_some() && bridge.source_is_queue() {
        ("durable-subscription", "only a topic or an exchange has subscriptions, and the source is a queue".into())
    } else if bridge.subscription.is_some() && !source.subscribes_durably {
        ("durable-subscription", format!("the source {from} has no durable subscriptions"))
    } else if is_once && !target.detects_duplicates && !bridge.is_transacted() {
        let ways = "a target that detects duplicates (Crossdock, or Artemis with `detects-duplicates = true`), or one \
                    broker with transactions at both ends";
        ("quality", format!("exactly-once needs {ways}; the target {to} is not known to detect duplicates"))
    } else if bridge.is_transacted() && bridge.target.user().is_some_and(|user| Some(user) != bridge.source.user()) {
        ("target", "exactly-once within one broker is one transaction, so both ends need the same user".into())
    } else if is_once && !bridge.source_is_queue() && bridge.subscription.is_none() {
        ("quality", "exactly-once from a topic needs a `durable-subscription`, or a break would lose messages".into())
    } else {
        return None;
    })
}
