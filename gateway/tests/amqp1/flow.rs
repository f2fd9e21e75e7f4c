//! Link credit, drains, the session's window, and outcomes.

use crate::peer::*;
use crate::support::Broker;

#[test]
fn credit_counts_from_the_deliveries_that_the_client_has_seen() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    peer.fill("q", "a b c d e");
    let handle = peer.receiver("q", 2);
    assert_eq!([peer.receive().text(), peer.receive().text()], ["a", "b"]);
    // As from a client that had not yet read those two.
    peer.flow(handle, 0, 3, false);
    assert_eq!((peer.receive().text(), peer.frames_waiting()), ("c".into(), 0));
    assert_eq!(Peer::tcp(&broker).empty("q"), "d e");
}

#[test]
fn credit_that_is_taken_back_is_not_used() {
    let broker = Broker::start();
    let (mut peer, mut other) = (Peer::tcp(&broker), Peer::tcp(&broker));
    let handle = peer.receiver("q", 5);
    peer.flow(handle, 0, 0, false);
    assert_eq!(peer.frames_waiting(), 0);
    other.fill("q", "a");
    other.receiver("q", 1);
    let delivery = other.receive();
    assert_eq!((delivery.text(), delivery.failures(), peer.frames_waiting()), ("a".into(), Uint(0), 0));
}

#[test]
fn a_drain_delivers_what_there_is_and_uses_up_the_rest() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    peer.fill("q", "a b");
    let handle = peer.receiver("q", 0);
    for (count, deliveries) in [(0, 2), (10, 0)] {
        peer.flow(handle, count, 10, true);
        let flow = peer.next_flow(handle);
        assert_eq!([flow.at(5), flow.at(6), flow.at(8)], [Uint(count + 10), Uint(0), Bool(true)]);
        assert_eq!((0..peer.frames_waiting()).map(|_| peer.receive()).count(), deliveries);
    }
    peer.fill("q", "c");
    assert_eq!(peer.frames_waiting(), 0);
}

#[test]
fn the_window_stops_a_delivery_between_two_frames() {
    let broker = Broker::start();
    let (mut peer, body) = (Peer::narrow(&broker, 512, 3), "0123456789".repeat(200));
    Peer::tcp(&broker).fill("q", &format!("{body} after"));
    let handle = peer.receiver("q", 2);
    crate::support::eventually(|| (peer.frames_waiting() > 0).then_some(()));
    assert_eq!(peer.frames_waiting(), 3);

    peer.window = 100;
    peer.flow(handle, 0, 2, false);
    assert_eq!([peer.receive().text(), peer.receive().text()], [body, "after".into()]);
}

#[test]
fn a_producer_never_runs_out_of_credit() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let handle = peer.sender("/topic/nobody");
    let Uint(credit) = peer.next_flow(handle).at(6) else { panic!("no credit") };
    let frames: Vec<_> =
        (0..credit).flat_map(|_| frame(TRANSFER, peer.transfer(handle, false, &Null), &text("x"))).collect();
    peer.write(&frames);
    let flow = peer.next_flow(handle);
    assert_eq!([flow.at(5), flow.at(6)], [Uint(credit / 2), Uint(credit)]);
    while peer.next(DISPOSITION).at(2) != Uint(credit - 1) {}
}

#[test]
fn only_a_failure_counts_as_an_attempt_and_a_rejection_is_a_dead_letter() {
    let broker = Broker::with_config("[[queue-settings]]\nmatch = 'q'\ndead-letter-queue = 'dead'");
    let mut peer = Peer::tcp(&broker);
    peer.fill("q", "a");
    peer.receiver("q", 10);
    let outcomes = [list(RELEASED, []), list(MODIFIED, []), list(MODIFIED, [Bool(true)]), list(REJECTED, [])];
    for (outcome, failures) in outcomes.into_iter().zip([0, 0, 0, 1]) {
        let delivery = peer.receive();
        assert_eq!(delivery.failures(), Uint(failures), "before {outcome:?}");
        peer.settle(delivery.id, outcome);
    }
    peer.receiver("dead", 1);
    assert_eq!(peer.receive().text(), "a");
}

#[test]
fn one_disposition_settles_a_range_and_is_answered_if_it_is_not_final() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    peer.fill("q", "a b c");
    let handle = peer.receiver("q", 3);
    let ids = [(); 3].map(|()| Uint(peer.receive().id));
    peer.put(DISPOSITION, [Bool(true), ids[0].clone(), ids[1].clone(), Bool(false), list(ACCEPTED, [])]);
    let answer = peer.next(DISPOSITION);
    assert_eq!([0, 1, 2, 3].map(|it| answer.at(it)), [Bool(false), ids[0].clone(), ids[1].clone(), Bool(true)]);
    peer.detach(handle);
    assert_eq!(peer.empty("q"), "c");
}
