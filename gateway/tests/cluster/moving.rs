//! The edges of carrying AMQP and STOMP connections from node to leader, and from one leader to the next.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};

use crossdock_client::{Exchange, Queue};
use futures_util::StreamExt;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};

use crate::fixture::{in_time, ready, send, until};
use crate::nodes::Nodes;
use crate::support::PATIENCE;
use crate::{amqp, stomp};

/// A STOMP 1.0 client, which acknowledges by message id.
struct Raw(BufReader<TcpStream>);

impl Raw {
    fn connect(address: SocketAddr, more: &str) -> Self {
        let mut client = Self(BufReader::new(TcpStream::connect(address).unwrap()));
        client.0.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
        client.write(&format!("CONNECT{more}"), "");
        assert!(client.read().starts_with("CONNECTED"));
        client
    }

    fn write(&mut self, head: &str, body: &str) {
        self.0.get_mut().write_all(format!("{head}\n\n{body}\0").as_bytes()).unwrap();
    }

    fn read(&mut self) -> String {
        let mut frame = Vec::new();
        self.0.read_until(0, &mut frame).unwrap();
        String::from_utf8(frame).unwrap().trim_start().into()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cumulative_ack_of_an_old_delivery_does_not_take_a_redelivery_with_it() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let session = nodes.session(one).await;
    send(&session, "q", &["first", "second"]).await;
    let mut doomed = Raw::connect(nodes[leader].stomp, "");
    doomed.write("SUBSCRIBE\ndestination:/queue/q\nack:client\nprefetch-count:1", "");
    assert!(doomed.read().contains("first"));
    let mut client = Raw::connect(nodes[one].stomp, "");
    client.write("SUBSCRIBE\ndestination:/queue/q\nack:client\nreceipt:r", "");
    let second = [client.read(), client.read()].into_iter().find(|frame| frame.contains("second")).unwrap();

    nodes[leader].kill();
    assert!(client.read().contains("first") && client.read().contains("second"));
    client.write(&format!("ACK\n{}", second.lines().find(|line| line.starts_with("message-id:")).unwrap()), "");

    assert!(client.read().contains("cannot be settled"));
    until(async || ready(&session, "q").await == 2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_connection_that_held_nothing_goes_on_with_transactions() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let (session, client) = (nodes.session(one).await, amqp::Client::connect(&nodes[one]).await);
    client.declare("q", &[]).await;
    client.channel.tx_select().await.unwrap();
    let mut consumer = client.consume("q", false).await;

    for (text, is_first) in [("before", true), ("after", false)] {
        in_time(send(&session, "q", &[text])).await;
        let delivery = amqp::next(&mut consumer).await;
        assert_eq!(delivery.data, text.as_bytes());
        delivery.ack(BasicAckOptions { multiple: true }).await.unwrap();
        client.channel.tx_commit().await.unwrap();
        if is_first {
            nodes[leader].kill();
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_another_has_declared_and_what_may_have_been_missed_end_a_connection_too() {
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let session = nodes.session(leader).await;
    session.declare_queue(Queue::new("fleeting").transient()).await.unwrap();
    session.declare_exchange(Exchange::new("passing", "fanout").transient()).await.unwrap();
    let (looking, binding) = (amqp::Client::connect(&nodes[one]).await, amqp::Client::connect(&nodes[one]).await);
    let passive = QueueDeclareOptions { passive: true, ..<_>::default() };
    looking.channel.queue_declare("fleeting".into(), passive, <_>::default()).await.unwrap();
    binding.declare("q", &[]).await;
    binding.channel.queue_bind("q".into(), "passing".into(), "".into(), <_>::default(), <_>::default()).await.unwrap();
    let consumers = [looking.consume("q", false).await, binding.consume("q", false).await];
    let mut unacknowledging = stomp::Client::tcp(&nodes[one]);
    unacknowledging.subscribe("/queue/q", "auto");

    nodes[leader].kill();

    assert!(unacknowledging.error().header("message").contains("may have missed messages"));
    for mut consumer in consumers {
        assert_eq!(amqp::reply_code(in_time(consumer.next()).await.unwrap()), Some(320));
    }
}

const BLOCKING: &str = "[[queue-settings]]\nmatch = 'q'\nmax-length = 10\noverflow = 'block'";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocked_connection_goes_on_receiving() {
    const COUNT: usize = 3000;
    let nodes = Nodes::start_with(1, BLOCKING);
    let mut client = Raw::connect(nodes[0].stomp, "");
    client.write("SUBSCRIBE\ndestination:/queue/q", "");
    let mut sender = Raw(BufReader::new(client.0.get_ref().try_clone().unwrap()));
    std::thread::spawn(move || (0..COUNT).for_each(|_| sender.write("SEND\ndestination:/queue/q", &"x".repeat(1000))));

    assert!((0..COUNT).all(|_| client.read().starts_with("MESSAGE")));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocked_connection_that_dies_gives_back_what_it_held() {
    let nodes = Nodes::start_with(1, BLOCKING);
    let session = nodes.session(0).await;
    send(&session, "held", &["mine"]).await;
    let mut client = Raw::connect(nodes[0].stomp, "\naccept-version:1.1\nhost:/\nheart-beat:0,100");
    client.write("SUBSCRIBE\nid:s\ndestination:/queue/held\nack:client", "");
    assert!(client.read().contains("mine"));
    (0..700).for_each(|_| client.write("SEND\ndestination:/queue/q", &"x".repeat(1000)));

    drop(client);

    until(async || ready(&session, "held").await == 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_consumer_that_is_stuck_in_a_large_body_holds_up_no_hand_over_and_one_that_half_closes_gets_all() {
    const BYTES: usize = 30 << 20;
    let mut nodes = Nodes::start(3);
    let [leader, one, _] = nodes.roles();
    let session = nodes.session(one).await;
    let [mut stuck, mut half_closed] = ["stuck", "half"].map(|_| Raw::connect(nodes[one].stomp, ""));
    for (queue, client) in [("stuck", &mut stuck), ("half", &mut half_closed)] {
        in_time(send(&session, queue, &[&"x".repeat(BYTES)])).await;
        client.write(&format!("SUBSCRIBE\ndestination:/queue/{queue}"), "");
        client.0.read_exact(&mut [0; 100]).unwrap();
    }
    half_closed.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert!(half_closed.read().len() > BYTES - 100);
    let mut bystander = stomp::Client::tcp(&nodes[one]);
    bystander.subscribe("/queue/q", "auto");

    nodes[leader].terminate();
    assert!(nodes[leader].wait().success());

    in_time(send(&session, "q", &["still here"])).await;
    assert_eq!(bystander.texts(), ["still here"]);
}
