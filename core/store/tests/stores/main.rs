//! One suite for every store. Each promise is a function of a [`Subject`], and is listed here once.
//!
//! Those on PostgreSQL and MariaDB start their servers, and are left to `interop-tests/run stores`. `PROMISE` picks
//! among them by a part of the name.

mod bodies;
mod database;
#[path = "../../src/tests/fixtures.rs"]
mod fixtures;
mod moving;
mod outages;
mod passwords;
mod reading;
mod records;
mod servers;
#[path = "../../src/tests/simulated.rs"]
mod simulated;
mod subject;

use std::thread;

use crossdock_store::{DiskSettings, Journal, JournalError, Tuning, disk};
use parking_lot::Mutex;
use servers::{MariaDb, Postgres, Server};
use subject::Subject;

type Promise = (&'static str, fn(&mut Subject));

/// Makes a module with a test of each promise on each of the stores, and a list of the promises for the servers.
macro_rules! promises {
    ($group:ident on $stores:tt: $($module:ident::$promise:ident),* $(,)?) => {
        mod $group {
            pub(crate) const ALL: &[crate::Promise] = &[$((stringify!($promise), crate::$module::$promise)),*];
            $(promises!(@ $module $promise $stores);)*
        }
    };
    (@ $module:ident $promise:ident [$($store:ident),*]) => {
        mod $promise {
            $(#[test]
            fn $store() {
                crate::$module::$promise(&mut crate::Subject::$store());
            })*
        }
    };
}

promises!(
    every_store on [memory, journal, io_uring_journal, compacting_journal, sqlite]:
        records::a_new_store_is_empty_and_clean,
        records::definitions_come_first_then_progress_then_messages,
        records::a_message_lives_until_its_last_reference_is_settled,
        records::removing_a_queue_drops_its_references,
        records::records_that_lost_a_race_change_nothing,
        records::progress_never_loses_attempts,
        records::ids_stay_used_after_their_objects_are_gone,
        records::only_a_close_makes_the_next_recovery_clean,
        records::bodies_of_any_size_and_kind_come_back,
        records::the_deepest_and_longest_arguments_come_back,
        records::a_new_definition_keeps_the_messages,
        records::a_purge_settles_just_its_messages_in_just_its_queue,
        records::reserved_ids_count_as_used_and_never_go_down,
        records::random_work_leaves_what_it_leaves_in_memory,
        reading::any_choice_of_messages_is_read_in_order,
        reading::the_living_are_read_from_among_the_dead,
        reading::reads_go_on_beside_commits_and_upkeep,
        reading::later_commits_leave_a_snapshot_as_it_is,
        reading::a_snapshot_before_a_recovery_changes_nothing,
        bodies::a_spool_file_gives_back_its_chunks,
        bodies::a_kept_body_lasts_until_its_message_is_settled,
        bodies::any_part_of_the_spool_can_be_committed,
        bodies::a_dead_letter_shares_its_originals_body,
        bodies::a_body_that_is_being_read_outlasts_its_message,
        bodies::an_abandoned_upload_leaves_nothing,
        bodies::an_upload_that_a_crash_cuts_short_leaves_nothing,
        moving::an_export_goes_in_from_a_journal_and_out_to_another,
        moving::a_backup_is_restored_as_after_a_crash,
        moving::a_store_that_has_been_used_refuses_an_import,
        moving::an_interrupted_import_is_marked_and_can_be_finished,
);

promises!(
    every_database on [sqlite]:
        database::a_node_serves_one_broker_at_a_time,
        database::nodes_that_start_at_once_in_a_new_database_stay_apart,
        database::a_tool_makes_no_schema_and_no_node,
        database::a_newer_schema_is_refused,
        database::an_interrupted_migration_is_finished,
        database::a_purge_leaves_no_rows_even_across_a_crash,
        database::a_database_that_has_lost_a_commit_stops_the_store,
        database::a_commit_that_the_database_refuses_is_whole_once_it_is_taken,
        database::damaged_rows_fail_a_check_and_are_reported_by_a_salvage,
);

promises!(
    every_server on []:
        outages::nothing_is_confirmed_while_the_database_is_away,
        outages::a_large_body_in_a_commit_waits_out_an_outage,
        outages::a_commit_of_unknown_outcome_takes_effect_once,
        outages::connections_that_have_timed_out_are_replaced_unnoticed,
        outages::a_broker_that_was_replaced_while_cut_off_commits_no_more,
        outages::a_lease_passes_on_once_its_holder_is_silent,
        outages::a_leased_store_rides_out_a_break_and_stops_in_a_long_outage,
        passwords::no_error_or_log_has_the_password,
);

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_keeps_every_promise() {
    keep_every_promise(Server::Postgres(Postgres::start()));
}

#[test]
#[ignore = "needs MariaDB"]
fn mariadb_keeps_every_promise() {
    keep_every_promise(Server::MariaDb(MariaDb::start()));
}

/// They share the server, since it is slow to start. Each has a database of its own, and a thread with its name.
fn keep_every_promise(mut server: Server) {
    // First, while there is little to recover.
    outages::a_store_carries_on_after_a_crash_of(&mut server);
    let wanted = std::env::var("PROMISE").unwrap_or_default();
    let all = [every_server::ALL, every_database::ALL, every_store::ALL].concat();
    let (waiting, broken) = (Mutex::new(all.iter().filter(|(name, _)| name.contains(&wanted))), Mutex::new(Vec::new()));
    let next = || waiting.lock().next();
    let work = || {
        while let Some(&(name, promise)) = next() {
            let database = server.new_database();
            let test =
                thread::Builder::new().name(name.into()).spawn(move || promise(&mut Subject::in_database(database)));
            if test.unwrap().join().is_err() {
                broken.lock().push(name);
            }
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
    assert_eq!(broken.into_inner(), [""; 0]);
}
