use crossdock_session::{Command, ConsumerId, Credit};

use super::FEW_CALLS;
use crate::tests::rig::{self, Client};

#[test]
fn calls_to_consumers_do_not_pile_up_for_a_peer_that_does_not_read() {
    let mut client = Client::new(&rig::engine());
    client.tell(["passing", "steady"].map(rig::declare));
    client.tell(["passing", "steady"].map(|queue| Command::Send(rig::transient("", queue))));
    client.tell((0..100).map(|id| rig::consume(id, "steady", Credit::Unlimited)));
    client.tell((0..1000).map(|count| Command::SetPaused(count % 2 == 0)));
    for id in 100..5000 {
        let cancel = Command::Cancel { consumer: ConsumerId(id), requeue: true };
        client.tell([rig::consume(id, "passing", Credit::Unlimited), cancel]);
    }
    assert!(client.connection.ready.capacity() <= 4 * FEW_CALLS);
    assert_eq!(client.receive().len(), 1);
}
