//! The bounds on what a client may leave with the engine.

use crossdock_native::{SEND_WINDOW, send_cost};
use crossdock_session::*;

use crate::fixture::*;

/// A send that costs just this.
fn costing(session: u32, id: u64, cost: usize) -> Request {
    request(session, id, send(message(&vec![0; cost - send_cost(&message(b""))])))
}

fn accept(id: u64) -> Request {
    let (target, reach, outcome) = (Target::Delivery(DeliveryId(id)), Reach::Only, Outcome::Accept);
    quiet(1, id, Command::Settle(Settle { target, reach, outcome, transaction: None, tolerate_late: false }))
}

fn failed(id: u64) -> Event {
    reply(1, id, Reply::Failed(Error::new(ErrorKind::NotFound, "no")))
}

#[test]
fn each_session_has_a_window_and_answers_reopen_it() {
    let (mut pair, half) = (Pair::attached(), SEND_WINDOW / 2);
    assert_eq!(pair.ask([costing(1, 1, half), costing(1, 2, half), costing(2, 1, half)]).len(), 3);
    pair.tell([reply(1, 1, Reply::Returned(message(b"")))]);
    assert_eq!(pair.ask([costing(1, 3, half)]).len(), 1);
    assert!(pair.broker.wants_input());

    assert!(pair.ask([costing(1, 4, 256)]).is_empty());
    assert!(pair.goodbye().contains("session 1 has sent beyond its credit"));
}

#[test]
fn a_message_larger_than_the_window_goes_alone() {
    let mut pair = Pair::attached();
    assert_eq!(pair.ask([costing(1, 1, 2 * SEND_WINDOW), costing(1, 2, 256)]).len(), 1);
    assert!(pair.goodbye().contains("credit"));
}

#[test]
fn the_number_of_unanswered_sends_is_bounded() {
    let mut pair = Pair::attached();
    let asked = pair.ask((0..=Limits::MAX_UNANSWERED_SENDS).map(|id| costing(1, id, 256)));
    assert_eq!(asked.len() as u64, Limits::MAX_UNANSWERED_SENDS);
    assert!(pair.goodbye().contains("credit"));
}

#[test]
fn a_send_is_answered_even_if_it_asks_not_to_be() {
    let mut pair = Pair::attached();
    let mut frame = pair.frames([quiet(1, 1, send(message(b"")))]).concat();
    frame[8] |= 0x80;
    assert_eq!(pair.feed(&frame)[0].answer, Answer::Always);
}

#[test]
fn a_quiet_failure_with_a_sends_id_returns_no_credit() {
    let mut pair = Pair::attached();
    pair.ask([accept(7), costing(1, 7, SEND_WINDOW)]);
    pair.tell([failed(7)]);
    assert!(pair.ask([costing(1, 8, 256)]).is_empty());
    assert!(pair.goodbye().contains("credit"));
}

#[test]
fn a_return_at_a_commit_is_not_the_commits_answer() {
    let mut pair = Pair::attached();
    pair.ask([request(1, 1, Command::Commit(TransactionId(1))), costing(1, 1, SEND_WINDOW)]);
    assert_eq!(pair.tell([reply(1, 1, Reply::Returned(message(b""))), reply(1, 1, Reply::Done)]).len(), 2);
    assert!(pair.ask([costing(1, 2, 256)]).is_empty());
}

#[test]
fn reading_pauses_while_the_engine_holds_too_many_quiet_requests() {
    let (mut pair, mut asked) = (Pair::attached(), Vec::new());
    for batch in 0..1000 {
        if pair.broker.wants_input() {
            asked.extend(pair.ask((0..1000).map(|index| accept(batch * 1000 + index))));
        }
    }
    assert!(!pair.broker.wants_input() && asked.len() < 300_000);

    assert!(pair.complete(&asked).is_empty(), "the client never hears of the probes");
    assert!(pair.broker.wants_input());
}

#[test]
fn reading_pauses_while_the_engine_holds_too_much_for_the_connection() {
    let mut pair = Pair::attached();
    let sessions = (Limits::default().max_uncommitted_size() / SEND_WINDOW) as u32;
    for session in 1..=sessions {
        assert_eq!(pair.ask([costing(session, 1, SEND_WINDOW)]).len(), 1);
    }
    assert!(!pair.broker.wants_input());
    pair.advance(4 * HEARTBEAT);
    pair.tell([reply(1, 1, Reply::Done)]);
    assert!(pair.broker.wants_input() && !pair.out.finished);
}

#[test]
fn unfinished_messages_never_pause_reading_and_one_too_many_fails_alone() {
    let mut pair = Pair::attached();
    // The head of a send with one byte of fields and a body of just under 128 MiB, and then its id.
    let start = b"\x0a\x01\xf0\xff\xff\x3f\x01";
    assert!(pair.feed(&[frame(1, start), frame(2, start)].concat()).is_empty());
    assert!(pair.broker.wants_input());

    let asked = pair.ask([costing(3, 1, 200_000), costing(3, 2, 300)]);
    let answers = answers(pair.complete(&asked));
    assert!(answers[0].1.as_ref().unwrap().cause().contains("unfinished messages"));
    assert_eq!(answers[1], (2, None));
}

#[test]
fn a_halted_session_owes_nothing_and_can_be_closed_and_reopened() {
    let mut pair = Pair::attached();
    pair.ask([request(1, 1, Command::Open(OnFailure::Halt)), accept(2), costing(1, 3, SEND_WINDOW)]);
    pair.tell([reply(1, 1, Reply::Done), failed(2)]);
    let asked = pair.ask([costing(1, 4, 256), request(1, 5, Command::Close)]);
    assert_eq!(answers(pair.complete(&asked)), [(5, None)]);
    assert_eq!(pair.ask([request(1, 6, Command::Open(OnFailure::Halt)), costing(1, 7, SEND_WINDOW)]).len(), 2);
}

#[test]
fn an_invalid_message_halts_a_session_that_asked_for_that() {
    let mut pair = Pair::attached();
    let invalid = request(1, 2, send(with_header("x-delay", "soon")));
    let asked = pair.ask([request(1, 1, Command::Open(OnFailure::Halt)), invalid, costing(1, 3, 256)]);
    assert!(asked.iter().any(|request| matches!(request.command, Command::SetPaused(true))));
    assert!(matches!(&answers(pair.complete(&asked))[..], [(1, None), (2, Some(_))]));
}
