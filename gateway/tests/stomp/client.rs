//! A blocking STOMP 1.2 client that writes header lines exactly as it is given them.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use tungstenite::{Message, WebSocket};

use crate::support::{Broker, PATIENCE};

#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) command: String,
    headers: Vec<String>,
    pub(crate) body: Vec<u8>,
}

impl Frame {
    /// None at the end of the stream.
    fn read(input: &mut impl BufRead) -> Option<Self> {
        let mut lines = input.lines().map(Result::unwrap).skip_while(String::is_empty);
        let command = lines.next()?;
        let mut frame = Self { command, headers: lines.take_while(|line| !line.is_empty()).collect(), body: vec![] };
        frame.body.resize(frame.get("content-length").map_or(0, |len| len.parse().unwrap()), 0);
        input.read_exact(&mut frame.body).unwrap();
        input.read_until(0, &mut frame.body).unwrap();
        assert_eq!(frame.body.pop(), Some(0));
        Some(frame)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.headers))
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

enum Link {
    Tcp(BufReader<TcpStream>),
    WebSocket(Box<WebSocket<TcpStream>>),
}

pub(crate) struct Client {
    link: Link,
    /// Messages that came while a receipt was awaited.
    inbox: VecDeque<Frame>,
}

fn dial(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

impl Client {
    pub(crate) fn tcp(broker: &Broker) -> Self {
        Self::log_in(Link::Tcp(BufReader::new(dial(broker.stomp))), "")
    }

    pub(crate) fn identified(broker: &Broker, id: &str) -> Self {
        Self::log_in(Link::Tcp(BufReader::new(dial(broker.stomp))), &format!("\nclient-id:{id}"))
    }

    pub(crate) fn websocket(broker: &Broker) -> Self {
        let (socket, _) = tungstenite::client(format!("ws://{}/ws", broker.websocket), dial(broker.websocket)).unwrap();
        Self::log_in(Link::WebSocket(Box::new(socket)), "")
    }

    pub(crate) fn each_kind(broker: &Broker) -> [Self; 2] {
        [Self::tcp(broker), Self::websocket(broker)]
    }

    fn log_in(link: Link, more_headers: &str) -> Self {
        let mut client = Self { link, inbox: VecDeque::new() };
        client.write(&format!("CONNECT\naccept-version:1.2{more_headers}"), "");
        assert_eq!(client.read().unwrap().command, "CONNECTED");
        client
    }

    pub(crate) fn write(&mut self, head: &str, body: impl AsRef<[u8]>) {
        let frame = [head.as_bytes(), b"\n\n", body.as_ref(), b"\0"].concat();
        match &mut self.link {
            Link::Tcp(socket) => socket.get_mut().write_all(&frame).unwrap(),
            Link::WebSocket(socket) => socket.send(Message::binary(frame)).unwrap(),
        }
    }

    /// Writes a frame and waits for its receipt.
    pub(crate) fn call(&mut self, head: &str, body: impl AsRef<[u8]>) {
        self.write(&format!("{head}\nreceipt:done"), body);
        loop {
            let frame = self.read().unwrap();
            match &*frame.command {
                "MESSAGE" => self.inbox.push_back(frame),
                "RECEIPT" => return,
                _ => panic!("{frame:?}"),
            }
        }
    }

    pub(crate) fn send(&mut self, destination: &str, body: &str) {
        self.call(&format!("SEND\ndestination:{destination}"), body);
    }

    pub(crate) fn subscribe(&mut self, destination: &str, ack: &str) {
        self.call(&format!("SUBSCRIBE\nid:{destination}\ndestination:{destination}\nack:{ack}"), "");
    }

    pub(crate) fn message(&mut self) -> Frame {
        let frame = self.inbox.pop_front().or_else(|| self.read()).unwrap();
        assert_eq!(frame.command, "MESSAGE", "{frame:?}");
        frame
    }

    pub(crate) fn texts<const N: usize>(&mut self) -> [String; N] {
        std::array::from_fn(|_| self.message().text().to_owned())
    }

    /// The next frame must be an ERROR, and the last.
    pub(crate) fn error(mut self) -> Frame {
        let frame = self.read().unwrap();
        assert_eq!(frame.command, "ERROR", "{frame:?}");
        assert!(self.read().is_none());
        frame
    }

    pub(crate) fn read(&mut self) -> Option<Frame> {
        match &mut self.link {
            Link::Tcp(socket) => Frame::read(socket),
            Link::WebSocket(socket) => {
                let message = Some(socket.read().unwrap()).filter(|message| !message.is_close())?;
                let is_text = message.is_text();
                let data = message.into_data();
                // A body that is read from the disk as it goes out cannot be checked beforehand.
                assert_eq!(is_text, data.len() <= 1 << 20 && str::from_utf8(&data).is_ok());
                let mut rest = &data[..];
                let frame = Frame::read(rest.by_ref());
                assert!(rest.is_empty(), "one message holds one frame");
                frame
            }
        }
    }
}
