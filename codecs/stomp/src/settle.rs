//! ACK and NACK, and the token in a MESSAGE's `ack` header.
//!
//! The token holds the delivery's number and its subscription's mode, so settling by token looks nothing up. When in
//! doubt, an acknowledgement covers less rather than more: a second delivery is better than a lost message.

use bytes::BytesMut;
use crossdock_session::{DeliveryId, Outcome, Reach, Retry, Settle, Target, TransactionId};

use crate::escape::Version;
use crate::fault::Fault;
use crate::frame::{Head, Verb};
use crate::header::Key;
use crate::settings::Settings;
use crate::subscriptions::Subscriptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AckMode {
    Auto,
    Cumulative,
    Individual,
}

impl AckMode {
    pub(crate) fn of(head: &Head<'_>) -> Result<Self, Fault> {
        match head.raw(Key::Ack) {
            None | Some("auto") => Ok(Self::Auto),
            Some("client") => Ok(Self::Cumulative),
            Some("client-individual") => Ok(Self::Individual),
            Some(_) => Err(head.invalid(Key::Ack, "auto, client or client-individual")),
        }
    }

    pub(crate) fn put_token(self, out: &mut BytesMut, delivery: DeliveryId) {
        out.extend_from_slice(if self == Self::Cumulative { b"upto-" } else { b"only-" });
        out.extend_from_slice(itoa::Buffer::new().format(delivery.0).as_bytes());
    }

    fn reach(self) -> Reach {
        if self == Self::Cumulative { Reach::AndEarlierOfItsConsumer } else { Reach::Only }
    }
}

fn parse_token(token: &str) -> Option<(Target, AckMode)> {
    let (mode, number) = match token.split_at_checked(5)? {
        ("upto-", number) => (AckMode::Cumulative, number),
        ("only-", number) => (AckMode::Individual, number),
        _ => return None,
    };
    Some((Target::Delivery(DeliveryId(number.parse().ok()?)), mode))
}

/// None if the frame names a subscription that has ended, whose messages have been requeued already.
pub(crate) fn settlement(
    head: &Head<'_>,
    subscriptions: &Subscriptions,
    transaction: Option<TransactionId>,
    settings: Settings,
) -> Result<Option<Settle>, Fault> {
    // Clients mix the versions' forms up, and RabbitMQ lets them.
    let [proper, other] =
        if head.version == Version::V1_2 { [Key::Id, Key::MessageId] } else { [Key::MessageId, Key::Id] };
    let key = if head.has(proper) { proper } else { other };
    let token = head.raw(key).ok_or_else(|| head.missing(proper))?;

    let (target, mode) = if let Some(parsed) = parse_token(token) {
        parsed
    } else {
        let identity = token.parse().map_err(|_| head.invalid(key, "the `ack` or `message-id` of a MESSAGE"))?;
        match head.get(Key::Subscription).filter(|id| !id.is_empty()) {
            None => (Target::Message(identity, None), subscriptions.common_ack_mode()),
            Some(id) => match subscriptions.find(&id) {
                Some((consumer, mode)) => (Target::Message(identity, Some(consumer)), mode),
                None => return Ok(None),
            },
        }
    };
    let outcome = match head.verb {
        Verb::Ack => Outcome::Accept,
        _ if head.flag(Key::Requeue).unwrap_or(!settings.nack_dead_letters) => Outcome::Retry(Retry::Returned),
        _ => Outcome::Reject,
    };
    Ok(Some(Settle { target, reach: mode.reach(), outcome, transaction, tolerate_late: true }))
}
