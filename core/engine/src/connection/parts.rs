//! The commands that must wait for a clustered queue's other parts.
//!
//! Such a command is parked as a `Ping` until its [`Detour`] is over, so the session's later commands keep their order.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use crossdock_message::Name;
use crossdock_session::{Command, Error, Parts, QueueSpec, Reply, argument};

use super::client::Context;
use super::receiver::Receiver;
use crate::engine::Core;
use crate::filters;
use crate::parts::consulting;
use crate::queue::{Guard, Queue};
use crate::work::Work;

pub(super) struct Detour(Pin<Box<dyn Future<Output = Result<Then, Error>> + Send>>);

pub(super) enum Then {
    Answer(Reply),
    /// As for any queue.
    Run(Command),
}

impl Detour {
    fn new<F>(cx: &Context<'_, '_>, begin: impl FnOnce(Arc<Core>) -> F) -> Self
    where
        F: Future<Output = Result<Then, Error>> + Send + 'static,
    {
        Self(Box::pin(begin(cx.work.core.this.upgrade().expect("the connection holds it"))))
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_, '_>) -> Poll<Result<Then, Error>> {
        // What the session has done so far must reach the log before anything that the detour does.
        cx.work.submit();
        self.0.as_mut().poll(&mut std::task::Context::from_waker(&Waker::from(Arc::clone(&cx.client.mailbox))))
    }

    /// Gives the command back if it needs none. Its rights have been checked, except for a browser's.
    pub(super) fn of(cx: &mut Context<'_, '_>, receiver: &Receiver, command: Command) -> Result<Self, Command> {
        let (core, host) = (cx.work.core, Arc::clone(&cx.client.host));
        let named = |name: &Name| host.queue(name).ok().filter(|queue| queue.has_parts(core));
        Ok(match &command {
            Command::Locate { queue, create } => return locate(cx, queue, create.as_deref()).ok_or(command),
            Command::InspectQueue { name, .. } if let Some(queue) = named(name) => Self::describe(cx, queue),
            Command::PurgeQueue(name) if let Some(queue) = named(name) => Self::new(cx, async move |core| {
                Ok(Then::Answer(Reply::Removed(consulting::purge(&core, &queue).await?)))
            }),
            Command::DeleteQueue { name, if_unused, if_empty } if let Some(queue) = named(name) => {
                let guard = Guard { if_unused: *if_unused, if_empty: *if_empty, ..Guard::default() };
                Self::new(cx, async move |core| {
                    Ok(Then::Answer(Reply::Removed(consulting::delete(&core, &host, &queue, guard).await?)))
                })
            }
            Command::Fetch { queue, .. } if let Some(queue) = named(queue) => Self::new(cx, async move |core| {
                if queue.ask_for_more_than(1) {
                    consulting::gather(&core, &queue, 1).await?;
                } else {
                    // Only for the count in the answer.
                    let _ = consulting::survey(&core).await;
                }
                Ok(Then::Run(command))
            }),
            Command::Consume(consume)
                if filters::flag(&consume.arguments, argument::BROWSE) == Ok(true)
                    && cx.client.may().use_queue(crate::access::Right::Read, &consume.queue).is_ok()
                    && let Some(queue) = named(&consume.queue) =>
            {
                Self::gather(cx, vec![queue], u64::MAX, command)
            }
            Command::Grant { consumer, credit, drain: true }
                if let Some((queues, is_choosy)) = receiver.gathered_for(cx, *consumer) =>
            {
                Self::gather(cx, queues, if is_choosy { u64::MAX } else { u64::from(*credit) + 1 }, command)
            }
            _ => return Err(command),
        })
    }

    /// If an engine is out of reach, its last counts will do: clients declare their queues whenever they connect.
    pub(super) fn describe(cx: &Context<'_, '_>, queue: Arc<Queue>) -> Self {
        Self::new(cx, async move |core| {
            let _ = consulting::survey(&core).await;
            Ok(Then::Answer(queue.touch(&mut Work::new(&core))))
        })
    }

    fn gather(cx: &Context<'_, '_>, queues: Vec<Arc<Queue>>, enough: u64, command: Command) -> Self {
        Self::new(cx, async move |core| {
            for queue in queues {
                consulting::gather(&core, &queue, enough).await?;
            }
            Ok(Then::Run(command))
        })
    }
}

fn locate(cx: &mut Context<'_, '_>, name: &Name, create: Option<&QueueSpec>) -> Option<Detour> {
    let (core, host, may) = (cx.work.core, Arc::clone(&cx.client.host), cx.client.may());
    let may_send = may.send_to("", name).is_ok();
    let queue = match create.filter(|spec| may_send && may.make_queue(spec).is_ok()) {
        Some(spec) => host.ensure_queue(cx.work, spec, cx.client.owner),
        None => host.queue(name),
    };
    let queue = queue.ok().filter(|queue| queue.is_clustered(core))?;
    // First, so that any change from here on is told.
    cx.client.watch_parts(core);
    let parts = Parts { virtual_host: host.name.clone(), further: core.parts.further_engines(), may_send };
    Some(Detour::new(cx, async move |core| {
        let is_there = consulting::survey(&core).await.is_ok() && queue.is_clustered(&core);
        Ok(Then::Answer(if is_there { Reply::Parts(Box::new(parts)) } else { Reply::Empty }))
    }))
}
