//! Logs in, and is then the handle to the task that drives the socket. The task ends when the handle is dropped.
//!
//! Every receipt that is asked for resolves, and with an error once the connection has ended.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use crossdock_session::Heartbeat;
use crossdock_stomp::client_side::{self, BrokerFrame, BrokerReader, ClientFrame, Kind, Version};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::dialect::Dialect;
use super::driver::{Driver, HangUps, Outgoing, Waiter, cause_of};
use crate::address::{Address, Socket};
use crate::endpoints::MAX_BODY_BYTES;
use crate::{Confirmation, Failure, SourceOptions};

/// For a login or a subscription. A send may take any time, since a full broker makes it wait.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const HEARTBEAT: Duration = Duration::from_secs(10);
/// The most that RabbitMQ can be set to take.
const MAX_LOGIN_BYTES: usize = 64 * 1024;
const MAX_UNWRITTEN_FRAMES: usize = 128;

pub(super) struct Connection {
    pub(super) dialect: Dialect,
    pub(super) version: Version,
    outgoing: mpsc::Sender<Outgoing>,
    inbox: mpsc::Receiver<BrokerFrame>,
    /// Why it is of no more use.
    broken: Arc<OnceLock<String>>,
    receipts: u64,
    task: JoinHandle<()>,
}

impl Connection {
    pub(super) async fn open(
        address: &Address,
        source: Option<&SourceOptions>,
        hang_ups: HangUps,
    ) -> Result<Self, Failure> {
        let connect = connect_frame(address, source.and_then(|options| options.client_id.as_deref()))?;
        let outage = |cause: String| Failure::Outage(format!("cannot connect to {address}: {cause}"));
        let mut socket = address.dial().await.map_err(|error| outage(error.to_string()))?;
        let (mut reader, mut input) = (BrokerReader::new(MAX_BODY_BYTES), BytesMut::new());
        let login = log_in(&mut socket, &connect, &mut reader, &mut input, address.password.as_deref());
        let connected =
            timeout(ANSWER_TIMEOUT, login).await.unwrap_or(Err("no answer to CONNECT".into())).map_err(outage)?;

        let (dialect, version) = (Dialect::of(connected.header("server").unwrap_or_default()), reader.version());
        let (speaks, hears) = if version == Version::V1_0 { Default::default() } else { connected.heartbeats() };
        let agreed = |theirs: Duration| (!theirs.is_zero()).then(|| theirs.max(HEARTBEAT));
        let (speak_every, give_up_after) = (agreed(hears).map(|it| it / 2), agreed(speaks).map(|it| it * 3));
        let heartbeat = Heartbeat::new(Instant::now().into_std(), speak_every, give_up_after);

        let (outgoing, to_write) = mpsc::channel(MAX_UNWRITTEN_FRAMES);
        let (deliveries, inbox) = mpsc::channel(source.map_or(1, |options| dialect.inbox_size(options.prefetch)));
        let broken = Arc::<OnceLock<String>>::default();
        let driver = Driver::new(dialect, heartbeat, deliveries, broken.clone(), hang_ups);
        let task = tokio::spawn(driver.run(socket, reader, input, to_write));
        Ok(Self { dialect, version, outgoing, inbox, broken, receipts: 0, task })
    }

    pub(super) fn frame(&self, command: &'static str) -> ClientFrame {
        ClientFrame::new(self.version, command)
    }

    /// Waits only for room.
    pub(super) async fn write(&mut self, bytes: Bytes) -> Result<(), Failure> {
        self.enqueue(Outgoing { bytes, waiter: None }).await
    }

    /// Likewise, and asks for a receipt. `is_suspect` says that the broker may object to what the frame carries.
    pub(super) async fn request(
        &mut self,
        mut frame: ClientFrame,
        is_suspect: bool,
        finish: impl FnOnce(ClientFrame) -> Bytes,
    ) -> Confirmation {
        self.receipts += 1;
        frame.header("receipt", &self.receipts.to_string());
        let (reply, answer) = oneshot::channel();
        let waiter = Some(Waiter { receipt: self.receipts, is_suspect, reply });
        let enqueued = self.enqueue(Outgoing { bytes: finish(frame), waiter }).await;
        let broken = self.broken.clone();
        Box::pin(async move {
            enqueued?;
            answer.await.unwrap_or_else(|_| Err(outage(&broken)))
        })
    }

