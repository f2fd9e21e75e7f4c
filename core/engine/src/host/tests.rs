use crossdock_session::{Bound, Command, ErrorKind, ExchangeSpec, Reply};

use super::bindings::MAX_BINDINGS;
use crate::tests::rig::{self, Client};

#[test]
fn bindings_have_a_limit_and_give_their_room_back_however_they_go() {
    let engine = rig::engine();
    let (mut client, host) = (Client::new(&engine), engine.0.host("/").unwrap());
    let (queue, exchange) = (|| Bound::Queue("q".into()), || Bound::Exchange("x".into()));
    let spec = ExchangeSpec { name: "x".into(), kind: "fanout".into(), ..ExchangeSpec::default() };
    client.tell([rig::declare("q"), Command::DeclareExchange(Box::new(spec))]);
    host.topology.write().link_count = MAX_BINDINGS - 5;
    let ends = [
        ("x", queue()),
        ("x", exchange()),
        ("amq.direct", exchange()),
        ("amq.direct", queue()),
        ("amq.topic", queue()),
    ];
    client.tell(ends.map(|(source, destination)| Command::Bind(rig::binding(source, destination, ""))));

    client.tell([Command::Bind(rig::binding("x", queue(), ""))]);
    let replies = client.ask([Command::Bind(rig::binding("x", queue(), "one more"))]);
    assert!(matches!(&replies[..], [Reply::Failed(error)] if error.kind() == ErrorKind::LimitExceeded));

    client.tell([
        Command::Unbind(rig::binding("amq.topic", queue(), "")),
        Command::DeleteExchange { name: "x".into(), if_unused: false },
        Command::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false },
    ]);
    assert_eq!(host.topology.read().link_count, MAX_BINDINGS - 5);
}
