//! Finds a lease by its token, and bounds how many there are.
//!
//! A lease is here for exactly as long as its [`Slot`] lives, so nothing that ends one can leave it behind.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use crossdock_engine::access::{Principal, Standing};
use crossdock_message::Name;
use crossdock_session::{DeliveryId, unique_name};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::holder::{Holder, Order, Wish, ended};
use crate::http::error::{Failure, Result};
use crate::http::session::Session;

const MAX_PER_USER: usize = 2000;
const MAX_IN_ALL: usize = 20_000;
/// Further requests wait for their holder to take these.
const ORDERS_IN_LINE: usize = 32;

/// A token's subject is not the account of the same name.
type Owner = (Name, Discriminant<Standing>);

fn owner(who: &Principal) -> Owner {
    (who.name.clone(), discriminant(&who.standing))
}

/// Messages that HTTP clients have received and not yet settled.
#[derive(Default)]
pub(crate) struct Leases {
    table: Arc<Mutex<Table>>,
    holders: TaskTracker,
    closing: CancellationToken,
}

#[derive(Default)]
struct Table {
    by_token: HashMap<Name, Entry>,
    counts: HashMap<Owner, usize>,
}

struct Entry {
    owner: Owner,
    /// None while the poll is still under way.
    held: Option<(mpsc::Sender<Order>, DeliveryId)>,
}

/// Room for one lease.
pub(in crate::http::own) struct Slot {
    table: Arc<Mutex<Table>>,
    token: Name,
}

impl Slot {
    pub(in crate::http::own) fn token(&self) -> &str {
        &self.token
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        if let Some(Entry { owner, .. }) = table.by_token.remove(&self.token)
            && let Some(count) = table.counts.get_mut(&owner)
        {
            *count -= 1;
            if *count == 0 {
                table.counts.remove(&owner);
            }
        }
    }
}

impl Leases {
    pub(in crate::http::own) fn reserve(&self, who: &Principal) -> Result<Slot> {
        let (owner, token) = (owner(who), unique_name(""));
        let full = |whose: &str, max: usize| {
            let reason = format!("{whose} has {max} leases and waiting polls, the most that it may; settle some first");
            Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, reason))
        };
        let mut table = self.table.lock();
        if table.counts.get(&owner).is_some_and(|count| *count >= MAX_PER_USER) {
            return full(&format!("user '{}'", who.name), MAX_PER_USER);
        } else if table.by_token.len() >= MAX_IN_ALL {
            return full("the broker", MAX_IN_ALL);
        }
        *table.counts.entry(owner.clone()).or_default() += 1;
        table.by_token.insert(token.clone(), Entry { owner, held: None });
        Ok(Slot { table: Arc::clone(&self.table), token })
    }

    /// Starts the leases of deliveries that `session` holds.
    pub(in crate::http::own) fn hold(&self, session: Session, held: Vec<(Slot, DeliveryId)>, length: Duration) {
        let (sender, orders) = mpsc::channel(ORDERS_IN_LINE);
        for (slot, delivery) in &held {
            if let Some(entry) = self.table.lock().by_token.get_mut(&slot.token) {
                entry.held = Some((sender.clone(), *delivery));
            }
        }
        let holder = Holder::new(session, held, length).run(orders);
        self.holders.spawn(self.closing.clone().run_until_cancelled_owned(holder));
    }

    pub(super) async fn ask(&self, who: &Principal, token: &str, wish: Wish) -> Result<()> {
        let found =
            self.table.lock().by_token.get(token).filter(|it| it.owner == owner(who)).and_then(|it| it.held.clone());
        let (holder, delivery) = found.ok_or_else(ended)?;
        let (answer, answered) = oneshot::channel();
        holder.send(Order { delivery, wish, answer }).await.map_err(|_| ended())?;
        answered.await.map_err(|_| ended())?
    }

    /// Gives every message back, and returns once no lease has a connection to the engine.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.holders.close();
        self.holders.wait().await;
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
