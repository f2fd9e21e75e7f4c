//! The Rust client against a real broker. Each test runs over every transport that it can.

/// Makes a test of each function for each transport.
macro_rules! over {
    ([$($transport:ident),*] $tests:tt) => { $(over!($transport $tests);)* };
    ($transport:ident [$($test:ident),* $(,)?]) => {
        #[allow(non_snake_case, reason = "it is named after the transport")]
        mod $transport {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                crate::fixture::in_time(super::$test(crate::fixture::Transport::$transport)).await;
            })*
        }
    };
}

macro_rules! over_every_transport {
    ($($test:ident),* $(,)?) => { over!([Tcp, Tls, WebSocket, SecureWebSocket, Quic, InProcess] [$($test),*]); };
}

/// For tests that need the broker in a process of its own.
macro_rules! over_the_network {
    ($($test:ident),* $(,)?) => { over!([Tcp, Tls, WebSocket, SecureWebSocket, Quic] [$($test),*]); };
}

#[path = "../tls/authority.rs"]
#[allow(dead_code, reason = "the tests of TLS use the rest")]
mod authority;
#[path = "../stomp/client.rs"]
#[allow(dead_code, reason = "the tests of STOMP use the rest")]
mod stomp;
#[path = "../support/mod.rs"]
mod support;

mod acknowledging;
mod breaks;
mod connecting;
mod crossing;
mod fixture;
mod messaging;
mod pool;
mod relay;
mod restarts;
mod rights;
mod streaming;
mod subscriptions;
mod transactions;
mod xa;
