//! What a client was promised still holds after the broker has been killed or stopped.

use amq_protocol::protocol::{AMQPClass, basic, confirm, connection};

use crate::client::Client;
use crate::raw::Raw;
use crate::support::Broker;

#[tokio::test]
async fn a_crash_keeps_a_committed_transaction_and_nothing_of_an_open_one() {
    let mut broker = Broker::start();
    let producer = Client::confirming(&broker).await;
    for queue in ["in", "out", "audit"] {
        producer.declare(queue, &[]).await;
    }
    for body in ["committed", "open"] {
        producer.publish("in", body).await;
    }

    let worker = Client::connect(&broker).await;
    worker.channel.tx_select().await.unwrap();
    for body in ["committed", "open"] {
        worker.get("in").await.unwrap().ack(Default::default()).await.unwrap();
        worker.publish("out", body).await;
        worker.publish("audit", body).await;
        if body == "committed" {
            worker.channel.tx_commit().await.unwrap();
        }
    }
    // The answer shows that the broker has taken all of the open transaction.
    assert_eq!(worker.declare("out", &[]).await, 1);
    broker.crash_and_restart();

    let client = Client::connect(&broker).await;
    assert_eq!(client.drain("in").await, ["open"]);
    assert_eq!(client.drain("out").await, ["committed"]);
    assert_eq!(client.drain("audit").await, ["committed"]);
}

#[test]
fn sigterm_confirms_exactly_what_it_keeps_and_then_says_goodbye() {
    let mut broker = Broker::start();
    let mut client = Raw::open(&broker, 4096);
    client.call(1, AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select::default())));
    for _ in 0..500 {
        client.publish("q", b"x");
    }
    let (mut method, mut confirmed) = (client.method(), 0);
    broker.terminate();
    while let AMQPClass::Basic(basic::AMQPMethod::Ack(ack)) = method {
        confirmed = ack.delivery_tag;
        method = client.method();
    }
    let AMQPClass::Connection(connection::AMQPMethod::Close(close)) = method else { panic!("{method:?}") };
    assert_eq!(close.reply_code, 320);
    client.send(0, AMQPClass::Connection(connection::AMQPMethod::CloseOk(connection::CloseOk {})));
    assert_eq!(client.read_to_end(), b"");
    drop(client);
    assert!(broker.wait().success());

    broker.start_again().unwrap();
    let mut client = Raw::open(&broker, 4096);
    assert_eq!(std::iter::from_fn(|| client.get()).count() as u64, confirmed);
}
