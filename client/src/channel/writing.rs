//! Turns queued ops into requests, in order.
//!
//! An op that must wait holds up those behind it, and only those: other sessions go on.

use crossdock_native::{LentSend, SEND_WINDOW};
use crossdock_session::{Answer, Command, OnFailure, Request, RequestId, SessionId, Xa};

use super::op::{Conclusion, Ending, Op, Outgoing, Sending};
use super::{Phase, State};
use crate::link::Socket;

/// The id of requests that are answered only if they fail, so that such an answer is not taken for another's.
pub(super) const UNAWAITED: RequestId = RequestId(u64::MAX);

struct Writer<'a> {
    socket: &'a mut Socket,
    session: SessionId,
}

impl Writer<'_> {
    fn ask(&mut self, sequence: u64, command: Command) {
        self.socket.put(&Request { session: self.session, id: RequestId(sequence), answer: Answer::Always, command });
    }

    fn tell(&mut self, command: Command) {
        self.socket.put(&Request { session: self.session, id: UNAWAITED, answer: Answer::OnFailure, command });
    }

    #[inline]
    fn send(&mut self, sending: &Sending) {
        let Outgoing { message, mandatory, create, upload } = &sending.outgoing;
        let (transaction, create) = (sending.transaction, create.as_ref());
        let send = LentSend { message, mandatory: *mandatory, transaction, create, upload: *upload };
        self.socket.put_send(self.session, RequestId(sending.sequence), send);
    }
}

impl State {
    /// Writes until the socket has enough. Tells whether that left anything that could have been written.
    pub(crate) fn write(&mut self, session: SessionId, socket: &mut Socket) -> bool {
        let mut writer = Writer { socket, session };
        self.scheduled = false;
        if self.has_ended() {
            return false;
        }
        if self.phase == Phase::Offline {
            self.open(&mut writer);
        }
        while self.phase == Phase::Online && self.unwritten.front().is_some_and(|op| self.may_write(op)) {
            if writer.socket.is_full() {
                self.scheduled = true;
                return true;
            }
            if !self.write_send(&mut writer) {
                let op = self.unwritten.pop_front().expect("it was just seen");
                self.write_op(op, &mut writer);
            }
        }
        // Closing makes the broker forget which sends took effect, so none may be in doubt.
        if self.closed.is_some() && !self.close_sent && self.unwritten.is_empty() && self.unanswered.is_empty() {
            self.close_sent = true;
            writer.ask(0, Command::Close);
            self.unanswered.push_back(Op::Close);
        }
        false
    }

    fn open(&mut self, writer: &mut Writer<'_>) {
        writer.ask(0, Command::Open(OnFailure::Continue));
        self.unanswered.push_back(Op::Open);
        self.restart_consumers();
        self.phase = if self.identified { Phase::Resuming } else { Phase::Online };
        if self.identified {
            self.identify(writer);
        }
    }

    fn identify(&mut self, writer: &mut Writer<'_>) {
        self.identified = true;
        writer.ask(0, Command::Identify { producer: self.producer, epoch: self.epoch + 1 });
        self.unanswered.push_back(Op::Identify);
    }

    #[inline]
    fn may_write(&self, op: &Op) -> bool {
        match op {
            Op::Send(sending) => self.written_cost == 0 || self.written_cost + sending.cost <= SEND_WINDOW,
            Op::Conclude(_) => self.unanswered.is_empty(),
            _ => true,
        }
    }

    #[inline]
    fn next_sequence(&mut self, writer: &mut Writer<'_>) -> u64 {
        if !self.identified {
            self.identify(writer);
        }
        self.last_sequence += 1;
        self.last_sequence
    }

    /// False if the next op is not a send. One is written where it lies, and only then moved, which is much quicker.
    #[inline]
    fn write_send(&mut self, writer: &mut Writer<'_>) -> bool {
        let Some(Op::Send(Sending { transaction, .. })) = self.unwritten.front() else { return false };
        let sequence = if transaction.is_none() { self.next_sequence(writer) } else { 0 };
        let Some(Op::Send(sending)) = self.unwritten.front_mut() else { unreachable!("it was just seen") };
        sending.sequence = sequence;
        self.written_cost += sending.cost;
        writer.send(sending);
        if let Some(op) = self.unwritten.pop_front() {
            self.unanswered.push_back(op);
        }
        true
    }

    fn write_op(&mut self, mut op: Op, writer: &mut Writer<'_>) {
        match op {
            Op::Send(_) => unreachable!("a send has a path of its own"),
            Op::Settle(_, settle) => return writer.tell(Command::Settle(settle)),
            Op::Note(command) => return writer.tell(*command),
            Op::Call(ref call) => writer.ask(0, (call.command)()),
            Op::Conclude(ref mut conclusion) => self.write_conclusion(conclusion, writer),
            Op::Fence(_) => writer.ask(0, Command::SetPaused(true)),
            Op::Start(consumer, step) => match self.start_command(consumer, step) {
                Some(command) => writer.ask(0, command),
                None => return,
            },
            Op::Open | Op::Identify | Op::Close | Op::Abandoned => unreachable!("these are never queued"),
        }
        self.unanswered.push_back(op);
    }

    fn write_conclusion(&mut self, conclusion: &mut Conclusion, writer: &mut Writer<'_>) {
        conclusion.spoiled = self.transactions.take_failure(conclusion.transaction);
        let is_spoiled = conclusion.spoiled.is_some();
        let command = match &conclusion.ending {
            Ending::Branch { xid, failed, .. } => {
                Command::Xa(Box::new(Xa::End { xid: xid.clone(), failed: *failed || is_spoiled }))
            }
            _ if is_spoiled => Command::Rollback(conclusion.transaction),
            _ => {
                conclusion.sequence = self.next_sequence(writer);
                Command::Commit(conclusion.transaction)
            }
        };
        writer.ask(conclusion.sequence, command);
    }
}
