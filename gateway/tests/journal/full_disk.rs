//! A disk that is down to `store.min-free-disk`.

use amq_protocol::protocol::{AMQPClass, basic, confirm, connection};

use crate::amqp::Raw;
use crate::stomp::Client;
use crate::support::Broker;

#[test]
fn sends_are_refused_in_each_protocols_way_while_consumers_drain() {
    let mut broker = Broker::start();
    Client::tcp(&broker).call("SEND\ndestination:/queue/q\npersistent:true", "early");
    broker.reconfigure("[store]\nmin-free-disk = '1000PB'");
    broker.crash_and_restart();

    let mut stomp = Client::tcp(&broker);
    stomp.write("SEND\ndestination:/queue/q\npersistent:true\nreceipt:kept", "refused");
    assert!(format!("{:?}", stomp.error()).contains("disk is nearly full"));

    let mut amqp = Raw::open(&broker, 4096);
    amqp.call(1, AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select::default())));
    amqp.publish("q", b"refused");
    let answers = [amqp.method(), amqp.method()];
    let is_blocked = |it: &AMQPClass| matches!(it, AMQPClass::Connection(connection::AMQPMethod::Blocked(_)));
    let is_refusal = |it: &AMQPClass| matches!(it, AMQPClass::Basic(basic::AMQPMethod::Nack(_)));
    assert!(answers.iter().any(is_blocked) && answers.iter().any(is_refusal), "{answers:?}");

    assert_eq!((amqp.get(), amqp.get()), (Some(b"early".to_vec()), None));
}
