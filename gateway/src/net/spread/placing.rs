//! Which sends and consumers a further engine can serve, and what the connection knows of each queue.

use std::collections::HashMap;

use crossdock_message::{Name, Value};
use crossdock_session::{Command, Consume, Credit, Parts, Send, argument};

/// A connection that sends to more queues than this asks about them again.
const MAX_KNOWN: usize = 4096;

#[derive(Default)]
pub(super) struct Places {
    /// Whether sends may go to the near part. One that has gone to the first engine stays there, and so in order.
    for_sends: HashMap<Name, bool>,
    /// The latest answer, for a consumer, which asks anew.
    for_consumer: Option<(Name, u8)>,
    /// The answer that is on its way may be out of date.
    is_outdated: bool,
}

impl Places {
    /// The question to put first, if it is not known where `command` goes.
    pub(super) fn question(&mut self, command: &Command) -> Option<Command> {
        let (queue, create) = match command {
            Command::Send(send) => {
                let queue = plain_target(send).filter(|queue| !self.for_sends.contains_key(*queue))?;
                (queue, send.create.as_deref())
            }
            Command::Consume(consume) if is_plain(consume) && self.for_consumer.is_none() => (&consume.queue, None),
            _ => return None,
        };
        self.is_outdated = false;
        Some(Command::Locate { queue: queue.clone(), create: create.cloned().map(Box::new) })
    }

    /// `asker` is the command that has waited for it.
    pub(super) fn learn(&mut self, asker: &Command, parts: Option<&Parts>, near: u8) {
        match asker {
            _ if self.is_outdated => {}
            Command::Consume(consume) => {
                self.for_consumer = Some((consume.queue.clone(), parts.map_or(0, |it| it.further)));
            }
            Command::Send(send) => {
                if self.for_sends.len() >= MAX_KNOWN {
                    self.for_sends = HashMap::new();
                }
                let may_go_near = parts.is_some_and(|it| it.may_send && near <= it.further);
                self.for_sends.insert(send.message.annotations().routing_key.clone(), may_go_near);
            }
            _ => {}
        }
    }

    pub(super) fn forget(&mut self) {
        self.for_sends.retain(|_, may_go_near| !*may_go_near);
        (self.for_consumer, self.is_outdated) = (None, true);
    }

    pub(super) fn may_go_near(&self, send: &Send) -> bool {
        plain_target(send).is_some_and(|queue| self.for_sends.get(queue) == Some(&true))
    }

    /// On how many further engines it has a part to take from.
    pub(super) fn take_parts(&mut self, consume: &Consume) -> u8 {
        self.for_consumer
            .take()
            .filter(|(queue, _)| *queue == consume.queue && is_plain(consume))
            .map_or(0, |(_, further)| further)
    }
}

/// The one queue that it is for, unless it needs something that only the first engine has.
fn plain_target(send: &Send) -> Option<&Name> {
    let (annotations, extras) = (send.message.annotations(), send.message.annotations().extras());
    let is_by_name = annotations.exchange.is_empty() && annotations.routing_keys().count() == 1;
    let needs_first = send.transaction.is_some()
        || send.message.body().extent().is_some()
        || extras.schedule.is_some()
        || extras.group.is_some()
        || extras.duplicate_id.is_some()
        || extras.claimed_user.is_some();
    Some(&annotations.routing_key).filter(|queue| is_by_name && !needs_first && may_be_clustered(queue))
}

/// Whether each part can serve it without regard to the others. For the rest, the messages are gathered.
fn is_plain(consume: &Consume) -> bool {
    use argument::{ALSO_FROM, BROWSE, EXCLUSIVE_CONSUMER, GATHER, NO_LOCAL, WILDCARD};
    let is_unset = |name| consume.arguments.get(name).is_none_or(|it| Value::as_bool(it) == Some(false));
    may_be_clustered(&consume.queue)
        && !consume.exclusive
        && !matches!(consume.credit, Credit::Granted(_))
        && [ALSO_FROM, BROWSE, EXCLUSIVE_CONSUMER, GATHER, NO_LOCAL, WILDCARD].into_iter().all(is_unset)
}

/// Spares reply queues the question.
fn may_be_clustered(queue: &str) -> bool {
    !queue.starts_with("amq.")
}
