//! All that an engine knows of the node that it runs on.

use crossdock_cluster::{Node, Role, Status};
use crossdock_engine::Peer;

use crate::{ClusterStatus, Config};

#[derive(Clone)]
pub(crate) struct Seat {
    node: Node,
    /// The members speak TLS.
    is_tls: bool,
}

impl Seat {
    pub(super) fn new(node: &Node, config: &Config) -> Self {
        Self { node: node.clone(), is_tls: config.cluster().is_some_and(|cluster| cluster.is_tls) }
    }

    /// How many engines the cluster has.
    pub(crate) fn engines(&self) -> usize {
        self.node.engines()
    }

    pub(crate) async fn status(&self) -> ClusterStatus {
        ClusterStatus::of(self.node.survey().await)
    }

    /// The name of the node that `client` came to, if some engine would have no majority without it.
    pub(crate) async fn indispensable(&self, client: &Peer) -> Option<String> {
        let asked = client.via.as_ref().map_or(self.node.name(), |via| &via.node);
        let can_spare_it = |Status { members, .. }: &Status| {
            let others =
                members.iter().filter(|it| it.name != asked && it.role != Role::Joining && it.reachable == Some(true));
            2 * others.count() > members.len()
        };
        (!self.node.survey().await.iter().all(can_spare_it)).then(|| asked.into())
    }

    /// What a native client is told, so that it can find the other nodes.
    pub(crate) fn greeting(&self, client: &Peer) -> crossdock_native::Cluster {
        let members = self.node.status().members.into_iter().filter(|member| member.role != Role::Joining);
        let addresses = members.map(|it| it.address.into()).collect();
        crossdock_native::Cluster { is_leader: client.via.is_none(), is_tls: self.is_tls, addresses }
    }
}
