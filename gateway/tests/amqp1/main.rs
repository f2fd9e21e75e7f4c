//! AMQP 1.0 frame by frame, against the real binary. Qpid JMS drives it in `interop-tests/jms`.

#[path = "../tls/authority.rs"]
#[allow(dead_code, reason = "the tests of TLS use the rest")]
mod authority;
#[path = "../stomp/client.rs"]
#[allow(dead_code, reason = "the tests of STOMP use the rest")]
mod stomp;
#[path = "../support/mod.rs"]
mod support;
#[path = "../../../codecs/test_splits.rs"]
mod test_splits;
#[path = "../tls/clients.rs"]
#[allow(dead_code, reason = "the tests of TLS use the rest")]
mod tls;

mod codec;
mod crossing;
mod flow;
mod messages;
mod opening;
mod peer;
mod transactions;
