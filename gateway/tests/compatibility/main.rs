//! What earlier releases have stored and said, which every later build must take. See `docs/compatibility.md`.
//!
//! Nothing under `sets/` is ever changed or removed: a test that fails here has found a break.

#[path = "../amqp/client.rs"]
#[allow(dead_code, reason = "the tests of AMQP use the rest")]
mod amqp;
#[path = "../amqp1/peer.rs"]
#[allow(dead_code, reason = "the tests of AMQP 1.0 use the rest")]
mod amqp1;
#[path = "../../../core/store/tests/stores/servers/mariadb.rs"]
mod mariadb;
#[path = "../cluster/nodes.rs"]
#[allow(dead_code, reason = "the tests of clusters use the rest")]
mod nodes;
#[path = "../../../core/store/tests/stores/servers/postgres.rs"]
mod postgres;
#[path = "../../../core/store/tests/stores/servers/process.rs"]
mod process;
#[path = "../stomp/client.rs"]
#[allow(dead_code, reason = "the tests of STOMP use the rest")]
mod stomp;
#[path = "../support/mod.rs"]
mod support;

mod databases;
mod interfaces;
mod sets;
mod stock;
mod stores;
mod traffic;
