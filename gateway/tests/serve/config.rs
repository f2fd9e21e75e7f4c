use std::fs;
use std::process::Command;

/// What `crossdock SUBCOMMAND --config` says on standard error, if it fails.
fn complaint(subcommand: &str, contents: impl AsRef<[u8]>) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("broker.toml"), contents).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    let output = command.current_dir(&folder).args([subcommand, "--config", "broker.toml"]).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap().trim_end().to_owned())
}

#[test]
fn check_and_serve_name_the_line_and_the_nearest_key() {
    for subcommand in ["check", "serve"] {
        assert_eq!(
            complaint(subcommand, "[limits]\n\nmax_mesage_size = \"1MiB\"\n").unwrap(),
            "broker.toml:3: unknown key `max_mesage_size`; did you mean `max-message-size`?"
        );
    }
}

#[test]
fn each_kind_of_mistake_gets_its_line_and_its_cause() {
    for (contents, expected) in [
        (&b"[store]\nkind = \"jurnal\""[..], ":2: unknown choice `jurnal`; did you mean `journal`?"),
        (b"[store]\nkind = 'sql'", ":2: an SQL store needs `url`"),
        (b"[store]\n\nurl = 'sqlite://a.db'", ":3: a `url` needs `kind = \"sql\"`"),
        (b"[store]\nkind = 'sql'\nurl = 'oracle://db'", ":3: the store's `url`"),
        (b"[store]\nkind = 'memory'\nshared = true", ":3: a store in memory cannot be `shared`"),
        (b"[cluster]\nnode = 'x'\nsecret = 's'\nmembers = { a = 'h:1' }", ":2: the node \"x\" is not among"),
        (b"[cluster]\nnode = 'a'\nmembers = { a = 'h:1' }", ":2: a cluster needs `secret`"),
        (b"[cluster]\nnode = 'a'\nsecret = ' '\nmembers = { a = 'h:1' }", ":3: the cluster's secret is empty"),
        (b"[cluster]\nnode = 'a'\nsecret = 's'\nmembers = { a = '0.0.0.0:1' }", ":4: \"0.0.0.0:1\" is no address"),
        (b"[cluster]\nnode = 'a'\nsecret = 's'\nmembers = { a = 'h:1', b = 'H:1' }", ":4: the members \"a\" and \"b\""),
        (
            b"[cluster]\nnode = 'a'\nsecret = 's'\nmembers = { a = 'h:1' }\nca-file = 'ca.pem'",
            ":5: `cluster.ca-file` needs",
        ),
        (b"[cluster]\nnode = 'a'\nsecret = 's'\nmembers = { a = 'h:1' }\ntls = true", ":2: `cluster.tls` needs"),
        (b"[cluster]\nnode = 'a'\nsecret = 's'\nmembers = { a = 'h:1' }\nengines = 9", ":5: `cluster.engines` must"),
        (
            b"[cluster]\nnode = 'a'\nsecret = 's'\nmembers = { a = 'h:1' }\n[store]\nkind = 'memory'",
            ":2: a cluster's node needs `store.kind",
        ),
        (b"[store]\nnode = 'a'", ":2: a `node` needs `kind = \"sql\"`"),
        (b"[store]\nkind = 'memory'\nio-uring = true", ":3: only a journal uses `io-uring`"),
        (b"[store]\nkind = 'memory'\nmin-free-disk = '1GB'", ":3: a store in memory uses no disk"),
        (b"[store]\nkind = 'memory'\ndata-dir = 'data'", ":3: a store in memory uses no disk"),
        (b"[limits]\nlogin-timeout = '0s'", ":2: `login-timeout` must be above zero"),
        (b"[limits]\nmemory = \"lots\"", ":2: \"lots\" is not a size"),
        (b"[limits]\nlogin-timeout = 10", ":2: \"10\" is not a length of time"),
        (b"[listeners]\namqp = \"127.0.0.1\"", ":2: \"127.0.0.1\" is not an address"),
        (b"\n[virtual-hosts]\nname = \"a\"", ":2: this may repeat, so its name goes in double brackets"),
        (b"[[queue-settings]]\nmatch = \"orders*\"", ":2: \"orders*\" is no wildcard"),
        (
            b"[[queue-settings]]\nmatch = \"#\"\nredelivery-dely = \"1s\"",
            ":3: unknown key `redelivery-dely`; did you mean `redelivery-delay`?",
        ),
        (
            b"[[queue-settings]]\nmatch = \"#\"\n\nredelivery-jitter = 2",
            ":4: invalid `redelivery-jitter`: expected a number from 0 to 1",
        ),
        (
            b"[[queue-settings]]\nmatch = \"#\"\ndead-letter-routing-key = \"k\"",
            ":3: invalid `dead-letter-routing-key`: it needs dead-letter-exchange",
        ),
        (b"\n[[queue-settings]]\nmax-length = 1", ":2: missing field `match`"),
        (b"[store]\n# caf\xe9\n", ":2: this line is not UTF-8"),
        ("[store]\nkind = “memory”".as_bytes(), "curly quotes"),
    ] {
        let said = complaint("check", contents).unwrap();
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_mistake_in_a_databases_url_does_not_show_its_password() {
    for url in ["oracle://ana:sesame@db", "postgres://ana:sesame@db:port/x", "ana:sesame@db"] {
        let said = complaint("check", format!("[store]\nkind = 'sql'\nurl = '{url}'")).unwrap();
        assert!(said.contains(":3:") && !said.contains("sesame"), "{said}");
    }
}

#[test]
fn files_read_the_same_however_windows_saved_them() {
    let text = "\u{feff}[limits]\r\nmemory = \"10 mb\"\r\nlogin-timeout = \"500 MS\"\r\n";
    assert_eq!(complaint("check", text), None);
    assert_eq!(complaint("check", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), None);
}
