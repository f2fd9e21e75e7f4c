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

    fn discharge(&self, peer: &mut Peer, fail: bool) -> Value {
        let order = described(VALUE, list(DISCHARGE, [self.id.clone(), Bool(fail)]));
        peer.send_in(&Null, self.coordinator, &encode(&[order]))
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
