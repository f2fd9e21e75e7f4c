//! The connections that have logged in, for operators to see and to end.
//!
//! A connection's own state has no lock, so it copies here the little that is shown, at most once a turn.

mod member;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind};
use foldhash::HashMap;
pub(crate) use member::{Channel, Member};
pub use views::{ChannelView, ConnectionView, ConsumerView};

use crate::Engine;
use crate::access::Quotas;
use crate::locks::Mutex;
use crate::store::ObjectId;

#[derive(Default)]
pub(crate) struct Roster(Mutex<Members>);

#[derive(Default)]
struct Members {
    all: BTreeMap<ObjectId, Arc<Member>>,
    /// Of those that count against the quotas.
    counted: usize,
    counted_by_user: HashMap<Name, usize>,
}

impl Roster {
    /// Each success must be followed by [`Roster::leave`].
    pub(crate) fn join(&self, member: &Arc<Member>, quotas: Quotas) -> Result<(), Error> {
        let mut members = self.0.lock();
        if member.is_counted() {
            let user = &member.user;
            let refuse = |cause: String| Err(Error::new(ErrorKind::LimitExceeded, cause));
            let of_user = members.counted_by_user.get(user).copied().unwrap_or(0);
            if let Some(most) = quotas.connections.filter(|most| members.counted >= *most) {
                return refuse(format!("connection limit ({most}) is reached; see `limits.max-connections`"));
            } else if let Some(most) = quotas.connections_per_user.filter(|most| of_user >= *most) {
                let setting = "limits.max-connections-per-user";
                return refuse(format!("connection limit ({most}) is reached for user '{user}'; see `{setting}`"));
            }
            members.counted += 1;
            members.counted_by_user.insert(user.clone(), of_user + 1);
        }
        members.all.insert(member.id, Arc::clone(member));
        Ok(())
    }

    pub(crate) fn leave(&self, member: &Member) {
        let mut members = self.0.lock();
        if members.all.remove(&member.id).is_some() && member.is_counted() {
            members.counted -= 1;
            if let Some(left @ 2..) = members.counted_by_user.remove(&member.user) {
                members.counted_by_user.insert(member.user.clone(), left - 1);
            }
        }
    }

    pub(crate) fn wake_all(&self) {
        self.0.lock().all.values().for_each(|member| member.wake());
    }

    pub(crate) fn evict_where(&self, cause: &str, is_doomed: impl Fn(&Member) -> bool) {
        self.0.lock().all.values().filter(|member| is_doomed(member)).for_each(|member| member.evict(cause));
    }

    pub(crate) fn evict_account(&self, name: &str, cause: &str) {
        self.evict_where(cause, |member| member.has_account && member.user == name);
    }
}

impl Engine {
    /// The oldest first.
    pub fn connections(&self) -> Vec<ConnectionView> {
        let listed: Vec<_> = self.0.roster.0.lock().all.values().filter(|member| member.is_listed).cloned().collect();
        listed.iter().map(|member| member.view()).collect()
    }

    /// The client is told the reason. False if there is no such connection.
    pub fn close_connection(&self, id: u64, reason: &str) -> bool {
        let members = self.0.roster.0.lock();
        members.all.get(&ObjectId(id)).filter(|member| member.is_listed).map(|member| member.evict(reason)).is_some()
    }
}
