//! Reaching the broker, and what a command says when it cannot.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::authority::Authority;
use crate::fixture::*;
use crate::support::Broker;

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn a_node_that_is_down_is_unreachable() {
    let mut broker = Broker::start();
    broker.kill();
    let node = format!("[cluster]\nnode = 'a'\nsecret = 'shared by the nodes'\nmembers = {{ a = '{}' }}", broker.http);
    std::fs::write(broker.folder().join("node.toml"), node).unwrap();
    broker.call("cluster --config node.toml").fails(UNREACHABLE, "cannot reach node");
}

#[test]
fn a_broker_that_is_down_or_silent_is_unreachable() {
    let mut broker = Broker::start();
    broker.kill();
    broker.call("queues").fails(UNREACHABLE, &format!("cannot reach the broker at http://{}", broker.http));

    let (_silent, url) = listen();
    Call::to(&url, "queues --timeout 100ms").fails(UNREACHABLE, "did not answer in time");
    Call::to(&url, "send q a --timeout 100ms").fails(UNREACHABLE, "may or may not have taken effect");
}

#[test]
fn another_servers_answer_is_no_confirmation() {
    for answer in ["200 OK\r\ncontent-length: 6\r\n\r\n<html>", "302 Found\r\nlocation: /\r\ncontent-length: 0\r\n\r\n"]
    {
        let (listener, url) = listen();
        let server = std::thread::spawn(move || {
            let socket = listener.accept().unwrap().0;
            BufReader::new(&socket).lines().map(Result::unwrap).find(String::is_empty);
            write!(&socket, "HTTP/1.1 {answer}").unwrap();
        });
        Call::to(&url, "send q").fails(FAILED, "did not answer as Crossdock does");
        server.join().unwrap();
    }
}

#[test]
fn a_proxy_is_not_used_for_loopback() {
    let (broker, (proxy, proxy_url)) = (Broker::start(), listen());
    for host in ["127.0.0.1", "localhost"] {
        let call = Call::to(&format!("http://{host}:{}/", broker.http.port()), "queues --timeout 10s");
        assert_eq!(call.env("http_proxy", &proxy_url).env("ALL_PROXY", &proxy_url).json(), json!([]));
    }
    proxy.set_nonblocking(true).unwrap();
    assert_eq!(proxy.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn https_trusts_the_given_authority_and_shows_the_given_certificate() {
    let authority = Authority::new("ours");
    let broker = authority.start_broker("client-ca = 'ca.pem'");
    let client = authority.certify("client");
    fs::write(broker.folder().join("client.pem"), client.cert.pem() + &client.signing_key.serialize_pem()).unwrap();
    fs::create_dir(broker.folder().join("other")).unwrap();
    Authority::new("theirs").write_files(&broker.folder().join("other"));
    let url = format!("https://localhost:{}", broker.address("http-tls").port());
    let queues = |words| broker.call(&format!("queues --url {url} {words}"));

    assert_eq!(queues("--ca ca.pem --identity client.pem").json(), json!([]));
    queues("--ca other/ca.pem --identity client.pem").fails(UNREACHABLE, "--ca names the authority");
    queues("--ca ca.pem").fails(UNREACHABLE, &url);
    queues("--ca crossdock.toml").fails(FAILED, "cannot read crossdock.toml");
    broker.call("queues --ca ca.pem").fails(USAGE, "need an https URL");
}

#[test]
fn a_bad_url_is_explained_without_its_password() {
    let (_listener, url) = listen();
    for url in [url.replace("//", "//ana:hunter2@"), url.replace("http://", "amqp://ana:hunter2@")] {
        let Ended { code, remarks, .. } = Call::to(&url, "queues").end();
        assert!(code == USAGE && remarks.contains("--url") && !remarks.contains("hunter2"), "{remarks}");
        assert!(!Call::to(&url, "queues --help").text().contains("hunter2"));
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let broker = Broker::start();
    broker.fill("q", "a");
    for words in ["queues", "queues --json", "browse q --full", "export", "completions bash"] {
        let Ended { code, remarks, .. } = broker.call(words).output(closed_pipe()).end();
        assert_eq!((code, &*remarks), (CLOSED_PIPE, ""), "{words}");
    }
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Call::to("none", "completions").arg(shell).text();
        assert!(["serve", "replay", "purge", "password-file"].iter().all(|word| script.contains(word)), "{shell}");
    }
}
