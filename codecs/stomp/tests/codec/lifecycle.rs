//! Logins, heart-beats, receipts and endings.

use crossdock_session::{Answer, Command, Credentials, Error, ErrorKind, EventKind, Protocol, Reply};

use crate::fixture::{Fixture, header};

fn receipted(receipt: u32) -> String {
    format!("SEND\ndestination:/amq/queue/q\nreceipt:{receipt}\n\n\0")
}

fn receipt(id: &str) -> String {
    format!("RECEIPT\nreceipt-id:{id}\n\n\0")
}

#[test]
fn a_bare_connect_is_anonymous_and_speaks_1_0() {
    let mut fixture = Fixture::accepted();
    let commands = fixture.run("CONNECT\n\n\0");
    assert!(matches!(&commands[0], Command::LogIn(credentials) if matches!(**credentials, Credentials::Anonymous)));
    assert!(matches!(&commands[1], Command::Attach { virtual_host, .. } if virtual_host == "/"));
    assert_eq!(header(&fixture.frame(), "version"), ["1.0"]);
}

#[test]
fn the_highest_common_version_wins_and_none_is_an_error() {
    let mut fixture = Fixture::accepted();
    fixture.run("STOMP\naccept-version:1.1, 2.0,1.0\n\n\0");
    assert_eq!(header(&fixture.frame(), "version"), ["1.1"]);
    let error = Fixture::accepted().error_after("CONNECT\naccept-version:2.0\n\n\0");
    assert_eq!(header(&error, "version"), ["1.0,1.1,1.2"]);
}

#[test]
fn a_password_is_escaped_in_stomp_but_not_in_connect() {
    for (verb, expected) in [("CONNECT", r"a\c:\d "), ("STOMP", r"a::\d ")] {
        let commands =
            Fixture::accepted().run(format!("{verb}\naccept-version:1.2\nlogin:u\npasscode:a\\c:\\d \n\n\0"));
        let Command::LogIn(credentials) = &commands[0] else { panic!("{commands:?}") };
        assert!(matches!(&**credentials, Credentials::Password { password, .. } if password.0 == expected.as_bytes()));
    }
}

#[test]
fn frames_behind_a_refused_login_have_no_effect() {
    let mut fixture = Fixture::accepted();
    fixture.write(format!("CONNECT\n\n\0{}", receipted(1)));
    let login = fixture.requests().remove(0);
    fixture.reply(&login, Reply::Failed(Error::new(ErrorKind::LoginRefused, "wrong password")));
    assert!(fixture.requests().is_empty());
    assert_eq!(header(&fixture.error_after(""), "message"), ["wrong password"]);
}

#[test]
fn dripping_does_not_extend_the_time_to_log_in() {
    let mut fixture = Fixture::accepted();
    fixture.advance(9999);
    fixture.write("CONN");
    assert!(!fixture.out.finished);
    fixture.advance(1);
    assert!(fixture.error_after("").contains("no login within 10s"));
}

#[test]
fn beats_fill_silences_and_a_silent_client_is_dropped() {
    let mut fixture = Fixture::accepted();
    fixture.run("CONNECT\naccept-version:1.1\nheart-beat:3000,1000\n\n\0");
    assert_eq!(header(&fixture.frame(), "heart-beat"), ["1000,3000"]);
    fixture.advance(1000);
    assert_eq!(fixture.frame(), "\n");
    fixture.write("\n");
    fixture.advance(5999);
    assert!(!fixture.out.finished);
    fixture.advance(1);
    assert!(fixture.error_after("").contains("nothing received for 6000 ms"));
}

#[test]
fn a_client_that_waits_for_a_slow_engine_is_not_taken_for_silent() {
    let mut fixture = Fixture::accepted();
    fixture.run("CONNECT\naccept-version:1.2\nheart-beat:1000,0\n\n\0");
    fixture.write("DISCONNECT\nreceipt:bye\n\n\0");
    fixture.advance(60_000);
    fixture.run("");
    assert_eq!(fixture.frames().pop(), Some(receipt("bye")));
}

