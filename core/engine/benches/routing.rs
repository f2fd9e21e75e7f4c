//! What a send costs with 100 bindings and with 100,000: `cargo bench -p crossdock-engine`.
//!
//! Every message has another key than the last, drawn from all the bindings, so no route is remembered and the
//! processor's cache helps as little as it can. Bindings lead to 100 queues, which drop what they get.

use std::task::Waker;
use std::time::{Duration, Instant};

use crossdock_engine::{Connection, Engine, Options, Peer};
use crossdock_message::{Annotations, Format, FormatTag, Message, Name, Properties};
use crossdock_session::{
    Answer, Binding, Bound, Command, Credentials, IfExists, IfUnknown, OnFailure, QueueSpec, Request, RequestId, Send,
    SessionId,
};
use crossdock_store::MemoryStore;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUEUES: usize = 100;
const MESSAGES: usize = 500_000;
const BATCH: usize = 1000;
const ROUNDS: usize = 7;

#[derive(Debug)]
struct Plain;

impl Format for Plain {
    fn tag(&self) -> FormatTag {
        FormatTag(u8::MAX)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

struct Case {
    title: &'static str,
    exchange: &'static str,
    pattern: fn(usize) -> String,
    key: fn(usize) -> String,
}

fn device(number: usize) -> String {
    format!("site{}.unit{}.heat", number % 100, number / 100)
}

const CASES: [Case; 3] = [
    Case { title: "direct", exchange: "amq.direct", pattern: device, key: device },
    Case { title: "topic, literal", exchange: "amq.topic", pattern: device, key: device },
    Case {
        title: "topic, wildcards",
        exchange: "amq.topic",
        pattern: |number| device(number).replace("heat", if number % 2 == 0 { "*" } else { "#" }),
        key: device,
    },
];

fn run(connection: &mut Connection, session: u32, commands: impl Iterator<Item = Command>) {
    let request =
        |command| Request { session: SessionId(session), id: RequestId(0), answer: Answer::OnFailure, command };
    let mut events = Vec::new();
    connection.execute(commands.map(request), &mut events);
    connection.poll(Waker::noop(), 0, &mut events);
    assert!(events.is_empty(), "{events:?}");
}

fn prepare(case: &Case, bindings: usize) -> (Connection, Vec<Name>) {
    let (engine, _) = Engine::open(Options::default(), Box::new(MemoryStore::default())).expect("memory never fails");
    let mut connection = engine.connect(Peer::default());
    let attach = Command::Attach {
        virtual_host: "/".into(),
        if_unknown: IfUnknown::Refuse,
        client_id: None,
        client_properties: <_>::default(),
    };
    run(&mut connection, 0, [Command::LogIn(Box::new(Credentials::Anonymous)), attach].into_iter());

    let queue = |number: usize| Name::from(format!("q{}", number % QUEUES));
    let declare = |number| {
        let spec =
            QueueSpec { name: queue(number), arguments: [("x-max-length", 0)].into_iter().collect(), ..<_>::default() };
        Command::DeclareQueue(Box::new(spec), IfExists::MustMatch)
    };
    let bind = |number| {
        let (destination, key) = (Bound::Queue(queue(number)), (case.pattern)(number).into());
        Command::Bind(Box::new(Binding { source: case.exchange.into(), destination, key, arguments: <_>::default() }))
    };
    let commands = (0..QUEUES).map(declare).chain((0..bindings).map(bind));
    run(&mut connection, 1, [Command::Open(OnFailure::Halt)].into_iter().chain(commands));

    let mut random = fastrand::Rng::with_seed(1);
    (connection, (0..MESSAGES).map(|_| (case.key)(random.usize(..bindings)).into()).collect())
}

fn time(case: &Case, (connection, keys): &mut (Connection, Vec<Name>)) -> Duration {
    let send = |key: &Name| {
        let message = Message::new(Annotations::new(case.exchange, key.clone()), &Plain, b"", &[0; 16]);
        Command::Send(Send { message, mandatory: true, transaction: None, create: None, upload: None })
    };
    let start = Instant::now();
    keys.chunks(BATCH).for_each(|batch| run(connection, 1, batch.iter().map(send)));
    start.elapsed()
}

fn main() {
    println!("{:<18}{:>14}{:>18}{:>8}", "ns a message", "100 bindings", "100,000 bindings", "ratio");
    for case in &CASES {
        let mut brokers = [100, 100_000].map(|bindings| prepare(case, bindings));
        let rounds: Vec<_> = (0..ROUNDS).map(|_| brokers.each_mut().map(|broker| time(case, broker))).collect();
        let [few, many] = [0, 1].map(|column| {
            let mut times: Vec<_> = rounds.iter().map(|round| round[column]).collect();
            times.sort();
            times[ROUNDS / 2].as_nanos() as f64 / MESSAGES as f64
        });
        println!("{:<18}{few:>14.0}{many:>18.0}{:>8.2}", case.title, many / few);
    }
}
