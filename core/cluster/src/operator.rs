//! An operator's orders. They go over a link, so they need the secret and no quorum.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use crate::net::{Answer, Call};
use crate::node::NOT_LEADING;
use crate::timing::{SILENCE, TICK};
use crate::types::Member;
use crate::{Directory, MemberStatus, Status};

const PATIENCE: Duration = Duration::from_secs(20);
const STILL_LEADS: &str = "it still leads, since no other node can take over";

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

#[derive(Debug)]
pub enum OrderError {
    /// The node that was to take the order has not answered.
    Unanswered(String),
    /// That node does not share the secret.
    Denied(String),
    /// It was refused, or has not taken effect in time.
    Unmet(String),
}

/// Gives it to the directory's own node, waits until it has taken effect, and tells how each engine's group stands then.
pub async fn give_order(directory: &Arc<Directory>, order: Order) -> Result<Vec<Status>, OrderError> {
    let (own, deadline) = (&directory.own, Instant::now() + PATIENCE);
    if let Order::Remove { name } = &order {
        let views = ask_own(directory, &Order::Report).await?;
        return remove(directory, views, name, deadline).await.map_err(OrderError::Unmet);
    }
    let mut views = ask_own(directory, &order).await?;
    loop {
        let unmet = match order {
            Order::Drain if views.iter().any(|view| view.leader.as_ref() == Some(&own.name)) => STILL_LEADS,
            Order::Promote { .. } if views.iter().any(|view| view.leader.is_none()) => "it does not lead yet",
            _ => return Ok(with_leaders_views(directory, views).await),
        };
        if Instant::now() > deadline {
            return Err(OrderError::Unmet(unmet.into()));
        }
        sleep(TICK).await;
        views = ask_own(directory, &Order::Report).await?;
    }
}

/// Replaces a node's view of each group with that of its leader, who alone knows the lag.
pub(crate) async fn with_leaders_views(directory: &Directory, mut views: Vec<Status>) -> Vec<Status> {
    let mut leaders: Vec<_> =
        views.iter().filter_map(|view| leader_of(view).filter(|it| it.name != view.node)).collect();
    leaders.sort_by(|one, other| one.name.cmp(&other.name));
    leaders.dedup();
    let answers = join_all(leaders.iter().map(|leader| ask(directory, leader, &Order::Report))).await;
    for theirs in answers.into_iter().flatten().flatten() {
        for (view, fuller) in views.iter_mut().zip(theirs) {
            if fuller.leader == view.leader && fuller.leader.as_ref() == Some(&fuller.node) {
                *view = Status { node: view.node.clone(), ..fuller };
            }
        }
    }
    views
}

/// The first group comes last, since leaving that stops the node, whose vote the others may need until then.
async fn remove(directory: &Directory, mut views: Vec<Status>, name: &str, deadline: Instant) -> Answer<Vec<Status>> {
    let mut members = vec![directory.own.clone()];
    members.extend(views[0].members.iter().filter(|it| it.name != directory.own.name).map(member_of));
    let mut removed_from = 0;
    // Another node may know of more engines.
    while removed_from + 1 < views.len() {
        removed_from += 1;
        views = remove_from(&directory.of_engine(removed_from), &members, name, deadline).await?;
    }
    let mut views = with_leaders_views(directory, remove_from(directory, &members, name, deadline).await?).await;
    views.iter_mut().for_each(|view| view.members.retain(|member| member.name != name));
    Ok(views)
}

/// From the group of the directory's engine, whose leader one of `members` knows.
async fn remove_from(directory: &Directory, members: &[Member], name: &str, deadline: Instant) -> Answer<Vec<Status>> {
    let (engine, order) = (directory.engine, Order::Remove { name: name.into() });
    loop {
        let unmet = match find_leader(directory, members).await {
            None if engine == 0 => "the cluster has no leader".into(),
            None => format!("engine {engine} has no leader"),
            Some(leader) => match ask(directory, &leader, &order).await {
                Ok(Ok(_)) if leader.name == name => STILL_LEADS.into(),
                Ok(Err(refusal)) if refusal == NOT_LEADING => refusal,
                Ok(answer) => return answer,
                Err(unreachable) => unreachable.to_string(),
            },
        };
        if Instant::now() > deadline {
            return Err(unmet);
        }
        sleep(TICK).await;
    }
}

async fn find_leader(directory: &Directory, members: &[Member]) -> Option<Member> {
    let through = |member| {
        Box::pin(async move {
            let views = ask(directory, member, &Order::Report).await.ok().and_then(Result::ok);
            views.and_then(|views| leader_of(views.get(directory.engine)?)).ok_or(())
        })
    };
    select_ok(members.iter().map(through)).await.ok().map(|(leader, _)| leader)
}

fn leader_of(status: &Status) -> Option<Member> {
    status.members.iter().find(|member| Some(&member.name) == status.leader.as_ref()).map(member_of)
}

fn member_of(status: &MemberStatus) -> Member {
    Member { name: status.name.clone(), address: status.address.clone() }
}

async fn ask_own(directory: &Directory, order: &Order) -> Result<Vec<Status>, OrderError> {
    let unheard = |error: io::Error| match error.kind() {
        io::ErrorKind::PermissionDenied => OrderError::Denied(error.to_string()),
        _ => OrderError::Unanswered(error.to_string()),
    };
    ask(directory, &directory.own, order).await.map_err(unheard)?.map_err(OrderError::Unmet)
}

/// The outer error is for a node that has not answered.
async fn ask(directory: &Directory, member: &Member, order: &Order) -> io::Result<Answer<Vec<Status>>> {
    let placed = |error: io::Error, remark: &str| {
        let cause = format!("cannot reach node {:?} at {}: {error}{remark}", member.name, member.address);
        // A firewall's refusal must not pass for the node's.
        if error.raw_os_error().is_some() { io::Error::other(cause) } else { io::Error::new(error.kind(), cause) }
    };
    let mut link = directory.link(member).await.map_err(|error| placed(error, ""))?;
    let (patience, doubt) =
        if *order == Order::Report { (SILENCE, "") } else { (PATIENCE, "; the order may have taken effect") };
    let asking = async {
        link.send(&Call::Order(order.clone())).await?;
        timeout(patience, link.receive()).await?
    };
    asking.await.map_err(|error| placed(error, doubt))
}
