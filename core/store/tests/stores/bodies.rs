//! Bodies that are spooled, and kept apart from their messages.

use std::sync::Arc;

use crossdock_engine::store::MessageId;
use crossdock_message::{CHUNK_BYTES, Extent};

use crate::fixtures::*;
use crate::subject::Subject;

pub(crate) fn a_spool_file_gives_back_its_chunks(subject: &mut Subject) {
    let (archive, full) = (subject.archive(), body_of(1, CHUNK_BYTES));
    assert!(archive.can_spool() && archive.room() > 0);
    let file = archive.create().unwrap();
    for (index, chunk) in [(0, &full[..]), (1, b"end"), (1, b"end")] {
        file.write_chunk(index, chunk).unwrap();
    }
    assert_eq!([file.read_chunk(0).unwrap(), file.read_chunk(1).unwrap()], [&full[..], b"end"]);
    assert!(file.read_chunk(2).is_err());
}

pub(crate) fn a_kept_body_lasts_until_its_message_is_settled(subject: &mut Subject) {
    let archive = subject.archive();
    subject.commit(&[define(1), enqueue_kept(&*archive, 1, &[1], LARGE)]);
    subject.commit(&[enqueue_kept(&*archive, 2, &[1], 2 * CHUNK_BYTES)]);
    subject.assert_bodies_apart(2);
    subject.assert_replays(&[define(1), enqueue_sized(1, &[1], LARGE), enqueue_sized(2, &[1], 2 * CHUNK_BYTES)]);
    subject.commit(&[settle(1, 1)]);
    subject.assert_bodies_apart(1);
    subject.commit(&[remove(1)]);
    subject.assert_bodies_apart(0);
    subject.assert_replays(&[]);
}

pub(crate) fn any_part_of_the_spool_can_be_committed(subject: &mut Subject) {
    let body = body_of(1, 2 * LARGE);
    let whole = spool(&*subject.archive(), &body);
    let (mut spooled, mut expected) = (vec![define(1)], vec![define(1)]);
    for (id, (start, len)) in (1..).zip([(0, 2 * LARGE), (0, 10), (CHUNK_BYTES - 5, 10), (77, LARGE), (9, 0)]) {
        spooled.push(enqueue_extent(id, &[1], Extent { start, len, ..whole.clone() }));
        expected.push(enqueue_body(id, &[1], &body[start..][..len]));
    }
    spooled.push(enqueue_extent(6, &[1], subject.archive().keep(&Extent { start: 3, len: LARGE, ..whole }).unwrap()));
    expected.push(enqueue_body(6, &[1], &body[3..][..LARGE]));
    subject.commit(&spooled);
    subject.assert_replays(&expected);
}

pub(crate) fn a_dead_letter_shares_its_originals_body(subject: &mut Subject) {
    let body = subject.archive().keep(&spool(&*subject.archive(), &body_of(1, LARGE))).unwrap();
    subject.commit(&[define(1), enqueue_extent(1, &[1], body.clone())]);
    subject.commit(&[enqueue_extent(2, &[1], body.clone())]);
    subject.commit(&[settle(1, 1), enqueue_extent(3, &[1], body)]);
    subject.assert_bodies_apart(1);
    subject.restart();
    subject.commit(&[settle(1, 2)]);
    subject.assert_bodies_apart(1);
    subject.assert_replays(&[define(1), enqueue_body(3, &[1], &body_of(1, LARGE))]);
}

pub(crate) fn a_body_that_is_being_read_outlasts_its_message(subject: &mut Subject) {
    let (archive, mut held) = (subject.archive(), None);
    subject.commit(&[define(1), enqueue_kept(&*archive, 1, &[1], LARGE)]);
    archive.read(&[MessageId::of(1)], &mut |_, message| held = Some(message)).unwrap();
    subject.commit(&[settle(1, 1)]);
    subject.assert_bodies_apart(1);
    assert!(held.take().unwrap().body().read(0, usize::MAX).unwrap() == body_of(1, LARGE));
    subject.assert_bodies_apart(0);
}

pub(crate) fn an_abandoned_upload_leaves_nothing(subject: &mut Subject) {
    let archive = subject.archive();
    let kept = || archive.keep(&spool(&*archive, &body_of(1, LARGE))).unwrap();
    let [draft, unsent, unrouted, fleeting] = [spool(&*archive, &body_of(1, LARGE)), kept(), kept(), kept()];
    let blobs = [&draft, &unsent, &unrouted, &fleeting].map(|extent| Arc::downgrade(&extent.blob));
    subject.assert_bodies_apart(4);

    drop((draft, unsent, archive.create().unwrap()));
    subject.commit(&[define(1), enqueue_extent(1, &[9], unrouted), enqueue_extent(2, &[1], fleeting), settle(1, 2)]);

    subject.assert_bodies_apart(0);
    assert_eq!(blobs.map(|blob| blob.strong_count()), [0; 4]);
}

pub(crate) fn an_upload_that_a_crash_cuts_short_leaves_nothing(subject: &mut Subject) {
    let archive = subject.archive();
    subject.commit(&[define(1), enqueue_kept(&*archive, 1, &[1], LARGE)]);
    let uploads = [spool(&*archive, &body_of(2, LARGE)), archive.keep(&spool(&*archive, &body_of(3, LARGE))).unwrap()];
    subject.assert_bodies_apart(3);

    subject.restart();

    subject.assert_bodies_apart(1);
    drop(uploads);
    let next = enqueue_kept(&*subject.archive(), 2, &[1], LARGE);
    subject.commit(&[next]);
    subject.assert_replays(&[define(1), enqueue_sized(1, &[1], LARGE), enqueue_sized(2, &[1], LARGE)]);
}
