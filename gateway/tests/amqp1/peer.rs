//! A blocking client with one session. Another library encodes its frames, and checks the types of the broker's.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use crossdock_amqp1::encoding::Item;
pub(crate) use crossdock_amqp1::encoding::descriptor::*;
use fe2o3_amqp_types::performatives::Performative;
pub(crate) use serde_amqp::Value::{self, Bool, Null, Ubyte, Uint};
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use tungstenite::{ClientRequestBuilder, WebSocket};

use crate::support::{Broker, PATIENCE};

pub(crate) const SASL_HEADER: &[u8] = b"AMQP\x03\x01\0\0";
pub(crate) const AMQP_HEADER: &[u8] = b"AMQP\0\x01\0\0";

pub(crate) fn described(code: u64, value: Value) -> Value {
    Value::Described(Box::new(Described { descriptor: Descriptor::Code(code), value }))
}

pub(crate) fn list(code: u64, fields: impl Into<Vec<Value>>) -> Value {
    described(code, Value::List(fields.into()))
}

pub(crate) fn map<const N: usize>(entries: [(Value, Value); N]) -> Value {
    Value::Map(entries.into_iter().collect())
}

pub(crate) fn symbol(name: &str) -> Value {
    Value::Symbol(name.into())
}

pub(crate) fn binary(bytes: &[u8]) -> Value {
    Value::Binary(bytes.to_vec().into())
}

pub(crate) fn encode(values: &[Value]) -> Vec<u8> {
    values.iter().flat_map(|value| serde_amqp::to_vec(value).unwrap()).collect()
}

pub(crate) fn text(body: &str) -> Vec<u8> {
    encode(&[described(VALUE, body.into())])
}

pub(crate) fn frame(code: u64, fields: impl Into<Vec<Value>>, payload: &[u8]) -> Vec<u8> {
    let body = [&encode(&[list(code, fields)]), payload].concat();
    [&(body.len() as u32 + 8).to_be_bytes()[..], &[2, (code >= SASL_MECHANISMS).into(), 0, 0], &body].concat()
}

/// A described value's parts.
pub(crate) trait Composite {
    fn code(&self) -> u64;
    fn inner(&self) -> &Value;

    fn at(&self, index: usize) -> Value {
        let Value::List(fields) = self.inner() else { panic!("{:?} is no list", self.inner()) };
        fields.get(index).cloned().unwrap_or(Null)
    }
}

impl Composite for Value {
    fn code(&self) -> u64 {
        match self {
            Self::Described(it) if let Descriptor::Code(code) = it.descriptor => code,
            _ => panic!("{self:?} is not described"),
        }
    }

    fn inner(&self) -> &Value {
        if let Self::Described(it) = self { &it.value } else { self }
    }
}

#[derive(Debug)]
pub(crate) struct Delivery {
    pub(crate) id: u32,
    pub(crate) payload: Vec<u8>,
}

impl Delivery {
    pub(crate) fn section(&self, code: u64) -> Option<Value> {
        let mut rest = &self.payload[..];
        let sections = std::iter::from_fn(|| (!rest.is_empty()).then(|| Item::take(&mut rest).unwrap().whole));
        sections.map(|bytes| serde_amqp::from_slice::<Value>(bytes).unwrap()).find(|section| section.code() == code)
    }

    pub(crate) fn body(&self) -> Vec<u8> {
        match self.section(VALUE).or_else(|| self.section(DATA)).unwrap().inner() {
            Value::String(text) => text.clone().into(),
            Value::Binary(bytes) => bytes.to_vec(),
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.body()).unwrap()
    }

    pub(crate) fn failures(&self) -> Value {
        self.section(HEADER).unwrap().at(4)
    }
}

pub(crate) trait Io: Read + Write {}

impl<T: Read + Write> Io for T {}

enum Socket {
    Tcp(Box<dyn Io>),
    Web(Box<WebSocket<Box<dyn Io>>>, VecDeque<u8>),
}

pub(crate) struct Peer {
    socket: Socket,
    /// Performatives, with their payloads, that came while another was awaited.
    inbox: VecDeque<(Value, Vec<u8>)>,
    /// The library is built without their types.
    uses_transactions: bool,
    max_frame: u32,
    /// In frames, beyond those received.
    pub(crate) window: u32,
    received: u32,
    next_delivery: u32,
    next_handle: u32,
}

