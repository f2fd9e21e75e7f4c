//! Local transactions (section 4).

use crate::peer::*;
use crate::support::Broker;

struct Transaction {
    coordinator: u32,
    id: Value,
}

impl Transaction {
    fn declare(peer: &mut Peer) -> Self {
        let (coordinator, _) = peer.attach(false, list(COORDINATOR, []));
        let declared = peer.send_in(&Null, coordinator, &encode(&[described(VALUE, list(DECLARE, []))]));
        assert_eq!(declared.code(), DECLARED);
        Self { coordinator, id: declared.at(0) }
    }

    fn state(&self, outcome: Value) -> Value {
        list(TRANSACTIONAL_STATE, [self.id.clone(), outcome])
    }

    fn order(&self, fail: bool) -> Vec<u8> {
        encode(&[described(VALUE, list(DISCHARGE, [self.id.clone(), Bool(fail)]))])
    }

    fn discharge(&self, peer: &mut Peer, fail: bool) -> Value {
        peer.send_in(&Null, self.coordinator, &self.order(fail))
    }

    /// Takes a message from `from`, and sends one to `to`. Gives the receiver.
    fn move_one(&self, peer: &mut Peer) -> u32 {
        let (receiver, sender, accepted) = (peer.receiver("from", 1), peer.sender("to"), list(ACCEPTED, []));
        let delivery = peer.receive();
        peer.settle(delivery.id, self.state(accepted.clone()));
        assert_eq!(peer.send_in(&self.state(Null), sender, &text("moved")), self.state(accepted));
        receiver
    }
}

#[test]
fn sends_and_outcomes_take_effect_together_or_not_at_all() {
    let broker = Broker::start();
    let (mut peer, mut other) = (Peer::tcp(&broker), Peer::tcp(&broker));
    for (fail, left) in [(false, ["", "moved"]), (true, ["a", ""])] {
        peer.fill("from", "a");
        let transaction = Transaction::declare(&mut peer);
        let receiver = transaction.move_one(&mut peer);
        assert_eq!(["from", "to"].map(|queue| other.empty(queue)), ["", ""]);

        assert_eq!(transaction.discharge(&mut peer, fail).code(), ACCEPTED);
        peer.detach(receiver);
        assert_eq!(["from", "to"].map(|queue| other.empty(queue)), left);
        assert_eq!(transaction.discharge(&mut peer, fail).at(0).at(0), symbol("amqp:transaction:unknown-id"));
    }
}

#[test]
fn a_transaction_ends_with_its_coordinator() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    peer.fill("from", "a");
    let transaction = Transaction::declare(&mut peer);
    let receiver = transaction.move_one(&mut peer);
    peer.detach(transaction.coordinator);
    peer.detach(receiver);
    assert_eq!(["from", "to"].map(|queue| peer.empty(queue)), ["a", ""]);
}

#[test]
fn a_refused_send_keeps_the_rest_from_being_committed() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let (transaction, sender) = (Transaction::declare(&mut peer), peer.sender("q"));
    peer.send_in(&transaction.state(Null), sender, &text("good"));
    peer.send_in(&transaction.state(Null), sender, b"bad");
    assert_eq!(transaction.discharge(&mut peer, false).at(0).at(0), symbol("amqp:transaction:rollback"));
    assert_eq!(peer.empty("q"), "");
}

#[test]
fn a_send_on_a_link_that_the_broker_has_ended_keeps_the_rest_from_being_committed() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let (transaction, sender) = (Transaction::declare(&mut peer), peer.sender("q"));
    peer.send_in(&transaction.state(Null), sender, &text("stored"));
    peer.send_settled(&Null, sender, b"bad");
    peer.next(DETACH);
    peer.send_settled(&transaction.state(Null), sender, &text("lost"));
    assert_eq!(transaction.discharge(&mut peer, false).at(0).at(0), symbol("amqp:transaction:rollback"));
    assert_eq!(peer.empty("q"), "");
}

#[test]
fn a_commit_that_wants_no_outcome_is_refused() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let (transaction, sender) = (Transaction::declare(&mut peer), peer.sender("q"));
    peer.send_in(&transaction.state(Null), sender, &text("a"));
    peer.send_settled(&Null, transaction.coordinator, &transaction.order(false));
    assert_eq!(peer.next(DETACH).at(2).at(0), symbol("amqp:invalid-field"));
    assert_eq!(peer.empty("q"), "");
}

#[test]
fn a_commit_is_carried_out_though_the_end_follows_at_once() {
    let broker = Broker::start();
    for ending in [END, CLOSE] {
        let mut peer = Peer::tcp(&broker);
        let (transaction, sender) = (Transaction::declare(&mut peer), peer.sender("q"));
        let send = frame(TRANSFER, peer.transfer(sender, false, &transaction.state(Null)), &text("a"));
        let commit = frame(TRANSFER, peer.transfer(transaction.coordinator, false, &Null), &transaction.order(false));
        peer.write(&[send, commit, frame(ending, [], &[])].concat());
        assert_eq!([peer.outcome().code(), peer.outcome().code()], [TRANSACTIONAL_STATE, ACCEPTED]);
        assert_eq!(Peer::tcp(&broker).empty("q"), "a");
    }
}
