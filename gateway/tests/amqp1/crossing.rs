//! A request and its reply from every protocol to every protocol.

use crossdock_client::{Client, Destination, Message, Mode, Session};
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection, ConnectionProperties};
use tokio::runtime::Runtime;

use crate::peer::*;
use crate::stomp;
use crate::support::{Broker, PATIENCE, eventually};

#[derive(Clone, Debug, PartialEq)]
struct Letter {
    body: Vec<u8>,
    content_type: String,
    correlation_id: String,
    priority: u8,
    is_durable: bool,
    /// An application's own property.
    note: String,
}

/// Each takes addresses as its own clients write them.
trait Speaker {
    /// With a temporary queue of its own for the reply.
    fn ask(&mut self, queue: &str, letter: &Letter);
    /// Gives the request.
    fn answer(&mut self, queue: &str, reply: &Letter) -> Letter;
    fn reply(&mut self) -> Letter;
}

impl Peer {
    fn post(&mut self, to: Value, reply_to: Value, letter: &Letter) {
        let (id, content_type) = (letter.correlation_id.as_str().into(), symbol(&letter.content_type));
        let message = encode(&[
            list(HEADER, [Bool(letter.is_durable), Ubyte(letter.priority)]),
            list(PROPERTIES, [Null, Null, to, Null, reply_to, id, content_type]),
            described(APPLICATION_PROPERTIES, map([("note".into(), letter.note.as_str().into())])),
            described(DATA, binary(&letter.body)),
        ]);
        let relay = self.sender("");
        self.send(relay, &message);
    }

    fn collect(&mut self) -> (Letter, Value) {
        let delivery = self.receive();
        self.settle(delivery.id, list(ACCEPTED, []));
        let [header, properties, own] =
            [HEADER, PROPERTIES, APPLICATION_PROPERTIES].map(|code| delivery.section(code).unwrap());
        let Value::Map(own) = own.inner() else { panic!("{own:?}") };
        let (Value::Symbol(content_type), Ubyte(priority)) = (properties.at(6), header.at(1)) else {
            panic!("{delivery:?}")
        };
        let letter = Letter {
            body: delivery.body(),
            content_type: content_type.0,
            correlation_id: properties.at(5).try_into().unwrap(),
            priority,
            is_durable: header.at(0) == Bool(true),
            note: own.get(&Value::from("note")).unwrap().clone().try_into().unwrap(),
        };
        (letter, properties.at(4))
    }
}

impl Speaker for Peer {
    fn ask(&mut self, queue: &str, letter: &Letter) {
        let (handle, attach) = self.attach(true, list(SOURCE, [Null, Null, Null, Null, Bool(true)]));
        self.flow(handle, 0, 1, false);
        self.post(queue.into(), attach.at(5).at(0), letter);
    }

    fn answer(&mut self, queue: &str, reply: &Letter) -> Letter {
        self.receiver(queue, 1);
        let (request, reply_to) = self.collect();
        self.post(reply_to, Null, reply);
        request
    }

    fn reply(&mut self) -> Letter {
        self.collect().0
    }
}

impl stomp::Client {
    fn post(&mut self, first_lines: &str, letter: &Letter) {
        let Letter { body, content_type, correlation_id, priority, is_durable, note } = letter;
        let lines = format!("content-type:{content_type}\ncorrelation-id:{correlation_id}\npriority:{priority}");
        let len = body.len();
        self.call(
            &format!("SEND\n{first_lines}\n{lines}\npersistent:{is_durable}\nnote:{note}\ncontent-length:{len}"),
            body,
        );
    }
}

impl From<stomp::Frame> for Letter {
    fn from(frame: stomp::Frame) -> Self {
        let [content_type, correlation_id, note] =
            ["content-type", "correlation-id", "note"].map(|name| frame.header(name).to_owned());
        let (priority, is_durable) =
            (frame.header("priority").parse().unwrap(), frame.get("persistent") == Some("true"));
        Self { body: frame.body, content_type, correlation_id, priority, is_durable, note }
    }
}

