//! `[[queue-settings]]`: default arguments for queues by name. Each key is the argument without its `x-`.

use crossdock_engine::{InvalidArgument, QueueRule};
use crossdock_message::{Table, Value};
use crossdock_session::argument;
use serde::Deserialize;
use toml::Spanned;

use super::ConfigError;
use super::mistake::Source;
use super::units::{Pattern, ShortName, Size, Span};

/// How a setting's value reads as an argument's.
trait ToArgument {
    fn to_argument(&self) -> Value;
}

macro_rules! queue_settings {
    ($($field:ident: $kind:ty = $argument:ident,)*) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
        pub(super) struct QueueSettings {
            r#match: Pattern,
            $($field: Option<Spanned<$kind>>,)*
        }

        impl QueueSettings {
            /// Each argument that is given, and where in the file.
            fn arguments(&self) -> Vec<(&'static str, Value, usize)> {
                let all = [$(
                    self.$field.as_ref().map(|it| (argument::$argument, it.get_ref().to_argument(), it.span().start)),
                )*];
                all.into_iter().flatten().collect()
            }
        }
    };
}

queue_settings! {
    clustered: bool = CLUSTERED,
    dead_letter_exchange: String = DEAD_LETTER_EXCHANGE,
    dead_letter_queue: ShortName = DEAD_LETTER_QUEUE,
    dead_letter_routing_key: String = DEAD_LETTER_ROUTING_KEY,
    dead_letter_strategy: String = DEAD_LETTER_STRATEGY,
    delayed_retry_max: Span = DELAYED_RETRY_MAX,
    delayed_retry_min: Span = DELAYED_RETRY_MIN,
    delayed_retry_type: String = DELAYED_RETRY_TYPE,
    delivery_limit: i64 = DELIVERY_LIMIT,
    duplicate_window: i64 = DUPLICATE_WINDOW,
    expires: Span = EXPIRES,
    expiry_queue: ShortName = EXPIRY_QUEUE,
    max_delivery_attempts: i64 = MAX_DELIVERY_ATTEMPTS,
    max_length: i64 = MAX_LENGTH,
    max_priority: i64 = MAX_PRIORITY,
    max_redelivery_delay: Span = MAX_REDELIVERY_DELAY,
    max_size: Size = MAX_LENGTH_BYTES,
    message_ttl: Span = MESSAGE_TTL,
    overflow: String = OVERFLOW,
    redelivery_delay: Span = REDELIVERY_DELAY,
    redelivery_jitter: f64 = REDELIVERY_JITTER,
    redelivery_multiplier: f64 = REDELIVERY_MULTIPLIER,
    single_active_consumer: bool = SINGLE_ACTIVE_CONSUMER,
}

/// The engine judges the values, so that a setting and its argument always allow the same.
pub(super) fn to_rules(all: &[QueueSettings], source: &Source<'_>) -> Result<Vec<QueueRule>, ConfigError> {
    let to_rule = |settings: &QueueSettings| {
        let table: Table = settings.arguments().into_iter().map(|(name, value, _)| (name, value)).collect();
        QueueRule::new(settings.r#match.0.clone(), &table).map_err(|error| settings.locate(error, source))
    };
    let rules = all.iter().map(to_rule).collect::<Result<Vec<_>, _>>()?;
    for (settings, rule) in all.iter().zip(&rules) {
        rule.check_among(&rules).map_err(|error| settings.locate(error, source))?;
    }
    Ok(rules)
}

impl QueueSettings {
    fn locate(&self, InvalidArgument { name, problem }: InvalidArgument, source: &Source<'_>) -> ConfigError {
        let offset = self.arguments().into_iter().find(|(given, ..)| *given == name).map_or(0, |(.., offset)| offset);
        source.mistake(offset, format!("invalid `{}`: {}", name.trim_start_matches("x-"), problem.replace(" x-", " ")))
    }
}

impl ToArgument for ShortName {
    fn to_argument(&self) -> Value {
        self.0.as_str().into()
    }
}

impl ToArgument for String {
    fn to_argument(&self) -> Value {
        self.as_str().into()
    }
}

impl ToArgument for i64 {
    fn to_argument(&self) -> Value {
        (*self).into()
    }
}

impl ToArgument for f64 {
    fn to_argument(&self) -> Value {
        Value::F64(*self)
    }
}

impl ToArgument for bool {
    fn to_argument(&self) -> Value {
        (*self).into()
    }
}

impl ToArgument for Span {
    fn to_argument(&self) -> Value {
        Value::U64(self.0.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX))
    }
}

impl ToArgument for Size {
    fn to_argument(&self) -> Value {
        Value::I64(self.bytes().try_into().unwrap_or(i64::MAX))
    }
}
