//! The commands that manage a broker, and its metrics, against the real binary.

#[path = "../tls/authority.rs"]
#[allow(dead_code, reason = "only its broker is used here")]
mod authority;
#[path = "../stomp/client.rs"]
#[allow(dead_code, reason = "only a part is used here")]
mod stomp;
#[path = "../support/mod.rs"]
mod support;

mod administering;
mod connecting;
mod data;
mod fixture;
mod messaging;
mod metrics;
mod queues;
