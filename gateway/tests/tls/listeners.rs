use std::io::{Read, Write};
use std::net::TcpStream;

use tungstenite::Message;

use crate::authority::{Authority, TLS_LISTENERS};
use crate::clients::{CONNECT, admitted, exchange, open_tls};
use crate::support::{PATIENCE, eventually};

#[test]
fn amqp_websocket_and_http_answer_over_tls() {
    let authority = Authority::new("ours");
    let broker = authority.start_broker("");
    let open = |listener| open_tls(broker.address(listener), &authority.anonymous_client());

    let (mut amqp, mut start) = (open("amqp-tls"), [0; 11]);
    amqp.write_all(b"AMQP\0\0\x09\x01").unwrap();
    amqp.read_exact(&mut start).unwrap();
    assert_eq!(start[7..], [0, 10, 0, 10], "connection.start");

    let (mut websocket, _) = tungstenite::client("wss://localhost/ws", open("websocket-tls")).unwrap();
    websocket.send(Message::binary(CONNECT)).unwrap();
    assert!(websocket.read().unwrap().to_text().unwrap().starts_with("CONNECTED"));

    let health = exchange(&mut open("http-tls"), b"GET /health HTTP/1.1\r\nhost: h\r\nconnection: close\r\n\r\n");
    assert!(health.unwrap().ends_with(r#"{"status":"ok"}"#));
}

#[test]
fn a_large_message_crosses_tls_whole() {
    let authority = Authority::new("ours");
    let broker = authority.start_broker("");
    let mut stomp = open_tls(broker.address("stomp-tls"), &authority.anonymous_client());
    exchange(&mut stomp, CONNECT).unwrap();
    let body = "0123456789".repeat(200_000);
    let frames = format!("SEND\ndestination:/queue/q\n\n{body}\0SUBSCRIBE\nid:1\ndestination:/queue/q\n\n\0");
    assert!(exchange(&mut stomp, frames.as_bytes()).unwrap().ends_with(&format!("\n\n{body}\0")));
}

#[test]
fn a_handshake_that_stalls_holds_up_nobody_and_ends_at_the_login_timeout() {
    let authority = Authority::new("ours");
    let broker = authority.start_broker("[limits]\nlogin-timeout = '5s'");
    let stalled = TLS_LISTENERS.map(|listener| TcpStream::connect(broker.address(listener)).unwrap());
    assert_eq!(admitted(&broker, &authority.anonymous_client()), [true; 2]);
    assert!(!broker.log().contains("took too long"));
    for mut socket in stalled {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn plain_text_on_a_tls_port_is_refused_and_logged() {
    let broker = Authority::new("ours").start_broker("");
    let answer = exchange(&mut TcpStream::connect(broker.address("stomp-tls")).unwrap(), CONNECT);
    assert!(!answer.unwrap_or_default().contains("CONNECTED"));
    eventually(|| broker.log().contains("the TLS handshake failed").then_some(()));
}

#[test]
fn a_client_ca_requires_a_certificate_that_it_signed() {
    let (ours, stranger) = (Authority::new("ours"), Authority::new("stranger"));
    let broker = ours.start_broker("client-ca = 'ca.pem'");
    assert_eq!(admitted(&broker, &ours.client_certified_by(&ours)), [true; 2]);
    assert_eq!(admitted(&broker, &ours.client_certified_by(&stranger)), [false; 2]);
    assert_eq!(admitted(&broker, &ours.anonymous_client()), [false; 2]);
}

#[test]
fn an_optional_certificate_may_be_missing_but_not_false() {
    let (ours, stranger) = (Authority::new("ours"), Authority::new("stranger"));
    let broker = ours.start_broker("client-ca = 'ca.pem'\nclient-certificates = 'optional'");
    assert_eq!(admitted(&broker, &ours.client_certified_by(&ours)), [true; 2]);
    assert_eq!(admitted(&broker, &ours.client_certified_by(&stranger)), [false; 2]);
    assert_eq!(admitted(&broker, &ours.anonymous_client()), [true; 2]);
}
