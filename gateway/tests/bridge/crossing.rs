//! What crosses, and by which ways.

use std::time::{Duration, UNIX_EPOCH};

use crossdock::bridge::State;
use crossdock_client::{Message, Mode, Value};
use rustix::process::Signal;

use crate::authority::Authority;
use crate::fixture::*;
use crate::support::Broker;

#[tokio::test]
async fn messages_cross_in_order_over_tcp_tls_and_quic() {
    let authority = Authority::new("ours");
    let far = authority.start_broker("client-ca = 'ca.pem'");
    let (identity, folder) = (authority.certify("bridge"), far.folder().display());
    std::fs::write(far.folder().join("bridge.pem"), identity.cert.pem()).unwrap();
    std::fs::write(far.folder().join("bridge.key"), identity.signing_key.serialize_pem()).unwrap();
    let secure = |scheme: &str, listener: &str| {
        let url = format!("url = '{scheme}://localhost:{}'", far.address(listener).port());
        let identity = format!("client-certificate = '{folder}/bridge.pem', client-key = '{folder}/bridge.key'");
        format!("{url}, ca-file = '{folder}/ca.pem', {identity}, destination = '/queue/{scheme}'")
    };
    let ends = [on(&far, "/queue/tcp"), secure("crossdocks", "native-tls"), secure("quic", "quic")];
    let there_and_back = |(way, end): (usize, &String)| {
        table(&format!("there{way}"), &here(&format!("out{way}")), end, "")
            + &table(&format!("back{way}"), end, &here(&format!("in{way}")), "quality = 'exactly-once'")
    };
    let near = Broker::with_config(&ends.iter().enumerate().map(there_and_back).collect::<String>());

    for way in 0..ends.len() {
        send(&near, &format!("out{way}"), numbers(0..2000)).await;
        assert_eq!(texts(&mut consumer(&near, &format!("in{way}")).await, 2000).await, numbers(0..2000));
    }
}

#[tokio::test]
async fn properties_and_the_remaining_lifetime_cross_and_nothing_is_made_up() {
    let (source, target) = (Broker::start(), Broker::start());
    let mut full = Message::map([("pallets", 2)]).unwrap().to_parts();
    full.persistent = false;
    full.priority = Some(7);
    full.id = Some("order-1".into());
    full.correlation_id = Some(vec![0xff_u8, 0].into());
    full.reply_to = Some("replies".into());
    full.content_type = Some("application/x-pallets".into());
    full.content_encoding = Some("identity".into());
    full.message_type = Some("order".into());
    full.app_id = Some("billing".into());
    full.timestamp = Some(UNIX_EPOCH + Duration::from_secs(1000));
    full.properties = vec![("weight".into(), 740_i16.into()), ("fragile".into(), true.into())];
    let bare = Message::bytes(vec![7; 300_000]);
    send(&source, "out", [Message::from(full.clone()).with_time_to_live(Duration::from_secs(600)), bare.clone()]).await;
    let sent_by = std::time::SystemTime::now();
    tokio::time::sleep(Duration::from_secs(4)).await;
    let _bridges = Bridges::start(&between(&source, &target, ""));

    let mut arrivals = consumer(&target, "in").await;
    let (first, second) = (next(&mut arrivals).await, next(&mut arrivals).await);
    let lifetime = first.expires_at().unwrap().duration_since(sent_by).unwrap();
    assert!((595_000..603_900).contains(&lifetime.as_millis()), "{lifetime:?}");
    assert_eq!(second.expires_at(), None);
    assert_eq!(first.property("AMQ_BRIDGE_MSG_ID_LIST"), Some(Value::from("order-1")));
    let unstamped =
        |it: Message| it.without_property("AMQ_BRIDGE_MSG_ID_LIST").without_property("crossdock_bridge_path");
    assert_eq!(unstamped(first).to_parts(), full);
    assert_eq!(unstamped(second).to_parts(), bare.to_parts());
}

#[tokio::test]
async fn a_selector_leaves_the_rest_in_the_queue() {
    let more = "selector = 'weight > 100'\nmessage-id-header = ''\nquality = 'at-most-once'";
    let broker = Broker::with_config(&table("heavy", &here("out"), &here("in"), more));
    send(&broker, "out", [5, 500, 6].map(|weight| Message::text(weight.to_string()).with_property("weight", weight)))
        .await;

    let heavy = next(&mut consumer(&broker, "in").await).await;
    assert_eq!((heavy.as_text().unwrap(), heavy.property("AMQ_BRIDGE_MSG_ID_LIST")), ("500", None));
    assert_eq!(texts(&mut consumer(&broker, "out").await, 2).await, ["5", "6"]);
}

#[tokio::test]
async fn a_durable_subscription_collects_while_the_bridge_is_away() {
    let (source, target) = (Broker::start(), Broker::start());
    let more = "durable-subscription = 'feed'\nclient-id = 'edge'\nquality = 'exactly-once'";
    let toml = table("prices", &on(&source, "/topic/prices.*"), &on(&target, "in"), more);
    let mut bridges = Bridges::running(&toml);
    bridges.signal(Signal::TERM);
    assert!(bridges.wait().success());

    // An id that the producer repeats must not make them duplicates.
    send(&source, "/topic/prices.tea", ["1", "2"].map(|text| Message::text(text).with_id("same"))).await;
    let _bridges = Bridges::start(&toml);
    assert_eq!(texts(&mut consumer(&target, "in").await, 2).await, ["1", "2"]);
}

#[tokio::test]
async fn an_embedded_broker_runs_its_bridges_across_virtual_hosts_and_stops_them() {
    let folder = tempfile::tempdir().unwrap();
    let (path, target) = (folder.path().join("broker.toml"), "destination = 'q', virtual-host = 'b', user = 'guest'");
    let bridge = table("hosts", &here("q"), &format!("{target}, password-file = 'password'"), "");
    let listeners = ["amqp", "stomp", "websocket", "http", "native", "quic"].map(|name| format!("{name} = 'off'\n"));
    let rest = format!("[store]\nkind = 'memory'\n[[virtual-hosts]]\nname = 'b'\n[listeners]\n{}", listeners.concat());
    std::fs::write(&path, bridge + &rest).unwrap();
    std::fs::write(folder.path().join("password"), "guest\r\n").unwrap();
    let broker = crossdock::Broker::start(crossdock::Config::from_file(path).unwrap()).await.unwrap();
    let open =
        async |host| broker.client().virtual_host(host).connect().await.unwrap().session(Mode::Auto).await.unwrap();

    open("/").await.send("q", "over").await.unwrap().await.unwrap();
    assert_eq!(texts(&mut open("b").await.consumer("q").await.unwrap(), 1).await, ["over"]);

    let bridge = broker.bridges()[0].clone();
    broker.shutdown().await.unwrap();
    let status = bridge.status();
    assert_eq!((bridge.name(), status.state, status.forwarded, status.outages), ("hosts", State::Stopped, 1, 0));
}

#[test]
fn an_untrusted_certificate_is_an_outage_that_names_the_setting() {
    let far = Authority::new("theirs").start_broker("");
    let target = format!("url = 'crossdocks://localhost:{}', destination = 'in'", far.address("native-tls").port());
    let bridges = Bridges::start(&table("wary", &on(&far, "out"), &target, ""));

    bridges.await_log("see `ca-file`");
    assert!(!bridges.log().contains("state=running"));
}
