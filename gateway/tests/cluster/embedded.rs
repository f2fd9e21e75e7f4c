//! Nodes inside an application.

use std::fs;
use std::net::TcpStream;

use crossdock::{Broker, Cluster, Config, ListenAddress, Listener, MemberRole};
use crossdock_client::Mode;

use crate::fixture::{in_time, ready, send};
use crate::nodes::{free_port, settings};
use crate::support::eventually;

#[tokio::test]
async fn nodes_on_one_thread_take_a_reload_and_free_their_folders_when_they_stop() {
    let (folder, ports) = (tempfile::tempdir().unwrap(), [0; 3].map(|_| free_port()));
    let config = |node: usize, more: &str| {
        let (file, unused) = (
            folder.path().join(format!("{node}.toml")),
            [Listener::Amqp, Listener::Stomp, Listener::WebSocket, Listener::Http, Listener::Quic],
        );
        fs::write(&file, settings(node, "127.0.0.1", &ports, more)).unwrap();
        let config = Config::from_file(file).unwrap().with_data_dir(folder.path().join(node.to_string()));
        unused.into_iter().fold(config, |config, listener| config.with_listener(listener, ListenAddress::OFF))
    };
    let mut nodes = Vec::new();
    for node in 0..3 {
        nodes.push(Broker::start(config(node, "")).await.unwrap());
    }
    // On a busy machine, founding takes longer than a node keeps a client waiting for a leader.
    in_time(async { while nodes[2].client().connect().await.is_err() {} }).await;
    let session = nodes[2].client().connect().await.unwrap().session(Mode::Auto).await.unwrap();
    send(&session, "q", &["kept"]).await;
    let status = Cluster::of(&config(2, "")).unwrap().status().await.unwrap();
    assert_eq!((status.leader.as_deref(), status.members[0].role), (Some("a"), MemberRole::Leader));
    for (node, broker) in nodes.iter().enumerate().skip(1) {
        let reloaded = broker.reloader().reload(config(node, "[[virtual-hosts]]\nname = 'new'")).await.unwrap();
        assert!(reloaded.needs_restart.is_empty());
    }

    in_time(nodes.remove(0).shutdown()).await.unwrap();
    // A command that another test is starting shares the listening socket until its `exec`.
    eventually(|| TcpStream::connect(("127.0.0.1", ports[0])).err());
    nodes.push(Broker::start(config(0, "")).await.unwrap());

    assert_eq!(in_time(ready(&session, "q")).await, 1);
    in_time(nodes[2].client().virtual_host("new").connect()).await.unwrap();
    for node in nodes {
        in_time(node.shutdown()).await.unwrap();
    }
}
