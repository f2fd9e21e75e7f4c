//! Reaches the other nodes, and keeps a few idle links to each.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{Answer, Call, Io, Link};
use crate::storage::encoding::to_cbor;
use crate::timing::SILENCE;
use crate::types::Member;

const DIAL_PATIENCE: Duration = Duration::from_secs(1);
const MAX_IDLE_LINKS: usize = 4;
/// A call gets a second more for each of these.
const SLOWEST_BYTES_A_SECOND: f64 = 1e6;

pub type Dialing = Pin<Box<dyn Future<Output = io::Result<Box<dyn Io>>> + Send>>;

/// Opens a stream to `HOST:PORT`.
pub type Dial = Box<dyn Fn(&str) -> Dialing + Send + Sync>;

/// The `[cluster]` settings: all that it takes to talk to the nodes.
pub struct Directory {
    /// The engine whose group its links are for.
    pub(crate) engine: usize,
    pub(crate) own: Member,
    pub(crate) members: BTreeMap<String, String>,
    pub(crate) secret: hmac::Key,
    dial: Arc<Dial>,
    contacts: Mutex<BTreeMap<(String, String), Contact>>,
}

#[derive(Default)]
struct Contact {
    idle: Vec<Link>,
    is_failing: bool,
}

impl Directory {
    /// `members` are addresses by name, and have `node` among them.
    pub fn new(node: &str, members: BTreeMap<String, String>, secret: &str, dial: Dial) -> Arc<Self> {
        let own = Member { name: node.into(), address: members.get(node).cloned().unwrap_or_default() };
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        Arc::new(Self { engine: 0, own, members, secret, dial: Arc::new(dial), contacts: Mutex::default() })
    }

    pub(crate) fn of_engine(&self, engine: usize) -> Arc<Self> {
        let (own, members, secret) = (self.own.clone(), self.members.clone(), self.secret.clone());
        Arc::new(Self { engine, own, members, secret, dial: Arc::clone(&self.dial), contacts: Mutex::default() })
    }

    /// Those of the settings.
    pub(crate) fn others(&self) -> impl Iterator<Item = Member> {
        let others = self.members.iter().filter(|(name, _)| **name != self.own.name);
        others.map(|(name, address)| Member { name: name.clone(), address: address.clone() })
    }

    /// Tries the address in the log first. The settings may know a newer one, if every node has moved at once.
    pub(crate) async fn link(&self, member: &Member) -> io::Result<Link> {
        let mut outcome = self.link_at(&member.name, &member.address).await;
        if let Some(address) = self.members.get(&member.name).filter(|it| outcome.is_err() && **it != member.address) {
            outcome = self.link_at(&member.name, address).await;
        }
        let was_failing = self.with_contact(member, |it| std::mem::replace(&mut it.is_failing, outcome.is_err()));
        match &outcome {
            // The first engine's group tells of the same nodes.
            _ if self.engine > 0 => {}
            Err(error) if !was_failing => {
                tracing::warn!(node = member.name, member.address, %error, "cannot reach a node")
            }
            Ok(_) if was_failing => tracing::info!(node = member.name, "a node can be reached again"),
            _ => {}
        }
        outcome
    }

    async fn link_at(&self, name: &str, address: &str) -> io::Result<Link> {
        let opening = async {
            let mut link = Link::open((self.dial)(address).await?, &self.secret, name).await?;
            link.send(&self.engine).await.map(|()| link)
        };
        timeout(DIAL_PATIENCE, opening).await?
    }

    fn with_contact<T>(&self, member: &Member, act: impl FnOnce(&mut Contact) -> T) -> T {
        act(self.contacts.lock().entry((member.name.clone(), member.address.clone())).or_default())
    }

    /// The call may arrive twice. It runs in a task, so that a caller that gives up does not cost the link.
    pub(crate) async fn call<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        member: &Member,
        call: &Call,
        frames: Vec<[Bytes; 2]>,
    ) -> io::Result<T> {
        let (this, member, call) = (Arc::clone(self), member.clone(), to_cbor(call));
        let bytes: usize = frames.iter().flatten().map(Bytes::len).sum();
        let patience = SILENCE + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_A_SECOND);
        let calling = async move {
            loop {
                let idle = this.with_contact(&member, |contact| contact.idle.pop());
                let may_be_stale = idle.is_some();
                let mut link = match idle {
                    Some(link) => link,
                    None => this.link(&member).await?,
                };
                let answer: Answer<T> = match exchange(&mut link, &call, &frames).await {
                    Err(_) if may_be_stale => continue,
                    answer => answer?,
                };
                this.with_contact(&member, |it| it.idle.extend((it.idle.len() < MAX_IDLE_LINKS).then_some(link)));
                return answer.map_err(io::Error::other);
            }
        };
        tokio::spawn(timeout(patience, calling)).await??
    }
}

async fn exchange<T: DeserializeOwned>(link: &mut Link, call: &[u8], frames: &[[Bytes; 2]]) -> io::Result<T> {
    link.put_frame(&[call]).await?;
    for [front, rest] in frames {
        link.put_frame(&[front, rest]).await?;
    }
    link.flush().await?;
    link.receive().await
}
