//! An operator's orders. They go over a link, so they need the secret and no quorum.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use crate::net::{Answer, Call};
use crate::timing::TICK;
use crate::types::Member;
use crate::{Directory, Status};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Report,
    /// Take no clients, and lead only if nobody else can.
    Drain,
    Resume,
    /// Go on alone. Only with `may_lose` if the others could have confirmed something without this node.
    Promote {
        may_lose: bool,
    },
    Remove {
        name: String,
    },
}

/// Gives it to the directory's own node, waits until it has taken effect, and tells how the cluster stands then.
pub async fn give_order(directory: &Arc<Directory>, order: Order) -> Result<Status, String> {
    let (own, deadline) = (&directory.own, Instant::now() + PATIENCE);
    let is_for_leader = matches!(order, Order::Remove { .. });
    let mut status = ask(directory, own, if is_for_leader { &Order::Report } else { &order }).await?;
    let mut asked = own.clone();
    loop {
        let leader = leader_of(&status);
        let is_led_by = |name: &str| status.leader.as_deref() == Some(name);
        let unmet = match (&order, &leader) {
            (Order::Drain, _) if is_led_by(&own.name) => "it still leads, since no other node can take over",
            (Order::Promote { .. }, _) if !is_led_by(&own.name) => "it does not lead yet",
            (Order::Remove { .. }, None) => "the cluster has no leader",
            (Order::Remove { name }, Some(leader)) => {
                status = ask(directory, leader, &order).await?;
                if status.members.iter().all(|member| member.name != *name) {
                    return Ok(status);
                }
                // It may be this node that is about to go.
                asked = leader.clone();
                "it still leads, since no other node can take over"
            }
            // Only the leader knows the lag.
            (_, Some(leader)) if leader.name != own.name => {
                let fuller = ask(directory, leader, &Order::Report).await.ok().filter(|it| it.leader == status.leader);
                return Ok(Status { node: own.name.clone(), ..fuller.unwrap_or(status) });
            }
            _ => return Ok(status),
        };
        if Instant::now() > deadline {
            return Err(unmet.into());
        }
        sleep(TICK).await;
        status = ask(directory, &asked, &Order::Report).await?;
    }
}

fn leader_of(status: &Status) -> Option<Member> {
    let leader = status.members.iter().find(|member| Some(&member.name) == status.leader.as_ref())?;
    Some(Member { name: leader.name.clone(), address: leader.address.clone() })
}

async fn ask(directory: &Directory, member: &Member, order: &Order) -> Answer<Status> {
    let asking = async {
        let mut link = directory.link(member).await?;
        link.send(&Call::Order(order.clone())).await?;
        timeout(if *order == Order::Report { crate::timing::SILENCE } else { PATIENCE }, link.receive()).await?
    };
    asking.await.map_err(|error| format!("cannot reach node {:?} at {}: {error}", member.name, member.address))?
}
