//! A sending link.
//!
//! Every message goes unsettled, and is confirmed only by the outcome `accepted`. Those that wait for credit wait in a
//! bounded queue, and then hold up the sender.

use std::collections::HashMap;

use bytes::Bytes;
use crossdock_session::Destination;
use fe2o3_amqp_types::definitions::Role;
use fe2o3_amqp_types::messaging::{self, DeliveryState};
use fe2o3_amqp_types::performatives::{Disposition, Flow};
use fe2o3_amqp_types::primitives::Symbol;
use tokio::sync::{mpsc, oneshot, watch};

use super::connection::{Connection, Delivery, Event, LINK, blameless, cause, link, unique_name};
use super::dialect::{Dialect, capabilities};
use super::{outage, outbound, rabbitmq};
use crate::address::Address;
use crate::endpoints::{detects_no_duplicates, parse_destination};
use crate::{BoxFuture, Confirmation, Failure, Parcel, Target};

/// Over the largest batch, so that a bridge still takes confirmations and orders while a full broker gives no credit.
const MAX_WAITING: usize = 8192;
const OUTCOMES: [&str; 4] = ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];

type Confirm = oneshot::Sender<Result<(), Failure>>;

pub(super) struct LinkTarget {
    dialect: Dialect,
    max_message_bytes: Option<u64>,
    sends: mpsc::Sender<(Bytes, Confirm)>,
    failure: watch::Receiver<Failure>,
    /// Dropping it ends the task, even while that waits for credit.
    _alive: oneshot::Sender<()>,
}

pub(super) async fn open(address: &Address, destination: &str) -> Result<LinkTarget, Failure> {
    let destination = parse_destination(destination)?;
    let mut connection = Connection::open(address, None).await?;
    let dialect = connection.dialect;
    match dialect {
        Dialect::RabbitMq if address.detects_duplicates => return Err(detects_no_duplicates("RabbitMQ")),
        Dialect::ActiveMqClassic if address.detects_duplicates => return Err(detects_no_duplicates("ActiveMQ")),
        _ => {}
    }
    let address = Some(dialect.address(&destination)?);
    rabbitmq::provide(&mut connection, &destination).await?;
    let source = messaging::Source { outcomes: Some(OUTCOMES.map(Symbol::from).to_vec().into()), ..Default::default() };
    let target = messaging::Target { address, capabilities: capabilities(&destination), ..Default::default() };
    let answer = connection.attach(link(unique_name(), LINK, Role::Sender, source, target)).await?;

    let ((sends, taken), (_alive, dropped)) = (mpsc::channel(MAX_WAITING), oneshot::channel());
    let (failed, failure) = watch::channel(outage("the connection has ended"));
    let sender = Sender {
        connection,
        may_go_nowhere: dialect == Dialect::RabbitMq && matches!(destination, Destination::Topic(_)),
        delivery_count: 0,
        credit: 0,
        leaving: None,
        unsettled: HashMap::new(),
    };
    tokio::spawn(sender.run(taken, dropped, failed));
    Ok(LinkTarget { dialect, max_message_bytes: answer.max_message_size.filter(|it| *it > 0), sends, failure, _alive })
}

impl LinkTarget {
    async fn enqueue(&self, parcel: &Parcel) -> Confirmation {
        let (confirm, confirmed) = oneshot::channel();
        match self.payload(parcel) {
            Ok(payload) => _ = self.sends.send((payload, confirm)).await,
            Err(refusal) => _ = confirm.send(Err(refusal)),
        }
        let failure = self.failure.clone();
        Box::pin(async move { confirmed.await.unwrap_or_else(|_| Err(failure.borrow().clone())) })
    }

    fn payload(&self, parcel: &Parcel) -> Result<Bytes, Failure> {
        let payload = outbound::payload(parcel, self.dialect)?;
        match self.max_message_bytes.filter(|most| payload.len() as u64 > *most) {
            Some(most) => Err(Failure::Refused(format!("it has {} bytes, and the broker takes {most}", payload.len()))),
            None => Ok(payload),
        }
    }
}

