//! How nodes talk: links that both ends have authenticated, and the calls that go over them.

mod calls;
mod directory;
mod link;
mod raft;
pub(crate) mod transfer;

pub(crate) use calls::{Acquaintance, Answer, Call, Condition, Petition, RaftCall, Standing};
pub use directory::{Dial, Dialing, Directory};
pub use link::{Io, Link, MAGIC};
pub(crate) use raft::Network;
