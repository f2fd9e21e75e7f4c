//! Queues, topics, acknowledgements, transactions and replies.

use crate::client::Client;
use crate::support::Broker;

#[test]
fn a_pipelined_burst_is_receipted_and_delivered_in_order() {
    let broker = Broker::start();
    for mut client in Client::each_kind(&broker) {
        for number in 0..500 {
            let head = format!("SEND\ndestination:/queue/q\npersistent:{}\nreceipt:{number}", number % 3 == 0);
            client.write(&head, number.to_string());
        }
        (0..500).for_each(|number| assert_eq!(client.read().unwrap().header("receipt-id"), number.to_string()));
        client.subscribe("/queue/q", "auto");
        (0..500).for_each(|number| assert_eq!(client.message().text(), number.to_string()));
        client.call("DISCONNECT", "");
    }
}

#[test]
fn a_topic_reaches_subscribers_on_both_transports() {
    let broker = Broker::start();
    let mut subscribers = Client::each_kind(&broker);
    subscribers.iter_mut().for_each(|subscriber| subscriber.subscribe("/topic/prices.*", "auto"));
    let mut producer = Client::tcp(&broker);
    producer.send("/topic/news.eur", "unwanted");
    producer.send("/topic/prices.eur", "wanted");
    for mut subscriber in subscribers {
        let message = subscriber.message();
        assert_eq!([message.text(), message.header("destination")], ["wanted", "/topic/prices.eur"]);
    }
}

#[test]
fn a_nacked_message_comes_back_with_the_same_id_and_a_count() {
    let broker = Broker::start();
    let mut client = Client::tcp(&broker);
    client.send("/queue/q", "again");
    client.subscribe("/queue/q", "client-individual");
    let first = client.message();
    client.call(&format!("NACK\nid:{}", first.header("message-id")), "");
    let second = client.message();
    assert_eq!(second.header("message-id"), first.header("message-id"));
    assert_eq!([second.header("redelivered"), second.header("x-delivery-count")], ["true", "1"]);
}

#[test]
fn unsubscribing_requeues_and_a_late_acknowledgement_is_tolerated() {
    let broker = Broker::start();
    let mut client = Client::tcp(&broker);
    client.subscribe("/queue/q", "client");
    let [_, b, c] = ["a", "b", "c"].map(|body| {
        client.send("/queue/q", body);
        client.message()
    });
    client.call(&format!("ACK\nid:{}", b.header("ack")), "");
    client.call("UNSUBSCRIBE\nid:/queue/q", "");
    client.call(&format!("ACK\nid:{}", c.header("ack")), "");
    client.call(&format!("ACK\nid:{}", c.header("message-id")), "");
    client.subscribe("/queue/q", "auto");
    assert_eq!(client.texts(), ["c"]);
}

#[test]
fn a_commit_moves_a_message_across_a_crash_and_an_abort_does_not() {
    let mut broker = Broker::start();
    let mut client = Client::tcp(&broker);
    client.call("SEND\ndestination:/queue/in\npersistent:true", "job");
    client.subscribe("/queue/in", "client");
    let job = client.message();
    for end in ["ABORT", "COMMIT"] {
        client.write("BEGIN\ntransaction:t", "");
        client.write(&format!("ACK\ntransaction:t\nid:{}", job.header("ack")), "");
        client.call("SEND\ndestination:/queue/out\npersistent:true\ntransaction:t", end);
        client.call(&format!("{end}\ntransaction:t"), "");
    }
    broker.crash_and_restart();

    let mut client = Client::tcp(&broker);
    client.subscribe("/queue/out", "auto");
    assert_eq!(client.texts(), ["COMMIT"]);
    client.send("/queue/in", "next");
    client.subscribe("/queue/in", "auto");
    assert_eq!(client.texts(), ["next"]);
}

#[test]
fn a_durable_subscription_collects_until_it_is_removed() {
    let broker = Broker::start();
    let durable = "id:audit\ndestination:/topic/t\ndurable:true\nauto-delete:false";
    let mut client = Client::tcp(&broker);
    client.call(&format!("SUBSCRIBE\n{durable}"), "");
    client.call("DISCONNECT", "");

    let mut client = Client::tcp(&broker);
    client.send("/topic/t", "kept");
    client.call(&format!("SUBSCRIBE\n{durable}"), "");
    client.call(&format!("UNSUBSCRIBE\n{durable}"), "");
    client.send("/topic/t", "missed");
    client.call(&format!("SUBSCRIBE\n{durable}"), "");
    client.send("/topic/t", "new");
    assert_eq!(client.texts(), ["kept", "new"]);
}

#[test]
fn a_reply_reaches_its_caller_and_does_no_harm_once_that_has_gone() {
    let broker = Broker::start();
    let [mut server, mut caller] = Client::each_kind(&broker);
    server.subscribe("/queue/rpc", "auto");
    caller.call("SEND\ndestination:/queue/rpc\nreply-to:/temp-queue/r", "ping");
    let request = server.message();
    server.send(request.header("reply-to"), "pong");
    let reply = caller.message();
    assert_eq!([reply.text(), reply.header("subscription")], ["pong", "/temp-queue/r"]);
    caller.call("DISCONNECT", "");
    server.send(request.header("reply-to"), "too late");
}

#[test]
fn an_unsubscribe_does_not_get_ahead_of_a_send_that_arrives_with_it() {
    let broker = Broker::start();
    let mut client = Client::tcp(&broker);
    for (destination, persistent) in [("/queue/q", false), ("/queue/q", true), ("/topic/t", false)] {
        let subscribe = format!("SUBSCRIBE\nid:1\ndestination:{destination}\n\n\0");
        let send = format!("SEND\ndestination:{destination}\npersistent:{persistent}\n\nown\0");
        client.write(&format!("{subscribe}{send}UNSUBSCRIBE\nid:1\nreceipt:left"), "");

        assert_eq!(client.read().unwrap().text(), "own", "{destination}, {persistent}");
        assert_eq!(client.read().unwrap().command, "RECEIPT");
    }
}
