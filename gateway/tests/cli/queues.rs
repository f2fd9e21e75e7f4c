//! Finding a stuck queue, reading its dead letters and sending them back.

use serde_json::json;

use crate::fixture::*;
use crate::stomp::Client;
use crate::support::{Broker, eventually};

#[test]
fn queues_are_listed_searched_sorted_and_shown() {
    let broker = Broker::start();
    assert_eq!((broker.call("queues").text(), broker.call("queues").json()), (String::new(), json!([])));
    broker.fill("audit", "1");
    broker.fill("orders.eu", "1\n2");
    broker.fill("orders.us", "1\n2\n3");
    let mut consumer = Client::tcp(&broker);
    consumer.subscribe("/queue/audit", "client");
    consumer.message();

    let table = broker.call("queues").text();
    assert_eq!(row(&table, "NAME")[..5], ["NAME", "READY", "UNACKED", "DELAYED", "CONSUMERS"]);
    assert_eq!(row(&table, "audit")[..5], ["audit", "0", "1", "0", "1"]);
    assert_eq!(column(&broker.call("queues list orders").json(), "name"), ["orders.eu", "orders.us"]);
    assert_eq!(column(&broker.call("queues list --sort ready -n 2").json(), "name"), ["orders.us", "orders.eu"]);

    let shown = broker.call("queues show audit").text();
    assert_eq!(row(&shown, "Unacknowledged"), ["Unacknowledged", "1"]);
    assert_eq!(row(&shown, "published")[1], "1");
    assert_eq!(row(&shown, "STOMP")[1..3], ["STOMP", "guest"]);
    eventually(|| {
        broker.fill("audit", "more");
        (broker.queue("audit")["rates"]["published"].as_f64().unwrap() > 0.0).then_some(())
    });
}

#[test]
fn a_queue_is_paused_resumed_and_purged() {
    let broker = Broker::start();
    broker.fill("q", "a\nb\nc");
    assert_eq!(broker.call("queues pause q").text(), "Paused q\n");
    assert_eq!(row(&broker.call("queues").text(), "paused")[0], "q");
    broker.call("receive q").fails(NO_MESSAGE, "");
    broker.call("queues resume q").text();
    assert_eq!(broker.call("receive q").text(), "a\n");
    assert_eq!(broker.call("queues purge q").text(), "Deleted 2 messages\n");
    assert_eq!(broker.queue("q")["ready"], 0);
}

#[test]
fn dead_letters_are_read_and_replayed() {
    let broker = Broker::with_config("[[queue-settings]]\nmatch = 'orders'\ndead-letter-queue = 'DLQ'");
    broker.fill("orders -H region=north", "first");
    broker.fill("orders -H region=south", "second");
    broker.reject("orders", 2);
    eventually(|| (broker.bodies("DLQ").len() == 2).then_some(()));
    broker.fill("DLQ", "stray");

    assert!(row(&broker.call("browse DLQ").text(), "first").ends_with(&["orders", "rejected", "first"]));
    let full = broker.call("browse DLQ --full --offset 1 --limit 1").text();
    assert!(["rejected in orders", "region=south", "\n    second\n"].iter().all(|it| full.contains(it)), "{full}");

    assert_eq!(broker.call("replay DLQ --selector").arg("region = 'south'").text(), "Replayed 1 message\n");
    assert_eq!(broker.call("replay DLQ --all").fails(INCOMPLETE, "1 message stayed behind"), "Replayed 1 message\n");
    assert_eq!(broker.bodies("orders"), ["second", "first"]);
    assert_eq!(broker.bodies("DLQ"), ["stray"]);
}

