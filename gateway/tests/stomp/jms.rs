//! Composite destinations, temporary topics, named subscriptions, browsers and the NACK setting.

use crate::client::Client;
use crate::support::Broker;

/// The cause with which a frame is refused.
fn refusal(mut client: Client, head: &str) -> String {
    client.write(head, "");
    client.error().header("message").to_owned()
}

#[test]
fn a_composite_send_reaches_each_part_and_a_composite_subscriber_is_told_which() {
    let broker = Broker::start();
    let mut client = Client::tcp(&broker);
    client.call("SUBSCRIBE\nid:1\ndestination:/queue/a,jobs.>,topic://t,u.*\nselector:wanted = true", "");
    let everywhere = "SEND\ndestination:/queue/a,jobs.x.y,/topic/t,u.v\npersistent:true";
    client.call(everywhere, "unwanted");
    client.call(&format!("{everywhere}\nwanted:true"), "wanted");
    let mut origins: [_; 4] = std::array::from_fn(|_| {
        let message = client.message();
        assert_eq!(message.text(), "wanted");
        message.header("destination").to_owned()
    });
    origins.sort();
    assert_eq!(origins, ["/queue/a", "/queue/jobs.x.y", "/topic/t", "/topic/u.v"]);
}

#[test]
fn a_composite_send_that_fails_or_is_aborted_reaches_no_part() {
    let broker = Broker::start();
    let mut client = Client::tcp(&broker);
    client.call("SEND\ndestination:/queue/full\nx-max-length:1\nx-overflow:reject-publish", "");
    for (other, cause) in [("/queue/full", "full"), ("/amq/queue/missing", "missing"), ("/exchange/absent", "absent")] {
        assert!(refusal(Client::tcp(&broker), &format!("SEND\ndestination:/queue/a,{other}")).contains(cause));
    }
    for head in ["BEGIN", "SEND\ndestination:/queue/a,b", "ABORT"] {
        client.call(&format!("{head}\ntransaction:t"), "");
    }
    client.send("/queue/a", "only this");
    client.subscribe("/queue/a", "auto");
    assert_eq!(client.texts(), ["only this"]);
}

#[test]
fn a_temporary_topic_is_private_and_each_of_its_subscriptions_gets_a_copy() {
    let broker = Broker::start();
    let [mut caller, mut other] = Client::each_kind(&broker);
    other.call("SUBSCRIBE\nid:1\ndestination:/queue/calls,/topic/#,/temp-topic/r", "");
    caller.call("SEND\ndestination:/queue/calls\nreply-to:/temp-topic/r", "");
    let address = other.message().header("reply-to").to_owned();
    other.send(&address, "first");
    let reply = caller.message();
    assert_eq!([reply.header("subscription"), reply.header("destination")], ["/temp-topic/r"; 2]);

    for id in ["a", "b"] {
        caller.call(&format!("SUBSCRIBE\nid:{id}\ndestination:/temp-topic/r"), "");
    }
    other.send(&address, "second");
    let mut subscriptions = [caller.message(), caller.message()].map(|copy| copy.header("subscription").to_owned());
    subscriptions.sort();
    assert_eq!(subscriptions, ["a", "b"]);
    other.send("/temp-topic/r", "its own");
    assert_eq!(other.texts(), ["its own"]);
}

#[test]
fn a_shared_subscription_splits_its_messages_and_outlasts_its_consumers_only_if_durable() {
    let broker = Broker::start();
    for (durable, first_on_return) in [(false, "back"), (true, "away")] {
        let head = format!("SUBSCRIBE\nid:1\ndestination:/topic/t\nshared-subscription-name:s\ndurable:{durable}");
        let (mut producer, mut workers) = (Client::tcp(&broker), Client::each_kind(&broker));
        workers.iter_mut().for_each(|worker| worker.call(&head, ""));
        ["a", "b"].into_iter().for_each(|body| producer.send("/topic/t", body));
        let mut shares = workers.each_mut().map(Client::texts);
        shares.sort();
        assert_eq!(shares, [["a"], ["b"]]);

        workers.iter_mut().for_each(|worker| worker.call("UNSUBSCRIBE\nid:1", ""));
        producer.send("/topic/t", "away");
        workers[0].call(&head, "");
        producer.send("/topic/t", "back");
        assert_eq!(workers[0].texts(), [first_on_return]);
        workers[0].call("DISCONNECT", "");
    }
}

