//! The protocols that a bridge speaks by itself.

pub(crate) mod amqp091;
pub(crate) mod amqp10;
pub(crate) mod crossdock;
pub(crate) mod stomp;
