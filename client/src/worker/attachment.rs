//! A worker's consumer. One that works beside the leader has it only while its client's node leads.

use std::future::pending;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::{Consumer, ConsumerBuilder, Delivery, Error, Result, Session};

pub(super) struct Attachment {
    session: Session,
    wanted: ConsumerBuilder,
    /// None for a worker that is always attached.
    is_beside_leader: Option<watch::Receiver<bool>>,
    state: State,
}

enum State {
    Detached,
    Attaching(BoxFuture<'static, Result<Consumer>>),
    Attached(Consumer),
}

impl Attachment {
    /// Returns once the broker has accepted the consumer, if there is to be one now.
    pub(super) async fn start(
        session: Session,
        wanted: ConsumerBuilder,
        is_beside_leader: Option<watch::Receiver<bool>>,
    ) -> Result<Self> {
        let is_wanted = is_beside_leader.as_ref().is_none_or(|it| *it.borrow());
        let state = if is_wanted { State::Attached(wanted.clone().await?) } else { State::Detached };
        Ok(Self { session, wanted, is_beside_leader, state })
    }

    /// Safe to cancel. Unless it `has_room` it gives no delivery, and only follows the leader.
    pub(super) async fn receive(&mut self, has_room: bool) -> Result<Delivery> {
        loop {
            let is_attached = !matches!(self.state, State::Detached);
            let moved = async {
                match &mut self.is_beside_leader {
                    Some(is_beside) => is_beside.wait_for(|it| *it != is_attached).await.is_ok(),
                    None => pending().await,
                }
            };
            let progress = async {
                match &mut self.state {
                    State::Attached(consumer) if has_room => consumer.receive().await.map(Some),
                    State::Attaching(attaching) => {
                        self.state = State::Attached(attaching.await?);
                        Ok(None)
                    }
                    State::Detached => {
                        self.session.channel().ended().await;
                        Err(Error::closed("session"))
                    }
                    State::Attached(_) => pending().await,
                }
            };
            tokio::select! {
                biased;
                is_open = moved => self.state = match is_attached {
                    _ if !is_open => return Err(Error::closed("client")),
                    true => State::Detached,
                    false => State::Attaching(self.wanted.clone().into_future()),
                },
                delivery = progress => if let Some(delivery) = delivery? { return Ok(delivery) },
            }
        }
    }
}