impl Peer {
    pub(crate) fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self::over(socket)
    }

    pub(crate) fn over(socket: impl Io + 'static) -> Self {
        let (inbox, uses_transactions, received, next_delivery, next_handle) = <_>::default();
        let (socket, max_frame, window) = (Socket::Tcp(Box::new(socket)), 1 << 16, 1 << 20);
        Self { socket, inbox, uses_transactions, max_frame, window, received, next_delivery, next_handle }
    }

    pub(crate) fn tcp(broker: &Broker) -> Self {
        Self::dial(broker.amqp).begin()
    }

    pub(crate) fn narrow(broker: &Broker, max_frame: u32, window: u32) -> Self {
        Self { max_frame, window, ..Self::dial(broker.amqp) }.begin()
    }

    pub(crate) fn websocket(broker: &Broker) -> Self {
        Self::dial(broker.websocket).upgrade().begin()
    }

    pub(crate) fn upgrade(self) -> Self {
        let Socket::Tcp(socket) = self.socket else { panic!("it has been upgraded") };
        let request = ClientRequestBuilder::new("ws://localhost/".parse().unwrap()).with_sub_protocol("amqp");
        let Ok((socket, _)) = tungstenite::client(request, socket) else { panic!("the upgrade has failed") };
        Self { socket: Socket::Web(Box::new(socket), VecDeque::new()), ..self }
    }

    /// Gives the outcome's code.
    pub(crate) fn log_in(&mut self, mechanism: &str, response: &[u8]) -> Value {
        self.exchange_headers(SASL_HEADER);
        self.put(SASL_INIT, [symbol(mechanism), binary(response)]);
        self.next(SASL_OUTCOME).at(0)
    }

    /// Gives the broker's `open`.
    pub(crate) fn open(&mut self, hostname: &str, more: &[Value]) -> Value {
        assert_eq!(self.log_in("PLAIN", b"\0guest\0guest"), Ubyte(0));
        self.exchange_headers(AMQP_HEADER);
        self.put(OPEN, [&["test".into(), hostname.into(), Uint(self.max_frame)], more].concat());
        self.next(OPEN)
    }

    fn begin(mut self) -> Self {
        self.open("localhost", &[]);
        self.put(BEGIN, [Null, Uint(0), Uint(self.window), Uint(u32::MAX)]);
        self.next(BEGIN);
        self
    }

    pub(crate) fn exchange_headers(&mut self, header: &[u8]) {
        self.write(header);
        assert_eq!(self.read(8), header);
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        match &mut self.socket {
            Socket::Tcp(socket) => socket.write_all(bytes).unwrap(),
            Socket::Web(socket, _) => socket.send(bytes.to_vec().into()).unwrap(),
        }
    }

    pub(crate) fn read(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        match &mut self.socket {
            Socket::Tcp(socket) => socket.read_exact(&mut bytes).unwrap(),
            Socket::Web(socket, unread) => {
                while unread.len() < len {
                    let message = socket.read().unwrap();
                    assert!(message.is_binary(), "{message:?}");
                    unread.extend(message.into_data());
                }
                unread.read_exact(&mut bytes).unwrap();
            }
        }
        bytes
    }

    pub(crate) fn put(&mut self, code: u64, fields: impl Into<Vec<Value>>) {
        self.write(&frame(code, fields, &[]));
    }

    fn read_frame(&mut self) {
        let len = u32::from_be_bytes(self.read(4).try_into().unwrap());
        assert!(len <= self.max_frame, "a frame of {len} bytes");
        let bytes = self.read(len as usize - 4);
        let mut payload = &bytes[4..];
        let encoded = Item::take(&mut payload).unwrap().whole;
        let performative: Value = serde_amqp::from_slice(encoded).unwrap();
        if performative.code() < SASL_MECHANISMS && !self.uses_transactions {
            serde_amqp::from_slice::<Performative>(encoded).unwrap();
        }
        self.received += u32::from(performative.code() == TRANSFER);
        self.inbox.push_back((performative, payload.to_vec()));
    }

    fn next_where(&mut self, is_wanted: impl Fn(&Value) -> bool) -> (Value, Vec<u8>) {
        loop {
            if let Some(place) = self.inbox.iter().position(|(performative, _)| is_wanted(performative)) {
                return self.inbox.remove(place).unwrap();
            }
            assert!(self.inbox.iter().all(|(it, _)| it.code() != CLOSE), "{:?}", self.inbox.back());
            self.read_frame();
        }
    }

    pub(crate) fn next(&mut self, code: u64) -> Value {
        self.next_where(|it| it.code() == code).0
    }

    pub(crate) fn next_flow(&mut self, handle: u32) -> Value {
        self.next_where(|it| it.code() == FLOW && it.at(4) == Uint(handle)).0
    }

    /// Gives the handle and the broker's `attach`. A receiver's terminus is a source.
    pub(crate) fn attach(&mut self, is_receiver: bool, terminus: Value) -> (u32, Value) {
        let handle = self.next_handle;
        self.next_handle += 1;
        self.uses_transactions |= terminus.code() == COORDINATOR;
        let [source, target] = if is_receiver { [terminus, list(TARGET, [])] } else { [list(SOURCE, []), terminus] };
        let name = format!("link-{handle}").into();
        self.put(ATTACH, [name, Uint(handle), Bool(is_receiver), Null, Null, source, target, Null, Null, Uint(0)]);
        (handle, self.next(ATTACH))
    }

    pub(crate) fn sender(&mut self, address: &str) -> u32 {
        self.attach(false, list(TARGET, [address.into()])).0
    }

    pub(crate) fn receiver(&mut self, address: &str, credit: u32) -> u32 {
        let (handle, _) = self.attach(true, list(SOURCE, [address.into()]));
        self.flow(handle, 0, credit, false);
        handle
    }

    pub(crate) fn detach(&mut self, handle: u32) {
        self.put(DETACH, [Uint(handle), Bool(true)]);
        assert_eq!(self.next(DETACH).at(2), Null);
    }

    pub(crate) fn flow(&mut self, handle: u32, count: u32, credit: u32, drain: bool) {
        let numbers = [self.received, self.window, self.next_delivery, u32::MAX, handle, count, credit].map(Uint);
        self.put(FLOW, [&numbers[..], &[Null, Bool(drain)]].concat());
    }

    /// The fields of a new delivery's `transfer`.
    pub(crate) fn transfer(&mut self, handle: u32, more: bool, state: &Value) -> Vec<Value> {
        let id = self.next_delivery;
        self.next_delivery += 1;
        vec![Uint(handle), Uint(id), binary(b"tag"), Uint(0), Bool(false), Bool(more), Null, state.clone()]
    }

    /// Gives the outcome.
    pub(crate) fn send_in(&mut self, state: &Value, handle: u32, message: &[u8]) -> Value {
        let (mut fields, mut pieces) = (self.transfer(handle, true, state), message.chunks(50_000).peekable());
        while let Some(piece) = pieces.next() {
            fields[5] = Bool(pieces.peek().is_some());
            self.write(&frame(TRANSFER, fields.clone(), piece));
        }
        self.outcome()
    }

    pub(crate) fn send_settled(&mut self, state: &Value, handle: u32, message: &[u8]) {
        let mut fields = self.transfer(handle, false, state);
        fields[4] = Bool(true);
        self.write(&frame(TRANSFER, fields, message));
    }

    pub(crate) fn outcome(&mut self) -> Value {
        self.next(DISPOSITION).at(4)
    }

    pub(crate) fn send(&mut self, handle: u32, message: &[u8]) {
        assert_eq!(self.send_in(&Null, handle, message), list(ACCEPTED, []));
    }

    pub(crate) fn fill(&mut self, address: &str, bodies: &str) {
        let sender = self.sender(address);
        bodies.split(' ').for_each(|body| self.send(sender, &text(body)));
    }

    pub(crate) fn receive(&mut self) -> Delivery {
        let mut payload = Vec::new();
        loop {
            let (transfer, piece) = self.next_where(|it| it.code() == TRANSFER);
            payload.extend(piece);
            if let (Uint(id), Bool(false)) = (transfer.at(1), transfer.at(5)) {
                return Delivery { id, payload };
            }
        }
    }

    pub(crate) fn settle(&mut self, id: u32, state: Value) {
        self.put(DISPOSITION, [Bool(true), Uint(id), Null, Bool(true), state]);
    }

    /// How many `transfer` frames wait to be received, once the engine has caught up.
    pub(crate) fn frames_waiting(&mut self) -> usize {
        let link = self.sender("");
        self.detach(link);
        self.inbox.iter().filter(|(it, _)| it.code() == TRANSFER).count()
    }

    /// Accepts all that a queue has now.
    pub(crate) fn empty(&mut self, address: &str) -> String {
        let handle = self.receiver(address, 0);
        self.flow(handle, 0, 100, true);
        self.next_flow(handle);
        let all: Vec<_> = (0..self.frames_waiting()).map(|_| self.receive()).collect();
        all.iter().for_each(|delivery| self.settle(delivery.id, list(ACCEPTED, [])));
        self.detach(handle);
        all.iter().map(Delivery::text).collect::<Vec<_>>().join(" ")
    }
}
