//! The blocking client, on threads that have no runtime.

use std::thread;

use crossdock_client::blocking::{Client, Consumer};
use crossdock_client::{ErrorKind, Mode};

use crate::fixture::{QUEUE, millis};
use crate::support::{Broker, PATIENCE};

fn url(broker: &Broker) -> String {
    format!("crossdock://guest:guest@{}", broker.native)
}

fn next_text(consumer: &mut Consumer) -> String {
    consumer.receive_timeout(PATIENCE).unwrap().unwrap().as_text().unwrap().into()
}

#[test]
fn it_sends_receives_and_acknowledges_through_a_crash() {
    let mut broker = Broker::start();
    let client = Client::connect(url(&broker)).unwrap();
    let session = client.session(Mode::Client).unwrap();
    let mut consumer = session.consumer(QUEUE).unwrap();
    assert!(consumer.receive_timeout(millis(20)).unwrap().is_none());

    broker.crash_and_restart_on_same_ports();
    session.producer(QUEUE).unwrap().send("a").unwrap();
    let delivery = consumer.receive().unwrap();
    assert_eq!(delivery.as_text().unwrap(), "a");
    session.acknowledge().unwrap();

    drop(delivery);
    consumer.close().unwrap();
    assert_eq!(client.wait(session.as_async().queue_status(QUEUE)).unwrap().ready, 0);
    client.close().unwrap();
}

#[test]
fn a_transaction_is_committed_or_rolled_back() {
    let broker = Broker::start();
    let session = Client::connect(url(&broker)).unwrap().session(Mode::Transacted).unwrap();
    let mut consumer = session.consumer(QUEUE).unwrap();

    session.send(QUEUE, "rolled back").unwrap();
    session.rollback().unwrap();
    session.send(QUEUE, "committed").unwrap();
    session.commit().unwrap();

    assert_eq!(next_text(&mut consumer), "committed");
}

#[test]
fn one_thread_answers_the_request_of_another() {
    let broker = Broker::start();
    let session = Client::connect(url(&broker)).unwrap().session(Mode::Auto).unwrap();
    let mut requests = session.consumer(QUEUE).unwrap();

    thread::scope(|scope| {
        scope.spawn(|| session.reply(&requests.receive_timeout(PATIENCE).unwrap().unwrap(), "pong").unwrap());
        assert_eq!(session.request(QUEUE, "ping", PATIENCE).unwrap().as_text().unwrap(), "pong");
    });
}

#[test]
fn dropping_the_client_waits_for_pipelined_sends() {
    let broker = Broker::start();
    let producer = Client::connect(url(&broker)).unwrap().session(Mode::Auto).unwrap().producer(QUEUE).unwrap();
    (0..500).for_each(|number| producer.send_pipelined(number.to_string()).unwrap());

    drop(producer);

    let client = Client::connect(url(&broker)).unwrap();
    let session = client.session(Mode::Auto).unwrap();
    assert_eq!(client.wait(session.as_async().queue_status(QUEUE)).unwrap().ready, 500);
}

#[test]
fn inside_a_runtime_it_fails_rather_than_panics() {
    let broker = Broker::start();
    let session = Client::connect(url(&broker)).unwrap().session(Mode::Auto).unwrap();

    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        assert_eq!(Client::connect(url(&broker)).unwrap_err().kind(), ErrorKind::InvalidState);
        assert_eq!(session.send(QUEUE, "a").unwrap_err().kind(), ErrorKind::InvalidState);
        drop(session);
    });
}
