//! Users, definitions, connections, bridges and traces.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fixture::*;
use crate::stomp::Client;
use crate::support::{Broker, eventually};

pub(crate) const BRIDGE: &str =
    "[[bridges]]\nname = 'across'\nsource = { destination = '/queue/out' }\ntarget = { destination = '/queue/in' }";

#[test]
fn a_user_is_added_granted_changed_and_deleted() {
    let broker = Broker::start();
    broker.call("users add ana").fails(USAGE, "password is empty");
    assert_eq!(broker.call("users add ana --role management,packer").input("first\n").text(), "Added ana\n");
    broker.call("users add ana").input("other").fails(FAILED, "already a user");
    broker.call("send orders a").run_by("ana", "first").fails(REFUSED, "ana");

    broker.call("users grant ana --create ^orders$ --write ^orders$").text();
    broker.call("send orders a").run_by("ana", "first").text();
    broker.call("receive orders").run_by("ana", "first").fails(REFUSED, "orders");
    broker.call("users").run_by("ana", "first").fails(REFUSED, "administrator");
    assert!(broker.call("users").text().contains("management, packer  / (create ^orders$, write ^orders$)"));

    broker.call("users grant ana --all").text();
    broker.call("users password ana").input("second").text();
    broker.call("receive orders").run_by("ana", "first").fails(REFUSED, "ana");
    assert_eq!(broker.call("receive orders").run_by("ana", "second").text(), "a\n");

    broker.call("users revoke ana").text();
    let ana = json!({ "name": "ana", "roles": ["management", "packer"], "permissions": [] });
    assert_eq!(broker.call("users list").json()[0], ana);
    broker.call("users delete ana").text();
    broker.call("users password ana").input("third").fails(NOT_FOUND, "ana");
}

#[test]
fn a_hash_needs_no_broker_and_logs_its_user_in() {
    let hash = Call::to("none", "users hash").input("open sesame\n").text();
    let user = format!("[[users]]\nname = 'ana'\npassword-hash = '{}'\nroles = ['monitoring']", hash.trim());
    let broker = Broker::with_config(&user);
    fs::write(broker.folder().join("password"), "open sesame\n").unwrap();
    let with_file = broker.call("queues --user ana --password-file password").env("CROSSDOCK_PASSWORD", "wrong");
    assert_eq!(with_file.json(), json!([]));

    broker.call("queues").fails(REFUSED, "\"guest\"");
    broker.call("queues --user ana").fails(USAGE, "CROSSDOCK_PASSWORD");
    broker.call("queues").env("CROSSDOCK_TOKEN", "nonsense").fails(REFUSED, "the token");
}

#[test]
fn definitions_cross_to_another_broker() {
    let (old, new) = (Broker::start(), Broker::start());
    old.fill("orders", "a");
    old.call("users add ana --role monitoring").input("secret").text();
    old.call("export definitions.json").text();
    let path = old.folder().join("definitions.json");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0);
    assert!(old.call("export --vhost /").json().get("users").is_none());

    assert_eq!(new.call("import").arg(path.to_str().unwrap()).text(), "Imported everything\n");
    assert_eq!(column(&new.call("queues").run_by("ana", "secret").json(), "name"), ["orders"]);
    assert_eq!(new.call("export").json()["queues"], old.call("export").json()["queues"]);
}

#[test]
fn an_import_lists_what_it_did_not_apply() {
    let broker = Broker::start();
    let definitions = json!({
        "queues": [{ "name": "orders", "vhost": "/", "durable": true, "auto_delete": false, "arguments": {} }],
        "parameters": [{ "component": "federation-upstream", "name": "far-away", "vhost": "/", "value": {} }],
    });
    let import = |words| broker.call(words).input(definitions.to_string()).fails(INCOMPLETE, "all but 1 definition");
    assert!(row(&import("import -"), "far-away").len() > 3);
    let report: serde_json::Value = serde_json::from_str(&import("import - --json")).unwrap();
    assert_eq!(report["not_applied"].as_array().unwrap().len(), 1);
    assert_eq!(broker.queue("orders")["durable"], true);
    broker.call("import -").input("{\n\"queues\": [").fails(FAILED, "line 2");
}

#[test]
fn an_import_takes_a_byte_order_mark_but_not_a_saved_error() {
    let broker = Broker::start();
    let definitions = json!({ "queues": [{ "name": "orders", "vhost": "/", "durable": true }] });
    broker.call("import -").input(format!("\u{feff}{definitions}\r\n")).text();
    assert_eq!(broker.queue("orders")["durable"], true);

    let refusal = json!({ "error": "not_authorised", "reason": "User can only log in via localhost" });
    broker.call("import -").input(refusal.to_string()).fails(FAILED, "not definitions: the file has only error");
    broker.call("import -").input("").fails(FAILED, "expected a JSON object");
}

#[test]
fn connections_are_listed_and_closed() {
    let broker = Broker::start();
    let mut client = Client::identified(&broker, "packer-7");
    let table = broker.call("connections").text();
    let listed = row(&table, "packer-7");
    assert_eq!([listed[1], listed[3], listed[4]], ["STOMP", "guest", "/"]);
    assert_eq!(broker.call("connections --vhost other").json(), json!([]));

    broker.call("connections close").arg(listed[0]).text();
    assert_eq!(client.read().unwrap().command, "ERROR");
    broker.call("connections close 999999").fails(NOT_FOUND, "999999");
}

#[test]
fn a_bridge_is_listed_paused_and_resumed() {
    let broker = Broker::with_config(BRIDGE);
    let await_row = |expected: [&str; 5]| {
        eventually(|| (row(&broker.call("bridges").text(), "across")[..5] == expected).then_some(()));
    };
    broker.call("bridges pause across").text();
    await_row(["across", "paused", "/queue/out", "/queue/in", "0"]);
    broker.fill("out", "a");
    broker.call("bridges resume across").text();
    await_row(["across", "running", "/queue/out", "/queue/in", "1"]);
    broker.call("bridges pause other").fails(NOT_FOUND, "other");
}

#[test]
fn a_trace_logs_a_destination_only_while_it_is_on() {
    let broker = Broker::start();
    broker.call("trace on orders").text();
    assert_eq!(broker.call("trace").text(), "DESTINATION\n/queue/orders\n");
    broker.call("send orders while-on").text();
    broker.call("trace off /queue/orders").text();
    broker.call("send orders while-off").text();
    assert_eq!(broker.call("trace list").json(), json!([]));
    assert!(broker.log().contains("while-on") && !broker.log().contains("while-off"));
}
