//! A client that shows every frame, and sends whatever it is given.

use std::io::{Read, Write};
use std::net::TcpStream;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, BasicProperties, basic, channel, connection, queue};
use amq_protocol::types::{AMQPValue, FieldTable};

use crate::support::{Broker, PATIENCE};

pub(crate) struct Raw {
    socket: TcpStream,
    frame_max: usize,
}

impl Raw {
    pub(crate) fn connect(broker: &Broker, frame_max: usize) -> Self {
        let socket = TcpStream::connect(broker.amqp).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, frame_max }
    }

    /// With channel 1 open, and a durable queue named `q`.
    pub(crate) fn open(broker: &Broker, frame_max: usize) -> Self {
        use connection::{AMQPMethod, Open, StartOk, TuneOk};
        let mut client = Self::connect(broker, frame_max);
        client.write(b"AMQP\0\0\x09\x01");
        client.method();
        let mut login = StartOk { mechanism: "PLAIN".into(), response: "\0guest\0guest".into(), ..Default::default() };
        let mut capabilities = FieldTable::default();
        capabilities.insert("connection.blocked".into(), AMQPValue::Boolean(true));
        login.client_properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
        client.call(0, AMQPClass::Connection(AMQPMethod::StartOk(login)));
        let tune_ok = TuneOk { frame_max: frame_max as u32, ..Default::default() };
        client.send(0, AMQPClass::Connection(AMQPMethod::TuneOk(tune_ok)));
        client.call(0, AMQPClass::Connection(AMQPMethod::Open(Open { virtual_host: "/".into() })));
        client.open_channel();
        let declare = queue::Declare { queue: "q".into(), durable: true, ..Default::default() };
        client.call(1, AMQPClass::Queue(queue::AMQPMethod::Declare(declare)));
        client
    }

    pub(crate) fn open_channel(&mut self) {
        let reply = self.call(1, AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {})));
        assert!(matches!(reply, AMQPClass::Channel(channel::AMQPMethod::OpenOk(_))), "{reply:?}");
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    fn write_frame(&mut self, frame: &AMQPFrame) {
        self.write(&gen_frame(frame)(WriteContext::from(Vec::new())).unwrap().write);
    }

    pub(crate) fn send(&mut self, channel: u16, method: AMQPClass) {
        self.write_frame(&AMQPFrame::Method(channel, method));
    }

    pub(crate) fn call(&mut self, channel: u16, method: AMQPClass) -> AMQPClass {
        self.send(channel, method);
        self.method()
    }

    /// Persistent and mandatory, on channel 1.
    pub(crate) fn publish(&mut self, queue: &str, body: &[u8]) {
        self.begin_publish(queue, body.len());
        self.write_body(body);
    }

    pub(crate) fn begin_publish(&mut self, queue: &str, len: usize) {
        let publish = basic::Publish { routing_key: queue.into(), mandatory: true, ..Default::default() };
        self.send(1, AMQPClass::Basic(basic::AMQPMethod::Publish(publish)));
        let properties = BasicProperties::default().with_delivery_mode(2);
        self.write_frame(&AMQPFrame::Header(1, AMQPContentHeader { class_id: 60, body_size: len as u64, properties }));
    }

    pub(crate) fn write_body(&mut self, part: &[u8]) {
        for piece in part.chunks(self.frame_max - 8) {
            self.write_frame(&AMQPFrame::Body(1, piece.to_vec()));
        }
    }

    fn frame(&mut self) -> AMQPFrame {
        let mut bytes = vec![0; 7];
        self.socket.read_exact(&mut bytes).unwrap();
        let len = u32::from_be_bytes(bytes[3..].try_into().unwrap()) as usize + 8;
        assert!(len <= self.frame_max, "a frame of {len} bytes");
        bytes.resize(len, 0);
        self.socket.read_exact(&mut bytes[7..]).unwrap();
        parse_frame(&bytes[..]).unwrap().1
    }

    pub(crate) fn method(&mut self) -> AMQPClass {
        match self.frame() {
            AMQPFrame::Method(_, method) => method,
            other => panic!("expected a method, got {other:?}"),
        }
    }

    /// Reads a header frame and its body.
    pub(crate) fn body(&mut self) -> Vec<u8> {
        let mut body = Vec::new();
        self.copy_body(&mut body);
        body
    }

    pub(crate) fn copy_body(&mut self, out: &mut impl Write) {
        let AMQPFrame::Header(_, header) = self.frame() else { panic!("expected a header frame") };
        let mut left = header.body_size;
        while left > 0 {
            let AMQPFrame::Body(_, piece) = self.frame() else { panic!("expected a body frame") };
            out.write_all(&piece).unwrap();
            left -= piece.len() as u64;
        }
    }

    /// Takes the next message of `q`.
    pub(crate) fn get(&mut self) -> Option<Vec<u8>> {
        let get = basic::Get { queue: "q".into(), no_ack: true };
        match self.call(1, AMQPClass::Basic(basic::AMQPMethod::Get(get))) {
            AMQPClass::Basic(basic::AMQPMethod::GetOk(_)) => Some(self.body()),
            AMQPClass::Basic(basic::AMQPMethod::GetEmpty(_)) => None,
            other => panic!("expected an answer to basic.get, got {other:?}"),
        }
    }

    pub(crate) fn read_to_end(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.socket.read_to_end(&mut rest).unwrap();
        rest
    }
}
