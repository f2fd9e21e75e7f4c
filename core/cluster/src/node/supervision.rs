//! Runs a node's groups side by side, starts one for each engine that it learns of, and ends them all if one ends.

use std::sync::Arc;

use crossdock_engine::store::StoreError;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::{Group, Node, balance, duties};
use crate::Tenure;

pub(super) async fn supervise(node: Node, offers: mpsc::Sender<Tenure>) -> Result<(), StoreError> {
    let mut first = tokio::spawn(live(node.first_group(), offers.clone()));
    let (mut further, mut first_ending) = (JoinSet::new(), None);
    let (mut census, mut balancing) = (node.0.first.census.watch(), Box::pin(balance::spread(&node)));
    let mut outcome = loop {
        if let Err(error) = node.claim_further().await {
            break Err(error);
        }
        for group in node.groups().into_iter().skip(1 + further.len()) {
            further.spawn(live(group, offers.clone()));
        }
        tokio::select! {
            ending = &mut first => { first_ending = Some(ending); break Ok(()) }
            Some(ending) = further.join_next() => break flatten(ending),
            _ = census.changed() => {}
            never = &mut balancing => match never {},
        }
    };
    // The first engine needs the others until it has stopped. They hand over meanwhile, since the node drains.
    node.stop();
    outcome = outcome.and(flatten(match first_ending {
        Some(ending) => ending,
        None => first.await,
    }));
    node.groups().iter().for_each(|group| group.stop.cancel());
    while let Some(ending) = further.join_next().await {
        outcome = outcome.and(flatten(ending));
    }
    node.groups().iter().for_each(|group| group.home.release());
    outcome
}

async fn live(group: Arc<Group>, offers: mpsc::Sender<Tenure>) -> Result<(), StoreError> {
    duties::live(&group, &offers).instrument(group.span()).await
}

fn flatten(ending: Result<Result<(), StoreError>, tokio::task::JoinError>) -> Result<(), StoreError> {
    ending?
}
