//! Sends to one destination. Each SEND asks for a receipt, and none waits for the one before.

use futures_util::future::{BoxFuture, ready};

use super::connection::Connection;
use super::dialect::Route;
use super::translate;
use crate::{Confirmation, Failure, Parcel, Target};

pub(super) struct StompTarget {
    connection: Connection,
    route: Route,
    /// Why the broker would drop a message, though it would confirm it.
    refusal: Option<String>,
}

impl StompTarget {
    pub(super) fn new(connection: Connection, route: Route, refusal: Option<String>) -> Self {
        Self { connection, route, refusal }
    }
}

impl Target for StompTarget {
    fn send<'a>(&'a mut self, parcel: &'a Parcel) -> BoxFuture<'a, Confirmation> {
        let Some(cause) = self.refusal.take() else {
            return Box::pin(send(&mut self.connection, &self.route, None, parcel));
        };
        // The next connection looks again.
        self.connection.abandon(&cause);
        let refused: Confirmation = Box::pin(ready(Err(Failure::Refused(cause))));
        Box::pin(ready(refused))
    }

    fn health(&self) -> Result<(), Failure> {
        self.connection.health()
    }
}

pub(super) async fn send(
    connection: &mut Connection,
    route: &Route,
    transaction: Option<&str>,
    parcel: &Parcel,
) -> Confirmation {
    let (dialect, mut frame) = (connection.dialect, connection.frame("SEND"));
    frame.header("destination", &route.destination);
    route.routing_type.inspect(|routing_type| frame.header("destination-type", routing_type));
    transaction.inspect(|transaction| frame.header("transaction", transaction));
    connection.request(frame, true, |frame| translate::finish_send(frame, dialect, parcel)).await
}
