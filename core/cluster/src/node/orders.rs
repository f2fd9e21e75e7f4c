//! What a node does on an operator's order.

use super::{Group, Node, membership, office, promotion};
use crate::net::Answer;
use crate::{Order, Status};

impl Node {
    /// A removal is from `group` alone, and the other orders are for the whole node. Gives its view of each engine.
    pub(super) async fn obey(&self, group: &Group, order: Order) -> Answer<Vec<Status>> {
        let first = &self.0.first;
        match order {
            Order::Report => {}
            Order::Drain | Order::Resume if first.stop.is_cancelled() => return Err("the node is stopping".into()),
            Order::Drain | Order::Resume => {
                tracing::info!("{}", if order == Order::Drain { "draining" } else { "taking clients again" });
                first.is_draining.send_replace(order == Order::Drain);
            }
            Order::Promote { may_lose } => promotion::promote(&self.groups(), may_lose).await?,
            Order::Remove { name } if name == self.name() => {
                // The next leader is asked to do it.
                let seat = group.seat()?;
                membership::check_removal(&membership::leading(&seat)?, &name)?;
                office::best_successor(&seat, false)
                    .ok_or("it leads, and no other node is fit and willing to take over")?;
                first.is_draining.send_replace(true);
            }
            Order::Remove { name } => {
                membership::remove(group, &name).await?;
                let mut views = self.views();
                views[group.engine()].members.retain(|member| member.name != name);
                return Ok(views);
            }
        }
        Ok(self.views())
    }
}
