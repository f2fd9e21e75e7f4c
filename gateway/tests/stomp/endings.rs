//! A client always learns why its connection ends.

use crate::client::Client;
use crate::support::Broker;

#[test]
fn a_send_that_cannot_be_stored_gets_an_error_with_its_receipt() {
    let broker = Broker::start();
    Client::tcp(&broker).call("SEND\ndestination:/queue/full\nx-max-length:1\nx-overflow:reject-publish", "only");
    for (headers, cause) in [
        ("destination:/amq/queue/missing", "missing"),
        ("destination:/exchange/absent/key", "absent"),
        ("destination:/queue/full", "full"),
        ("destination:/queue/q\nuser-id:mallory", "mallory"),
    ] {
        for mut client in Client::each_kind(&broker) {
            client.write(&format!("SEND\n{headers}\nreceipt:7"), "");
            let error = client.error();
            assert!(error.header("message").contains(cause) && error.header("receipt-id") == "7", "{error:?}");
        }
    }
}

#[test]
fn a_producer_that_is_still_writing_gets_its_error() {
    let broker = Broker::start();
    for mut client in Client::each_kind(&broker) {
        client.write("SEND\ndestination:/nowhere", "");
        (0..200).for_each(|_| client.write("SEND\ndestination:/topic/t", [b'x'; 50_000]));
        assert!(client.error().text().contains("invalid destination"));
    }
}

#[test]
fn bad_input_is_logged_and_ends_only_its_own_connection() {
    let broker = Broker::start();
    let [mut careless, mut careful] = Client::each_kind(&broker);
    careful.subscribe("/queue/q", "auto");
    careless.write("FROB\u{1b}[2J", "");
    careless.error();
    careful.send("/queue/q", "still here");
    assert_eq!(careful.texts(), ["still here"]);
    assert!(broker.log().contains("unknown command") && !broker.log().contains("\u{1b}[2J"));
}

#[test]
fn a_shutdown_is_announced() {
    let mut broker = Broker::start();
    let clients = Client::each_kind(&broker);
    broker.terminate();
    for client in clients {
        assert!(client.error().text().contains("shutting down"));
    }
    assert!(broker.wait().success());
}
