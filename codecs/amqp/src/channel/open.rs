//! An open channel's state, and the frames that every message needs: publishes, content and acknowledgements.
//!
//! Nothing here waits. The engine runs a session's commands in order and halts at the first failure, so methods are
//! passed on as they come.

use std::collections::VecDeque;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::channel::{AMQPMethod, OpenOk};
use bytes::{Buf, BytesMut};
use crossdock_message::Name;
use crossdock_session::{
    Answer, Command, Credit, DeliveryId, OnFailure, Outcome, Output, Reach, Request, Retry, Send, SessionId, Settle,
    Target, TransactionId,
};

use super::confirms::Confirms;
use super::consumers::Consumers;
use super::publisher::{Published, Publisher};
use super::replies::Awaited;
use crate::fault::{Code, Fault};
use crate::frame::{self, Outline};
use crate::method::{self, MethodId, Origin};
use crate::peer::Peer;
use crate::reader::Reader;

/// With this many methods unanswered on one channel, its connection is not read.
const MAX_AWAITED: usize = 256;

#[derive(Debug)]
pub(super) struct Channel {
    pub(super) number: u16,
    /// One entry for each method that the engine has yet to answer, oldest first. Publishes have none.
    pub(super) awaited: VecDeque<Awaited>,
    pub(super) publisher: Publisher,
    pub(super) confirms: Confirms,
    /// Set from `tx.select` on.
    pub(super) transaction: Option<TransactionId>,
    pub(super) consumers: Consumers,
    /// What `basic.qos` gives to consumers that start from now on.
    pub(super) credit: Credit,
    /// What an empty queue name stands for.
    pub(super) last_queue: Option<Name>,
}

impl Channel {
    pub(super) fn open(number: u16, out: &mut Output) -> Self {
        let mut channel = Self {
            number,
            awaited: VecDeque::new(),
            publisher: Publisher::default(),
            confirms: Confirms::default(),
            transaction: None,
            consumers: Consumers::default(),
            credit: Credit::Unlimited,
            last_queue: None,
        };
        let open_ok = Awaited::method(AMQPClass::Channel(AMQPMethod::OpenOk(OpenOk {})));
        channel.ask(MethodId::CHANNEL_OPEN, Command::Open(OnFailure::Halt), Some(open_ok), out);
        channel
    }

    pub(super) fn close(&mut self, peer: &mut Peer, out: &mut Output) {
        self.publisher.abandon(peer);
        if !peer.leaving {
            self.request(Origin::Method(MethodId::CHANNEL_CLOSE), Answer::Always, || Command::Close, out);
        }
    }

    pub(super) fn is_backlogged(&self) -> bool {
        self.awaited.len() >= MAX_AWAITED
    }

    /// Takes the whole frame at the front of `input`, even if it is at fault, and with a publish perhaps its content.
    #[inline]
    pub(super) fn take_frame(
        &mut self,
        frame: Outline,
        input: &mut BytesMut,
        peer: &mut Peer,
        out: &mut Output,
    ) -> Result<(), Fault> {
        if frame.kind == frame::BODY {
            let taken = self.publisher.take_body(input, frame.size, peer, out.spool.as_deref());
            return self.send(taken, out);
        }
        let mut len = frame.len();
        let handled = match frame.kind {
            frame::METHOD => self.handle_method(frame.payload(input), &input[len..], &mut len, peer, out),
            frame::HEADER => {
                let taken = self.publisher.take_header(frame.payload(input), self.consumers.reply_queue(), peer);
                self.send(taken, out)
            }
            _ => Err(Code::FrameError.because("a heartbeat must be sent on channel 0")),
        };
        input.advance(len);
        handled
    }

    /// Adds to `taken` what it uses of the input that is `following` the method's frame.
    #[inline]
    fn handle_method(
        &mut self,
        payload: &[u8],
        following: &[u8],
        taken: &mut usize,
        peer: &mut Peer,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let (id, fields) = MethodId::split(payload)?;
        let handled = self.publisher.expect_method().and_then(|()| match id {
            MethodId::BASIC_PUBLISH => {
                self.publisher.begin(fields)?;
                let whole = self.publisher.take_whole(following, self.number, self.consumers.reply_queue(), peer);
                let whole = whole?.map(|(published, len)| {
                    *taken += len;
                    published
                });
                self.send(Ok(whole), out)
            }
            MethodId::BASIC_ACK | MethodId::BASIC_NACK | MethodId::BASIC_REJECT => self.settle(id, fields, out),
            _ => {
                let (method, arguments) = method::decode(payload)?;
                self.handle_control(id, method, arguments, peer, out)
            }
        });
        handled.map_err(|fault| fault.during(id))
    }

    #[inline(always)]
    fn send(&mut self, taken: Result<Option<Published>, Fault>, out: &mut Output) -> Result<(), Fault> {
        let Some(Published { message, mandatory }) = taken.map_err(|fault| fault.during(MethodId::BASIC_PUBLISH))?
        else {
            return Ok(());
        };
        let number = self.confirms.next_number();
        let answer = if number.is_some() { Answer::Always } else { Answer::OnFailure };
        let transaction = self.transaction;
        let send = move || Command::Send(Send { message, mandatory, transaction, create: None, upload: None });
        self.request(Origin::Publish(number.unwrap_or(0)), answer, send, out);
        Ok(())
    }

    #[inline]
    fn settle(&mut self, id: MethodId, mut fields: Reader<'_>, out: &mut Output) -> Result<(), Fault> {
        let (tag, bits) = (fields.u64()?, fields.u8()?);
        fields.finish()?;
        let (first_bit, second_bit) = (bits & 1 != 0, bits & 2 != 0);
        let refusal = |requeue, retry| if requeue { Outcome::Retry(retry) } else { Outcome::Reject };
        let (multiple, outcome) = match id {
            MethodId::BASIC_ACK => (first_bit, Outcome::Accept),
            MethodId::BASIC_NACK => (first_bit, refusal(second_bit, Retry::Returned)),
            _ => (false, refusal(first_bit, Retry::Failed)),
        };
        let target = if multiple && tag == 0 { Target::All } else { Target::Delivery(DeliveryId(tag)) };
        let reach = if multiple { Reach::AndEarlierInSession } else { Reach::Only };
        let settle = Settle { target, reach, outcome, transaction: self.transaction, tolerate_late: false };
        self.request(Origin::Method(id), Answer::OnFailure, || Command::Settle(settle), out);
        Ok(())
    }

    /// Without `awaited`, as for a method with `no-wait`, only a failure is heard of.
    pub(super) fn ask(&mut self, id: MethodId, command: Command, awaited: Option<Awaited>, out: &mut Output) {
        let answer = if awaited.is_some() { Answer::Always } else { Answer::OnFailure };
        self.awaited.extend(awaited);
        self.request(Origin::Method(id), answer, || command, out);
    }

    /// Builds the request in its place. Copying one that has just been written stalls the processor.
    #[inline(always)]
    fn request(&self, origin: Origin, answer: Answer, command: impl FnOnce() -> Command, out: &mut Output) {
        let (session, id) = (SessionId(self.number.into()), origin.into());
        out.requests.extend(std::iter::once_with(move || Request { session, id, answer, command: command() }));
    }
}
