//! Each command's arguments, the requests that it makes, and what it prints.

pub(super) mod act;
pub(super) mod backup;
pub(super) mod bridges;
pub(super) mod browse;
pub(super) mod cluster;
pub(super) mod connections;
pub(super) mod definitions;
pub(super) mod queues;
pub(super) mod receive;
pub(super) mod send;
pub(super) mod trace;
pub(super) mod users;

use super::failure::Result;
use super::output::Output;
use super::target::Target;

pub(super) trait Run {
    async fn run(self, target: &Target, output: &Output) -> Result<()>;
}
