use std::fs;

use crate::authority::Authority;
use crate::clients::{CONNECT, admitted, exchange, open_tls};
use crate::support::{Broker, eventually};

fn await_log(broker: &Broker, text: &str) {
    eventually(|| broker.log().contains(text).then_some(()));
}

#[test]
fn changed_files_take_effect_by_themselves_and_open_connections_go_on() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let broker = old.start_broker("client-ca = 'ca.pem'");
    let mut open = open_tls(broker.address("stomp-tls"), &old.client_certified_by(&old));
    exchange(&mut open, CONNECT).unwrap();

    new.write_files(broker.folder());

    eventually(|| (admitted(&broker, &new.client_certified_by(&new)) == [true; 2]).then_some(()));
    assert_eq!(admitted(&broker, &new.client_certified_by(&old)), [false; 2]);
    assert_eq!(admitted(&broker, &old.client_certified_by(&new)), [false; 2]);
    assert!(exchange(&mut open, b"DISCONNECT\nreceipt:bye\n\n\0").unwrap().contains("receipt-id:bye"));
}

#[test]
fn sighup_reloads_even_what_has_not_changed() {
    let authority = Authority::new("ours");
    let broker = authority.start_broker("");
    broker.hang_up();
    await_log(&broker, "reloaded the TLS certificates");
    assert_eq!(admitted(&broker, &authority.anonymous_client()), [true; 2]);
}

#[test]
fn a_bad_reload_keeps_the_old_certificate_and_says_why() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let broker = old.start_broker("");
    fs::write(broker.folder().join("broker.pem"), new.certify("localhost").cert.pem()).unwrap();
    broker.hang_up();
    await_log(&broker, "the key in broker.key does not fit");
    assert_eq!(admitted(&broker, &old.anonymous_client()), [true; 2]);

    new.write_files(broker.folder());
    broker.hang_up();
    await_log(&broker, "reloaded the TLS certificates");
    assert_eq!(admitted(&broker, &new.anonymous_client()), [true; 2]);
}
