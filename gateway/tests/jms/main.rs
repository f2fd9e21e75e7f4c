//! Each JMS feature over AMQP 0-9-1, through lapin and against the real binary.

#[path = "../support/mod.rs"]
mod support;

#[path = "../amqp/client.rs"]
#[allow(dead_code, reason = "the AMQP tests use the rest")]
mod client;

mod consumers;
mod duplicates;
mod redelivery;
mod scheduling;
mod steps;
mod subscriptions;
