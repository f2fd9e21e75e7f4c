//! Receiving: a long poll is a consumer that is granted one message at a time, so it takes only what it returns.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use crossdock_engine::admin::WaitingMessage;
use crossdock_message::{Name, Table};
use crossdock_session::{
    Command, Consume, Credit, Delivery, Destination, ErrorKind, EventKind, IfExists, Outcome, QueueSpec, Target,
    argument,
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::{Error, Failures};
use super::extract::{InHost, Path, within};
use super::leases::{self, CONSUMER};
use super::message::Message;
use super::target;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::excerpt::ANSWER_BYTES;
use crate::http::extract::Query;
use crate::http::session::{Session, settlement};

const MAX_WAIT_MS: u64 = 60_000;
const MAX_MESSAGES: usize = 1000;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(receive_messages))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Wish {
    /// `/queue/Q` (made if it is missing) or `/amq/queue/Q`.
    destination: Option<String>,
    /// In place of `destination`: the literal name of a queue that exists.
    queue: Option<String>,
    /// How long to wait for the first message.
    #[param(default = 0, maximum = 60000)]
    wait_ms: Option<u64>,
    /// How long each message stays with the caller.
    #[param(default = 30000, minimum = 1, maximum = 3600000)]
    lease_ms: Option<u64>,
    /// The most messages to return. An answer also ends once it holds 16 MiB.
    #[param(default = 1, minimum = 1, maximum = 1000)]
    max: Option<usize>,
    /// A JMS selector.
    selector: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct LeasedMessage {
    /// Settles or extends it, under `/v1/leases/`.
    lease: String,
    #[serde(flatten)]
    message: Message,
}

/// Receive messages
///
/// Each is leased: unless it is settled in time, it loses an attempt and goes back to its queue. Bodies are whole.
/// Needs the right to read the queue, and no role.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/receive", tag = "transport", params(InHost, Wish),
    responses(
        (status = 200, description = "The messages, or none if the wait has ended", body = Vec<LeasedMessage>),
        Failures,
        (status = 413, description = "The next message is over 128 MiB, and stays in its queue", body = Error),
        (status = 429, description = "The user or the broker holds as many leases as it may", body = Error),
    )
)]
async fn receive_messages(
    State(app): State<App>,
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    Query(wish): Query<Wish>,
) -> Result<Json<Vec<LeasedMessage>>> {
    let wait = Duration::from_millis(within("wait_ms", wish.wait_ms.unwrap_or(0), 0, MAX_WAIT_MS)?);
    let max = within("max", wish.max.unwrap_or(1), 1, MAX_MESSAGES)?;
    let length = leases::length(wish.lease_ms)?;
    let source = target::read(wish.destination.as_deref(), wish.queue.as_deref())?;

    // Reserved before the wait, which bounds the polls as well.
    let mut slot = app.leases.reserve(&caller.who)?;
    let mut poll = Poll::start(Session::open(&caller, &vhost).await?, source, wish.selector).await?;
    let Some(mut delivery) = poll.first(wait).await? else { return Ok(Json(Vec::new())) };
    let (mut held, mut messages, mut bytes) = (Vec::new(), Vec::new(), 0);
    loop {
        let Delivery { id, message, attempts, redelivered, .. } = delivery;
        bytes += message.weight().max(message.body().len());
        let waiting = WaitingMessage { message, attempts, redelivered, not_before: None };
        let message = match Message::read(&waiting, usize::MAX).await {
            Ok(message) => message,
            Err(failure) => {
                poll.session.call(settlement(Target::Delivery(id), Outcome::Release)).await?;
                if held.is_empty() {
                    return Err(failure);
                }
                break;
            }
        };
        messages.push(LeasedMessage { lease: slot.token().to_owned(), message });
        held.push((slot, id));
        if held.len() < max
            && bytes < ANSWER_BYTES
            && let Ok(another) = app.leases.reserve(&caller.who)
            && let Some(next) = poll.drain(1).await?
        {
            (slot, delivery) = (another, next);
        } else {
            break;
        }
    }
    app.leases.hold(poll.session, held, length);
    Ok(Json(messages))
}

struct Poll {
    session: Session,
    queue: Name,
}

impl Poll {
    async fn start(mut session: Session, source: Destination, selector: Option<String>) -> Result<Self> {
        let (queue, on_demand) = match source {
            Destination::Queue(name) if Destination::pattern(&name).is_none() => (name, true),
            Destination::ExistingQueue(name) => (name, false),
            other => {
                let reason = format!(
                    "cannot receive from '{other}': HTTP keeps no subscription between requests, so name one queue, \
                     and bind it to any topic or exchange"
                );
                return Err(Failure::bad_request(reason));
            }
        };
        let selector = selector.as_deref().filter(|text| !text.trim().is_empty());
        let arguments: Table = selector.map(|text| (argument::SELECTOR, text)).into_iter().collect();
        let consume = || {
            let (queue, arguments, credit) = (queue.clone(), arguments.clone(), Credit::Granted(1));
            let consume = Consume {
                consumer: CONSUMER,
                label: None,
                queue,
                auto_accept: false,
                credit,
                exclusive: false,
                arguments,
                further_parts: 0,
            };
            Command::Consume(Box::new(consume))
        };
        match session.call(consume()).await {
            Err(error) if on_demand && error.kind() == ErrorKind::NotFound => {
                let spec = Box::new(QueueSpec::on_demand(queue.clone()));
                session.call(Command::DeclareQueue(spec, IfExists::UseAsItIs)).await?;
                session.call(consume()).await?
            }
            reply => reply?,
        };
        Ok(Self { session, queue })
    }

    async fn first(&mut self, wait: Duration) -> Result<Option<Delivery>> {
        if !wait.is_zero()
            && let Ok(found) = timeout(wait, self.next()).await
        {
            return found;
        }
        self.drain(0).await
    }

    /// Adds to the credit, which must then be 1, and gives what is ready now. No credit is left afterwards.
    async fn drain(&mut self, credit: u32) -> Result<Option<Delivery>> {
        self.session.call(Command::Grant { consumer: CONSUMER, credit, drain: true }).await?;
        let mut found = None;
        while let Some(delivery) = self.next().await? {
            found = Some(delivery);
        }
        Ok(found)
    }

    /// None once a drain is over.
    async fn next(&mut self) -> Result<Option<Delivery>> {
        loop {
            match self.session.next_event().await? {
                EventKind::Delivery(_, delivery) => return Ok(Some(delivery)),
                EventKind::Drained(_) => return Ok(None),
                EventKind::Cancelled(_) => {
                    return Err(Failure::not_found(format!("queue '{}' has been deleted", self.queue)));
                }
                _ => {}
            }
        }
    }
}
