//! The names that AMQP's JMS mapping and other brokers have for what its sections lack. The bridge uses them too.

pub const MESSAGE_TYPE: &str = "x-opt-jms-msg-type";
pub const DESTINATION_KIND: &str = "x-opt-jms-dest";
pub const REPLY_KIND: &str = "x-opt-jms-reply-to";
pub const DELIVERY_TIME: &str = "x-opt-delivery-time";
pub const DELIVERY_DELAY: &str = "x-opt-delivery-delay";
pub const APP_ID: &str = "x-opt-app-id";
pub const GROUP: &str = "JMSXGroupID";
pub const GROUP_SEQUENCE: &str = "JMSXGroupSeq";

/// An id that is not text is marked with its type.
pub const UUID_PREFIX: &str = "ID:AMQP_UUID:";
pub const ULONG_PREFIX: &str = "ID:AMQP_ULONG:";

/// As in RabbitMQ, an annotation is a header to other protocols if its name starts with `x-`. The `x-opt-` ones are
/// for brokers.
pub fn is_header(annotation: &[u8]) -> bool {
    annotation.starts_with(b"x-") && !annotation.starts_with(b"x-opt-")
}