impl Speaker for stomp::Client {
    fn ask(&mut self, queue: &str, letter: &Letter) {
        self.post(&format!("destination:/queue/{queue}\nreply-to:/temp-queue/replies"), letter);
    }

    fn answer(&mut self, queue: &str, reply: &Letter) -> Letter {
        self.subscribe(&format!("/queue/{queue}"), "auto");
        let request = self.message();
        self.post(&format!("destination:{}", request.header("reply-to")), reply);
        request.into()
    }

    fn reply(&mut self) -> Letter {
        self.message().into()
    }
}

struct Lapin {
    channel: lapin::Channel,
    replies: String,
    _connection: Connection,
    runtime: Runtime,
}

impl Lapin {
    fn connect(broker: &Broker) -> Self {
        let runtime = Runtime::new().unwrap();
        let (channel, replies, connection) = runtime.block_on(async {
            let connection = Connection::connect(&broker.amqp_url(), ConnectionProperties::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            let options = QueueDeclareOptions { exclusive: true, ..QueueDeclareOptions::default() };
            let replies = channel.queue_declare("".into(), options, FieldTable::default()).await.unwrap();
            (channel, replies.name().to_string(), connection)
        });
        Self { channel, replies, _connection: connection, runtime }
    }

    fn post(&self, queue: &str, letter: &Letter) {
        let mut headers = FieldTable::default();
        headers.insert("note".into(), AMQPValue::LongString(letter.note.as_str().into()));
        let properties = BasicProperties::default()
            .with_headers(headers)
            .with_content_type(letter.content_type.as_str().into())
            .with_correlation_id(letter.correlation_id.as_str().into())
            .with_priority(letter.priority)
            .with_delivery_mode(1 + u8::from(letter.is_durable))
            .with_reply_to(self.replies.as_str().into());
        let publish = self.channel.basic_publish("".into(), queue.into(), <_>::default(), &letter.body, properties);
        drop(self.runtime.block_on(publish).unwrap());
    }

    fn collect(&self, queue: &str) -> (Letter, Option<String>) {
        let get = || self.runtime.block_on(self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }));
        let delivery = eventually(|| get().unwrap()).delivery;
        let properties = &delivery.properties;
        let letter = Letter {
            body: delivery.data.clone(),
            content_type: properties.content_type().as_ref().unwrap().to_string(),
            correlation_id: properties.correlation_id().as_ref().unwrap().to_string(),
            priority: properties.priority().unwrap(),
            is_durable: *properties.delivery_mode() == Some(2),
            note: properties.headers().as_ref().unwrap().inner()["note"].as_long_string().unwrap().to_string(),
        };
        (letter, properties.reply_to().as_ref().map(ToString::to_string))
    }
}

impl Speaker for Lapin {
    fn ask(&mut self, queue: &str, letter: &Letter) {
        let declare = self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), FieldTable::default());
        self.runtime.block_on(declare).unwrap();
        self.post(queue, letter);
    }

    fn answer(&mut self, queue: &str, reply: &Letter) -> Letter {
        let (request, reply_to) = self.collect(queue);
        self.post(&reply_to.unwrap(), reply);
        request
    }

    fn reply(&mut self) -> Letter {
        self.collect(&self.replies).0
    }
}

struct Native {
    session: Session,
    replies: Destination,
    runtime: Runtime,
}

impl Native {
    fn connect(broker: &Broker, url: String) -> Self {
        let (runtime, mut builder) = (Runtime::new().unwrap(), Client::builder().url(&url));
        if url.starts_with("quic") {
            builder = builder.trust_pem_file(broker.quic_certificate());
        }
        let connecting = async { builder.credentials("guest", "guest").connect().await?.session(Mode::Auto).await };
        let session = runtime.block_on(connecting).unwrap();
        let replies = runtime.block_on(session.temporary_queue()).unwrap();
        Self { session, replies, runtime }
    }

