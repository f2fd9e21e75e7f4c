//! The times that decide how soon a dead leader is replaced, and how long a live one may serve unheard.

use std::time::Duration;

use openraft::{Config, SnapshotPolicy};

const HEARTBEAT: Duration = Duration::from_millis(100);
/// A follower that has heard from its leader votes for nobody else for this long.
pub(crate) const LOYALTY: Duration = Duration::from_millis(600);
/// After that it waits at least this long, and at most as long again as it was loyal, before it stands itself.
const HESITATION: Duration = Duration::from_millis(250);
/// A leader serves for this long after sending what a majority has answered. The rest of [`LOYALTY`] is a margin.
pub(crate) const LEASE: Duration = Duration::from_millis(500);
/// After this long without a word, a node counts as gone, and so do the clients that came through it.
pub(crate) const SILENCE: Duration = Duration::from_secs(2);
/// How often a node looks at its duties.
pub(crate) const TICK: Duration = Duration::from_millis(100);

pub(crate) fn raft_config() -> Config {
    let millis = |time: Duration| time.as_millis() as u64;
    Config {
        cluster_name: "crossdock".into(),
        heartbeat_interval: millis(HEARTBEAT),
        election_timeout_min: millis(HESITATION),
        election_timeout_max: millis(LOYALTY),
        enable_pre_vote: Some(true),
        // A leader that can send but not hear must fall silent, or its followers would stay loyal for ever.
        quorum_loss_probe_interval: Some(millis(4 * LOYALTY)),
        enable_leader_restore: Some(false),
        // A follower whose disk has lost its last batch is sent that again, instead of stopping the leader.
        allow_log_reversion: Some(true),
        // The log is trimmed by its bytes, which openraft does not know.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        backoff: format!("{}ms", millis(HEARTBEAT)),
        ..Config::default()
    }
}
