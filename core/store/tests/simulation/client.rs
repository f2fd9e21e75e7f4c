//! The one session that talks to a broker. The model learns of each request, and of each answer as soon as it comes.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crossdock_engine::access::{Principal, Standing};
use crossdock_engine::admin::Choice;
use crossdock_engine::{Connection, Peer};
use crossdock_message::{MAX_UNSPOOLED_BYTES, Message};
use crossdock_session::{
    Answer, Command, Credentials, ErrorKind, Event, EventKind, IfUnknown, OnFailure, Reply, Request, RequestId,
    SessionId, Xa, Xid,
};

use crate::broker::Broker;
use crate::coverage::Seen;
use crate::letter::Letter;
use crate::model::{Change, Contents, Model, Queue};
use crate::rig::{Rig, Stop};

const SESSION: SessionId = SessionId(1);
const MAX_TURNS: usize = 10_000;
/// How many seconds a request may wait while nothing is being done.
const PATIENCE: usize = 3;

pub(crate) struct Order {
    pub(crate) command: Command,
    pub(crate) change: Change,
    /// Without an answer, nothing says when it is durable.
    pub(crate) answer: Answer,
}

impl Order {
    pub(crate) fn new(command: Command, change: Change) -> Self {
        Self { command, change, answer: Answer::Always }
    }
}

impl From<Command> for Order {
    fn from(command: Command) -> Self {
        Self::new(command, Change::Nothing)
    }
}

pub(crate) fn xid(branch: u32) -> Xid {
    Xid { format: 1, global: branch.to_be_bytes().into(), branch: Vec::new() }
}

pub(crate) fn xa(command: Xa) -> Command {
    Command::Xa(Box::new(command))
}

pub(crate) struct Client<'a> {
    pub(crate) rig: &'a mut Rig,
    pub(crate) model: &'a mut Model,
    connection: Connection,
    broker: Broker,
    events: Vec<Event>,
}

impl<'a> Client<'a> {
    pub(crate) fn connect(broker: Broker, rig: &'a mut Rig, model: &'a mut Model) -> Self {
        let (mut connection, mut events) = (broker.engine.connect(Peer::default()), Vec::new());
        let (client_id, client_properties) = <_>::default();
        let attach =
            Command::Attach { virtual_host: "/".into(), if_unknown: IfUnknown::Refuse, client_id, client_properties };
        for (session, command) in [
            (SessionId::CONNECTION, Command::LogIn(Box::new(Credentials::Anonymous))),
            (SessionId::CONNECTION, attach),
            (SESSION, Command::Open(OnFailure::Continue)),
        ] {
            let request = Request { session, id: RequestId(0), answer: Answer::Always, command };
            connection.execute([request].into_iter(), &mut events);
            connection.poll(Waker::noop(), 0, &mut events);
            assert!(matches!(events.pop(), Some(Event { kind: EventKind::Reply(_, Reply::Done), .. })));
        }
        Self { rig, model, connection, broker, events }
    }

    /// Pipelines the orders, and works until all are answered and the log is empty. One that is refused has no reply.
    pub(crate) fn call(&mut self, orders: Vec<Order>) -> Result<Vec<Option<Reply>>, Stop> {
        let answers = Vec::from_iter(orders.iter().map(|order| order.answer));
        let (mut orders, mut replies, mut idle) = ((0..).zip(orders), Vec::new(), 0);
        for _ in 0..MAX_TURNS {
            // In parts, so that some arrive while others are in the log.
            let count = self.rig.random.pick(&[2, 8, usize::MAX]);
            orders.by_ref().take(count).for_each(|(id, order)| self.ask(RequestId(id), order));
            self.take_replies(&answers, &mut replies)?;
            let answered = replies.len();
            let turn = self.broker.turn(self.rig);
            if turn.as_ref().is_ok_and(|turn| turn.has_synced_batch) {
                self.model.note_batch();
            }
            // Even after a failure: what is confirmed then must be durable too.
            self.take_replies(&answers, &mut replies)?;
            let turn = turn?;
            self.rig.check_power()?;
            if turn.has_worked || replies.len() > answered {
                continue;
            } else if replies.len() == answers.len() && !turn.is_stalled {
                return Ok(replies);
            }
            self.wait(&mut idle)?;
        }
        Err(Stop::Violation("the broker never comes to rest".into()))
    }

    fn ask(&mut self, id: RequestId, Order { command, change, answer }: Order) {
        self.model.ask(change);
        // The answer to a ping shows that what has none of its own has been carried out.
        let ping = (answer == Answer::OnFailure).then_some((Command::Ping, Answer::Always));
        let request = |(command, answer)| Request { session: SESSION, id, answer, command };
        self.connection.execute([(command, answer)].into_iter().chain(ping).map(request), &mut self.events);
    }

