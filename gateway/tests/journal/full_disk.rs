//! A disk that is down to `store.min-free-disk`, or has nothing left at all.

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};

use amq_protocol::protocol::{AMQPClass, basic, confirm, connection};

use crate::amqp::Raw;
use crate::stomp::Client;
use crate::support::{Broker, eventually};

/// A file system of 64 MiB, in a namespace that lasts as long as this process's input is open.
struct SmallDisk(Child);

impl SmallDisk {
    fn with_broker() -> (Self, Broker) {
        let (folder, script) =
            (tempfile::tempdir().unwrap(), "mount -t tmpfs -o size=64m tmpfs /mnt && echo && read _");
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut disk = Self(command.spawn().unwrap());
        disk.0.stdout.take().unwrap().read_exact(&mut [0]).expect("this system does not let a user mount a tmpfs");
        fs::create_dir(disk.path("data")).unwrap();
        std::os::unix::fs::symlink(disk.path("data"), folder.path().join("data")).unwrap();
        (disk, Broker::in_folder(folder, ""))
    }

    fn path(&self, name: &str) -> String {
        format!("/proc/{}/root/mnt/{name}", self.0.id())
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

fn is_taken(client: &mut Client, destination: &str, len: usize) -> bool {
    client.write(&format!("SEND\ndestination:{destination}\npersistent:true\nreceipt:kept"), vec![b'x'; len]);
    client.read().unwrap().command == "RECEIPT"
}

fn drain(broker: &Broker, queue: &str, count: usize) {
    let mut client = Client::tcp(broker);
    client.subscribe(queue, "client-individual");
    for _ in 0..count {
        let id = client.message().header("ack").to_owned();
        client.write(&format!("ACK\nid:{id}"), "");
    }
    client.call("DISCONNECT", "");
}

fn await_recovery(broker: &Broker) {
    eventually(|| is_taken(&mut Client::tcp(broker), "/queue/later", 1).then_some(()));
}

#[test]
#[ignore = "it needs a mount namespace; run interop-tests/run disks"]
fn consumers_free_a_disk_that_another_program_has_filled_to_the_last_byte() {
    let (disk, broker) = SmallDisk::with_broker();
    let mut producer = Client::tcp(&broker);
    assert!((0..200).all(|_| is_taken(&mut producer, "/queue/q", 200_000)));
    io::copy(&mut io::repeat(0).take(64 << 20), &mut File::create(disk.path("other")).unwrap()).unwrap_err();
    eventually(|| (!is_taken(&mut Client::tcp(&broker), "/queue/later", 1)).then_some(()));

    drain(&broker, "/queue/q", 200);

    await_recovery(&broker);
}

#[test]
#[ignore = "it needs a mount namespace; run interop-tests/run disks"]
fn a_parked_queue_does_not_keep_the_space_of_one_that_was_mingled_with_it() {
    let (_disk, broker) = SmallDisk::with_broker();
    let mut producer = Client::tcp(&broker);
    let mut send_both =
        |_: &usize| is_taken(&mut producer, "/queue/parked", 100_000) && is_taken(&mut producer, "/queue/busy", 60_000);
    let count = (0..1000).take_while(&mut send_both).count();

    drain(&broker, "/queue/busy", count);

    // Segments this dense are compacted only while room is short, so the space comes back as it is needed.
    for _ in 0..count * 3 / 4 {
        eventually(|| is_taken(&mut Client::tcp(&broker), "/queue/busy", 60_000).then_some(()));
    }
}

#[test]
#[ignore = "it needs a mount namespace; run interop-tests/run disks"]
fn expiry_of_shared_bodies_into_more_than_the_disk_holds_loses_nothing() {
    let (_disk, broker) = SmallDisk::with_broker();
    let mut producer = Client::tcp(&broker);
    for id in 0..4 {
        let arguments = "x-message-ttl:8000\nx-expiry-queue:expired\ndurable:true\nauto-delete:false";
        producer.call(&format!("SUBSCRIBE\nid:{id}\ndestination:/topic/t\nx-queue-name:q{id}\n{arguments}"), "");
        producer.call(&format!("UNSUBSCRIBE\nid:{id}"), "");
    }
    assert!((0..200).all(|_| is_taken(&mut producer, "/topic/t", 100_000)));
    eventually(|| broker.log().find("the disk is down to"));

    drain(&broker, "/queue/expired", 800);

    await_recovery(&broker);
}

#[test]
fn sends_are_refused_in_each_protocols_way_while_consumers_drain() {
    let mut broker = Broker::start();
    Client::tcp(&broker).call("SEND\ndestination:/queue/q\npersistent:true", "early");
    broker.reconfigure("[store]\nmin-free-disk = '1000PB'");
    broker.crash_and_restart();

    let mut stomp = Client::tcp(&broker);
    stomp.write("SEND\ndestination:/queue/q\npersistent:true\nreceipt:kept", "refused");
    assert!(format!("{:?}", stomp.error()).contains("disk is nearly full"));

    let mut amqp = Raw::open(&broker, 4096);
    amqp.call(1, AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select::default())));
    amqp.publish("q", b"refused");
    let answers = [amqp.method(), amqp.method()];
    let is_blocked = |it: &AMQPClass| matches!(it, AMQPClass::Connection(connection::AMQPMethod::Blocked(_)));
    let is_refusal = |it: &AMQPClass| matches!(it, AMQPClass::Basic(basic::AMQPMethod::Nack(_)));
    assert!(answers.iter().any(is_blocked) && answers.iter().any(is_refusal), "{answers:?}");

    assert_eq!((amqp.get(), amqp.get()), (Some(b"early".to_vec()), None));
}
