//! `/metrics`, as Prometheus reads it.

use std::collections::HashMap;

use reqwest::StatusCode;

use crate::administering::BRIDGE;
use crate::fixture::FAILED;
use crate::stomp::Client;
use crate::support::{Broker, eventually};

fn get(broker: &Broker, query: &str, user: &str) -> (StatusCode, String) {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.get(format!("http://{}/metrics{query}", broker.http)).basic_auth(user, Some(user));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let response = request.send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    })
}

/// By series, without the common prefix. Every line must be well formed, and no series may come twice.
fn scrape(broker: &Broker, query: &str) -> HashMap<String, f64> {
    let (status, text) = get(broker, query, "guest");
    assert!(status == StatusCode::OK && text.ends_with("# EOF\n"), "{text}");
    let label = r#"[a-z]+="([^"\\\n]|\\["\\n])*""#;
    let sample =
        regex::Regex::new(&format!(r"^crossdock_(?<series>[a-z_]+(\{{{label}(,{label})*\}})?) (?<value>\S+)$"));
    let (sample, mut all) = (sample.unwrap(), HashMap::new());
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let parts = sample.captures(line).unwrap_or_else(|| panic!("{line}"));
        assert!(all.insert(parts["series"].to_owned(), parts["value"].parse().unwrap()).is_none(), "{line}");
    }
    all
}

#[test]
fn it_reports_current_counts_and_each_is_in_the_manual() {
    let broker = Broker::with_config(&format!("[limits]\nmemory = '64MiB'\n{BRIDGE}"));
    broker.fill("orders", "a\nbb\nccc");
    broker.call("receive orders").text();
    broker.call("queues pause orders").text();
    broker.fill("out", "crossing");
    let mut client = Client::tcp(&broker);
    client.send("/exchange/amq.direct/nobody", "lost");
    eventually(|| (scrape(&broker, "")[r#"bridge_messages_forwarded_total{bridge="across"}"#] == 1.0).then_some(()));
    // The scrape that saw it may have counted the queues a moment before.
    let metrics = scrape(&broker, "");

    for (series, expected) in [
        (r#"queue_messages_ready{vhost="/",queue="orders"}"#, 2),
        (r#"queue_messages_ready_bytes{vhost="/",queue="orders"}"#, 5),
        (r#"queue_messages_published_total{vhost="/",queue="orders"}"#, 3),
        (r#"queue_messages_acknowledged_total{vhost="/",queue="orders"}"#, 1),
        (r#"queue_paused{vhost="/",queue="orders"}"#, 1),
        (r#"queue_consumers{vhost="/",queue="out"}"#, 1),
        (r#"vhost_messages_ready{vhost="/"}"#, 3),
        (r#"vhost_messages_published_total{vhost="/"}"#, 5),
        (r#"exchange_messages_unroutable_total{vhost="/",exchange="amq.direct"}"#, 1),
        (r#"connections{protocol="STOMP"}"#, 1),
        (r#"connections{protocol="AMQP 0-9-1"}"#, 0),
        (r#"connections{protocol="AMQP 1.0"}"#, 0),
        (r#"bridge_running{bridge="across"}"#, 1),
        ("memory_limit_bytes", 64 << 20),
        ("memory_alarm", 0),
        ("disk_alarm", 0),
        ("store_alarm", 0),
    ] {
        assert_eq!(metrics.get(series), Some(&f64::from(expected)), "{series}");
    }
    assert!(metrics["memory_used_bytes"] > 0.0 && metrics["disk_room_bytes"] > 0.0);
    assert!(metrics[r#"queue_oldest_message_age_seconds{vhost="/",queue="orders"}"#] > 0.0);

    let manual = include_str!("../../../docs/monitoring.md");
    for name in metrics.keys().filter_map(|series| series.split('{').next()) {
        let short = name.strip_prefix("vhost_").or(name.strip_prefix("queue_")).unwrap_or(name);
        assert!(manual.contains(&format!("`{name}`")) || manual.contains(&format!("`{short}`")), "{name}");
    }

    let brief = scrape(&broker, "?destinations=false");
    assert!(!brief.keys().any(|series| series.starts_with("queue_") || series.starts_with("exchange_")));
    assert_eq!(brief[r#"vhost_messages_ready{vhost="/"}"#], 3.0);
}

#[test]
fn it_shows_the_memory_alarm() {
    let broker = Broker::with_config("[store]\nkind = 'memory'\n[limits]\nmemory = '1MiB'");
    broker.call("send q").input(vec![b'x'; 2 << 20]).text();
    assert_eq!(scrape(&broker, "")["memory_alarm"], 1.0);
    broker.call("queues purge q").text();
    eventually(|| (scrape(&broker, "")["memory_alarm"] == 0.0).then_some(()));
}

#[test]
fn it_shows_the_disk_alarm() {
    let broker = Broker::with_config("[store]\nmin-free-disk = '1000PB'");
    broker.call("send q refused").fails(FAILED, "disk is nearly full");
    let metrics = scrape(&broker, "");
    assert_eq!((metrics["disk_alarm"], metrics["disk_room_bytes"]), (1.0, 0.0));
}

#[test]
fn a_name_cannot_forge_a_series() {
    let broker = Broker::start();
    broker.call("send").arg("/queue/é\\\"} 1\ncrossdock_forged 1").arg("body").text();
    let metrics = scrape(&broker, "");
    assert_eq!(metrics[r#"queue_messages_ready{vhost="/",queue="é\\\"} 1\ncrossdock_forged 1"}"#], 1.0);
}

#[test]
fn it_needs_the_monitoring_role() {
    let user = |role| format!("[[users]]\nname = '{role}'\npassword = '{role}'\nroles = ['{role}']\n");
    let broker = Broker::with_config(&["monitoring", "management"].map(user).concat());
    let statuses = ["monitoring", "management", "nobody"].map(|user| get(&broker, "", user).0.as_u16());
    assert_eq!(statuses, [200, 403, 401]);
    assert_eq!(get(&broker, "?destination=false", "monitoring").0, StatusCode::BAD_REQUEST);
}
