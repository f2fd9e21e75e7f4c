//! Just enough STOMP to fill and drain one durable queue with text.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::support::{Broker, PATIENCE};

const QUEUE: &str = "/queue/orders";
const END: &str = "the end";

pub(crate) struct Client(BufReader<TcpStream>);

impl Client {
    pub(crate) fn connect(broker: &Broker) -> Self {
        let socket = TcpStream::connect(broker.stomp).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut client = Self(BufReader::new(socket));
        client.write("CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest", "");
        client.read("CONNECTED");
        client
    }

    /// Sends a persistent message, whose receipt is left for [`Client::await_receipt`].
    pub(crate) fn send(&mut self, body: &str) {
        self.write(&format!("SEND\ndestination:{QUEUE}\npersistent:true\nreceipt:sent"), body);
    }

    pub(crate) fn await_receipt(&mut self) {
        self.read("RECEIPT");
    }

    pub(crate) fn send_confirmed(&mut self, body: &str) {
        self.send(body);
        self.await_receipt();
    }

    /// Takes and acknowledges everything in the queue, which a last message shows the end of.
    pub(crate) fn drain(mut self) -> Vec<String> {
        self.send_confirmed(END);
        self.write(&format!("SUBSCRIBE\nid:all\ndestination:{QUEUE}\nack:client-individual"), "");
        let mut bodies = Vec::new();
        loop {
            let (head, body) = self.read("MESSAGE");
            let id = head.lines().find_map(|line| line.strip_prefix("ack:")).unwrap();
            self.write(&format!("ACK\nid:{id}"), "");
            if body == END {
                self.write("DISCONNECT\nreceipt:bye", "");
                self.await_receipt();
                return bodies;
            }
            bodies.push(body);
        }
    }

    fn write(&mut self, head: &str, body: &str) {
        self.0.get_mut().write_all(format!("{head}\n\n{body}\0").as_bytes()).unwrap();
    }

    fn read(&mut self, command: &str) -> (String, String) {
        let mut frame = Vec::new();
        self.0.read_until(0, &mut frame).unwrap();
        let frame = String::from_utf8(frame).unwrap();
        let (head, body) = frame.trim_start().split_once("\n\n").expect("the broker hung up");
        assert_eq!(head.lines().next(), Some(command), "{frame}");
        (head.into(), body.trim_end_matches('\0').into())
    }
}
