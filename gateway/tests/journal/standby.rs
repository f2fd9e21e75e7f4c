//! A live broker and its standby, on one journal or one SQLite file.

use crossdock_client::{Client, Mode};
use futures_util::future::try_join_all;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::client::Client as Stomp;
use crate::support::{Broker, eventually};

const SHARED: &str = "[store]\nshared = true\n";
const COUNT: usize = 3000;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_client_carries_on_at_the_standby_with_nothing_lost_or_doubled() {
    let folder = tempfile::tempdir().unwrap();
    for store in [String::new(), format!("kind = 'sql'\nurl = 'sqlite://{}/broker.db'", folder.path().display())] {
        let mut live = block_in_place(|| Broker::with_config(&format!("{SHARED}{store}")));
        let mut standby = block_in_place(|| live.standby());
        let (address, current) = watch::channel(live.native);
        let builder = Client::builder().credentials("guest", "guest");
        let builder = builder.dial_with(move || TcpStream::connect(*current.borrow()));
        let session = builder.connect().await.unwrap().session(Mode::Auto).await.unwrap();
        let mut confirmations = Vec::new();

        for number in 0..COUNT {
            confirmations.push(session.send("orders", number.to_string()).await.unwrap());
            if number == COUNT / 2 {
                (&mut confirmations[10]).await.unwrap();
                assert!(!standby.log().contains("listening"));
                live.kill();
                block_in_place(|| standby.await_ready()).unwrap();
                address.send_replace(standby.native);
            }
        }

        try_join_all(confirmations).await.unwrap();
        let stored = block_in_place(|| Stomp::connect(&standby).drain());
        assert!(stored.into_iter().eq((0..COUNT).map(|number| number.to_string())), "{store}");
    }
}

#[test]
fn a_planned_stop_hands_over_cleanly_and_a_standby_stops_when_asked() {
    let mut live = Broker::with_config(SHARED);
    let (mut standby, mut spare) = (live.standby(), live.standby());
    Stomp::connect(&live).send_confirmed("waiting");

    spare.terminate();
    assert!(spare.wait().success());
    live.terminate();

    eventually(|| standby.log().find("messages=1 after_crash=false"));
    standby.await_ready().unwrap();
    assert_eq!(Stomp::connect(&standby).drain(), ["waiting"]);
    assert!(live.wait().success());
}
