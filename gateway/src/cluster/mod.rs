//! The gateway's part in a cluster: it dials for the node, and runs an engine whenever that leads.
//!
//! The rest of the crate reaches the cluster only through this module and `net`'s relay, so that `left_out/cluster.rs`
//! can stand in for it.

mod dial;
mod node;
mod operator;
mod seat;
mod settings;
mod status;

pub(crate) use crossdock_cluster::{Deposed, MAX_ENGINES, further_engines_in, journal_in};
pub(crate) use dial::check;
pub(crate) use node::RunningNode;
pub use operator::Cluster;
pub(crate) use seat::Seat;
pub(crate) use settings::NodeSettings;
