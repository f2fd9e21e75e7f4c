//! Headers that tell the broker to do something. Every codec reads them through here, so they mean the same in all.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::{Annotations, MAX_NAME_BYTES, Name, Schedule, Timestamp, Value};

pub(crate) const X_DELAY: &str = "x-delay";

const DIRECTIVES: [(&str, Kind); 13] = [
    (X_DELAY, Kind::XDelay),
    ("AMQ_SCHEDULED_DELAY", Kind::Delay),
    ("AMQ_SCHEDULED_PERIOD", Kind::Period),
    ("AMQ_SCHEDULED_REPEAT", Kind::Repeat),
    ("AMQ_SCHEDULED_CRON", Kind::Cron),
    ("AMQ_SCHEDULED_TIME", Kind::Time),
    ("_AMQ_SCHED_DELIVERY", Kind::Time),
    ("x-delivery-time", Kind::Time),
    ("JMSXGroupID", Kind::Group),
    ("_AMQ_GROUP_ID", Kind::Group),
    ("JMSXGroupSeq", Kind::GroupSequence),
    ("x-deduplication-header", Kind::DuplicateId),
    ("_AMQ_DUPL_ID", Kind::DuplicateId),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    XDelay,
    Delay,
    Period,
    Repeat,
    Cron,
    Time,
    Group,
    GroupSequence,
    DuplicateId,
}

/// One such header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Directive {
    name: &'static str,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the header `{name}` must be {expected}")]
pub struct InvalidDirective {
    name: &'static str,
    expected: &'static str,
}

impl Directive {
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        let found = DIRECTIVES.iter().find(|(known, _)| known.as_bytes() == name);
        found.map(|&(name, kind)| Self { name, kind })
    }

    /// The headers that have done their work once a scheduled message is due.
    pub(crate) fn scheduling_headers() -> impl Iterator<Item = &'static str> {
        let schedules = |kind| !matches!(kind, Kind::Group | Kind::GroupSequence | Kind::DuplicateId);
        DIRECTIVES.into_iter().filter(move |(_, kind)| schedules(*kind)).map(|(name, _)| name)
    }

    /// A null or empty value asks for nothing. Of a repeated header, apply only the first.
    pub fn apply(self, value: &Value, annotations: &mut Annotations) -> Result<(), InvalidDirective> {
        if *value == Value::Null || value.as_str() == Some("") {
            return Ok(());
        }
        let invalid = |expected| InvalidDirective { name: self.name, expected };
        let number = |expected| whole_number(value).ok_or(invalid(expected));
        let millis = || number("a number of milliseconds").map(|millis| u64::try_from(millis).unwrap_or(0));
        let text = || short_text(value).ok_or(invalid("text of at most 255 bytes"));
        match self.kind {
            // A delay that has been served comes back negated, and a client may well publish it again.
            Kind::XDelay | Kind::Delay | Kind::Period if millis()? == 0 => {}
            Kind::XDelay | Kind::Delay => {
                let schedule = schedule(annotations);
                schedule.delay = Duration::from_millis(millis()?);
                schedule.by_x_delay = self.kind == Kind::XDelay;
            }
            Kind::Period => schedule(annotations).period = Duration::from_millis(millis()?),
            Kind::Repeat => schedule(annotations).repeats = number("a count, or -1 for ever")?.max(-1),
            Kind::Cron => schedule(annotations).cron = Some(text()?),
            Kind::Time => {
                schedule(annotations).not_before = match value {
                    Value::Timestamp(time) => *time,
                    _ => Timestamp::from_millis(millis()?),
                }
            }
            Kind::Group => annotations.extras_mut().group = Some(text()?),
            Kind::GroupSequence => annotations.extras_mut().ends_group = number("a number")? < 0,
            Kind::DuplicateId => {
                let id = match value {
                    Value::Bytes(bytes) => bytes.clone(),
                    _ => plain_text(value).ok_or(invalid("text, bytes or a number"))?.into_bytes(),
                };
                annotations.extras_mut().duplicate_id = Some(digest(&[&id]));
            }
        }
        Ok(())
    }
}