#[test]
fn a_receipt_waits_for_the_engine_and_only_a_receipt_asks_for_an_answer() {
    let mut fixture = Fixture::connected("1.2");
    fixture.write(format!("SEND\ndestination:q\n\n\0{}BEGIN\ntransaction:t\nreceipt:a\\cb\n\n\0", receipted(1)));
    let requests = fixture.requests();
    let answers: Vec<_> = requests.iter().map(|request| request.answer).collect();
    assert_eq!(answers, [Answer::OnFailure, Answer::Always, Answer::Always]);
    assert!(fixture.frames().is_empty());
    requests[1..].iter().for_each(|request| fixture.reply(request, Reply::Done));
    assert_eq!(fixture.frames(), [receipt("1"), receipt("a\\cb")]);
}

#[test]
fn reading_pauses_while_too_many_receipts_wait() {
    let mut fixture = Fixture::connected("1.2");
    fixture.write(format!("SEND\ndestination:q\nreceipt:{}\n\n\0", "r".repeat(1000)).repeat(300));
    assert!(!fixture.stomp.wants_input() && !fixture.input.is_empty());
    fixture.run("");
    assert_eq!(fixture.frames().len(), 300);
}

#[test]
fn a_refusal_names_its_receipt_and_no_later_frame_gets_one() {
    let mut fixture = Fixture::connected("1.2");
    fixture.write([receipted(1), receipted(2), receipted(3), "DISCONNECT\nreceipt:4\n\n\0".into()].concat());
    let full = Reply::Refused(Error::new(ErrorKind::QueueFull, "the queue is full"));
    for (request, reply) in fixture.requests().iter().zip([Reply::Done, full, Reply::Done, Reply::Done]) {
        fixture.reply(request, reply);
    }
    assert_eq!(fixture.frame(), receipt("1"));
    let error = fixture.error_after("");
    assert_eq!([header(&error, "message"), header(&error, "receipt-id")], [["the queue is full"], ["2"]]);
}

#[test]
fn a_send_that_no_queue_took_is_an_error_even_without_a_receipt() {
    let mut fixture = Fixture::connected("1.2");
    fixture.write("SEND\ndestination:/amq/queue/gone\n\n\0");
    let request = fixture.requests().remove(0);
    let Command::Send(send) = &request.command else { panic!("{request:?}") };
    fixture.reply(&request, Reply::Returned(send.message.clone()));
    assert!(fixture.error_after("").contains("there is no queue \"gone\""));
}

#[test]
fn earlier_receipts_come_before_the_error_for_a_bad_frame() {
    let mut fixture = Fixture::connected("1.2");
    fixture.run(receipted(1) + "FROB\nreceipt:2\n\n\0");
    let frames = fixture.frames();
    assert_eq!((&frames[0], header(&frames[1], "receipt-id")), (&receipt("1"), vec!["2"]));
}

#[test]
fn a_shutdown_finishes_what_was_taken_and_says_why() {
    let mut fixture = Fixture::connected("1.2");
    let message = fixture.send("SEND\ndestination:q\n\nlast\0").message;
    let consumer = fixture.subscribe("id:1\ndestination:q");
    fixture.write(receipted(1));
    fixture.shut_down();
    fixture.deliver(consumer, &message);
    fixture.run(receipted(2));
    let [delivery, receipted, error] = fixture.frames().try_into().unwrap();
    assert!(delivery.ends_with("last\0") && receipted == receipt("1") && error.contains("shutting down"));
    assert!(fixture.out.finished);
}

#[test]
fn a_subscriber_is_told_when_its_queue_is_deleted() {
    let mut fixture = Fixture::connected("1.2");
    let consumer = fixture.subscribe("id:jobs\ndestination:q");
    fixture.event(EventKind::Cancelled(consumer));
    assert!(fixture.error_after("").contains("\"jobs\" has ended, because its queue was deleted"));
}
