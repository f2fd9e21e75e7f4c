//! Queues far deeper than the broker's memory, on every kind of store that needs no server.

use crate::stomp::Client;
use crate::support::{Broker, eventually};

const MEMORY: &str = "[limits]\nmemory = '4MiB'\n";
const STORES: [&str; 3] = ["", "[store]\nio-uring = true", "[store]\nkind = 'sql'\nurl = 'sqlite://new/broker.db'"];
const COUNT: usize = 8000;

fn body(number: usize) -> String {
    format!("{number:08}").repeat(2048)
}

/// Nothing is left unconfirmed.
fn fill(broker: &Broker, destination: &str, headers: impl Fn(usize) -> String) {
    let mut client = Client::tcp(broker);
    for number in 0..COUNT {
        client.write(&format!("SEND\ndestination:{destination}\n{}", headers(number)), body(number));
    }
    client.call("DISCONNECT", "");
}

fn expect(client: &mut Client, numbers: impl Iterator<Item = usize>) {
    for number in numbers {
        let message = client.message();
        assert!(message.text() == body(number), "expected {number}, got {}", &message.text()[..8]);
    }
}

#[test]
fn a_deep_queue_keeps_its_priorities_and_its_order_through_a_crash() {
    for store in STORES {
        let mut broker = Broker::with_config(&format!("{MEMORY}{store}"));
        let allowed = broker.peak_memory() + COUNT * body(0).len() / 2;
        fill(&broker, "/queue/q", |number| format!("persistent:true\nx-max-priority:9\npriority:{}", number % 2));
        assert!(broker.peak_memory() < allowed, "{} bytes with {store:?}", broker.peak_memory());

        broker.crash_and_restart();

        let mut client = Client::tcp(&broker);
        client.call("SUBSCRIBE\nid:all\ndestination:/queue/q\nx-max-priority:9", "");
        expect(&mut client, (1..COUNT).step_by(2).chain((0..COUNT).step_by(2)));
        assert!(broker.peak_memory() < allowed, "{} bytes with {store:?}", broker.peak_memory());
    }
}

#[test]
fn transient_messages_page_too_and_a_selector_finds_them() {
    let broker = Broker::with_config(MEMORY);
    let allowed = broker.peak_memory() + COUNT * body(0).len() / 2;
    fill(&broker, "/queue/q", |number| format!("persistent:false\nkind:k{}", number % 1000));
    let (mut choosy, mut other) = (Client::tcp(&broker), Client::tcp(&broker));

    choosy.call("SUBSCRIBE\nid:some\ndestination:/queue/q\nselector:kind = 'k999'", "");
    expect(&mut choosy, (999..COUNT).step_by(1000));
    other.subscribe("/queue/q", "auto");
    expect(&mut other, (0..COUNT).filter(|number| number % 1000 != 999));

    assert!(broker.peak_memory() < allowed, "{} bytes", broker.peak_memory());
    eventually(|| (broker.bytes_stored() < 2 << 20).then_some(()));
}

#[test]
fn a_subscriber_that_never_reads_costs_little_memory_and_misses_nothing() {
    for ack in ["auto", "client"] {
        let broker = Broker::with_config(MEMORY);
        let allowed = broker.peak_memory() + COUNT * body(0).len() / 2;
        let mut stuck = Client::tcp(&broker);
        stuck.subscribe("/topic/t", ack);

        fill(&broker, "/topic/t", |_| "persistent:false".into());

        assert!(broker.peak_memory() < allowed, "{} bytes with ack:{ack}", broker.peak_memory());
        expect(&mut stuck, 0..COUNT);
    }
}
