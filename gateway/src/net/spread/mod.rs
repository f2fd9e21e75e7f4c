//! One client's connection, spread over a cluster's engines.
//!
//! All goes to the first engine, except what a clustered queue's [parts](crossdock_engine::parts) can do: a plain send
//! goes to the part that is led on this node, and a plain consumer takes from every part. The codec sees one engine.

mod ledger;
mod legs;
mod lending;
mod placing;
mod router;
mod session;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};
use std::vec::Drain;

use crossdock_engine::Peer;
use crossdock_message::Spool;
use crossdock_session::{Event, Request};
use legs::{Engine, FIRST};
use router::Router;

use super::backend::{Backend, Dismissal};
use super::relay::Relay;
use super::trunk::Roaming;

/// For so long a client may send on the strength of a right whose loss it could not have heard of.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(2);

pub(super) struct Spread {
    first: Roaming,
    /// None if the cluster had one engine when the client came.
    further: Option<Box<Further>>,
}

struct Further {
    router: Router,
    /// From engine 1 on. Nothing is dialled until it is asked something.
    legs: Vec<Roaming>,
    arrived: Vec<Event>,
    /// Since when the first engine's words have been stuck behind something that the client does not read.
    held_up_since: Option<Instant>,
}

impl Spread {
    pub(super) fn new(relay: &Arc<Relay>, peer: Peer) -> Self {
        let relays = (1..).map_while(|engine| relay.of_engine(engine));
        let legs: Vec<_> = relays.map(|relay| Roaming::new(relay, peer.clone())).collect();
        let further = (!legs.is_empty()).then(|| {
            let near = fastrand::choice(relay.led_here()).unwrap_or_else(|| fastrand::usize(..=legs.len()));
            Box::new(Further {
                router: Router::new(legs.len() as Engine, near as Engine),
                legs,
                arrived: Vec::new(),
                held_up_since: None,
            })
        });
        Self { first: Roaming::new(Arc::clone(relay), peer), further }
    }

    fn legs(&self) -> impl Iterator<Item = &Roaming> {
        std::iter::once(&self.first).chain(self.further.iter().flat_map(|it| &it.legs))
    }
}

impl Backend for Spread {
    /// Large bodies go only to the first engine.
    fn spool(&self) -> Option<Arc<dyn Spool>> {
        self.first.spool()
    }

    fn execute(&mut self, requests: Drain<'_, Request>, events: &mut Vec<Event>) {
        match &mut self.further {
            Some(further) => {
                further.router.is_deaf = further.held_up_since.is_some_and(|since| since.elapsed() > BENEFIT_OF_DOUBT);
                further.router.handle_requests(requests, events);
            }
            None => self.first.execute(requests, events),
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>, budget: usize, events: &mut Vec<Event>) {
        let Some(further) = &mut self.further else { return self.first.poll(cx, budget, events) };
        let Further { router, legs, arrived, held_up_since } = &mut **further;
        for (engine, leg) in (FIRST..).zip(std::iter::once(&mut self.first).chain(legs)) {
            leg.execute(router.take_requests(engine).drain(..), arrived);
            leg.poll(cx, budget, arrived);
            router.handle_events(engine, std::mem::take(arrived), events);
        }
        *held_up_since = self.first.is_held_up().then(|| held_up_since.unwrap_or_else(Instant::now));
        if router.has_requests() {
            cx.waker().wake_by_ref();
        }
    }

    fn has_deliveries(&self) -> bool {
        self.legs().any(Backend::has_deliveries)
    }

    /// Only the first engine's evictions count: the others repeat that the node drains.
    fn take_dismissal(&mut self) -> Option<Dismissal> {
        let is_loss = |dismissal: &Dismissal| matches!(dismissal, Dismissal::Lost(_));
        self.first.take_dismissal().or_else(|| {
            let Further { router, legs, .. } = &mut **self.further.as_mut()?;
            let lost = legs.iter_mut().find_map(|leg| leg.take_dismissal().filter(is_loss));
            lost.or_else(|| router.take_breakdown().map(Dismissal::Evicted))
        })
    }

    fn wants_requests(&self) -> bool {
        self.legs().all(Backend::wants_requests) && self.further.as_ref().is_none_or(|it| it.router.wants_requests())
    }

    fn is_closed(&self) -> bool {
        self.legs().all(Backend::is_closed)
    }
}
