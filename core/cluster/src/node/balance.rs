//! Spreads the leaders of the further engines over the nodes.
//!
//! Only the busiest node gives one away, and only to a node that leads at least two fewer. So there is one move at a
//! time, each evens things out, and they come to an end. A node that is adrift gives them all away. One that most
//! others cannot call gives away the first engine too, since only its own clients could use that.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::{Group, Node, office};
use crate::timing::TICK;
use crate::types::NodeId;

/// For this long the leaders must have stayed the same, and an heir fit.
const CALM: Duration = Duration::from_secs(2);
/// Long enough to hear whether the others are adrift too, as all are while the first engine fails over.
const CALM_WHEN_ADRIFT: Duration = Duration::from_millis(500);
/// A move interrupts its engine even if it fails, so this doubles with each failure.
const CALM_AFTER_FAILURE: Duration = Duration::from_secs(5);
const LONGEST_CALM: Duration = Duration::from_secs(600);
/// Failures are forgotten once no move has been due for this long.
const FORGET_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
struct Move {
    engine: usize,
    heir: NodeId,
}

pub(super) async fn spread(node: &Node) -> Infallible {
    let (mut seen, mut since) = ((Vec::new(), None), Instant::now());
    // For each engine that was given away and has no other leader yet, the calm before another try.
    let mut tried = BTreeMap::<usize, Duration>::new();
    loop {
        sleep(TICK).await;
        let groups = node.groups();
        let leaders: Vec<_> = groups.iter().map(|group| group.leader.borrow().clone()).collect();
        tried.retain(|engine, _| leaders[*engine].as_ref().is_none_or(|leader| leader.is_this_node));
        let names: Vec<_> = leaders.iter().flatten().map(|leader| leader.member.name.as_str()).collect();
        let (due, calm, reason) = match way_out(&groups) {
            Some((due, reason)) => (Some(due), CALM_WHEN_ADRIFT, reason),
            None => (next_move(node.name(), &groups, &names), CALM, "leads more than its share"),
        };
        let situation = (leaders, due.map(|it| it.engine));
        if seen != situation {
            (seen, since) = (situation, Instant::now());
        } else if due.is_none() && since.elapsed() > FORGET_AFTER {
            tried.clear();
        } else if let Some(Move { engine, heir }) = due
            && since.elapsed() > *tried.get(&engine).unwrap_or(&calm)
            && let Ok(seat) = groups[engine].seat()
        {
            tracing::info!(engine, "this node {reason}, and gives an engine away");
            *seat.heir.lock() = Some(heir);
            tried.entry(engine).and_modify(|calm| *calm = LONGEST_CALM.min(2 * *calm)).or_insert(CALM_AFTER_FAILURE);
            since = Instant::now();
        }
    }
}

fn way_out(groups: &[Arc<Group>]) -> Option<(Move, &'static str)> {
    groups.iter().filter(|group| group.is_led_here()).find_map(|group| {
        let seat = group.seat().ok()?;
        let reason = if group.is_adrift() {
            "is out of touch with the first engine"
        } else if office::is_out_of_reach(&seat) {
            "cannot be called by most others"
        } else {
            return None;
        };
        Some((Move { engine: group.engine(), heir: office::best_successor(&seat, false)? }, reason))
    })
}

/// `leaders` has a node's name once for each engine that it leads.
fn next_move(own: &str, groups: &[Arc<Group>], leaders: &[&str]) -> Option<Move> {
    let load = |name: &str| leaders.iter().filter(|leader| **leader == name).count();
    leaders.iter().max_by_key(|name| (load(name), **name)).filter(|busiest| **busiest == own)?;
    let mut moves = Vec::new();
    for group in groups.iter().skip(1).filter(|group| group.is_led_here()) {
        let Ok(seat) = group.seat() else { continue };
        let metrics = seat.metrics();
        let heirs =
            metrics.membership_config.nodes().filter(|(id, _)| office::is_fit_and_willing(&seat, &metrics, **id));
        moves.extend(heirs.map(|(id, member)| (load(&member.name), Move { engine: group.engine(), heir: *id })));
    }
    let (least, due) = moves.into_iter().min_by_key(|(load, _)| *load)?;
    (load(own) >= least + 2).then_some(due)
}