    fn take_replies(&mut self, answers: &[Answer], replies: &mut Vec<Option<Reply>>) -> Result<(), Stop> {
        self.connection.poll(Waker::noop(), usize::MAX, &mut self.events);
        for event in self.events.drain(..) {
            let EventKind::Reply(RequestId(id), reply) = event.kind else { continue };
            match reply {
                _ if id != replies.len() as u64 => return Err(Stop::Violation(format!("out of turn: {reply:?}"))),
                Reply::Refused(error) | Reply::Failed(error)
                    if self.rig.has_been_full
                        && matches!(error.kind(), ErrorKind::DiskFull | ErrorKind::RolledBack)
                        && error.cause().contains("disk is nearly full") =>
                {
                    self.rig.count(Seen::RefusedForFullDisk);
                    self.model.refuse();
                    replies.push(None);
                }
                Reply::Refused(_) | Reply::Failed(_) | Reply::Returned(_) => {
                    return Err(Stop::Violation(format!("a request came to {reply:?}")));
                }
                reply => {
                    self.model.grant(answers[replies.len()] == Answer::Always);
                    replies.push(Some(reply));
                }
            }
        }
        Ok(())
    }

    /// For when nothing moves. Only a full disk may keep that up, until there is room or the power fails.
    fn wait(&mut self, idle: &mut usize) -> Result<(), Stop> {
        *idle += 1;
        if *idle > PATIENCE {
            *idle = 0;
            if self.rig.is_full() && !self.rig.is_calm && self.rig.random.one_in(3) {
                return Err(Stop::Crashed);
            } else if !self.rig.make_room() {
                return Err(Stop::Violation("a request is never answered".into()));
            }
        }
        self.rest()
    }

    pub(crate) fn rest(&mut self) -> Result<(), Stop> {
        self.broker.rest(self.rig)
    }

    /// Checks every byte.
    pub(crate) fn open(&mut self, message: &Message) -> Result<Letter, Stop> {
        let body = message.body().read(0, usize::MAX).map_err(|error| Stop::Failed(error.to_string()))?;
        self.rig.count(if body.len() > MAX_UNSPOOLED_BYTES { Seen::LargeBodyChecked } else { Seen::MessageChecked });
        Letter::recognise(message, &body).ok_or_else(|| Stop::Violation("a message is not as it was sent".into()))
    }

    /// Reads all that the broker holds, and takes nothing.
    pub(crate) fn survey(&mut self) -> Result<Contents, Stop> {
        let mut contents = Contents::default();
        for queue in Queue::ALL {
            if self.broker.engine.queue("/", queue.name()).is_ok() {
                contents.queues[queue as usize] = Some(self.browse(queue)?);
            }
        }
        // The model still has the last run's unanswered requests, so this one must not go through `call`.
        let request = Request { session: SESSION, id: RequestId(0), answer: Answer::Always, command: xa(Xa::Recover) };
        self.connection.execute([request].into_iter(), &mut self.events);
        let reply = self.work_until(|client| {
            client.connection.poll(Waker::noop(), 0, &mut client.events);
            client.events.pop()
        })?;
        let EventKind::Reply(_, Reply::InDoubt(xids)) = reply.kind else {
            return Err(Stop::Violation(format!("the list of branches came to {reply:?}")));
        };
        let number = |found: &Xid| found.global.first_chunk().map_or(u32::MAX, |bytes| u32::from_be_bytes(*bytes));
        contents.in_doubt = xids.iter().map(number).collect();
        Ok(contents)
    }

    fn work_for<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Stop> {
        let mut work = pin!(work);
        self.work_until(|_| match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => Some(outcome),
            Poll::Pending => None,
        })
    }

    fn browse(&mut self, queue: Queue) -> Result<Vec<Letter>, Stop> {
        let who = Principal { name: "test".into(), roles: Vec::new(), standing: Standing::Broker, expires_at: None };
        let engine = self.broker.engine.clone();
        let browsing = self.work_for(engine.browse(&who, "/", queue.name(), Choice::default(), 0))?;
        let (mut browsing, mut letters) = (browsing.expect("the queue is there"), Vec::new());
        loop {
            let part = self.work_for(browsing.next_part())?;
            let Some(part) = part.map_err(|error| Stop::Failed(error.to_string()))? else { return Ok(letters) };
            for waiting in part {
                letters.push(self.open(&waiting.message)?);
            }
        }
    }

    /// For a survey. The model hears of no batch from here, since it has yet to judge the last one of the run before.
    fn work_until<T>(&mut self, mut outcome: impl FnMut(&mut Self) -> Option<T>) -> Result<T, Stop> {
        let mut idle = 0;
        for turns in 0..MAX_TURNS {
            if let Some(outcome) = outcome(self) {
                return Ok(outcome);
            }
            let turn = self.broker.turn(self.rig)?;
            self.rig.check_power()?;
            // A browser yields once between its parts.
            if !turn.has_worked && turns > 0 {
                self.wait(&mut idle)?;
            }
        }
        Err(Stop::Violation("the broker never comes to rest".into()))
    }

    pub(crate) fn stop_broker(self) -> Result<(), Stop> {
        let Self { rig, model, connection, broker, .. } = self;
        // The committer would wait for room by the real clock.
        rig.make_room();
        broker.engine.begin_shutdown();
        drop(connection);
        broker.stop(rig)?;
        model.note_clean_stop();
        rig.count(Seen::CleanStop);
        Ok(())
    }
}
