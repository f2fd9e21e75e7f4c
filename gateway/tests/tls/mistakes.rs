use std::fs;
use std::process::Command;

use crate::authority::Authority;

/// What `crossdock ARGUMENTS --config etc/broker.toml` says on standard error, if it fails.
fn complaint(arguments: &[&str], toml: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let (etc, authority) = (folder.path().join("etc"), Authority::new("ours"));
    fs::create_dir(&etc).unwrap();
    authority.write_files(&etc);
    fs::write(etc.join("other.key"), authority.certify("other").signing_key.serialize_pem()).unwrap();
    fs::write(etc.join("broker.toml"), toml).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    let output = command.current_dir(&folder).args(arguments).args(["--config", "etc/broker.toml"]).output().unwrap();
    assert!(!folder.path().join("crossdock-data").exists());
    (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn check_and_serve_give_the_line_of_each_mistake() {
    for (toml, expected) in [
        ("[listeners]\n\namqp-tls = 5671", "3: the listener `amqp-tls` needs `tls.certificate`"),
        ("[tls]\ncertificate = 'broker.pem'", "2: `tls.certificate` needs `tls.key`"),
        ("[tls]\nkey = 'broker.key'", "2: `tls.key` needs `tls.certificate`"),
        ("[tls]\ncertificate = 'gone.pem'\nkey = 'broker.key'", "2: cannot read etc/gone.pem"),
        ("[tls]\ncertificate = 'broker.key'\nkey = 'broker.pem'", "2: etc/broker.key holds no certificate"),
        ("[tls]\ncertificate = 'broker.pem'\nkey = 'broker.pem'", "3: etc/broker.pem holds no unencrypted private key"),
        ("[tls]\ncertificate = 'broker.pem'\nkey = 'other.key'", "3: the key in etc/other.key does not fit"),
        ("[tls]\nclient-ca = 'gone.pem'", "2: cannot read etc/gone.pem"),
        ("[tls]\nclient-certificates = 'required'", "2: `tls.client-certificates` needs `tls.client-ca`"),
        ("[tls]\nclient-certificates = 'maybe'", "2: \"maybe\" is neither"),
    ] {
        for subcommand in ["check", "serve"] {
            let said = complaint(&[subcommand], toml).unwrap();
            assert!(said.starts_with(&format!("etc/broker.toml:{expected}")), "{said}");
        }
    }
}

#[test]
fn paths_start_from_the_files_folder() {
    let toml =
        "[listeners]\namqp-tls = 5671\n[tls]\ncertificate = 'broker.pem'\nkey = 'broker.key'\nclient-ca = 'ca.pem'";
    assert_eq!(complaint(&["check"], toml), None);
}

#[test]
fn a_mistake_in_the_flags_blames_no_line() {
    let said = complaint(&["serve", "--native-tls", "0"], "").unwrap();
    assert!(said.starts_with("the listener `native-tls` needs"), "{said}");
    let flags = ["serve", "--tls-certificate", "etc/broker.pem", "--tls-key", "etc/other.key"];
    let said = complaint(&flags, "[listeners]\namqp-tls = 0").unwrap();
    assert!(said.starts_with("the key in etc/other.key does not fit"), "{said}");
}
