//! The `[[bridges]]` tables. The bridge's own builder judges the values, and each of its complaints gets a line here.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use crossdock_bridge::{Bridge, BridgeBuilder, Quality};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::ConfigError;
use super::bridge_end::{End, EndTable, ThisBroker};
use super::mistake::{Given, Source};
use super::units::Span;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(super) struct BridgeTable {
    name: Spanned<String>,
    source: EndTable,
    target: EndTable,
    quality: Option<Spanned<QualityName>>,
    batch_size: Option<Spanned<usize>>,
    batch_time: Option<Spanned<Span>>,
    reconnect_interval: Option<Spanned<Span>>,
    reconnect_multiplier: Option<Spanned<f64>>,
    max_reconnect_interval: Option<Spanned<Span>>,
    max_reconnect_attempts: Option<Spanned<Attempts>>,
    redelivery_delay: Option<Spanned<Span>>,
    redelivery_multiplier: Option<Spanned<f64>>,
    max_redelivery_delay: Option<Spanned<Span>>,
    max_delivery_attempts: Option<Spanned<Attempts>>,
    dead_letter_queue: Option<Spanned<String>>,
    strict_order: Option<Spanned<bool>>,
    prevent_loops: Option<Spanned<bool>>,
    selector: Option<Spanned<String>>,
    durable_subscription: Option<Spanned<String>>,
    client_id: Option<Spanned<String>>,
    message_id_header: Option<Spanned<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum QualityName {
    #[serde(rename = "at-most-once")]
    AtMost,
    #[serde(rename = "at-least-once")]
    AtLeast,
    #[serde(rename = "exactly-once")]
    Exactly,
}

impl From<QualityName> for Quality {
    fn from(name: QualityName) -> Self {
        match name {
            QualityName::AtMost => Self::AtMostOnce,
            QualityName::AtLeast => Self::AtLeastOnce,
            QualityName::Exactly => Self::ExactlyOnce,
        }
    }
}

/// A limit, which -1 turns off.
#[derive(Clone, Copy, Debug)]
struct Attempts(Option<u32>);

impl<'de> Deserialize<'de> for Attempts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match i64::deserialize(deserializer)? {
            -1 => Ok(Self(None)),
            count => u32::try_from(count)
                .map(|count| Self(Some(count)))
                .map_err(|_| D::Error::custom(format!("{count} is not a number of attempts; -1 means no limit"))),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct BridgeSettings {
    table: BridgeTable,
    source: End,
    target: End,
    name: Given<String>,
    /// The keys that were given, and where.
    keys: Vec<Given<&'static str>>,
    /// Of the table's keys and values, wherever in the file it is.
    digest: u64,
}

pub(super) fn to_settings(
    tables: Vec<BridgeTable>,
    written: &[toml::Value],
    file: &Source<'_>,
    folder: &Path,
) -> Result<Vec<BridgeSettings>, ConfigError> {
    let mut names = BTreeSet::new();
    let settle = |(table, written): (BridgeTable, &toml::Value)| {
        let name = file.given(table.name.span().start, table.name.get_ref().clone());
        if !names.insert(name.value.clone()) {
            return Err(name.mistake(format!("another bridge is named {:?}", name.value)));
        }
        let (source, target) = (table.source.to_end(file, folder)?, table.target.to_end(file, folder)?);
        let keys = table.offsets().into_iter().filter_map(|(key, offset)| Some(file.given(offset?, key))).collect();
        Ok(BridgeSettings { table, source, target, name, keys, digest: digest(written.to_string()) })
    };
    tables.into_iter().zip(written).map(settle).collect()
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl BridgeTable {
    fn offsets(&self) -> [(&'static str, Option<usize>); 19] {
        fn offset<T>(value: &Option<Spanned<T>>) -> Option<usize> {
            value.as_ref().map(|value| value.span().start)
        }
        [
            ("source", Some(self.source.offset())),
            ("target", Some(self.target.offset())),
            ("quality", offset(&self.quality)),
            ("batch-size", offset(&self.batch_size)),
            ("batch-time", offset(&self.batch_time)),
            ("reconnect-interval", offset(&self.reconnect_interval)),
            ("reconnect-multiplier", offset(&self.reconnect_multiplier)),
            ("max-reconnect-interval", offset(&self.max_reconnect_interval)),
            ("max-reconnect-attempts", offset(&self.max_reconnect_attempts)),
            ("redelivery-delay", offset(&self.redelivery_delay)),
            ("redelivery-multiplier", offset(&self.redelivery_multiplier)),
            ("max-redelivery-delay", offset(&self.max_redelivery_delay)),
            ("max-delivery-attempts", offset(&self.max_delivery_attempts)),
            ("dead-letter-queue", offset(&self.dead_letter_queue)),
            ("strict-order", offset(&self.strict_order)),
            ("selector", offset(&self.selector)),
            ("durable-subscription", offset(&self.durable_subscription)),
            ("client-id", offset(&self.client_id)),
            ("message-id-header", offset(&self.message_id_header)),
        ]
    }

    fn apply(&self, builder: BridgeBuilder) -> BridgeBuilder {
        Applying(builder)
            .with(&self.quality, |it, quality| it.quality((*quality).into()))
            .with(&self.batch_size, |it, size| it.batch_size(*size))
            .with(&self.batch_time, |it, time| it.batch_time(time.0))
            .with(&self.reconnect_interval, |it, time| it.reconnect_interval(time.0))
            .with(&self.reconnect_multiplier, |it, multiplier| it.reconnect_multiplier(*multiplier))
            .with(&self.max_reconnect_interval, |it, time| it.max_reconnect_interval(time.0))
            .with(&self.max_reconnect_attempts, |it, attempts| it.max_reconnect_attempts(attempts.0))
            .with(&self.redelivery_delay, |it, time| it.redelivery_delay(time.0))
            .with(&self.redelivery_multiplier, |it, multiplier| it.redelivery_multiplier(*multiplier))
            .with(&self.max_redelivery_delay, |it, time| it.max_redelivery_delay(time.0))
            .with(&self.max_delivery_attempts, |it, attempts| it.max_delivery_attempts(attempts.0))
            .with(&self.dead_letter_queue, |it, name| it.dead_letter_queue(name))
            .with(&self.strict_order, |it, strict| it.strict_order(*strict))
            .with(&self.prevent_loops, |it, prevent| it.prevent_loops(*prevent))
            .with(&self.selector, |it, selector| it.selector(selector))
            .with(&self.durable_subscription, |it, name| it.durable_subscription(name))
            .with(&self.client_id, |it, id| it.client_id(id))
            .with(&self.message_id_header, |it, name| it.message_id_header((!name.is_empty()).then_some(name)))
            .0
    }
}

/// Leaves a key that was not given at the builder's default.
struct Applying(BridgeBuilder);

impl Applying {
    fn with<T>(self, value: &Option<Spanned<T>>, set: impl FnOnce(BridgeBuilder, &T) -> BridgeBuilder) -> Self {
        match value {
            Some(value) => Self(set(self.0, value.get_ref())),
            None => self,
        }
    }
}

impl BridgeSettings {
    /// Changes when its table does, or a password or a certificate that the table names.
    pub(super) fn fingerprint(&self) -> Result<u64, ConfigError> {
        Ok(digest((self.digest, self.source.outside_inputs()?, self.target.outside_inputs()?)))
    }

    /// Reads passwords and certificates, but connects to nothing.
    pub(super) fn build(&self, broker: Option<&ThisBroker>) -> Result<Bridge, ConfigError> {
        let (source, target) = (self.source.endpoint(broker)?, self.target.endpoint(broker)?);
        let builder =
            Bridge::builder(&self.name.value, source, self.source.destination(), target, self.target.destination());
        self.table.apply(builder).build().map_err(|error| {
            match self.keys.iter().find(|key| key.value == error.setting()) {
                Some(key) => key.mistake(error),
                None => self.name.mistake(error),
            }
        })
    }
}
