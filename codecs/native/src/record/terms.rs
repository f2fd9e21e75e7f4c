//! The compound fields of requests and answers: specifications, settlements, errors and XA's terms.

use crossdock_session::{
    Binding, Bound, Consume, Credit, Error, ErrorKind, ExchangeSpec, Outcome, QueueSpec, Reach, Retry, Settle, Target,
    Xa, Xid,
};

use super::greeting::shortened;
use crate::error::{ProtocolError, Result};
use crate::field::{Field, Put, Take};

/// A variant's number is its place in one of these, so they only ever grow at the end.
const REACHES: [Reach; 3] = [Reach::Only, Reach::AndEarlierInSession, Reach::AndEarlierOfItsConsumer];
const OUTCOMES: [Outcome; 5] = [
    Outcome::Accept,
    Outcome::Reject,
    Outcome::Release,
    Outcome::Retry(Retry::Returned),
    Outcome::Retry(Retry::Failed),
];

#[inline]
fn number_of<T: PartialEq>(variant: T, all: &[T]) -> u8 {
    all.iter().position(|known| *known == variant).expect("every variant is listed") as u8
}

#[inline]
fn variant<T: Copy>(number: u8, all: &[T], what: &'static str) -> Result<T> {
    all.get(usize::from(number)).copied().ok_or(ProtocolError::Unknown { what, number })
}

impl Field for QueueSpec {
    fn encode(&self, out: &mut Vec<u8>) {
        let Self { name, generated_name, durable, exclusive, auto_delete, jms_priorities, topic, arguments } = self;
        out.flags([*durable, *exclusive, *auto_delete, *generated_name, *jms_priorities, topic.is_some()]);
        out.field(name).optional(topic.as_ref()).field(arguments);
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        let [durable, exclusive, auto_delete, generated_name, jms_priorities, has_topic] = input.flags()?;
        let (name, topic, arguments) = (input.field()?, input.optional(has_topic)?, input.field()?);
        Ok(Self { name, generated_name, durable, exclusive, auto_delete, jms_priorities, topic, arguments })
    }
}

impl Field for ExchangeSpec {
    fn encode(&self, out: &mut Vec<u8>) {
        let Self { name, kind, durable, auto_delete, internal, arguments } = self;
        out.flags([*durable, *auto_delete, *internal]).field(name).field(kind).field(arguments);
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        let [durable, auto_delete, internal] = input.flags()?;
        Ok(Self {
            name: input.field()?,
            kind: input.field()?,
            arguments: input.field()?,
            durable,
            auto_delete,
            internal,
        })
    }
}

impl Field for Binding {
    fn encode(&self, out: &mut Vec<u8>) {
        let Self { source, destination, key, arguments } = self;
        let (Bound::Queue(name) | Bound::Exchange(name)) = destination;
        out.flags([matches!(destination, Bound::Exchange(_))]).field(source).field(name).field(key).field(arguments);
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        let [to_exchange] = input.flags()?;
        let (source, name) = (input.field()?, input.field()?);
        let destination = if to_exchange { Bound::Exchange(name) } else { Bound::Queue(name) };
        Ok(Self { source, destination, key: input.field()?, arguments: input.field()? })
    }
}

impl Field for Consume {
    fn encode(&self, out: &mut Vec<u8>) {
        let Self { consumer, label: _, queue, auto_accept, credit, exclusive, arguments, further_parts: _ } = self;
        out.flags([*auto_accept, *exclusive]).field(consumer).field(queue);
        match credit {
            Credit::Unlimited => out.field(&0_u8),
            Credit::Window(count) => out.field(&1_u8).field(count),
            Credit::Granted(count) => out.field(&2_u8).field(count),
        };
        out.field(arguments);
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        let [auto_accept, exclusive] = input.flags()?;
        let (consumer, queue) = (input.field()?, input.field()?);
        let credit = match input.field()? {
            0 => Credit::Unlimited,
            1 => Credit::Window(input.field()?),
            2 => Credit::Granted(input.field()?),
            number => return Err(ProtocolError::Unknown { what: "kind of credit", number }),
        };
        Ok(Self {
            consumer,
            label: None,
            queue,
            auto_accept,
            credit,
            exclusive,
            arguments: input.field()?,
            further_parts: 0,
        })
    }
}

