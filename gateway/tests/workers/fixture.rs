//! An embedded broker, and a handler whose every call waits for the test to say how it ends.

use std::time::Duration;

use crossdock::Broker;
use crossdock_client::{Client, Delivery, Job, Mode, Queue, Session, Worker, WorkerBuilder};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::support::PATIENCE;

pub(crate) const QUEUE: &str = "jobs";

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("gave up waiting")
}

pub(crate) struct Fixture {
    broker: Broker,
    pub(crate) session: Session,
}

impl Fixture {
    pub(crate) async fn holding(bodies: &[&str]) -> Self {
        Self::with_queue(Queue::new(QUEUE), bodies).await
    }

    pub(crate) async fn with_queue(queue: Queue, bodies: &[&str]) -> Self {
        let broker = Broker::builder().start().await.unwrap();
        let session = broker.client().connect().await.unwrap().session(Mode::Client).await.unwrap();
        session.declare_queue(queue).await.unwrap();
        for body in bodies {
            session.send(QUEUE, *body).await.unwrap().await.unwrap();
        }
        Self { broker, session }
    }

    pub(crate) async fn client(&self) -> Client {
        self.broker.client().connect().await.unwrap()
    }

    /// On a client of its own, as if in another process.
    pub(crate) async fn worker(&self) -> WorkerBuilder {
        self.client().await.worker(QUEUE)
    }

    pub(crate) async fn ready(&self) -> u64 {
        self.session.queue_status(QUEUE).await.unwrap().ready
    }

    pub(crate) async fn receive(&self, queue: &str) -> Delivery {
        soon(self.session.consumer(queue).await.unwrap().receive()).await.unwrap()
    }
}

/// The calls of one worker's handler.
pub(crate) struct Calls(mpsc::UnboundedReceiver<Call>);

/// A handler that is running. Dropping this makes it panic.
pub(crate) struct Call {
    job: Job,
    succeeds: oneshot::Sender<bool>,
}

pub(crate) async fn start(worker: WorkerBuilder) -> (Worker, Calls) {
    let (report, calls) = mpsc::unbounded_channel();
    let worker = worker.start(move |job| {
        let (succeeds, verdict) = oneshot::channel();
        _ = report.send(Call { job, succeeds });
        async { if verdict.await.expect("the test asked for a panic") { Ok(()) } else { Err("as asked".into()) } }
    });
    (worker.await.unwrap(), Calls(calls))
}

impl Calls {
    /// The next call, which must be this attempt at this message.
    pub(crate) async fn expect(&mut self, body: &str, attempt: u32) -> Call {
        let call = self.next().await;
        assert_eq!((call.body(), call.job.delivery_count()), (body, attempt));
        call
    }

    pub(crate) async fn next(&mut self) -> Call {
        soon(self.0.recv()).await.expect("the worker has ended")
    }

    pub(crate) async fn expect_none(&mut self) {
        sleep(millis(100)).await;
        assert_eq!(self.0.try_recv().ok().as_ref().map(Call::body), None);
    }
}

impl Call {
    pub(crate) fn body(&self) -> &str {
        self.job.as_text().unwrap()
    }

    pub(crate) fn succeed(self) {
        self.succeeds.send(true).unwrap();
    }

    pub(crate) fn fail(self) {
        self.succeeds.send(false).unwrap();
    }

    pub(crate) fn was_cancelled(&self) -> bool {
        self.succeeds.is_closed()
    }
}
