//! What a logged-in client has set up, and which module each of its frames goes to.
//!
//! A frame's requests reach the engine all together or not at all, and its receipt follows the last of them.

use crossdock_session::{Command, Request};

use crate::fault::Fault;
use crate::frame::{Head, Payload, Verb};
use crate::header::Key;
use crate::receipts::Receipts;
use crate::requests::Requests;
use crate::send::Producer;
use crate::settings::Settings;
use crate::settle::settlement;
use crate::subscriptions::Subscriptions;
use crate::transactions::Transactions;

#[derive(Debug, Default)]
pub(crate) struct Client {
    pub(crate) receipts: Receipts,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) producer: Producer,
    transactions: Transactions,
    settings: Settings,
}

/// The client has said DISCONNECT.
pub(crate) struct Goodbye {
    pub(crate) receipt: Option<Vec<u8>>,
}

impl Client {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// So much awaits the engine's answer that reading should pause.
    pub(crate) fn is_backlogged(&self) -> bool {
        self.receipts.is_full() || self.subscriptions.is_backlogged()
    }

    pub(crate) fn handle_frame(
        &mut self,
        head: &Head<'_>,
        payload: Payload<'_>,
        requests: &mut Vec<Request>,
    ) -> Result<Option<Goodbye>, Fault> {
        let receipt = head.raw(Key::Receipt);
        if head.verb == Verb::Disconnect {
            return Ok(Some(Goodbye { receipt: receipt.map(Vec::from) }));
        }
        let mut requests = Requests::new(requests, receipt.map(|receipt| self.receipts.hold(receipt)));
        let translated = self.translate(head, payload, &mut requests);
        match translated {
            Ok(()) => requests.finish(),
            Err(_) => requests.abandon(),
        }
        translated.map(|()| None)
    }

    fn translate(&mut self, head: &Head<'_>, payload: Payload<'_>, requests: &mut Requests<'_>) -> Result<(), Fault> {
        match head.verb {
            Verb::Send => {
                let transaction = self.transactions.of(head)?;
                self.producer.send(head, payload, transaction, &mut self.subscriptions, requests)?;
            }
            Verb::Ack | Verb::Nack => {
                let transaction = self.transactions.of(head)?;
                if let Some(settle) = settlement(head, &self.subscriptions, transaction, self.settings)? {
                    requests.push(Command::Settle(settle));
                }
            }
            Verb::Subscribe => self.subscriptions.subscribe(head, requests)?,
            Verb::Unsubscribe => self.subscriptions.unsubscribe(head, requests)?,
            Verb::Begin => self.transactions.begin(head)?,
            Verb::Commit => requests.push(Command::Commit(self.transactions.end(head)?)),
            Verb::Abort => requests.push(Command::Rollback(self.transactions.end(head)?)),
            Verb::Connect | Verb::Stomp => return Err(Fault::AlreadyConnected),
            Verb::Disconnect => {}
        }
        Ok(())
    }
}
