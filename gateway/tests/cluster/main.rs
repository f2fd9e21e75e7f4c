//! Clusters of real processes on loopback. Partitions are tested in `interop-tests/cluster`.

#[path = "../amqp/client.rs"]
#[allow(dead_code, reason = "the tests of AMQP use the rest")]
mod amqp;
#[path = "../tls/authority.rs"]
#[allow(dead_code, reason = "the tests of TLS use the rest")]
mod authority;
mod clients;
mod embedded;
mod engines;
mod failing_over;
#[path = "../client/fixture.rs"]
#[allow(dead_code, reason = "the tests of the client use the rest")]
mod fixture;
mod membership;
mod moving;
mod nodes;
#[path = "../amqp1/peer.rs"]
#[allow(dead_code, unused_imports, reason = "the tests of AMQP 1.0 use the rest")]
mod peer;
mod rebuilding;
mod spreading;
#[path = "../stomp/client.rs"]
#[allow(dead_code, reason = "the tests of STOMP use the rest")]
mod stomp;
#[path = "../support/mod.rs"]
mod support;
