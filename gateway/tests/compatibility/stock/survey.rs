//! What the HTTP API showed before the recording broker was stopped. A later build may add fields, and nothing else.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Map, Value};

use super::SURVEY;
use crate::support::{Broker, PATIENCE, eventually};

const DEFINITIONS: &str = "/api/definitions";
const KINDS: [&str; 7] = ["vhosts", "users", "permissions", "policies", "exchanges", "queues", "bindings"];
/// One is long, and a look at the other would gather its parts.
const UNSEEN: [&str; 2] = ["deep", "jobs"];

/// As `guest`. Gives the status and the body.
fn request(broker: &Broker, method: &str, path: &str, body: &str) -> Option<(u16, String)> {
    let mut socket = TcpStream::connect(broker.http).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers = format!("Host: localhost\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: {}", body.len());
    socket.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).ok()?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
}

pub(super) fn call(broker: &Broker, method: &str, path: &str, body: &str) -> Value {
    let (status, answer) = request(broker, method, path, body).expect("there was no answer");
    assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
    if answer.is_empty() { Value::Null } else { serde_json::from_str(&answer).unwrap() }
}

/// Waits until `path` is found. A cluster's node opens its ports before it can serve.
pub(super) fn await_path(broker: &Broker, path: &str) {
    eventually(|| request(broker, "GET", path, "").filter(|(status, _)| *status == 200));
}

pub(super) fn record(broker: &Broker) {
    let mut definitions = call(broker, "GET", DEFINITIONS, "");
    definitions.as_object_mut().unwrap().retain(|kind, _| KINDS.contains(&kind.as_str()));
    let mut paths = ["scheduled", "subscriptions", "branches"].map(|list| format!("/v1/vhosts/%2F/{list}")).to_vec();
    for queue in call(broker, "GET", "/api/queues", "").as_array().unwrap() {
        let [host, name] = ["vhost", "name"].map(|key| queue[key].as_str().unwrap().replace('/', "%2F"));
        if !UNSEEN.contains(&name.as_str()) {
            paths.push(format!("/v1/vhosts/{host}/queues/{name}/messages?max_body=256"));
        }
    }
    let mut survey = Map::from_iter([(DEFINITIONS.into(), definitions)]);
    for path in paths {
        let mut list = call(broker, "GET", &path, "");
        // A crash marks every message.
        list.as_array_mut().unwrap().iter_mut().for_each(|it| _ = it.as_object_mut().unwrap().remove("redelivered"));
        survey.insert(path, list);
    }
    fs::write(broker.folder().join(SURVEY), format!("{:#}\n", Value::Object(survey))).unwrap();
}

pub(super) fn expect(broker: &Broker) {
    let survey: Map<_, _> = serde_json::from_slice(&fs::read(broker.folder().join(SURVEY)).unwrap()).unwrap();
    assert!(survey.len() > 20, "the survey has only {:?}", survey.keys().collect::<Vec<_>>());
    for (path, then) in &survey {
        let (now, is_ordered) = (call(broker, "GET", path, ""), path.contains("/messages"));
        assert!(covers(&now, then, is_ordered), "{path} was {then:#}\nand is now {now:#}");
    }
}

fn covers(now: &Value, then: &Value, is_ordered: bool) -> bool {
    let fits = |now, then| covers(now, then, is_ordered);
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| fits(now, then)))
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => match is_ordered {
            true => now.iter().zip(then).all(|(now, then)| fits(now, then)),
            false => then.iter().all(|then| now.iter().any(|now| fits(now, then))),
        },
        _ => now == then,
    }
}
