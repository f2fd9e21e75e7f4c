//! `crossdock bridge` as a process: its signals, its log and its exit.

use rustix::process::Signal;

use crate::fixture::*;
use crate::support::Broker;

#[tokio::test]
async fn signals_pause_resume_and_stop_it_and_it_runs_no_broker() {
    let broker = Broker::start();
    let login = format!("url = 'crossdock://{}', user = 'guest', password-env = 'RIGHT_PASSWORD'", broker.native);
    let toml =
        table("across", &format!("{login}, destination = 'out'"), &on(&broker, "in"), "[store]\ndata-dir = 'data'");
    let (mut bridges, mut arrivals) = (Bridges::running(&toml), consumer(&broker, "in").await);
    assert!(bridges.log().contains("not used: store"));

    bridges.signal(Signal::USR1);
    bridges.await_log("state=paused");
    send(&broker, "out", ["waiting"]).await;
    assert_quiet(&mut arrivals).await;
    bridges.signal(Signal::USR2);
    assert_eq!(texts(&mut arrivals, 1).await, ["waiting"]);

    bridges.signal(Signal::TERM);
    assert!(bridges.wait().success());
    assert!(!bridges.log().contains("listening"));
    assert_eq!(bridges.files(), 2, "only the configuration and the log");
}

#[test]
fn it_exits_once_every_bridge_has_failed_and_never_shows_a_password() {
    let broker = Broker::start();
    let address = broker.native;
    let logins = [
        format!("url = 'crossdock://guest:hunter2@{address}'"),
        format!("url = 'crossdock://{address}', user = 'guest', password = 'hunter2'"),
        format!("url = 'crossdock://guest@{address}', password-env = 'WRONG_PASSWORD'"),
    ];
    let refused = |(index, login)| {
        let target = format!("{login}, destination = 'in'");
        table(&format!("b{index}"), &on(&broker, "out"), &target, &format!("max-reconnect-attempts = {index}"))
    };
    let toml: String = logins.iter().enumerate().map(refused).collect();
    let mut bridges = Bridges::start(&toml);

    assert_eq!(bridges.wait().code(), Some(1));
    let log = bridges.log();
    assert_eq!(log.matches("state=failed").count(), 3);
    assert!(log.contains("wrong user name or password") && log.contains("every bridge has failed"));

    let path = broker.folder().join("bridges.toml");
    std::fs::write(&path, toml.replace("password-env = 'WRONG_PASSWORD'", "password = 'hunter2'")).unwrap();
    let config = crossdock::Config::from_file(path).unwrap();
    for shown in [log, broker.log(), format!("{config:?} {:?}", config.standalone_bridges().unwrap())] {
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}
