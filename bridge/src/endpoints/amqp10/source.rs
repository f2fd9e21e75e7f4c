//! A receiving link.
//!
//! The broker's credit and the messages that are held never add up to more than the prefetch.

use std::collections::BTreeMap;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use crossdock_session::Destination;
use fe2o3_amqp_types::definitions::Role;
use fe2o3_amqp_types::messaging::{
    self, Accepted, DeliveryState, DistributionMode, FilterSet, Outcome, Released, TerminusDurability,
    TerminusExpiryPolicy,
};
use fe2o3_amqp_types::performatives::{Detach, Flow, Transfer};
use fe2o3_amqp_types::primitives::{Symbol, Value};
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use tokio::sync::{mpsc, oneshot, watch};

use super::connection::{Connection, Event, LINK, blameless, link, unique_name};
use super::dialect::{Dialect, capabilities};
use super::{inbound, outage, rabbitmq};
use crate::address::Address;
use crate::endpoints::{MAX_BODY_BYTES, parse_destination};
use crate::{BoxFuture, Failure, Received, Source, SourceOptions, Token};

const SELECTOR_KEY: &str = "jms-selector";
/// `apache.org:selector-filter:string`.
const SELECTOR_FILTER: u64 = 0x0000_468c_0000_0004;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

enum Order {
    Accept(Vec<Token>),
    Flush(oneshot::Sender<()>),
    /// The sender is dropped once the connection has closed.
    Close(oneshot::Sender<()>),
}

/// The prefetch bounds both channels.
pub(super) struct LinkSource {
    orders: mpsc::UnboundedSender<Order>,
    messages: mpsc::UnboundedReceiver<Received>,
    failure: watch::Receiver<Failure>,
}

pub(super) async fn open(address: &Address, options: SourceOptions) -> Result<LinkSource, Failure> {
    let destination = parse_destination(&options.destination)?;
    let mut connection = Connection::open(address, options.client_id.as_deref()).await?;
    let source = terminus(&mut connection, &destination, &options).await?;
    let is_durable = source.expiry_policy == TerminusExpiryPolicy::Never;
    let name = options.subscription.unwrap_or_else(unique_name);
    let answer = connection.attach(link(name, LINK, Role::Receiver, source, Default::default())).await?;
    let filter = answer.source.as_ref().and_then(|source| source.filter.as_ref()?.get(&Symbol::from(SELECTOR_KEY)));
    if options.selector.is_some() && filter.is_none_or(|filter| *filter == Value::Null) {
        connection.close().await;
        return Err(Failure::Unusable("the broker does not apply JMS selectors".into()));
    }

    let ((orders, taken), (given, messages)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (failed, failure) = watch::channel(outage("the connection has ended"));
    let receiver = Receiver {
        connection,
        is_durable,
        prefetch: options.prefetch.max(1).into(),
        delivery_count: answer.initial_delivery_count.unwrap_or(0),
        credit: 0,
        held: BTreeMap::new(),
        next_token: 0,
        arriving: None,
        flushing: Vec::new(),
        to_flush: Vec::new(),
        messages: given,
    };
    tokio::spawn(receiver.run(taken, failed));
    Ok(LinkSource { orders, messages, failure })
}

async fn terminus(
    connection: &mut Connection,
    destination: &Destination,
    options: &SourceOptions,
) -> Result<messaging::Source, Failure> {
    let selector = |text: &str| {
        let filter = Described { descriptor: Descriptor::Code(SELECTOR_FILTER), value: text.into() };
        FilterSet::from_iter([(SELECTOR_KEY.into(), Value::Described(Box::new(filter)))])
    };
    let mut source = messaging::Source {
        address: Some(connection.dialect.address(destination)?),
        filter: options.selector.as_deref().map(selector),
        default_outcome: Some(Outcome::Released(Released {})),
        outcomes: Some(vec![Symbol::from("amqp:accepted:list"), Symbol::from("amqp:released:list")].into()),
        capabilities: capabilities(destination),
        ..Default::default()
    };
    if connection.dialect == Dialect::RabbitMq {
        // Before a queue is made that would collect for ever.
        if options.selector.is_some() {
            return Err(Failure::Unusable("RabbitMQ's queues have no JMS selectors".into()));
        }
        let name =
            options.client_id.as_ref().zip(options.subscription.as_ref()).map(|(id, name)| format!("{id}.{name}"));
        let (exchange, key) = match destination {
            Destination::Topic(key) => (Destination::TOPIC_EXCHANGE, Destination::pattern(key).unwrap_or(key.clone())),
            Destination::Exchange { name, key } => (name.as_str(), key.clone()),
            queue => return rabbitmq::provide(connection, queue).await.map(|()| source),
        };
        source.address = Some(rabbitmq::subscribe(connection, exchange, &key, name).await?);
    } else if options.subscription.is_some() {
        source.durable = TerminusDurability::UnsettledState;
        source.expiry_policy = TerminusExpiryPolicy::Never;
        source.distribution_mode = Some(DistributionMode::Copy);
    }
    Ok(source)
}

impl LinkSource {
    fn failure(&self) -> Failure {
        self.failure.borrow().clone()
    }

    fn give(&self, order: Order) -> Result<(), Failure> {
        self.orders.send(order).map_err(|_| self.failure())
    }
}

impl Source for LinkSource {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Received, Failure>> {
        // What is still in the channel could no longer be acknowledged, and will come again.
        if self.orders.is_closed() {
            return Poll::Ready(Err(self.failure()));
        }
        self.messages.poll_recv(cx).map(|received| received.ok_or_else(|| self.failure()))
    }

    fn acknowledge<'a>(&'a mut self, tokens: &'a [Token]) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async { self.give(Order::Accept(tokens.to_vec())) })
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let (done, flushed) = oneshot::channel();
            self.give(Order::Flush(done))?;
            let late = |_| outage(format!("the broker did not answer within {FLUSH_TIMEOUT:?}"));
            tokio::time::timeout(FLUSH_TIMEOUT, flushed).await.map_err(late)?.map_err(|_| self.failure())
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let (done, closed) = oneshot::channel();
            let _ = self.give(Order::Close(done));
            let _ = closed.await;
        })
    }
}