    fn post(&self, to: &Destination, letter: &Letter) {
        let message = Message::from(letter).with_reply_to(&self.replies);
        self.runtime.block_on(async { self.session.send(to, message).await?.await }).unwrap();
    }

    fn collect(&self, from: &Destination) -> (Letter, Option<Destination>) {
        self.runtime.block_on(async {
            let mut consumer = self.session.consumer(from).await.unwrap();
            let message = tokio::time::timeout(PATIENCE, consumer.receive()).await.unwrap().unwrap();
            (Letter::from(&*message), message.reply_to())
        })
    }
}

impl From<&Letter> for Message {
    fn from(letter: &Letter) -> Self {
        Self::bytes(letter.body.clone())
            .with_content_type(&letter.content_type)
            .with_correlation_id(&letter.correlation_id)
            .with_priority(letter.priority)
            .with_persistence(letter.is_durable)
            .with_property("note", letter.note.as_str())
    }
}

impl From<&Message> for Letter {
    fn from(message: &Message) -> Self {
        Self {
            body: message.as_bytes().to_vec(),
            content_type: message.content_type().unwrap().into(),
            correlation_id: message.correlation_id().unwrap().into(),
            priority: message.priority(),
            is_durable: message.is_persistent(),
            note: message.property("note").unwrap().as_str().unwrap().into(),
        }
    }
}

impl Speaker for Native {
    fn ask(&mut self, queue: &str, letter: &Letter) {
        self.post(&Destination::queue(queue), letter);
    }

    fn answer(&mut self, queue: &str, reply: &Letter) -> Letter {
        let (request, reply_to) = self.collect(&Destination::queue(queue));
        self.post(&reply_to.unwrap(), reply);
        request
    }

    fn reply(&mut self) -> Letter {
        self.collect(&self.replies).0
    }
}

type Connect = fn(&Broker) -> Box<dyn Speaker>;

const SPEAKERS: [(&str, Connect); 8] = [
    ("amqp1", |broker| Box::new(Peer::tcp(broker))),
    ("amqp1-websocket", |broker| Box::new(Peer::websocket(broker))),
    ("amqp", |broker| Box::new(Lapin::connect(broker))),
    ("stomp", |broker| Box::new(stomp::Client::tcp(broker))),
    ("stomp-websocket", |broker| Box::new(stomp::Client::websocket(broker))),
    ("native", |broker| Box::new(Native::connect(broker, format!("crossdock://{}", broker.native)))),
    ("native-websocket", |broker| Box::new(Native::connect(broker, format!("ws://{}", broker.websocket)))),
    ("native-quic", |broker| Box::new(Native::connect(broker, format!("quic://localhost:{}", broker.quic.port())))),
];

#[test]
fn the_body_the_properties_and_the_reply_cross_between_any_two_protocols() {
    let broker = Broker::start();
    for ((asker, connect), (answerer, connect_other)) in
        SPEAKERS.into_iter().flat_map(|one| SPEAKERS.map(|it| (one, it)))
    {
        let (mut one, mut other, queue) = (connect(&broker), connect_other(&broker), format!("{asker}.to.{answerer}"));
        let request = Letter {
            body: (0..=u8::MAX).cycle().take(70_000).collect(),
            content_type: "application/x-test".into(),
            correlation_id: queue.clone(),
            priority: 7,
            is_durable: true,
            note: "żółć".into(),
        };
        let (body, content_type) = ("pong ż".into(), "text/plain".into());
        let reply = Letter { body, content_type, priority: 2, is_durable: false, ..request.clone() };

        one.ask(&queue, &request);
        assert!(other.answer(&queue, &reply) == request, "{queue}");
        assert_eq!(one.reply(), reply, "{queue}");
    }
}
