//! No error and no line of the log has a database's password.

use std::fs::{self, File};

use crossdock_store::SqlUrl;

use crate::fixtures::*;
use crate::servers::PASSWORD;
use crate::subject::{Subject, open_node};

pub(crate) fn no_error_or_log_has_the_password(subject: &mut Subject) {
    let (database, log) = (subject.database(), subject.folder.path().join("log"));
    let logger =
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(File::create(&log).unwrap());
    tracing::subscriber::with_default(logger.finish(), || {
        subject.commit(&[define(1)]);
        let folder = subject.folder.path().to_owned();
        let refusal = |url: &str| open_node(url, "other", &folder).err().unwrap();
        let no_database = refusal(&database.url.replace('?', "_absent?"));
        database.network().go_away();
        for error in [no_database.into(), refusal(&database.url).into(), subject.store().rest().unwrap_err()] {
            let text = format!("{error} {error:?}");
            assert!(text.contains("127.0.0.1") && !text.contains(PASSWORD), "{text}");
        }
    });
    assert!(!fs::read_to_string(log).unwrap().contains(PASSWORD));
}

#[test]
fn a_url_prints_without_its_password() {
    for url in ["postgres://ana:secret@localhost:1/shop", "postgres://localhost:1/shop?user=a@b&password=secret"] {
        let url: SqlUrl = url.parse().unwrap();
        assert_eq!([format!("{url}"), format!("{url:?}")], ["postgres://localhost:1/shop"; 2]);
    }
}

#[test]
fn a_url_whose_password_would_pass_for_something_else_is_refused_without_it() {
    for url in [
        "postgres://ana:12/secret@localhost/shop",
        "postgres://ana:12?secret@localhost/shop",
        "postgres://ana:12#secret@localhost/shop",
        "mysql://ana:/secret@localhost/shop",
        "mysql://ana:se/secret@localhost/shop",
        "postgres://localhost/shop?pasword=secret",
        "mysql://localhost/shop?password=secret",
        "oracle://ana:secret@localhost/shop",
    ] {
        assert!(!url.parse::<SqlUrl>().unwrap_err().contains("secret"), "{url}");
    }
}
