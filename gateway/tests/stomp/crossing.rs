//! Messages between STOMP and AMQP 0-9-1.

use lapin::options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection, ConnectionProperties};
use tokio::runtime::Runtime;

use crate::client::Client;
use crate::support::{Broker, eventually};

/// Blocking, like the STOMP client.
struct Amqp {
    channel: lapin::Channel,
    _connection: Connection,
    runtime: Runtime,
}

impl Amqp {
    fn connect(broker: &Broker) -> Self {
        let runtime = Runtime::new().unwrap();
        let (channel, connection) = runtime.block_on(async {
            let connection = Connection::connect(&broker.amqp_url(), ConnectionProperties::default()).await.unwrap();
            (connection.create_channel().await.unwrap(), connection)
        });
        Self { channel, _connection: connection, runtime }
    }

    fn private_queue(&self) -> String {
        let options = QueueDeclareOptions { exclusive: true, ..QueueDeclareOptions::default() };
        let declared = self.runtime.block_on(self.channel.queue_declare("".into(), options, FieldTable::default()));
        declared.unwrap().name().to_string()
    }

    fn publish(&self, queue: &str, properties: BasicProperties, body: &[u8]) {
        let publish =
            self.channel.basic_publish("".into(), queue.into(), BasicPublishOptions::default(), body, properties);
        drop(self.runtime.block_on(publish).unwrap());
    }

    fn get(&self, queue: &str) -> (BasicProperties, Vec<u8>) {
        let options = BasicGetOptions { no_ack: true };
        let got = eventually(|| self.runtime.block_on(self.channel.basic_get(queue.into(), options)).unwrap());
        (got.delivery.properties, got.delivery.data)
    }
}

#[test]
fn headers_and_a_large_binary_body_survive_a_trip_through_amqp() {
    let broker = Broker::start();
    let amqp = Amqp::connect(&broker);
    let body: Vec<u8> = (0..=u8::MAX).cycle().take(300_000).collect();
    let headers = [("persistent", "true"), ("priority", "7"), ("amqp-message-id", "m"), ("note", r"a\cb\nż")];
    let lines: String = headers.iter().map(|(name, value)| format!("\n{name}:{value}")).collect();
    for mut client in Client::each_kind(&broker) {
        client.subscribe("/queue/back", "auto");
        client.call(&format!("SEND\ndestination:/queue/out\ncontent-length:{}{lines}", body.len()), &body);

        let (properties, data) = amqp.get("out");
        assert_eq!((*properties.delivery_mode(), *properties.priority()), (Some(2), Some(7)));
        assert_eq!(properties.message_id(), &Some("m".into()));
        let note = properties.headers().as_ref().unwrap().inner().get("note");
        assert_eq!(note, Some(&AMQPValue::LongString("a:b\nż".into())));
        amqp.publish("back", properties, &data);

        let message = client.message();
        assert!(message.body == body);
        assert_eq!(headers.map(|(name, _)| (name, message.header(name))), headers);
        client.call("DISCONNECT", "");
    }
}

#[test]
fn either_side_can_call_the_other() {
    let broker = Broker::start();
    let (amqp, mut stomp) = (Amqp::connect(&broker), Client::websocket(&broker));

    stomp.call("SEND\ndestination:/queue/to-amqp\nreply-to:/temp-queue/r", "ping");
    let (request, _) = amqp.get("to-amqp");
    amqp.publish(request.reply_to().as_ref().unwrap().as_str(), BasicProperties::default(), b"from amqp");
    assert_eq!(stomp.texts(), ["from amqp"]);

    let replies = amqp.private_queue();
    stomp.subscribe("/queue/to-stomp", "auto");
    amqp.publish("to-stomp", BasicProperties::default().with_reply_to(replies.as_str().into()), b"ping");
    let request = stomp.message();
    stomp.send(request.header("reply-to"), "from stomp");
    assert_eq!(amqp.get(&replies).1, b"from stomp");
}

#[test]
fn a_dead_letter_shows_its_history_and_has_no_expiry_left() {
    let broker = Broker::start();
    let mut client = Client::tcp(&broker);
    client.subscribe("/queue/dead", "auto");
    client.call(
        "SEND\ndestination:/queue/q\nexpiration:1\nx-dead-letter-exchange:\nx-dead-letter-routing-key:dead",
        "old",
    );
    let message = client.message();
    assert_eq!([message.text(), message.header("x-first-death-reason")], ["old", "expired"]);
    assert!(message.header("x-death").contains(r#""queue"\c"q""#) && message.get("expiration").is_none());
}