impl Target for LinkTarget {
    fn send<'a>(&'a mut self, parcel: &'a Parcel) -> BoxFuture<'a, Confirmation> {
        Box::pin(self.enqueue(parcel))
    }

    fn health(&self) -> Result<(), Failure> {
        if self.sends.is_closed() { Err(self.failure.borrow().clone()) } else { Ok(()) }
    }
}

struct Sender {
    connection: Connection,
    /// RabbitMQ releases a message that no queue takes, which on a topic is no failure.
    may_go_nowhere: bool,
    delivery_count: u32,
    credit: u32,
    leaving: Option<Delivery>,
    unsettled: HashMap<u32, Confirm>,
}

impl Sender {
    async fn run(
        mut self,
        mut sends: mpsc::Receiver<(Bytes, Confirm)>,
        dropped: oneshot::Receiver<()>,
        failed: watch::Sender<Failure>,
    ) {
        tokio::select! {
            Err(failure) = self.serve(&mut sends) => {
                failed.send_replace(if self.unsettled.is_empty() { blameless(failure) } else { failure });
            }
            _ = dropped => {}
        }
        drop((sends, self.unsettled));
        self.connection.close().await;
    }

    async fn serve(&mut self, sends: &mut mpsc::Receiver<(Bytes, Confirm)>) -> Result<(), Failure> {
        loop {
            self.leaving.take_if(|delivery| self.connection.transfer(delivery));
            tokio::select! {
                biased;
                send = sends.recv(), if self.credit > 0 && self.leaving.is_none() => {
                    let Some((payload, confirm)) = send else { return Ok(()) };
                    let delivery = self.connection.delivery(LINK, payload, false);
                    self.credit -= 1;
                    self.delivery_count = self.delivery_count.wrapping_add(1);
                    self.unsettled.insert(delivery.id, confirm);
                    self.leaving = Some(delivery);
                }
                event = self.connection.event() => match event? {
                    Event::Flow(flow) => self.take_credit(&flow),
                    Event::Disposition(disposition) => self.confirm(disposition),
                    Event::Detach => return Err(outage("the broker ended the link")),
                    _ => {}
                },
            }
        }
    }

    fn take_credit(&mut self, flow: &Flow) {
        if let Some(credit) = flow.link_credit {
            self.credit = credit.saturating_sub(self.delivery_count.wrapping_sub(flow.delivery_count.unwrap_or(0)));
        }
        if flow.drain {
            self.delivery_count = self.delivery_count.wrapping_add(std::mem::take(&mut self.credit));
        }
        if flow.drain || flow.echo {
            let answer = Flow { drain: flow.drain, ..self.connection.flow(LINK, self.delivery_count, self.credit) };
            self.connection.put(&answer);
        }
    }

    fn confirm(&mut self, Disposition { first, last, settled, state, .. }: Disposition) {
        let refused = |how: &str| Err(Failure::Refused(format!("the broker {how}")));
        let outcome = match &state {
            Some(DeliveryState::Accepted(_)) => Ok(()),
            Some(DeliveryState::Released(_)) if self.may_go_nowhere => Ok(()),
            Some(DeliveryState::Released(_)) => refused("released it, as when no queue takes a message"),
            Some(DeliveryState::Rejected(rejected)) => {
                refused(&format!("rejected it{}", cause(rejected.error.as_ref())))
            }
            Some(DeliveryState::Modified(_)) => refused("gave it back as modified"),
            _ if settled => refused("settled it without accepting it"),
            _ => return,
        };
        let last = last.unwrap_or(first);
        let span = last.wrapping_sub(first);
        // The broker chooses the range, so the work is bounded by what is unsettled.
        let confirms: Vec<_> = if (span as usize) < self.unsettled.len() {
            (0..=span).filter_map(|offset| self.unsettled.remove(&first.wrapping_add(offset))).collect()
        } else {
            self.unsettled.extract_if(|id, _| id.wrapping_sub(first) <= span).map(|(_, confirm)| confirm).collect()
        };
        confirms.into_iter().for_each(|confirm| _ = confirm.send(outcome.clone()));
        if !settled {
            self.connection.settle(Role::Sender, first, last, state);
        }
    }
}
