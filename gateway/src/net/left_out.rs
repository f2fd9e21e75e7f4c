//! Stands in for the modules that join nodes, without the feature `cluster`. There is never a relay, and only a relay
//! passes on a trunk or a steward's stream.

pub(super) mod relay {
    use crossdock_engine::Peer;

    use crate::net::connections::{Connections, Service};
    use crate::net::lobby::Arrival;

    pub(crate) enum Relay {}

    impl Relay {
        pub(in crate::net) fn serve<S>(&self, _: &Connections, _: Service, _: S, _: Peer, _: Arrival) {
            match *self {}
        }

        pub(in crate::net) fn serve_framed<T>(&self, _: &Connections, _: T, _: Peer, _: Arrival) {
            match *self {}
        }
    }
}

pub(super) mod rounds {
    use std::sync::Arc;

    use crossdock_engine::Engine;
    use tokio::sync::Mutex;

    use super::relay::Relay;

    pub(crate) fn go_round(_: &Engine, relay: Arc<Relay>) -> std::future::Pending<()> {
        match *relay {}
    }

    pub(in crate::net) async fn obey<S>(_: Engine, _: Arc<Mutex<()>>, _: S) {}
}

pub(super) mod spread {
    use crossdock_engine::{Connection, Peer};

    use super::relay::Relay;

    pub(in crate::net) enum Spread {}

    impl Spread {
        #[expect(clippy::new_ret_no_self, reason = "any backend will do, and this one's driver is compiled already")]
        pub(in crate::net) fn new(relay: &Relay, _: Peer) -> Connection {
            match *relay {}
        }
    }
}

pub(super) mod trunk {
    use crossdock_engine::Connection;

    use crate::net::connections::Connections;

    pub(in crate::net) fn serve<S>(_: &Connections, _: S, _: Connection) {}
}