impl Annotations {
    /// The duplicate id, for a place that holds messages for many destinations. Stores keep it, so it cannot change.
    pub fn duplicate_id_with_route(&self) -> Option<u128> {
        let id = self.extras().duplicate_id?.to_le_bytes();
        Some(digest(&[&id, &[self.exchange.len() as u8], self.exchange.as_bytes(), self.routing_key.as_bytes()]))
    }
}

fn digest(parts: &[&[u8]]) -> u128 {
    let digest = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    u128::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
}

fn schedule(annotations: &mut Annotations) -> &mut Schedule {
    annotations.extras_mut().schedule.get_or_insert_default()
}

/// Clients send numbers as integers, floats or text, as their language makes easiest.
fn whole_number(value: &Value) -> Option<i64> {
    let value = value.as_str().map_or_else(|| value.clone(), |text| Value::Untyped(text.into()));
    value.as_integer().or_else(|| value.as_float().filter(|number| number.is_finite()).map(|number| number as i64))
}

fn plain_text(value: &Value) -> Option<String> {
    match value {
        Value::Bytes(bytes) => String::from_utf8(bytes.clone()).ok(),
        // As floats, neighbours among these would be the same.
        Value::U64(number) => Some(number.to_string()),
        Value::Decimal { digits, scale } if digits.unsigned_abs().checked_ilog10() >= Some(f64::DIGITS) => {
            Some(format!("{digits}e-{scale}"))
        }
        _ => value.as_str().map(str::to_owned).or_else(|| value.as_float().map(|_| value.to_string())),
    }
}

fn short_text(value: &Value) -> Option<Name> {
    plain_text(value).filter(|text| text.len() <= MAX_NAME_BYTES).map(Name::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(name: &str, value: Value) -> Result<Annotations, InvalidDirective> {
        let mut annotations = Annotations::default();
        Directive::named(name.as_bytes()).unwrap().apply(&value, &mut annotations).map(|()| annotations)
    }

    #[test]
    fn a_delay_may_be_any_kind_of_number_and_a_spent_one_asks_for_nothing() {
        for value in [Value::U16(1500), Value::F64(1500.0), "1500".into(), Value::Untyped("1500".into())] {
            let schedule = applied("x-delay", value).unwrap().extras().schedule.clone().unwrap();
            assert_eq!(schedule.delay, Duration::from_millis(1500));
        }
        for value in [Value::I64(-1500), Value::I8(0), Value::Null] {
            assert_eq!(applied("x-delay", value), Ok(Annotations::default()));
        }
        let error = applied("x-delay", "soon".into()).unwrap_err();
        assert_eq!(error.to_string(), "the header `x-delay` must be a number of milliseconds");
    }

    #[test]
    fn a_duplicate_id_is_the_same_in_every_spelling_and_type() {
        let id = |name, value| applied(name, value).unwrap().extras().duplicate_id.unwrap();
        let text = id("_AMQ_DUPL_ID", Value::Untyped("42".into()));
        assert_eq!(id("x-deduplication-header", Value::I32(42)), text);
        assert_eq!(id("_AMQ_DUPL_ID", Value::Bytes(b"42".into())), text);
        assert_ne!(id("_AMQ_DUPL_ID", "43".into()), text);
    }

    #[test]
    fn large_numbers_that_are_neighbours_are_different_ids() {
        assert_eq!(plain_text(&Value::U64(u64::MAX - 1)).unwrap(), "18446744073709551614");
        let decimal = |digits| plain_text(&Value::Decimal { digits, scale: 2 }).unwrap();
        assert_ne!(decimal(i64::MAX), decimal(i64::MAX - 1));
        assert_eq!(decimal(150), "1.5");
    }
}
