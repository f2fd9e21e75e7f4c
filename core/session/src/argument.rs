//! The names of the arguments that the engine acts on. `docs/queues.md` says what each means.

macro_rules! names {
    ($(#[$doc:meta])* $all:ident: $($constant:ident = $name:literal,)*) => {
        $(pub const $constant: &str = $name;)*
        $(#[$doc])*
        pub const $all: &[&str] = &[$($constant),*];
    };
}

names! {
    /// Those that shape a queue.
    OF_QUEUES:
    CLUSTERED = "x-clustered",
    DEAD_LETTER_EXCHANGE = "x-dead-letter-exchange",
    DEAD_LETTER_QUEUE = "x-dead-letter-queue",
    DEAD_LETTER_ROUTING_KEY = "x-dead-letter-routing-key",
    DEAD_LETTER_STRATEGY = "x-dead-letter-strategy",
    DELAYED_RETRY_MAX = "x-delayed-retry-max",
    DELAYED_RETRY_MIN = "x-delayed-retry-min",
    DELAYED_RETRY_TYPE = "x-delayed-retry-type",
    DELIVERY_LIMIT = "x-delivery-limit",
    DUPLICATE_WINDOW = "x-duplicate-window",
    EXPIRES = "x-expires",
    EXPIRY_QUEUE = "x-expiry-queue",
    MAX_DELIVERY_ATTEMPTS = "x-max-delivery-attempts",
    MAX_LENGTH = "x-max-length",
    MAX_LENGTH_BYTES = "x-max-length-bytes",
    MAX_PRIORITY = "x-max-priority",
    MAX_REDELIVERY_DELAY = "x-max-redelivery-delay",
    MESSAGE_TTL = "x-message-ttl",
    OVERFLOW = "x-overflow",
    QUEUE_TYPE = "x-queue-type",
    REDELIVERY_DELAY = "x-redelivery-delay",
    REDELIVERY_JITTER = "x-redelivery-jitter",
    REDELIVERY_MULTIPLIER = "x-redelivery-multiplier",
    SINGLE_ACTIVE_CONSUMER = "x-single-active-consumer",
}

names! {
    /// Those that shape a consumer. `SELECTOR` and `NO_LOCAL` also shape a binding.
    ///
    /// - `ALSO_FROM`, a list of names: more queues to consume from, under the same credit.
    /// - `BROWSE`, a flag: get copies of what is ready now, then [`BrowseEnded`](crate::EventKind::BrowseEnded).
    ///   Settling a copy returns its credit, and does nothing else.
    /// - `EXCLUSIVE_CONSUMER`, a flag: the first such consumer gets everything, and the others stand by.
    /// - `GATHER`, a flag: get a clustered queue's messages through the first engine, where transactions are.
    /// - `NO_LOCAL`, a flag: leave out what this connection sends, or on a binding what its client id does.
    /// - `PRIORITY`, a number.
    /// - `SELECTOR`, text.
    /// - `WILDCARD`, a flag: a name with `*` or `#` as a word stands for every present and future queue that it fits.
    /// - `WITHHOLD`, a flag: large bodies are [withheld](crate::Delivery::withheld). Only the native protocol has it.
    OF_CONSUMERS:
    ALSO_FROM = "x-also-from",
    BROWSE = "x-browse",
    EXCLUSIVE_CONSUMER = "x-exclusive-consumer",
    GATHER = "x-gather",
    NO_LOCAL = "x-no-local",
    PRIORITY = "x-priority",
    SELECTOR = "x-selector",
    WILDCARD = "x-wildcard",
    WITHHOLD = "x-withhold",
}
