//! The codec between a scripted client and a scripted engine.

mod client_side;
mod fixture;
mod framing;
mod jms;
mod lifecycle;
mod messages;
mod subscriptions;