impl Field for Settle {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        let Self { target, reach, outcome, transaction, tolerate_late } = self;
        out.flags([transaction.is_some(), *tolerate_late]).optional(transaction.as_ref());
        out.field(&number_of(*outcome, &OUTCOMES)).field(&number_of(*reach, &REACHES));
        match target {
            Target::Delivery(delivery) => out.field(&0_u8).field(delivery),
            Target::Message(identity, None) => out.field(&1_u8).field(identity),
            Target::Message(identity, Some(consumer)) => out.field(&2_u8).field(identity).field(consumer),
            Target::All => out.field(&3_u8),
        };
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        let [has_transaction, tolerate_late] = input.flags()?;
        let transaction = input.optional(has_transaction)?;
        let outcome = variant(input.field()?, &OUTCOMES, "outcome")?;
        let reach = variant(input.field()?, &REACHES, "reach")?;
        let target = match input.field()? {
            0 => Target::Delivery(input.field()?),
            1 => Target::Message(input.field()?, None),
            2 => Target::Message(input.field()?, Some(input.field()?)),
            3 => Target::All,
            number => return Err(ProtocolError::Unknown { what: "kind of target", number }),
        };
        Ok(Self { target, reach, outcome, transaction, tolerate_late })
    }
}

macro_rules! error_codes {
    ($($code:literal => $kind:ident,)*) => {
        impl Field for Error {
            fn encode(&self, out: &mut Vec<u8>) {
                let code: u8 = match self.kind() {
                    $(ErrorKind::$kind => $code,)*
                };
                out.field(&code).sized(shortened(self.cause()));
            }

            fn decode(input: &mut &[u8]) -> Result<Self> {
                let kind = match input.field::<u8>()? {
                    $($code => ErrorKind::$kind,)*
                    // A later release's. This kind promises nothing about a retry, and the cause says the rest.
                    _ => ErrorKind::Conflict,
                };
                Ok(Self::new(kind, input.text()?))
            }
        }
    };
}

error_codes! {
    1 => LoginRefused,
    2 => UnknownVirtualHost,
    3 => AccessRefused,
    4 => NotFound,
    5 => Locked,
    6 => Conflict,
    7 => InvalidArgument,
    8 => UnknownExchangeKind,
    9 => UnknownDelivery,
    10 => QueueFull,
    11 => LimitExceeded,
    12 => OutOfOrder,
    13 => RolledBack,
    14 => DiskFull,
    15 => Unreadable,
}

impl Field for Xid {
    fn encode(&self, out: &mut Vec<u8>) {
        out.field(&self.format).sized(&self.global).sized(&self.branch);
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        Ok(Self { format: input.field()?, global: input.sized()?.into(), branch: input.sized()?.into() })
    }
}

impl Field for Xa {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Start { xid, transaction, join, timeout } => {
                out.field(&0_u8).flags([*join, timeout.is_some()]);
                out.field(xid).field(transaction).optional(timeout.as_ref())
            }
            Self::End { xid, failed } => out.field(&1_u8).flags([*failed]).field(xid),
            Self::Prepare(xid) => out.field(&2_u8).field(xid),
            Self::Commit { xid, one_phase } => out.field(&3_u8).flags([*one_phase]).field(xid),
            Self::Rollback(xid) => out.field(&4_u8).field(xid),
            Self::Recover => out.field(&5_u8),
            Self::Forget(xid) => out.field(&6_u8).field(xid),
        };
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        Ok(match input.field()? {
            0 => {
                let [join, has_timeout] = input.flags()?;
                let (xid, transaction) = (input.field()?, input.field()?);
                Self::Start { xid, transaction, join, timeout: input.optional(has_timeout)? }
            }
            1 => Self::End { failed: input.flags::<1>()?[0], xid: input.field()? },
            2 => Self::Prepare(input.field()?),
            3 => Self::Commit { one_phase: input.flags::<1>()?[0], xid: input.field()? },
            4 => Self::Rollback(input.field()?),
            5 => Self::Recover,
            6 => Self::Forget(input.field()?),
            number => return Err(ProtocolError::Unknown { what: "XA verb", number }),
        })
    }
}
