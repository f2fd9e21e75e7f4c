//! Headers, SASL, `open`, and the faults that end a connection or a link.

use crate::authority::Authority;
use crate::peer::*;
use crate::support::{Broker, eventually};
use crate::tls::open_tls;

#[test]
fn a_wrong_password_and_an_unknown_mechanism_fail_in_sasl() {
    let broker = Broker::start();
    for (mechanism, response) in [("PLAIN", "\0guest\0wrong"), ("PLAIN", "guest"), ("EXTERNAL", ""), ("GSSAPI", "")] {
        assert_eq!(Peer::dial(broker.amqp).log_in(mechanism, response.as_bytes()), Ubyte(1), "{mechanism}");
    }
}

#[test]
fn a_certificate_logs_in_over_tls_and_over_a_secure_websocket() {
    let authority = Authority::new("ours");
    let broker =
        authority.start_broker("client-ca = 'ca.pem'\n[login.certificates]\nname-from = 'dns'\nroles = ['app']");
    let open = |listener| Peer::over(open_tls(broker.address(listener), &authority.client_certified_by(&authority)));
    for mut peer in [open("amqp-tls"), open("websocket-tls").upgrade()] {
        assert_eq!(peer.log_in("EXTERNAL", b""), Ubyte(0));
    }
    let is_its_login = |line: &&str| line.contains("accept login") && line.contains(r#""user":"client""#);
    eventually(|| (broker.log().lines().filter(is_its_login).count() == 2).then_some(()));
}

#[test]
fn anonymous_is_guest_only_while_there_are_no_users() {
    let without = Broker::start();
    let with_users = Broker::with_config("[[users]]\nname = 'ana'\npassword = 'a secret of hers'");
    assert_eq!(Peer::dial(without.amqp).log_in("ANONYMOUS", b""), Ubyte(0));
    assert_eq!(Peer::dial(with_users.amqp).log_in("ANONYMOUS", b""), Ubyte(1));
}

#[test]
fn plain_without_a_response_is_challenged() {
    let broker = Broker::start();
    let mut peer = Peer::dial(broker.amqp);
    peer.exchange_headers(SASL_HEADER);
    peer.put(SASL_INIT, [symbol("PLAIN")]);
    peer.next(SASL_CHALLENGE);
    peer.put(SASL_RESPONSE, [binary(b"\0guest\0guest")]);
    assert_eq!(peer.next(SASL_OUTCOME).at(0), Ubyte(0));
}

#[test]
fn only_a_host_that_is_named_as_a_vhost_must_exist() {
    let broker = Broker::start();
    let mut peer = Peer::dial(broker.amqp);
    peer.open("vhost:nowhere", &[]);
    assert!(format!("{:?}", peer.next(CLOSE).at(0)).contains("nowhere"));

    let mut peer = Peer::dial(broker.amqp);
    peer.open("nowhere", &[]);
    peer.put(CLOSE, []);
    assert_eq!(peer.next(CLOSE).at(0), Null);
}

#[test]
fn an_idle_connection_gets_empty_frames() {
    let broker = Broker::start();
    let mut peer = Peer::dial(broker.amqp);
    peer.open("", &[Null, Uint(100)]);
    assert_eq!(peer.read(16), [0, 0, 0, 8, 2, 0, 0, 0].repeat(2));
}

#[test]
fn a_breach_ends_its_connection_and_gives_its_deliveries_back() {
    let broker = Broker::start();
    let breaches = [
        (vec![0xff, 0xff, 0xff, 0xff, 2, 0, 0, 0], "amqp:connection:framing-error"),
        (vec![0, 0, 0, 9, 2, 0, 0, 0, 0xff], "amqp:decode-error"),
        (frame(DETACH, [Uint(77)], &[]), "amqp:session:unattached-handle"),
        (frame(ATTACH, ["again".into(), Uint(0), Bool(true)], &[]), "amqp:session:handle-in-use"),
        (frame(OPEN, ["again".into()], &[]), "amqp:illegal-state"),
    ];
    let mut other = Peer::tcp(&broker);
    for (breach, condition) in breaches {
        other.fill("q", "kept");
        let mut peer = Peer::tcp(&broker);
        peer.receiver("q", 1);
        peer.receive();
        peer.write(&breach);
        assert_eq!(peer.next(CLOSE).at(0).at(0), symbol(condition));
        assert_eq!(other.empty("q"), "kept");
    }
}

#[test]
fn a_link_that_is_refused_leaves_the_session_at_work() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let selector = map([(symbol("s"), described(SELECTOR_FILTER, "size >".into()))]);
    let refused = [
        (false, list(TARGET, ["/queues/missing".into()]), "amqp:not-found"),
        (false, list(TARGET, ["/exchanges/missing/key".into()]), "amqp:not-found"),
        (true, list(SOURCE, ["/queues/missing".into()]), "amqp:not-found"),
        (true, list(SOURCE, ["x".repeat(300).into()]), "amqp:invalid-field"),
        (true, list(SOURCE, ["q".into(), Null, Null, Null, Null, Null, Null, selector]), "amqp:invalid-field"),
    ];
    for (is_receiver, terminus, condition) in refused {
        let (handle, attach) = peer.attach(is_receiver, terminus);
        assert_eq!(attach.at(if is_receiver { 5 } else { 6 }), Null);
        assert_eq!(peer.next(DETACH).at(2).at(0), symbol(condition));
        peer.put(DETACH, [Uint(handle), Bool(true)]);
    }
    peer.fill("q", "a");
    assert_eq!(peer.empty("q"), "a");
}

#[test]
fn a_refused_subscriber_leaves_no_subscription() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let source = list(SOURCE, ["/exchanges/amq.direct/key".into()]);
    let mut fields = vec!["link".into(), Uint(9), Bool(true), Null, Null, source];
    fields.resize(13, Null);
    fields.push(map([(symbol("priority"), "high".into())]));
    peer.put(ATTACH, fields);
    assert_eq!(peer.next(ATTACH).at(5), Null);

    let sender = peer.sender("/exchanges/amq.direct/key");
    assert_eq!(peer.send_in(&Null, sender, &text("unwanted")).code(), RELEASED);
}