struct Arriving {
    /// None if the broker has settled it already.
    id: Option<u32>,
    payload: Vec<u8>,
}

struct Receiver {
    connection: Connection,
    is_durable: bool,
    prefetch: u32,
    delivery_count: u32,
    credit: u32,
    /// With the id of each delivery that is unsettled.
    held: BTreeMap<Token, Option<u32>>,
    next_token: u64,
    arriving: Option<Arriving>,
    /// Those who wait for the round trip that is under way, and those who need a later one.
    flushing: Vec<oneshot::Sender<()>>,
    to_flush: Vec<oneshot::Sender<()>>,
    messages: mpsc::UnboundedSender<Received>,
}

impl Receiver {
    async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>, failed: watch::Sender<Failure>) {
        let closing = self.serve(&mut orders).await.unwrap_or_else(|failure| {
            failed.send_replace(blameless(failure));
            None
        });
        drop(orders);
        if closing.is_some() {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.give_back()).await;
        }
        drop((self.messages, self.flushing, self.to_flush));
        self.connection.close().await;
    }

    /// Until the source is closed or dropped.
    async fn serve(
        &mut self,
        orders: &mut mpsc::UnboundedReceiver<Order>,
    ) -> Result<Option<oneshot::Sender<()>>, Failure> {
        loop {
            self.ask();
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    Some(Order::Accept(tokens)) => self.settle(&tokens, DeliveryState::Accepted(Accepted {})),
                    Some(Order::Flush(done)) => self.to_flush.push(done),
                    Some(Order::Close(done)) => return Ok(Some(done)),
                    None => return Ok(None),
                },
                event = self.connection.event() => self.handle(event?)?,
            }
        }
    }

    /// Tops up the credit, and starts a round trip if one is wanted.
    fn ask(&mut self) {
        // RabbitMQ forgets a flow's `echo` if another flow follows before it has answered.
        if !self.flushing.is_empty() {
            return;
        }
        std::mem::swap(&mut self.flushing, &mut self.to_flush);
        let wants_answer = !self.flushing.is_empty();
        let echo = wants_answer && self.relies_on_echo();
        let room = self.prefetch.saturating_sub(self.held.len() as u32);
        if room > self.credit || echo {
            self.credit = room;
            self.connection.put(&Flow { echo, ..self.flow() });
        }
        if wants_answer && !echo {
            self.connection.probe();
        }
    }

    /// Artemis never answers an `echo`. RabbitMQ does, and its sessions run apart, so a second one would prove nothing.
    fn relies_on_echo(&self) -> bool {
        self.connection.dialect == Dialect::RabbitMq || !self.connection.can_probe
    }

    fn flow(&self) -> Flow {
        self.connection.flow(LINK, self.delivery_count, self.credit)
    }

    fn handle(&mut self, event: Event) -> Result<(), Failure> {
        match event {
            Event::Transfer(transfer, part) => return self.receive(transfer, &part),
            Event::Detach => return Err(outage("the broker ended the link")),
            Event::Flow(flow) if flow.echo => self.connection.put(&self.flow()),
            Event::Flow(_) if !self.relies_on_echo() => {}
            Event::Flow(_) | Event::Probed => self.flushing.drain(..).for_each(|done| _ = done.send(())),
            _ => {}
        }
        Ok(())
    }

    fn receive(&mut self, transfer: Transfer, part: &[u8]) -> Result<(), Failure> {
        let mut arriving = match (self.arriving.take(), transfer.delivery_id) {
            (Some(arriving), _) => arriving,
            (None, None) => return Err(outage("the broker sent a message without a delivery id")),
            (None, id) => Arriving { id, payload: Vec::new() },
        };
        if arriving.payload.len() + part.len() > MAX_BODY_BYTES {
            return Err(outage(format!("the broker sent a message of over {MAX_BODY_BYTES} bytes")));
        }
        // Copied, so that a small message does not pin the read buffer.
        arriving.payload.extend_from_slice(part);
        arriving.id = arriving.id.filter(|_| transfer.settled != Some(true));
        if transfer.more && !transfer.aborted {
            self.arriving = Some(arriving);
            return Ok(());
        }
        self.delivery_count = self.delivery_count.wrapping_add(1);
        self.credit =
            self.credit.checked_sub(1).ok_or_else(|| outage("the broker sent more than it had credit for"))?;
        if !transfer.aborted {
            let token = Token(self.next_token);
            self.next_token += 1;
            self.held.insert(token, arriving.id);
            let parcel = inbound::parcel(&Bytes::from(arriving.payload), self.connection.dialect);
            let stable_id = inbound::stable_id(&parcel);
            let _ = self.messages.send(Received::new(token, parcel, stable_id));
        }
        Ok(())
    }

    fn settle(&mut self, tokens: &[Token], state: DeliveryState) {
        let mut ids: Vec<_> = tokens.iter().filter_map(|token| self.held.remove(token).flatten()).collect();
        ids.sort_unstable();
        for run in ids.chunk_by(|id, next| id + 1 == *next) {
            self.connection.settle(Role::Receiver, run[0], run[run.len() - 1], Some(state.clone()));
        }
    }

    /// Stops the flow first, or what is released would come straight back, and then count as a failed delivery.
    async fn give_back(&mut self) -> Result<(), Failure> {
        self.prefetch = 0;
        self.connection.put(&self.connection.flow(LINK, self.delivery_count, 0));
        self.round_trip().await?;
        let tokens: Vec<_> = self.held.keys().copied().collect();
        self.settle(&tokens, DeliveryState::Released(Released {}));
        self.connection.put(&Detach { handle: LINK.into(), closed: !self.is_durable, error: None });
        while !matches!(self.connection.event().await?, Event::Detach) {}
        Ok(())
    }

    async fn round_trip(&mut self) -> Result<(), Failure> {
        self.to_flush.push(oneshot::channel().0);
        while !self.to_flush.is_empty() || !self.flushing.is_empty() {
            // What was granted before may be on its way still.
            let granted = self.credit;
            self.ask();
            self.credit = granted;
            let event = self.connection.event().await?;
            self.handle(event)?;
        }
        Ok(())
    }
}
