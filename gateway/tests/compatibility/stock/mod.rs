//! What every recorded store holds: one of each thing that a broker keeps.
//!
//! Old sets were stocked with the values here, so none may change. None depends on the date for centuries.

mod expecting;
mod filling;
mod survey;

use std::time::{Duration, UNIX_EPOCH};

use crossdock_client::{Client, ClientBuilder, Consumer, Delivery, Message, Mode, Session, Value, Xid};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, DecimalValue};
use tokio::time::timeout;

pub(crate) use self::expecting::expect_all;
pub(crate) use self::filling::{fill_early, fill_late};
use crate::support::{Broker, PATIENCE};
use crate::{amqp, amqp1};

/// A store's own settings go after these.
pub(crate) const SETTINGS: &str = "settings.toml";
pub(crate) const SURVEY: &str = "survey.json";

pub(crate) const SETTINGS_TEXT: &str = "
[[queue-settings]]
match = 'jobs'
clustered = true

[[queue-settings]]
match = 'failing'
max-delivery-attempts = 2
dead-letter-queue = 'dead'

[[bridges]]
name = 'ferry'
source = { destination = '/queue/ferry.out' }
target = { destination = '/queue/ferry.in' }
quality = 'exactly-once'
";

const CENTURIES: Duration = Duration::from_secs(300 * 365 * 24 * 3600);
/// Enough for the queue to page.
const DEPTH: usize = 1500;
const JOBS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const STOMP_HEADERS: [(&str, &str); 4] =
    [("content-type", "text/plain"), ("correlation-id", "order-17"), ("priority", "6"), ("note", r"a\cb\nżółć")];

fn client(broker: &Broker) -> ClientBuilder {
    let builder = Client::builder().url(format!("crossdock://{}", broker.native)).credentials("guest", "guest");
    builder.reconnect_limit(Duration::ZERO)
}

async fn open(client: ClientBuilder) -> Session {
    client.connect().await.unwrap().session(Mode::Client).await.unwrap()
}

pub(crate) async fn send(session: &Session, destination: &str, message: impl Into<Message>) {
    session.send(destination, message).await.unwrap().await.unwrap();
}

pub(crate) async fn next(consumer: &mut Consumer) -> Delivery {
    timeout(PATIENCE, consumer.receive()).await.expect("no message came").unwrap()
}

pub(crate) fn xid() -> Xid {
    Xid::new(7, b"order\0\xff", "broker").unwrap()
}

/// Over the size from which a body is kept apart, and not a whole number of chunks.
pub(crate) fn large_body() -> Vec<u8> {
    (0..=250).cycle().take((1 << 20) + 70_001).collect()
}

fn deep_body(number: usize) -> String {
    format!("{number:0200}")
}

/// Each kind of body, each property, and each type of value.
pub(crate) fn native_messages() -> [Message; 4] {
    let time = UNIX_EPOCH + Duration::from_millis(1_700_000_000_123);
    let numbers = [Value::I8(-1), Value::I16(-2), Value::I32(-3), Value::I64(i64::MIN), Value::U64(u64::MAX)];
    let others = [Value::Null, Value::Bool(true), Value::F32(0.5), Value::F64(0.1), Value::Time(time), "żółć".into()];
    let nested = [Value::Bytes(vec![0, 255]), Value::List(vec![1.into()]), Value::Map([("k".into(), 2.into())].into())];
    let values = [&numbers[..], &others, &nested].concat();
    let named: Vec<_> = (b'a'..).map(|name| char::from(name).to_string()).zip(values.clone()).collect();

    let mut full = Message::text("two pallets").with_priority(7).with_timestamp(time).to_parts();
    (full.id, full.correlation_id) = (Some("order-17".into()), Some(Value::Bytes(vec![0xff, 0])));
    (full.content_type, full.content_encoding) = (Some("text/plain".into()), Some("identity".into()));
    (full.message_type, full.app_id) = (Some("order".into()), Some("shop".into()));
    (full.reply_to, full.properties) = (Some("/topic/replies".into()), named.clone());
    [
        Message::from(full).with_time_to_live(CENTURIES),
        Message::map(named).unwrap(),
        Message::stream(values).unwrap(),
        Message::bytes(&b"\0\xff"[..]).with_group("north").ending_group(),
    ]
}

fn amqp_properties() -> BasicProperties {
    let headers = amqp::table(&[
        ("CC", AMQPValue::FieldArray(vec![amqp::text("amqp.copy")].into())),
        ("price", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1999 })),
        ("small", AMQPValue::ShortShortUInt(200)),
        ("nested", AMQPValue::FieldTable(amqp::table(&[("when", AMQPValue::Timestamp(1))]))),
    ]);
    let properties = BasicProperties::default().with_delivery_mode(2).with_priority(3).with_headers(headers);
    let properties = properties.with_content_type("text/plain".into()).with_content_encoding("identity".into());
    let properties = properties.with_message_id("order-17".into()).with_correlation_id("17".into());
    let properties = properties.with_reply_to("replies".into()).with_type("order".into()).with_app_id("shop".into());
    properties.with_user_id("guest".into()).with_timestamp(1_700_000_000)
}

/// All but the header, for each way in which a body is stored.
fn amqp1_sections() -> [Vec<u8>; 5] {
    use amqp1::*;
    let bodies = [
        described(DATA, binary(b"\0\xff")),
        described(VALUE, "żółć".into()),
        described(VALUE, binary(b"bytes")),
        described(VALUE, map([("pallets".into(), Value::Int(2))])),
        list(SEQUENCE, [Value::Short(-1), list(0x1234, [symbol("own")])]),
    ];
    bodies.map(|body| {
        encode(&[
            described(MESSAGE_ANNOTATIONS, map([(symbol("x-opt-own"), Ubyte(1))])),
            list(PROPERTIES, [Value::Ulong(7), Null, "amqp1".into(), "subject".into()]),
            described(APPLICATION_PROPERTIES, map([("letter".into(), Value::Char('ż'))])),
            body,
            described(FOOTER, map([(symbol("sum"), binary(b"1"))])),
        ])
    })
}
