//! The endpoints to try: those that were given, and then the members that a cluster has told of.

use std::net::IpAddr;
use std::sync::Arc;

use crossdock_native::Cluster;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Endpoint;
use super::endpoint::{Remote, Scheme, Way};

pub(crate) struct Routes {
    /// There is at least one.
    given: Vec<Arc<Endpoint>>,
    learns: bool,
    state: Mutex<State>,
    /// Whether the node last reached runs the engine, as a lone broker does.
    pub(crate) is_beside_leader: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    learnt: Vec<Arc<Endpoint>>,
    is_cluster: bool,
    last_worked: usize,
}

impl Routes {
    pub(crate) fn new(given: Vec<Endpoint>, learns: bool) -> Self {
        let given = given.into_iter().map(Arc::new).collect();
        Self { given, learns, state: Mutex::default(), is_beside_leader: watch::Sender::new(false) }
    }

    /// Whether its connections may go to more than one node.
    pub(crate) fn may_roam(&self) -> bool {
        self.given.len() > 1 || (self.learns && matches!(self.given[0].way, Way::Remote(_)))
    }

    /// Every endpoint with its place, in the order to try them for a connection that last went to `earlier`.
    ///
    /// Separate brokers share nothing, so there a client's connections stay together. In a cluster they spread.
    pub(super) fn in_order(&self, earlier: Option<usize>) -> Vec<(usize, Arc<Endpoint>)> {
        let state = self.state.lock();
        let mut all: Vec<_> = self.given.iter().chain(&state.learnt).cloned().enumerate().collect();
        let first = if state.is_cluster { earlier.unwrap_or(state.last_worked + 1) } else { state.last_worked };
        let first = first % all.len();
        all.rotate_left(first);
        if state.is_cluster {
            // Or a dead node's clients would all move to the same one.
            fastrand::shuffle(&mut all[1..]);
        }
        all
    }

    pub(super) fn note_success(&self, place: usize, reached: &Endpoint, cluster: Option<&Cluster>) {
        self.is_beside_leader.send_replace(cluster.is_none_or(|cluster| cluster.is_leader));
        let mut state = self.state.lock();
        (state.last_worked, state.is_cluster) = (place, cluster.is_some());
        if let Some(cluster) = cluster.filter(|_| self.learns) {
            let members = cluster.addresses.iter().filter_map(|address| member(reached, cluster.is_tls, address));
            let is_new = |member: &Endpoint| self.given.iter().all(|given| given.to_string() != member.to_string());
            state.learnt = members.filter(is_new).map(Arc::new).collect();
        }
    }
}

/// None unless it can be reached as `reached` was. So a password that has gone over TLS never goes without.
fn member(reached: &Endpoint, is_tls: bool, address: &str) -> Option<Endpoint> {
    let Way::Remote(known) = &reached.way else { return None };
    let (host, port) = address.rsplit_once(':')?;
    let host = host.trim_matches(['[', ']']);
    let is_loopback = |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let scheme = if is_tls { Scheme::Tls } else { Scheme::Tcp };
    let remote = Remote { scheme, host: host.into(), port: port.parse().ok()?, path: String::new() };
    let (login, virtual_host) = (reached.login.clone(), reached.virtual_host.clone());
    (known.scheme == scheme && (is_loopback(&known.host) || !is_loopback(host))).then_some(Endpoint {
        way: Way::Remote(remote),
        login,
        virtual_host,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learnt_through(url: &str, is_tls: bool, addresses: &[&str]) -> Routes {
        let routes = Routes::new(vec![Endpoint::parse(url).unwrap()], true);
        let cluster =
            Cluster { is_leader: false, is_tls, addresses: addresses.iter().map(|it| (*it).into()).collect() };
        routes.note_success(0, &routes.given[0], Some(&cluster));
        routes
    }

    #[test]
    fn members_are_learnt_only_where_they_can_be_reached_in_the_same_way() {
        let count = |url, is_tls, addresses| learnt_through(url, is_tls, addresses).in_order(None).len();
        assert_eq!(count("crossdock://a:1", false, &["a:1", "b:2", "[fd00::1]:3"]), 3);
        assert_eq!(count("crossdocks://a:1", true, &["b:2"]), 2);
        assert_eq!(count("crossdocks://a:1", false, &["b:2"]), 1);
        assert_eq!(count("quic://a:1", false, &["b:2"]), 1);
        assert_eq!(count("crossdock://a:1", false, &["127.0.0.1:2", "no port"]), 1);
    }

    #[test]
    fn a_new_connection_goes_to_the_next_member_and_a_broken_one_back_to_its_own() {
        let routes = learnt_through("crossdock://a:1", false, &["a:1", "b:1", "c:1"]);
        assert_eq!([None, Some(0), Some(2)].map(|earlier| routes.in_order(earlier)[0].0), [1, 0, 2]);
    }
}
