//! Each mistake in a bridge's settings has its line, and none shows a password.

use std::process::Command;

use crate::fixture::table;

const OUT: &str = "url = 'crossdock://127.0.0.1:1', destination = 'out'";
const IN: &str = "url = 'amqp://ana:hunter2@127.0.0.1:1', destination = 'in'";

fn complaint(subcommand: &str, toml: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("b.toml"), toml).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    let output = command.current_dir(&folder).args([subcommand, "--config", "b.toml"]).output().unwrap();
    (output.status.code() != Some(0)).then(|| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn every_command_names_the_line_and_the_cause() {
    let with = |more| table("b", OUT, IN, more);
    let target = |more| table("b", OUT, &format!("destination = 'in', {more}"), "");
    for (toml, expected) in [
        (with("quality = 'exactly-once'"), "5: exactly-once needs a target that detects duplicates"),
        (with("quality = 'exactly_once'"), "5: unknown choice `exactly_once`; did you mean `exactly-once`?"),
        (with("batchsize = 1"), "5: unknown key `batchsize`; did you mean `batch-size`?"),
        (with("\nbatch-size = 0"), "6: the batch size goes from 1"),
        (with("max-delivery-attempts = -2"), "5: -2 is not a number of attempts"),
        (with("max-delivery-attempts = 0"), "5: a message needs at least one attempt"),
        (with("redelivery-multiplier = 0.5"), "5: a multiplier goes from 1"),
        (with("selector = 'a >'"), "5: invalid selector"),
        (with("durable-subscription = 's'"), "5: only a topic or an exchange has subscriptions"),
        (with("") + &with(""), "7: another bridge is named \"b\""),
        (table("a/b", OUT, IN, ""), "2: a bridge's name"),
        (table("b", OUT, OUT, ""), "4: the target is the source"),
        (
            table("b", "url = 'amqp://bo@127.0.0.1:1', destination = 'out'", IN, "quality = 'exactly-once'"),
            "4: exactly-once within one broker is one transaction",
        ),
        (target("url = 'jms://ana:hunter2@127.0.0.1'"), "4: the URL must start with"),
        (target("url = 'amqp://127.0.0.1:1', ca-file = 'ca.pem'"), "4: certificates need TLS"),
        (target("url = 'amqp://127.0.0.1:1', virtual-host = 'a'"), "4: `virtual-host` is for this broker"),
        (target("url = 'quic://127.0.0.1:1', client-key = 'k'"), "4: `client-key` needs `client-certificate`"),
        (target("url = 'crossdock://127.0.0.1:1', detects-duplicates = false"), "4: Crossdock always detects"),
        (target("ca-file = 'ca.pem'"), "4: certificates need a `url`"),
        (target("password = 'hunter2'"), "4: there is a password, but no `user`"),
        (target("user = 'a', password = 'hunter2', password-env = 'P'"), "4: give only one of"),
        (target("user = 'a', password-env = 'NO_SUCH_PASSWORD'"), "4: the variable \"NO_SUCH_PASSWORD\" is not set"),
        (target("user = 'a', password-file = 'missing'"), "4: cannot read the password from missing"),
        (target("user = 'a', password = 471147"), "4: expected a string"),
        (table("b", OUT, "destination = 'amqp://a:hunter2@127.0.0.1'", ""), "4: a destination is written as"),
        ("[[bridges]]\nsource = 'amqp://ana:hunter2@127.0.0.1'".into(), "2: expected a table such as"),
    ] {
        for subcommand in ["check", "serve", "bridge"] {
            // `check` goes first, so a file that is wrongly accepted is never served.
            let said = complaint(subcommand, &toml).unwrap_or_else(|| panic!("accepted: {toml}"));
            assert!(said.starts_with(&format!("b.toml:{expected}")), "{subcommand}: {said}");
            assert!(!said.contains("hunter2") && !said.contains("471147"), "{said}");
        }
    }
}

#[test]
fn without_a_broker_there_must_be_a_bridge_and_each_end_needs_a_url() {
    let local = table("b", "destination = 'out'", IN, "");
    for (toml, expected) in [(&*local, "b.toml:3: this end needs a `url`"), ("", "b.toml:1: there is no bridge")] {
        assert_eq!(complaint("check", toml), None);
        let said = complaint("bridge", toml).unwrap();
        assert!(said.starts_with(expected), "{said}");
    }
}
