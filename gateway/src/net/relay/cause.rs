//! Why a node ends a client's connection in the engine's place.

#[derive(Clone, Copy)]
pub(in crate::net) enum Cause {
    NoLeader,
    LeaderLost,
    NotRestored,
    MayHaveMissed,
    StaleSettlement,
    Draining,
}

impl Cause {
    pub(in crate::net) fn text(self) -> &'static str {
        match self {
            Self::NoLeader => "this node is in touch with no leader of its cluster; try again, or another node",
            Self::LeaderLost => {
                "the cluster is failing over, and what was not confirmed may or may not have taken effect; connect again"
            }
            Self::NotRestored => {
                "the cluster is failing over, and this connection has used something that does not, such as a queue \
                 that is not durable, an exclusive consumer or an open transaction; connect again"
            }
            Self::MayHaveMissed => {
                "the cluster is failing over, and a consumer that does not acknowledge may have missed messages; \
                 connect again"
            }
            Self::StaleSettlement => {
                "the cluster has failed over since that message was delivered, so it comes again and cannot be settled; \
                 connect again"
            }
            Self::Draining => "this node is draining or stopping; use another",
        }
    }

    pub(super) fn as_http(self) -> String {
        let body = serde_json::json!({ "status": "failed", "error": "service_unavailable", "reason": self.text() });
        let (head, body) = ("HTTP/1.1 503 Service Unavailable\r\nconnection: close", body.to_string());
        format!("{head}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    }
}
