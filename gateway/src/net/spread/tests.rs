use std::collections::VecDeque;

use crossdock_message::{Annotations, Message};
use crossdock_session::*;

use super::legs::{BARRIER, Engine};
use super::lending::Lending;
use super::router::Router;
use crate::data::FORMATS;

const SESSION: SessionId = SessionId(1);
const NEAR: Engine = 1;

/// A router with one open session, whose engines are answered by hand.
struct Rig {
    router: Router,
    events: Vec<Event>,
    /// Those that are to be answered, by engine.
    asked: [VecDeque<Request>; 2],
}

impl Rig {
    fn new() -> Self {
        let mut rig = Self { router: Router::new(1, NEAR), events: Vec::new(), asked: <_>::default() };
        rig.request(0, Command::Open(OnFailure::Halt));
        rig.reply(0, Reply::Done);
        rig.answers();
        rig
    }

    /// It has been told that `q` is clustered, and has sent to it once.
    fn located() -> Self {
        let mut rig = Self::new();
        rig.request(0, send("q"));
        rig.reply(0, parts());
        rig.reply(NEAR, Reply::Done);
        rig.answers();
        rig
    }

    fn request(&mut self, id: u64, command: Command) {
        let request = Request { session: SESSION, id: RequestId(id), answer: Answer::Always, command };
        self.router.handle_requests([request].into_iter(), &mut self.events);
    }

    fn pending(&mut self, engine: Engine) -> &mut VecDeque<Request> {
        let asked = &mut self.asked[usize::from(engine)];
        asked.extend(self.router.take_requests(engine).into_iter().filter(|it| it.answer == Answer::Always));
        asked
    }

    /// Gives what it has answered.
    fn reply(&mut self, engine: Engine, reply: Reply) -> Request {
        let request = self.pending(engine).pop_front().expect("nothing has been asked");
        self.say(engine, request.session, EventKind::Reply(request.id, reply));
        request
    }

    fn say(&mut self, engine: Engine, session: SessionId, kind: EventKind) {
        self.router.handle_events(engine, vec![Event { session, kind }], &mut self.events);
    }

    fn answers(&mut self) -> Vec<u64> {
        let id_of = |event: Event| if let EventKind::Reply(id, _) = event.kind { Some(id.0) } else { None };
        self.events.drain(..).filter_map(id_of).collect()
    }
}

fn send(queue: &str) -> Command {
    let message = Message::new(Annotations::new("", queue), FORMATS[0], &[], b"");
    Command::Send(Send { message, mandatory: false, transaction: None, create: None, upload: None })
}

fn parts() -> Reply {
    Reply::Parts(Box::new(Parts { virtual_host: "/".into(), further: 1, may_send: true }))
}

#[test]
fn answers_keep_their_order_whichever_engine_is_quicker() {
    let mut rig = Rig::located();
    rig.request(1, send("q"));
    rig.request(2, send("amq.plain"));

    rig.reply(0, Reply::Done);
    assert_eq!(rig.answers(), [0; 0]);
    rig.reply(NEAR, Reply::Done);

    assert_eq!(rig.answers(), [1, 2]);
}

#[test]
fn an_answer_waits_for_the_failure_of_an_earlier_send_that_wanted_none() {
    let mut rig = Rig::located();
    rig.request(1, send("amq.plain"));
    let quiet = Request { session: SESSION, id: RequestId(2), answer: Answer::OnFailure, command: send("q") };
    rig.router.handle_requests([quiet].into_iter(), &mut rig.events);
    rig.request(3, send("amq.plain"));

    rig.say(NEAR, SESSION, EventKind::Reply(RequestId(2), Reply::Failed(Error::new(ErrorKind::QueueFull, "full"))));
    (0..2).for_each(|_| _ = rig.reply(0, Reply::Done));

    assert_eq!(rig.answers(), [1, 2]);
}

#[test]
fn sends_go_where_rights_are_checked_while_the_first_engine_cannot_be_heard() {
    let mut rig = Rig::located();
    rig.router.is_deaf = true;

    rig.request(1, send("q"));

    assert!(rig.pending(NEAR).is_empty() && rig.pending(0).len() == 1);
}

