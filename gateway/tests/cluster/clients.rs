//! Clients of a node that does not lead, and the links between nodes.

use crossdock_client::{Client, ErrorKind, Mode};
use futures_util::StreamExt;
use tokio::sync::mpsc;

use crate::authority::Authority;
use crate::fixture::{failure, in_time, send, texts, until};
use crate::nodes::{Nodes, order, settings};
use crate::peer::{self, Peer};
use crate::support::{Broker, eventually};
use crate::{amqp, stomp};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_transport_is_served_through_a_follower() {
    let nodes = Nodes::start(3);
    let [leader, one, other] = nodes.roles();
    let (follower, large) = (&nodes[one], "x".repeat(3 << 20));
    let mut consumer = nodes.session(other).await.consumer("q").await.unwrap();
    let quic = Client::builder().url(format!("quic://localhost:{}", follower.quic.port()));
    let builders = [
        quic.trust_pem_file(follower.quic_certificate()),
        Client::builder().url(format!("ws://{}", follower.websocket)),
    ];

    for builder in builders {
        let client = builder.credentials("guest", "guest").connect().await.unwrap();
        for _ in 0..3 {
            let session = client.session(Mode::Client).await.unwrap();
            send(&session, "q", &["small"]).await;
            send(&session, "back", &[&large]).await;
            assert!(texts(&mut session.consumer("back").await.unwrap(), 1).await == [&*large]);
        }
        assert_eq!(texts(&mut consumer, 3).await, ["small"; 3]);
        client.close().await.unwrap();
    }
    stomp::Client::each_kind(follower).iter_mut().for_each(|client| client.send("/queue/q", "stomp"));
    assert!(amqp::Client::confirming(follower).await.publish("q", "amqp").await.is_ack());

    assert_eq!(texts(&mut consumer, 3).await, ["stomp", "stomp", "amqp"]);
    let expected = format!(r#""leader":"{}""#, crate::nodes::NAMES[leader]);
    assert!(follower.http_get("/v1/cluster").contains(&expected));
}

#[test]
fn a_followers_amqp1_link_keeps_its_credit_through_a_fail_over() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let (mut sender, mut receiver) = (Peer::tcp(&nodes[one]), Peer::websocket(&nodes[one]));
    receiver.receiver("q", 3);
    let (link, header) = (sender.sender("q"), peer::encode(&[peer::list(peer::HEADER, [true.into()])]));
    sender.send(link, &[header, peer::text("held")].concat());
    assert_eq!(receiver.receive().text(), "held");

    nodes[leader].kill();

    assert_eq!(receiver.receive().text(), "held");
    sender.send(link, &peer::text("new"));
    sender.send(link, &peer::text("beyond the credit"));
    assert_eq!((receiver.receive().text(), receiver.frames_waiting()), ("new".into(), 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_followers_clients_stay_connected_and_get_again_what_they_had_not_acknowledged() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let [mut sender, mut subscriber] = stomp::Client::each_kind(&nodes[one]);
    subscriber.subscribe("/queue/stomp", "client");
    let client = amqp::Client::confirming(&nodes[one]).await;
    client.declare("q", &[]).await;
    let mut consumer = client.consume("q", false).await;
    assert!(client.publish("q", "held").await.is_ack());
    let held = amqp::next(&mut consumer).await;

    nodes[leader].kill();

    let again = amqp::next(&mut consumer).await;
    assert_eq!((&again.data, again.redelivered, again.delivery_tag), (&held.data, true, 2));
    held.ack(Default::default()).await.unwrap();
    assert!(client.publish("q", "new").await.is_ack());
    let new = amqp::next(&mut consumer).await;
    assert_eq!(new.data, b"new");
    again.ack(Default::default()).await.unwrap();
    sender.send("/queue/stomp", "still here");
    assert_eq!(subscriber.texts(), ["still here"]);
    client.channel.close(200, "".into()).await.unwrap();
    assert_eq!(amqp::Client::connect(&nodes[one]).await.drain("q").await, ["new"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_followers_clients_are_told_where_an_outcome_is_unknown_or_something_has_gone() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let [mut sender, mut on_topic] = stomp::Client::each_kind(&nodes[one]);
    let [mut in_transaction, mut holding] = stomp::Client::each_kind(&nodes[one]);
    on_topic.subscribe("/topic/news", "auto");
    in_transaction.call("BEGIN\ntransaction:t", "");
    in_transaction.call("SEND\ndestination:/queue/q\ntransaction:t", "uncommitted");
    holding.subscribe("/queue/held", "client-individual");
    sender.call("SEND\ndestination:/queue/held\npersistent:true", "held");
    let held = holding.message();
    let client = amqp::Client::confirming(&nodes[one]).await;
    client.declare("q", &[]).await;
    let mut consumer = client.consume("q", false).await;

    nodes[leader].freeze();
    sender.write("SEND\ndestination:/queue/other\npersistent:true", "in doubt");
    let _unconfirmed =
        client.channel.basic_publish("".into(), "other".into(), <_>::default(), b"", <_>::default()).await;

    assert!(sender.error().header("message").contains("may or may not have taken effect"));
    assert_eq!(amqp::reply_code(in_time(consumer.next()).await.unwrap()), Some(320));
    assert!(on_topic.error().header("message").contains("not durable"));
    assert!(in_transaction.error().header("message").contains("open transaction"));
    assert_eq!(holding.message().text(), "held");
    holding.write(&format!("ACK\nid:{}\nreceipt:r", held.header("ack")), "");
    assert!(holding.error().header("message").contains("cannot be settled"));
    nodes[leader].kill();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_bodies_stream_through_a_follower_and_a_claimed_user_is_still_checked() {
    let nodes = Nodes::start(3);
    let [_, one, other] = nodes.roles();
    let large: String = (0..900_000).map(|number| format!("{number},")).collect();
    let client = amqp::Client::confirming(&nodes[one]).await;
    client.declare("q", &[]).await;

    for mut stomp in stomp::Client::each_kind(&nodes[other]) {
        assert!(client.publish("q", &large).await.is_ack());
        stomp.call("SUBSCRIBE\nid:s\ndestination:/queue/q", "");
        assert!(stomp.message().text() == large);
        stomp.call("UNSUBSCRIBE\nid:s", "");
        stomp.send("/queue/q,/queue/copy", &large);
        assert!(client.drain("q").await == [&*large] && client.drain("copy").await == [&*large]);
    }

    let forged = lapin::BasicProperties::default().with_user_id("another".into());
    let publishing = client.channel.basic_publish("".into(), "q".into(), <_>::default(), b"", forged).await;
    assert_eq!(amqp::reply_code(publishing.unwrap().await), Some(406));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_that_drains_hands_over_and_fails_its_health_check_until_it_is_resumed() {
    let nodes = Nodes::start(3);
    let [leader, one, other] = nodes.roles();
    let on_follower = stomp::Client::tcp(&nodes[one]);
    order(&nodes[one], &["drain"]).unwrap();
    assert!(on_follower.error().header("message").contains("draining"));

    assert_ne!(order(&nodes[leader], &["drain"]).unwrap()["leader"], crate::nodes::NAMES[leader]);
    // A leader that has not heard of the first drain yet hands over to that node, which hands over again.
    eventually(|| (nodes.await_whole(leader, 3) == other).then_some(()));
    assert!(nodes[leader].http_get("/health").starts_with("HTTP/1.1 503"));
    order(&nodes[leader], &["resume"]).unwrap();
    eventually(|| nodes[leader].http_get("/health").starts_with("HTTP/1.1 200").then_some(()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_worker_beside_the_leader_works_there_alone_and_follows_it() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let (report, mut reports) = mpsc::unbounded_channel();
    let mut workers = Vec::new();
    for node in 0..3 {
        let (client, report) = (nodes.client(node).learn_members(false).connect().await.unwrap(), report.clone());
        let handler = move |_| std::future::ready(report.send(node).map_err(Into::into));
        workers.push(client.worker("q").beside_leader().start(handler).await.unwrap());
    }
    let session = nodes.session(one).await;
    let roaming = session.client().worker("q").beside_leader().start(async |_| Ok(())).await;
    assert_eq!(failure(roaming).0, ErrorKind::InvalidArgument);

    let mut expected = leader;
    for step in 0..3 {
        match step {
            1 => {
                nodes.make_leader(one);
                expected = one;
            }
            2 => {
                nodes[one].kill();
                nodes[one].start_again_on_same_ports();
                expected = nodes.await_whole(one, 3);
            }
            _ => {}
        }
        until(async || session.queue_status("q").await.is_ok_and(|it| it.consumers == 1 && it.ready == 0)).await;
        while reports.try_recv().is_ok() {}
        in_time(send(&session, "q", &["job"; 6])).await;
        for _ in 0..6 {
            assert_eq!(in_time(reports.recv()).await, Some(expected));
        }
    }
}

#[test]
fn health_checks_are_about_the_node_that_is_asked() {
    let mut nodes = Nodes::start(3);
    let [leader, one, other] = nodes.roles();
    let passes = |node: &Broker, check: &str| node.http_get(&format!("/api/health/checks/{check}")).contains("200 OK");
    eventually(|| passes(&nodes[one], &format!("port-listener/{}", nodes[one].amqp.port())).then_some(()));
    assert!(!passes(&nodes[one], &format!("port-listener/{}", nodes[leader].amqp.port())));
    assert!(passes(&nodes[one], "node-is-quorum-critical"));

    nodes[other].kill();

    eventually(|| (!passes(&nodes[one], "node-is-quorum-critical")).then_some(()));
}

#[test]
fn a_node_with_another_secret_is_refused_and_says_why() {
    let mut nodes = Nodes::planned(3);
    (0..2).for_each(|_| nodes.add(""));
    let toml = settings(2, "127.0.0.1", &nodes.ports, "").replace("ours", "theirs");
    let stranger = Broker::listening(tempfile::tempdir().unwrap(), &toml, "native", nodes.ports[2]);

    eventually(|| stranger.log().find("differ in `cluster.secret`"));
    assert!(eventually(|| Some(nodes[0].http_get("/health")).filter(|it| it.contains("200 OK"))).contains("ok"));
    assert!(stranger.http_get("/health").contains("in touch with no leader"));
    eventually(|| nodes[0].log().find("refused a node"));

    let mistaken = stranger.folder().join("mistaken.toml");
    std::fs::write(&mistaken, settings(0, "127.0.0.1", &nodes.ports, "").replace("ours", "theirs")).unwrap();
    let mut order = std::process::Command::new(env!("CARGO_BIN_EXE_crossdock"));
    assert_eq!(order.args(["cluster", "--config"]).arg(mistaken).output().unwrap().status.code(), Some(4));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nodes_link_over_tls_and_show_their_certificates() {
    let (authority, mut nodes) = (Authority::new("ours"), Nodes::planned(3));
    let more =
        "tls = true\nca-file = 'ca.pem'\n[tls]\ncertificate = 'broker.pem'\nkey = 'broker.key'\nclient-ca = 'ca.pem'";
    for node in 0..3 {
        let (folder, toml) = (tempfile::tempdir().unwrap(), settings(node, "localhost", &nodes.ports, more));
        authority.write_files(folder.path());
        nodes.all.push(Broker::listening(folder, &toml, "native-tls", nodes.ports[node]));
    }
    let [_, one, other] = nodes.roles();

    send(&nodes.session(one).await, "q", &["sealed"]).await;

    assert_eq!(texts(&mut nodes.session(other).await.consumer("q").await.unwrap(), 1).await, ["sealed"]);
}
