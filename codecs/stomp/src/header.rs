//! The headers that mean something to the broker, so that each name is compared only once.

use crossdock_message::Directive;
use crossdock_session::argument;

macro_rules! keys {
    ($($key:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Key {
            $($key,)*
            /// One of the arguments that shape a queue.
            QueueArgument,
            /// A [`Directive`], such as a delay.
            Directive,
            /// A frame's own header with blanks around its name, which clients that trim would take for the real one.
            Disguised,
            /// The application's.
            Other,
        }

        impl Key {
            fn exactly(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$key),)*
                    _ => None,
                }
            }

            /// Empty for a key that stands for many names.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$key => $name,)*
                    Self::QueueArgument | Self::Directive | Self::Disguised | Self::Other => "",
                }
            }
        }
    };
}

keys! {
    Destination = "destination",
    ContentLength = "content-length",
    Receipt = "receipt",
    Transaction = "transaction",
    Id = "id",
    Ack = "ack",
    MessageId = "message-id",
    Subscription = "subscription",
    Redelivered = "redelivered",
    DeliveryCount = "x-delivery-count",
    JmsDeliveryCount = "JMSXDeliveryCount",
    Requeue = "requeue",

    Persistent = "persistent",
    Priority = "priority",
    Expiration = "expiration",
    Expires = "expires",
    ContentType = "content-type",
    ContentEncoding = "content-encoding",
    CorrelationId = "correlation-id",
    AmqpMessageId = "amqp-message-id",
    ReplyTo = "reply-to",
    Type = "type",
    UserId = "user-id",
    AppId = "app-id",
    Timestamp = "timestamp",

    PrefetchCount = "prefetch-count",
    PrefetchSize = "activemq.prefetchSize",
    Durable = "durable",
    AutoDelete = "auto-delete",
    Exclusive = "exclusive",
    QueueName = "x-queue-name",

    Selector = "selector",
    XSelector = "x-selector",
    NoLocal = "no-local",
    XNoLocal = "x-no-local",
    ActiveMqNoLocal = "activemq.noLocal",
    Browser = "browser",
    XBrowse = "x-browse",
    ActiveMqExclusive = "activemq.exclusive",
    ActiveMqPriority = "activemq.priority",
    ConsumerPriority = "consumer-priority",
    ActiveMqSubscriptionName = "activemq.subscriptionName",
    DurableSubscriptionName = "durable-subscription-name",
    DurableSubscriberName = "durable-subscriber-name",
    SharedSubscriptionName = "shared-subscription-name",

    AcceptVersion = "accept-version",
    Host = "host",
    Login = "login",
    Passcode = "passcode",
    HeartBeat = "heart-beat",
    ClientId = "client-id",
}

impl Key {
    pub(crate) fn of(name: &str) -> Self {
        Self::exactly(name).unwrap_or_else(|| {
            let trimmed = name.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
            // Other `x-` headers are too often an application's own, such as `x-request-id`, to be taken for arguments.
            if name.starts_with("x-") && argument::OF_QUEUES.contains(&name) {
                Self::QueueArgument
            } else if Directive::named(name.as_bytes()).is_some() {
                Self::Directive
            } else if trimmed.len() < name.len() && Self::exactly(trimmed).is_some_and(Self::is_vouched_for) {
                Self::Disguised
            } else {
                Self::Other
            }
        })
    }

    /// It describes one frame rather than the message, so it is neither stored nor passed on.
    pub(crate) fn is_frame_only(self) -> bool {
        matches!(
            self,
            Self::Destination
                | Self::ContentLength
                | Self::Receipt
                | Self::Transaction
                | Self::Ack
                | Self::MessageId
                | Self::Subscription
                | Self::Redelivered
                | Self::DeliveryCount
                | Self::JmsDeliveryCount
                | Self::Disguised
        )
    }

    /// A consumer trusts it to come from the broker, so no application header may take its name.
    pub(crate) fn is_vouched_for(self) -> bool {
        self.is_frame_only() || matches!(self, Self::UserId | Self::Persistent)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KeySet(u64);

const _: () = assert!((Key::Other as u32) < u64::BITS);

impl KeySet {
    pub(crate) fn contains(self, key: Key) -> bool {
        self.0 & (1 << key as u32) != 0
    }

    /// False if this repeats a header, in which case the first counts.
    pub(crate) fn insert(&mut self, key: Key) -> bool {
        let is_new = !self.contains(key) || matches!(key, Key::QueueArgument | Key::Directive | Key::Other);
        self.0 |= 1 << key as u32;
        is_new
    }
}