#[test]
fn messages_are_moved_and_deleted_only_by_an_explicit_choice() {
    let broker = Broker::start();
    broker.fill("from", "a\nb\nc\nd");
    broker.fill("to", "z");
    broker.call("delete from").fails(USAGE, "--all");
    broker.call("move from to --all --limit 1").fails(USAGE, "cannot be used with");
    broker.call("delete from --selector").arg("region =").fails(FAILED, "selector");

    assert_eq!(broker.call("move from to --limit 2").json(), json!({ "done": 2, "skipped": 0, "cause": null }));
    let last = &column(&broker.call("browse from").json(), "id")[1];
    assert_eq!(column(&broker.call("browse from --id").arg(last).json(), "body"), ["d"]);
    assert_eq!(broker.call("delete from --id").arg(last).text(), "Deleted 1 message\n");
    broker.call("delete from --id").arg(last).fails(NOT_FOUND, "matched no waiting message");
    assert_eq!(broker.bodies("from"), ["c"]);
    assert_eq!(broker.bodies("to"), ["z", "a", "b"]);
}

#[test]
fn browsing_goes_on_over_pages_and_says_what_it_has_cut() {
    let broker = Broker::start();
    broker.fill("q", "first\nsecond\nthird\nfourth\nfifth");
    let two_to_a_page = broker.call("browse q --max-body 8MiB --offset 1").json();
    assert_eq!(column(&two_to_a_page, "body"), ["second", "third", "fourth", "fifth"]);
    let cut = broker.call("browse q --full --max-body 3 --limit 1").end();
    assert!(cut.out.ends_with(b"    fir\n(cut short; see --max-body)\n") && cut.remarks.contains("--offset 1"));
}

#[test]
fn scheduled_messages_are_listed_and_cancelled() {
    let broker = Broker::start();
    assert_eq!(broker.call("scheduled").json(), json!([]));
    broker.fill("q --delay 1h -H kind=reminder", "soon");
    broker.fill("q --delay 2h", "later");
    assert!(row(&broker.call("scheduled").text(), "soon")[1].ends_with('Z'));
    assert_eq!(broker.call("scheduled cancel --selector").arg("kind = 'reminder'").text(), "Cancelled 1 message\n");
    assert_eq!(column(&broker.call("scheduled list").json(), "body"), ["later"]);
}

#[test]
fn an_unknown_queue_is_named_and_not_made() {
    let broker = Broker::start();
    broker.fill("q", "a");
    for words in ["queues show", "queues pause", "queues purge", "browse", "receive", "replay --all", "move --all q"] {
        assert_eq!(broker.call(words).arg("ordres").fails(NOT_FOUND, "ordres"), "", "{words}");
    }
    broker.call("queues --vhost nowhere").fails(NOT_FOUND, "nowhere");
    assert_eq!(column(&broker.call("queues").json(), "name"), ["q"]);
}

#[test]
fn names_and_bodies_stay_text() {
    let broker = Broker::start();
    let (name, body) = ("a/b?c#d%\u{1b}[2J\tü", "\u{1b}]0;title\u{7}\r\u{9b}1m\u{202e}\nnext");
    broker.call("send").arg(&format!("/queue/{name}")).arg(body).arg("-H").arg(&format!("h={body}")).text();
    for words in ["queues list", "queues show", "queues pause", "browse", "browse --full", "browse --json"] {
        let shown = broker.call(words).arg(name).text();
        assert!(shown.contains("\\u{1b}") || shown.contains("\\u001b"), "{shown}");
        assert!(!shown.contains(|it: char| (it.is_control() && it != '\n') || it == '\u{202e}'), "{shown:?}");
    }
    assert_eq!(broker.bodies(name), [body]);
    assert!(!broker.call("browse").arg("\u{1b}[2J").end().remarks.contains('\u{1b}'));

    broker.fill("..", "dots");
    assert_eq!(broker.bodies(".."), ["dots"]);
    broker.call("users delete ..").fails(USAGE, "cannot be written in a URL");
}

#[test]
fn queues_are_sorted_by_the_rate_that_is_shown_and_not_by_the_total() {
    let broker = Broker::start();
    let is_flowing = |queue| broker.queue(queue)["rates"]["published"].as_f64().unwrap() > 0.0;
    broker.fill("earlier", &"a\n".repeat(20));
    eventually(|| is_flowing("earlier").then_some(()));
    eventually(|| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        (!is_flowing("earlier")).then_some(())
    });
    broker.fill("now", "a");
    eventually(|| is_flowing("now").then_some(()));
    assert_eq!(column(&broker.call("queues list --sort in").json(), "name"), ["now", "earlier"]);
}
