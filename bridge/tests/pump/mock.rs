//! A broker in memory, whose faults a test decides.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use crossdock_bridge::*;
use tokio::time::Instant;

type Judge = Box<dyn FnMut(&str) -> Result<(), Failure> + Send>;

#[derive(Default)]
pub(crate) struct Inner {
    pub(crate) queues: HashMap<String, VecDeque<Parcel>>,
    pub(crate) is_down: bool,
    /// Decides on each body that is sent to `/queue/in`.
    pub(crate) judge: Option<Judge>,
    pub(crate) attempts: Vec<(String, Instant)>,
    pub(crate) dials: Vec<Instant>,
    pub(crate) sources_opened: usize,
    /// Connections from an earlier generation are broken.
    generation: u64,
    wakers: Vec<Waker>,
}

#[derive(Clone)]
pub(crate) struct Broker {
    name: &'static str,
    pub(crate) abilities: Abilities,
    inner: Arc<Mutex<Inner>>,
}

pub(crate) fn text(parcel: &Parcel) -> String {
    String::from_utf8(parcel.body.to_vec()).unwrap()
}

impl Broker {
    pub(crate) fn new(name: &'static str) -> Self {
        let mut abilities = Abilities::default();
        abilities.detects_duplicates = true;
        Self { name, abilities, inner: Arc::default() }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    pub(crate) fn put(&self, queue: &str, parcel: Parcel) {
        let mut inner = self.lock();
        inner.queues.entry(queue.into()).or_default().push_back(parcel);
        inner.wakers.drain(..).for_each(Waker::wake);
    }

    /// Each body is its own id, unless it is `anonymous`.
    pub(crate) fn fill(&self, queue: &str, bodies: &str) {
        for body in bodies.split_whitespace() {
            let mut parcel = Parcel::new(body.to_owned());
            parcel.message_id = (body != "anonymous").then(|| body.into());
            self.put(queue, parcel);
        }
    }

    pub(crate) fn parcels(&self, queue: &str) -> Vec<Parcel> {
        self.lock().queues.get(queue).cloned().unwrap_or_default().into()
    }

    pub(crate) fn bodies(&self, queue: &str) -> String {
        self.parcels(queue).iter().map(text).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn break_connections(&self) {
        let mut inner = self.lock();
        inner.generation += 1;
        inner.wakers.drain(..).for_each(Waker::wake);
    }

    fn dial(&self, queue: String, prefetch: u16) -> Result<Link, Failure> {
        let mut inner = self.lock();
        inner.dials.push(Instant::now());
        let (generation, held) = (inner.generation, BTreeMap::new());
        if inner.is_down {
            return Err(Failure::Outage("connection refused".into()));
        }
        Ok(Link { broker: self.clone(), generation, queue, prefetch, held, delivered: 0, ended: None })
    }
}

impl Endpoint for Broker {
    fn describe(&self) -> String {
        self.name.into()
    }

    fn addresses(&self) -> Vec<String> {
        vec![format!("{}:1", self.name)]
    }

    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn open_source(&self, options: SourceOptions) -> BoxFuture<'_, Result<Box<dyn Source>, Failure>> {
        self.lock().sources_opened += 1;
        Box::pin(ready(self.dial(options.destination, options.prefetch).map(|link| Box::new(link) as _)))
    }

    fn open_target(&self, options: TargetOptions) -> BoxFuture<'_, Result<Box<dyn Target>, Failure>> {
        Box::pin(ready(self.dial(options.destination, 0).map(|link| Box::new(link) as _)))
    }
}

struct Link {
    broker: Broker,
    generation: u64,
    queue: String,
    prefetch: u16,
    held: BTreeMap<Token, Parcel>,
    delivered: u64,
    ended: Option<Failure>,
}

impl Source for Link {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Received, Failure>> {
        self.health()?;
        let mut inner = self.broker.lock();
        let has_room = self.held.len() < self.prefetch.into();
        let Some(parcel) = inner.queues.get_mut(&self.queue).and_then(|queue| queue.pop_front_if(|_| has_room)) else {
            inner.wakers.push(cx.waker().clone());
            return Poll::Pending;
        };
        self.delivered += 1;
        self.held.insert(Token(self.delivered), parcel.clone());
        let id = parcel.message_id.as_ref().and_then(Value::as_str).map(str::to_owned);
        Poll::Ready(Ok(Received::new(Token(self.delivered), parcel, id)))
    }

    fn acknowledge<'a>(&'a mut self, tokens: &'a [Token]) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(ready(self.health().map(|()| tokens.iter().for_each(|token| drop(self.held.remove(token).unwrap())))))
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(ready(self.health()))
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(ready(()))
    }
}

impl Target for Link {
    fn send<'a>(&'a mut self, parcel: &'a Parcel) -> BoxFuture<'a, Confirmation> {
        let verdict = self.health().and_then(|()| {
            let mut inner = self.broker.lock();
            inner.attempts.push((text(parcel), Instant::now()));
            let is_judged = self.queue == "/queue/in" || self.queue.ends_with(".retry");
            inner.judge.as_mut().filter(|_| is_judged).map_or(Ok(()), |judge| judge(&text(parcel)))
        });
        match &verdict {
            Ok(()) => self.broker.put(&self.queue, parcel.clone()),
            Err(Failure::Refused(_)) => {}
            Err(failure) => self.ended = Some(failure.clone()),
        }
        Box::pin(ready(Box::pin(ready(verdict)) as Confirmation))
    }

    fn health(&self) -> Result<(), Failure> {
        let is_cut = self.generation != self.broker.lock().generation;
        self.ended.clone().or(is_cut.then(|| Failure::Outage("connection reset".into()))).map_or(Ok(()), Err)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut inner = self.broker.lock();
        let queue = inner.queues.entry(self.queue.clone()).or_default();
        std::mem::take(&mut self.held).into_values().rev().for_each(|parcel| queue.push_front(parcel));
    }
}