    /// Waits for the receipt of a frame that the broker should answer at once.
    pub(super) async fn call(&mut self, frame: ClientFrame) -> Result<(), Failure> {
        let answered = timeout(ANSWER_TIMEOUT, async { self.request(frame, false, ClientFrame::finish).await.await });
        answered.await.unwrap_or_else(|_| Err(Failure::Outage("the broker sent no receipt".into())))
    }

    /// What is left unread at a break is not given, since it could not be acknowledged.
    pub(super) fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<BrokerFrame, Failure>> {
        self.health()?;
        self.inbox.poll_recv(cx).map(|message| message.ok_or_else(|| outage(&self.broken)))
    }

    pub(super) fn health(&self) -> Result<(), Failure> {
        self.broken.get().map_or(Ok(()), |_| Err(outage(&self.broken)))
    }

    pub(super) fn abandon(&mut self, cause: &str) {
        self.broken.get_or_init(|| cause.to_owned());
        self.task.abort();
    }

    async fn enqueue(&mut self, outgoing: Outgoing) -> Result<(), Failure> {
        self.health()?;
        self.outgoing.send(outgoing).await.map_err(|_| outage(&self.broken))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn outage(broken: &OnceLock<String>) -> Failure {
    Failure::Outage(broken.get().map_or("the connection was closed", String::as_str).to_owned())
}

fn connect_frame(address: &Address, client_id: Option<&str>) -> Result<Bytes, Failure> {
    // RabbitMQ takes `host` for a virtual host, and Artemis insists on one that it ignores.
    let host = address.virtual_host.as_deref().unwrap_or("/");
    let mut headers = vec![("host", Cow::from(host)), ("heart-beat", format!("{0},{0}", HEARTBEAT.as_millis()).into())];
    let optional =
        [("login", address.user.as_deref()), ("passcode", address.password.as_deref()), ("client-id", client_id)];
    headers.extend(optional.into_iter().filter_map(|(name, value)| Some((name, value?.into()))));
    client_side::connect(&headers).map_err(|error| Failure::Unusable(error.to_string()))
}

async fn log_in(
    socket: &mut Box<dyn Socket>,
    connect: &[u8],
    reader: &mut BrokerReader,
    input: &mut BytesMut,
    password: Option<&str>,
) -> Result<BrokerFrame, String> {
    // Some brokers quote the frame that they refuse.
    let conceal =
        |text: &str| password.filter(|it| !it.is_empty()).map_or_else(|| text.into(), |it| text.replace(it, "***"));
    socket.write_all(connect).await.map_err(|error| error.to_string())?;
    socket.flush().await.map_err(|error| error.to_string())?;
    let mut total = 0;
    while total < MAX_LOGIN_BYTES {
        input.reserve(1024);
        match socket.read_buf(input).await.map_err(|error| error.to_string())? {
            0 => return Err("it hung up without answering CONNECT; check the port, and whether it needs TLS".into()),
            count => total += count,
        }
        match reader.read(input) {
            Ok(None) => {}
            Ok(Some(frame)) if frame.kind == Kind::Connected => return Ok(frame),
            Ok(Some(mut frame)) if frame.kind == Kind::Error => {
                frame.headers.iter_mut().for_each(|(_, value)| *value = conceal(value));
                frame.body = conceal(&String::from_utf8_lossy(&frame.body)).into();
                return Err(format!("the login was refused: {}", cause_of(&frame)));
            }
            Ok(Some(_)) | Err(_) => break,
        }
    }
    Err("the answer to CONNECT is not STOMP; check the port, and whether it needs TLS".into())
}
