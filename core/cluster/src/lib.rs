//! Crossdock's replication. openraft agrees on one log of commits, every node files them in a journal of its own, and
//! the leader lends its owner a [`Store`](crossdock_engine::store::Store) to run an engine on.
//!
//! A cluster may have several engines. Each has a Raft group, a log and a journal of its own.
//!
//! It opens no socket: its owner dials and accepts for it. `docs/cluster.md` has the promises.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod census;
mod engine_set;
mod net;
mod node;
mod operator;
mod status;
mod storage;
mod tenure;
mod timing;
mod types;

pub use census::MAX_ENGINES;
pub use engine_set::EngineSet;
pub use net::{Dial, Dialing, Directory, Io, Link, MAGIC};
pub use node::{Group, Leader, Node, Relayed, Settings};
pub use operator::{Order, OrderError, give_order};
pub use status::{MemberStatus, Role, Status};
pub use storage::{further_engines_in, journal_in};
pub use tenure::{Deposed, Lease, Tenure};