#[test]
fn a_purge_waits_for_earlier_sends_to_a_part_and_holds_later_ones_back() {
    let mut rig = Rig::located();
    rig.request(1, Command::PurgeQueue("q".into()));
    rig.request(2, send("q"));
    assert!(rig.pending(0).is_empty());

    assert_eq!(rig.reply(NEAR, Reply::Done).session, BARRIER);
    assert!(rig.pending(NEAR).is_empty());
    assert!(matches!(rig.reply(0, Reply::Removed(1)).command, Command::PurgeQueue(_)));

    assert!(matches!(rig.reply(NEAR, Reply::Done).command, Command::Send(_)));
    assert_eq!(rig.answers(), [1, 2]);
}

#[test]
fn an_answer_that_a_change_of_rights_has_overtaken_is_asked_for_again() {
    let mut rig = Rig::new();
    rig.request(1, send("q"));
    rig.say(0, SessionId::CONNECTION, EventKind::Relocated);

    rig.reply(0, parts());

    assert!(rig.pending(NEAR).is_empty());
    assert!(matches!(rig.reply(0, Reply::Empty).command, Command::Locate { .. }));
    assert!(matches!(rig.reply(0, Reply::Done).command, Command::Send(_)));
}

#[test]
fn a_session_that_has_halted_waits_for_no_answer_but_that_to_its_close() {
    let mut rig = Rig::located();
    rig.request(1, send("amq.plain"));
    rig.request(2, send("unknown"));
    rig.request(3, Command::Close);

    rig.reply(0, Reply::Failed(Error::new(ErrorKind::NotFound, "no such exchange")));
    rig.pending(0).clear();
    rig.reply(NEAR, Reply::Done);
    [0, NEAR].into_iter().for_each(|engine| assert!(matches!(rig.reply(engine, Reply::Done).command, Command::Close)));

    assert_eq!(rig.answers(), [1, 3]);
    assert!(rig.router.wants_requests());
}

/// Three parts that hear of everything late, and a consumer that settles only when its window is full or all has come.
#[test]
fn a_window_is_never_exceeded_and_no_part_is_left_with_messages() {
    enum Word {
        Delivered,
        Starved,
        Drained,
    }
    #[derive(Default)]
    struct Part {
        ready: u32,
        credit: u32,
        has_told: bool,
        grants: VecDeque<(u32, bool)>,
        words: VecDeque<Word>,
    }

    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (window, mut parts) = (random.u32(1..12), <[Part; 3]>::default());
        let (mut lending, mut held, mut unsent, mut undelivered) = (Lending::new(window, 2, random.u8(..3)), 0, 60, 60);
        for _ in 0..20_000 {
            let engine = random.u8(..3);
            let part = &mut parts[usize::from(engine)];
            if unsent > 0 && random.u8(..8) == 0 {
                (part.ready, unsent) = (part.ready + 1, unsent - 1);
            }
            let (credit, drain) = part.grants.pop_front_if(|_| random.bool()).unwrap_or_default();
            (part.credit, part.has_told) = (part.credit + credit, part.has_told && credit == 0);
            while part.ready > 0 && part.credit > 0 {
                (part.ready, part.credit) = (part.ready - 1, part.credit - 1);
                part.words.push_back(Word::Delivered);
            }
            if drain {
                part.credit = 0;
                part.words.push_back(Word::Drained);
            }
            if part.ready > 0 && !std::mem::replace(&mut part.has_told, true) {
                part.words.push_back(Word::Starved);
            }
            match part.words.pop_front_if(|_| random.bool()) {
                Some(Word::Delivered) => {
                    lending.delivered(engine);
                    (held, undelivered) = (held + 1, undelivered - 1);
                }
                Some(Word::Starved) => lending.starved(engine),
                Some(Word::Drained) => lending.drained(engine),
                None if held == window => (0..std::mem::take(&mut held)).for_each(|_| lending.settled()),
                None => {}
            }
            assert!(held <= window, "seed {seed}");
            lending.lend(|engine, credit, drain| parts[usize::from(engine)].grants.push_back((credit, drain)));
            if undelivered == 0 {
                break;
            }
        }
        assert_eq!(undelivered, 0, "seed {seed}");
    }
}

#[test]
fn the_near_part_has_most_turns_and_the_others_have_some() {
    let (mut lending, mut turns) = (Lending::new(1, 2, NEAR), [0; 3]);
    for _ in 0..80 {
        (0..3).for_each(|engine| lending.starved(engine));
        let mut lent_to = 0;
        lending.lend(|engine, credit, _| lent_to = if credit > 0 { engine } else { lent_to });
        turns[usize::from(lent_to)] += 1;
        lending.delivered(lent_to);
        lending.drained(lent_to);
        lending.settled();
    }
    assert_eq!(turns, [5, 70, 5]);
}
