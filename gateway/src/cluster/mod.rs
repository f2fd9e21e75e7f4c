//! The gateway's part in a cluster: it dials for the node, and runs an engine whenever that leads.

mod dial;
mod node;
mod operator;
mod settings;

pub(crate) use dial::directory;
pub(crate) use node::RunningNode;
pub use operator::{Cluster, ClusterStatus, EngineStatus, Member};
pub(crate) use settings::NodeSettings;
