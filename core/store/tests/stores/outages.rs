//! What a SQL store does when its server goes away, or the way to it.

use crossdock_engine::store::{MessageId, Store, StoreError, Unavailable, from_io};
use crossdock_store::SqlError;

use crate::fixtures::*;
use crate::servers::{Break, Server};
use crate::subject::{Subject, open_node};

#[track_caller]
fn assert_unavailable<T>(outcome: Result<T, StoreError>) {
    let error = outcome.err().expect("it has succeeded");
    assert!(error.is::<Unavailable>(), "{error}");
}

pub(crate) fn nothing_is_confirmed_while_the_database_is_away(subject: &mut Subject) {
    let (archive, database) = (subject.archive(), subject.database());
    let body = archive.keep(&spool(&*archive, &body_of(2, LARGE))).unwrap();
    subject.commit(&[define(1), enqueue(1, &[1])]);
    let records = [settle(1, 1), enqueue_extent(2, &[1], body.clone()), enqueue(3, &[1])];

    database.network().go_away();
    assert_unavailable(subject.store().rest());
    assert_unavailable(archive.read(&[MessageId::of(1)], &mut |_, _| {}));
    assert_unavailable(archive.keep(&spool(&*archive, b"body")));
    assert_unavailable(body.read(0).map_err(from_io));
    (0..3).for_each(|_| assert_unavailable(subject.store().commit(&records)));

    database.network().mend();
    subject.commit(&records);
    subject.assert_bodies_apart(1);
    subject.assert_replays(&[define(1), enqueue_sized(2, &[1], LARGE), enqueue(3, &[1])]);
}

pub(crate) fn a_large_body_in_a_commit_waits_out_an_outage(subject: &mut Subject) {
    let (database, records) = (subject.database(), [define(1), enqueue_sized(1, &[1], LARGE)]);
    subject.store();
    database.network().go_away();
    assert_unavailable(subject.store().commit(&records));
    database.network().mend();
    subject.commit(&records);
    subject.assert_bodies_apart(1);
    subject.assert_replays(&records);
}

pub(crate) fn a_commit_of_unknown_outcome_takes_effect_once(subject: &mut Subject) {
    let (database, mut expected) = (subject.database(), vec![define(1)]);
    subject.commit(&expected);
    let breaks = ["BEGIN", "<message", "COMMIT"].into_iter().flat_map(|text| [Break::Before(text), Break::After(text)]);
    for (id, (planned, goes_away)) in (1..).zip(breaks.flat_map(|it| [(it, true), (it, false)])) {
        let records = [enqueue(id, &[1])];
        database.network().plan(planned, goes_away);
        if goes_away {
            assert_unavailable(subject.store().commit(&records));
            let has_taken_effect = planned == Break::After("COMMIT");
            assert_eq!(database.rows("messages") as u64, id - u64::from(!has_taken_effect), "{planned:?}");
            database.network().mend();
        }
        subject.commit(&records);
        database.network().mend();
        assert_eq!(database.run("SELECT commits FROM crossdock_nodes"), [1 + id as i64], "{planned:?}");
        expected.extend(records);
    }
    subject.assert_replays(&expected);
}

pub(crate) fn connections_that_have_timed_out_are_replaced_unnoticed(subject: &mut Subject) {
    let records = [define(1), enqueue_sized(1, &[1], LARGE), enqueue(2, &[1])];
    subject.commit(&records[..2]);
    let (_, holdings) = subject.restart();
    subject.database().network().cut();
    let mut visit = |_, _: &_, message: Option<_>| {
        assert_eq!(describe(&enqueue_message(1, &[1], message.unwrap())), describe(&records[1]));
        Ok(())
    };
    holdings.read_messages(&*subject.archive(), &mut visit).unwrap();
    subject.commit(&records[2..]);
    subject.assert_replays(&records);
}

pub(crate) fn a_broker_that_was_replaced_while_cut_off_commits_no_more(subject: &mut Subject) {
    let (database, folder) = (subject.database(), tempfile::tempdir().unwrap());
    subject.commit(&[define(1)]);
    database.network().go_away();
    assert_unavailable(subject.store().commit(&[enqueue_body(1, &[1], b"old")]));
    let mut successor = open_node(&database.other_url, "default", folder.path()).unwrap();
    successor.recover().unwrap();
    successor.commit(&[enqueue_body(1, &[1], b"new")]).unwrap();

    database.network().mend();
    let error = subject.store().commit(&[enqueue_body(1, &[1], b"old")]).unwrap_err();

    assert!(matches!(error.downcast_ref(), Some(SqlError::TakenOver { .. })), "{error}");
    drop(successor);
    subject.assert_replays(&[define(1), enqueue_body(1, &[1], b"new")]);
}

pub(crate) fn a_lease_passes_on_once_its_holder_is_silent(subject: &mut Subject) {
    let (database, folders) = (subject.database(), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let mut silent = open_node(&database.url, "pair", folders[0].path()).unwrap().leased();
    silent.recover().unwrap();
    silent.commit(&[define(1)]).unwrap();

    let claim = || open_node(&database.other_url, "pair", folders[1].path());
    assert!(matches!(claim(), Err(SqlError::InUse { .. })));
    let mut standby = (0..5).find_map(|_| claim().ok()).expect("the lease never ran out");
    standby.recover().unwrap();

    let error = silent.commit(&[enqueue(1, &[1])]).unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(SqlError::TakenOver { .. })), "{error}");
    assert_eq!(database.rows("messages"), 0);
}

pub(crate) fn a_leased_store_rides_out_a_break_and_stops_in_a_long_outage(subject: &mut Subject) {
    let (database, folder) = (subject.database(), tempfile::tempdir().unwrap());
    let mut store = open_node(&database.url, "pair", folder.path()).unwrap().leased();
    store.recover().unwrap();
    store.rest().unwrap();
    database.network().go_away();
    assert_unavailable(store.rest());
    database.network().mend();
    store.rest().unwrap();

    database.network().go_away();
    std::thread::sleep(std::time::Duration::from_millis(5100));

    let error = store.rest().unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(SqlError::LeaseLost { .. })), "{error}");
    database.network().mend();
}

pub(crate) fn a_store_carries_on_after_a_crash_of(server: &mut Server) {
    let mut subject = Subject::in_database(server.new_database());
    let records = [define(1), enqueue_sized(1, &[1], LARGE), enqueue(2, &[1]), enqueue(3, &[1])];
    subject.commit(&records[..3]);
    server.crash();
    assert_unavailable(subject.store().commit(&records[3..]));
    server.restart();
    subject.commit(&records[3..]);
    subject.assert_replays(&records);
}