#[test]
fn a_shared_subscription_in_use_can_be_neither_changed_nor_removed() {
    let broker = Broker::start();
    let named = "id:1\ndestination:/topic/t\nshared-subscription-name:s\ndurable:true";
    let mut holder = Client::tcp(&broker);
    holder.call(&format!("SUBSCRIBE\n{named}"), "");
    for head in [format!("SUBSCRIBE\n{named}\nselector:n = 1"), format!("UNSUBSCRIBE\n{named}")] {
        let cause = refusal(Client::tcp(&broker), &head);
        assert!(cause.contains("in use"), "{cause}");
    }
    holder.send("/topic/t", "still here");
    assert_eq!(holder.texts(), ["still here"]);
}

#[test]
fn a_durable_subscription_has_one_consumer_and_starts_afresh_with_another_selector_but_not_an_invalid_one() {
    let broker = Broker::start();
    let head = |selector| format!("SUBSCRIBE\ndestination:/topic/t\ndurable-subscription-name:s\nselector:{selector}");
    let mut client = Client::identified(&broker, "ana");
    client.call(&format!("{}\nid:1\nack:client", head("n > 0")), "");
    assert!(refusal(client, &format!("{}\nid:2", head("n > 0"))).contains("exclusive"));
    Client::tcp(&broker).call("SEND\ndestination:/topic/t\nn:2", "kept");
    assert!(refusal(Client::identified(&broker, "ana"), &head("n >")).contains("invalid selector"));

    let mut client = Client::identified(&broker, "ana");
    client.call(&format!("{}\nid:1\nack:client", head("n > 0")), "");
    assert_eq!(client.texts(), ["kept"]);
    client.call("UNSUBSCRIBE\nid:1", "");
    client.call(&head("n > 1"), "");
    client.call("SEND\ndestination:/topic/t\nn:1", "no longer selected");
    client.call("SEND\ndestination:/topic/t\nn:2", "new");
    assert_eq!(client.texts(), ["new"]);
}

#[test]
fn a_browser_may_acknowledge_every_frame_and_still_takes_nothing() {
    let broker = Broker::start();
    let mut client = Client::tcp(&broker);
    ["a", "b"].into_iter().for_each(|body| client.send("/queue/q", body));
    client.call("SUBSCRIBE\nid:1\ndestination:/queue/q\nbrowser:true\nack:client\nactivemq.prefetchSize:1", "");
    for (body, marker) in [("a", None), ("b", None), ("", Some("end"))] {
        let frame = client.message();
        assert_eq!((frame.text(), frame.get("browser")), (body, marker));
        client.call(&format!("ACK\nid:{}", frame.header("ack")), "");
    }
    client.subscribe("/queue/q", "auto");
    assert_eq!(client.texts(), ["a", "b"]);
}

#[test]
fn with_the_setting_a_nack_dead_letters_unless_it_asks_to_requeue() {
    let broker = Broker::with_config("[stomp]\nnack = \"dead-letter\"");
    let mut client = Client::tcp(&broker);
    client.call("SUBSCRIBE\nid:1\ndestination:/queue/q\nack:client\nx-dead-letter-queue:dead", "");
    client.subscribe("/queue/dead", "auto");
    client.send("/queue/q", "");
    let first = client.message();
    client.call(&format!("NACK\nid:{}\nrequeue:true", first.header("ack")), "");
    let second = client.message();
    assert_eq!([second.header("subscription"), second.header("JMSXDeliveryCount")], ["1", "2"]);
    client.call(&format!("NACK\nid:{}", second.header("ack")), "");
    let dead = client.message();
    assert_eq!([dead.header("subscription"), dead.header("x-first-death-reason")], ["/queue/dead", "rejected"]);
}
