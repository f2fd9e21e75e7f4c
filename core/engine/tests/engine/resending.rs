use crate::fixture::*;

fn identify(epoch: u64) -> Command {
    Command::Identify { producer: ProducerId(42), epoch }
}

fn numbered(id: u64, command: Command) -> Request {
    Request { session: SESSION, id: RequestId(id), answer: Answer::Always, command }
}

fn resume(client: &mut Client, epoch: u64) -> (u64, Vec<u64>) {
    match client.call(identify(epoch)) {
        Reply::Resumed { last, failed } => (last.0, failed.into_iter().map(|id| id.0).collect()),
        other => panic!("{other:?}"),
    }
}

fn producer(broker: &Fixture) -> Client {
    let mut client = broker.client();
    client.declare("q", "");
    assert_eq!(resume(&mut client, 0), (0, vec![]));
    client
}

#[test]
fn after_a_crash_a_producer_learns_exactly_what_was_stored_even_if_it_has_been_consumed() {
    let broker = Fixture::new();
    let mut client = producer(&broker);
    client.execute([(1, "q"), (2, "nowhere"), (3, "q")].map(|(id, queue)| numbered(id, send(persistent(queue, "")))));
    assert_eq!(broker.client().drain("q").len(), 2);
    client.execute([numbered(4, send(persistent("q", "unsynced")))]);

    let broker = broker.crash_and_restart();
    assert_eq!(resume(&mut broker.client(), 1), (3, vec![2]));
}

#[test]
fn a_new_session_waits_for_the_old_ones_messages_and_shuts_it_out() {
    let broker = Fixture::new();
    let (mut old, mut new) = (producer(&broker), broker.client());
    old.execute([numbered(1, send(persistent("q", "in the log")))]);
    new.pipeline(SESSION, [identify(1)]);
    assert!(new.replies().is_empty());
    old.execute([numbered(2, send(persistent("q", "late")))]);

    new.finish();
    assert!(matches!(new.replies()[..], [Reply::Resumed { last: RequestId(1), .. }]));
    assert!(matches!(old.replies()[..], [Reply::Done, Reply::Failed(_)]));
    assert_eq!(broker.client().failure(identify(0)).kind(), ErrorKind::Conflict);
    assert_eq!(new.drain("q"), ["in the log"]);
}

#[test]
fn a_commit_whose_answer_was_lost_can_be_asked_about() {
    for (synced, last) in [(false, 0), (true, 1)] {
        let broker = Fixture::new();
        let mut client = producer(&broker);
        client.execute([numbered(9, send_in_transaction(persistent("q", ""))), numbered(1, Command::Commit(TX))]);
        if synced {
            broker.sync_once();
        }
        let broker = broker.crash_and_restart();
        assert_eq!(resume(&mut broker.client(), 1).0, last);
        assert_eq!(broker.client().drain("q").len() as u64, last);
    }
}

#[test]
fn a_producer_is_forgotten_at_its_own_close_or_a_day_after_it_was_lost() {
    for (closes, hours, last) in [(true, 0, 0), (false, 23, 1), (false, 25, 0)] {
        let broker = Fixture::new();
        let mut client = producer(&broker);
        client.execute([numbered(1, send(persistent("q", "")))]);
        client.ok(if closes { Command::Close } else { Command::Ping });
        drop(client);
        broker.advance(secs(hours * 3600));
        broker.client().call(Command::Identify { producer: ProducerId(43), epoch: 0 });
        broker.sync();
        assert_eq!(resume(&mut broker.crash_and_restart().client(), 1).0, last);
    }
}

#[test]
fn an_id_that_never_reached_the_engine_counts_as_failed() {
    let broker = Fixture::new();
    let mut client = producer(&broker);
    client.execute([2, 3, 6].map(|id| numbered(id, send(persistent("q", "")))));
    assert_eq!(resume(&mut broker.client(), 1), (6, vec![1, 4, 5]));
}

#[test]
fn an_old_session_that_identifies_itself_too_late_stores_nothing() {
    for has_closed in [false, true] {
        let broker = Fixture::new();
        let (mut old, mut new) = (broker.client(), broker.client());
        new.declare("q", "");
        assert_eq!(resume(&mut new, 2), (0, vec![]));
        new.execute([numbered(2, send(persistent("q", "resent")))]);
        new.finish();
        new.pipeline(SESSION, has_closed.then_some(Command::Close));
        new.finish();

        old.execute([numbered(0, identify(1)), numbered(1, send(persistent("q", "original")))]);
        old.finish();
        assert_eq!(broker.client().drain("q"), ["resent"]);
    }
}

#[test]
fn a_send_that_only_some_queues_took_is_remembered_through_a_crash() {
    let broker = Fixture::new();
    let mut client = producer(&broker);
    client.declare("full", "x-max-length=0 x-overflow=reject-publish");
    for queue in ["q", "full"] {
        client.ok(Command::Bind(binding("amq.fanout", Bound::Queue(queue.into()), "", "")));
    }
    let to_both = with(persistent("", ""), |annotations| annotations.exchange = "amq.fanout".into());
    client.execute([numbered(1, send(to_both))]);
    client.finish();
    assert_eq!(resume(&mut broker.crash_and_restart().client(), 1), (1, vec![1]));
}

#[test]
fn a_producer_is_forgotten_in_time_even_if_its_last_session_was_lost_while_it_waited_to_resume() {
    let broker = Fixture::new();
    let (mut old, mut new) = (producer(&broker), broker.client());
    old.execute([numbered(1, send(persistent("q", "in the log")))]);
    new.pipeline(SESSION, [identify(1)]);
    drop((old, new));
    broker.advance(secs(25 * 3600));
    broker.client().call(Command::Identify { producer: ProducerId(43), epoch: 0 });
    assert_eq!(resume(&mut broker.client(), 2).0, 0);
}

#[test]
fn absent_producers_that_skipped_many_ids_are_remembered_in_smaller_numbers() {
    let broker = Fixture::new();
    broker.client().declare("q", "");
    let identify = |number, epoch| Command::Identify { producer: ProducerId(number), epoch };
    for number in 1..=2000 {
        let mut client = broker.client();
        client.call(identify(number, 0));
        client.execute([numbered(1_000_000, send(persistent("nowhere", "")))]);
        client.finish();
    }
    let last_of = |number| match broker.client().call(identify(number, 1)) {
        Reply::Resumed { last, .. } => last.0,
        other => panic!("{other:?}"),
    };
    assert_eq!((last_of(2000), last_of(1)), (1_000_000, 0));
}

#[test]
fn a_producer_with_many_failures_that_keeps_coming_back_displaces_no_other() {
    let broker = Fixture::new();
    producer(&broker).execute([numbered(7, send(persistent("q", "")))]);
    for epoch in 1..=300 {
        let mut client = broker.client();
        client.call(Command::Identify { producer: ProducerId(43), epoch });
        client.execute([numbered(epoch * 10_000, send(persistent("nowhere", "")))]);
        client.finish();
    }
    assert_eq!(resume(&mut broker.client(), 1).0, 7);
}
