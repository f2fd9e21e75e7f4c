//! Publishes a batch and acknowledges it in one transaction, on the source's own channel.
//!
//! RabbitMQ routes at the commit, and keeps the acknowledgements even if a message is then returned or a full queue
//! rejects it. Such a message is at once put back on the source queue, with a mark. A marked message never enters a
//! transaction again: it goes alone, and is acknowledged only once it is confirmed.

use std::collections::btree_map::Entry;

use futures_util::FutureExt;
use futures_util::future::try_join;
use lapin::ErrorKind;

use super::connection::{Link, blame, outage};
use super::properties::{self, Content};
use super::publisher::{Publisher, cause_of, is_copy, publish};
use super::source::AmqpSource;
use super::topology::Route;
use crate::{Failure, Parcel, Source, Token};

/// The header that says why a message was put back.
const MARK: &str = "x-bridge-put-back";
/// What RabbitMQ closes the channel with when a queue rejected a part of a commit.
const PARTIAL_COMMIT: &str = "partial tx completion";

/// A destination that transactions go to.
pub(super) struct Path {
    route: Route,
    /// The size of the largest body that the broker has let through.
    largest: Option<usize>,
}

impl Path {
    /// Publishes a body of a new size on a spare channel, and rolls it back. A size limit, a missing exchange or a
    /// lack of permission then closes that channel, rather than the one that holds the source's messages.
    async fn rehearse(&mut self, link: &Link, parcel: &Parcel) -> Result<(), Failure> {
        if self.largest >= Some(parcel.body.len()) {
            return Ok(());
        }
        let (content, channel) = (properties::encode(parcel, link.frame_max)?, link.channel().await?);
        channel.tx_select().await.map_err(outage)?;
        // Both are queued at once, so that one of them hears why the channel was closed.
        match try_join(publish(&channel, &self.route, content), channel.tx_rollback()).await.map_err(blame) {
            Ok(_) => self.largest = Some(parcel.body.len()),
            Err(Failure::Suspected(cause)) if link.health().is_ok() => return Err(Failure::Refused(cause)),
            Err(failure) => return Err(failure),
        }
        Ok(())
    }
}

pub(super) async fn forward(
    source: &mut AmqpSource,
    batch: &[(Token, Parcel)],
    destination: &str,
) -> Result<(), Failure> {
    let path = match source.paths.entry(destination.into()) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            entry.insert(Path { route: Route::prepare(&source.link, destination).await?, largest: None })
        }
    };
    if let Some((_, parcel)) = batch.iter().max_by_key(|(_, parcel)| parcel.body.len()) {
        path.rehearse(&source.link, parcel).await?;
    }
    let route = path.route.clone();
    match (batch, batch.iter().find_map(|(_, parcel)| parcel.header(MARK))) {
        (_, None) => commit(source, batch, &route).await,
        ([(token, parcel)], Some(_)) => send_alone(source, *token, parcel.clone(), route).await,
        (_, Some(cause)) => Err(Failure::Refused(cause.as_str().unwrap_or("it was refused before").into())),
    }
}

async fn commit(source: &mut AmqpSource, batch: &[(Token, Parcel)], route: &Route) -> Result<(), Failure> {
    let encode = |(_, parcel): &(Token, Parcel)| properties::encode(parcel, source.link.frame_max);
    let contents: Vec<Content> = batch.iter().map(encode).collect::<Result<_, _>>()?;
    let tokens: Vec<_> = batch.iter().map(|(token, _)| *token).collect();
    let mut originals: Vec<_> = tokens.iter().map(|token| source.held.get_mut(token).and_then(Option::take)).collect();

    // Once a message has closed the channel, these fail without a cause. The consumer is told the cause.
    let queued = contents.iter().try_for_each(|content| {
        publish(&source.channel, route, content.clone()).now_or_never().transpose().map(drop).map_err(outage)
    });
    if let Err(failure) = queued.and_then(|()| source.send_acks(&tokens)) {
        return Err(source.closing_error().map_or(failure, blame));
    }
    if let Err(error) = source.channel.tx_commit().await {
        let error = source.closing_error().unwrap_or(error);
        if matches!(error.kind(), ErrorKind::ProtocolError(it) if it.get_message().as_str().contains(PARTIAL_COMMIT)) {
            // The broker does not say which part, and a double is better than a loss.
            let cause = "a queue rejected a part of the transaction, as it does when it is full";
            put_back(source, originals.into_iter().flatten().map(|parcel| (*parcel, cause.into())).collect()).await?;
            return Err(Failure::Outage(cause.into()));
        }
        return Err(blame(error));
    }

    // Without confirms, this only collects the returns, which all came before the commit's answer.
    let mut lost = Vec::new();
    for returned in source.channel.wait_for_confirms().await.map_err(outage)? {
        let found = contents.iter().zip(&mut originals).find(|(sent, it)| it.is_some() && is_copy(&returned, sent));
        let parcel = match found.and_then(|(_, original)| original.take()) {
            Some(original) => *original,
            None => properties::decode(&returned.properties, returned.data.clone()),
        };
        lost.push((parcel, cause_of(&returned)));
    }
    if !lost.is_empty() {
        // The queue may have been deleted, and is then made again.
        source.paths.clear();
        put_back(source, lost).await?;
    }
    Ok(())
}

async fn put_back(source: &mut AmqpSource, messages: Vec<(Parcel, String)>) -> Result<(), Failure> {
    let (count, queue) = (messages.len(), source.queue.clone());
    tracing::warn!(count, queue = queue.as_str(), "putting back messages that a commit did not deliver");
    let link = &source.link;
    let stored = async {
        let publisher = Publisher::open(link, Route::to_queue(queue.clone())).await?;
        let mut confirmations = Vec::with_capacity(count);
        for (mut parcel, cause) in messages {
            parcel.set_header(MARK, cause);
            confirmations.push(publisher.send(&parcel).await);
        }
        for confirmation in confirmations {
            confirmation.await?;
        }
        Ok(())
    };
    // Stopping is the loudest way to report a loss, and risks no more messages.
    stored.await.map_err(|failure: Failure| {
        Failure::Unusable(format!(
            "up to {count} messages are lost: a commit did not deliver them, and {:?} did not take them back: {failure}",
            queue.as_str()
        ))
    })
}

async fn send_alone(source: &mut AmqpSource, token: Token, mut parcel: Parcel, route: Route) -> Result<(), Failure> {
    parcel.take_header(MARK);
    let publisher = Publisher::open(&source.link, route).await?;
    match publisher.send(&parcel).await.await {
        Ok(()) => source.acknowledge(&[token]).await,
        Err(Failure::Suspected(cause)) if source.link.health().is_ok() => Err(Failure::Refused(cause)),
        Err(failure) => Err(failure),
    }
}
