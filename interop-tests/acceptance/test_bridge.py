"""The bridge between real brokers: what crosses, and that nothing is lost while its processes are killed."""

import os
import random
import re
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

import pika
import pytest
from bridges import end, table
from brokers import Broker
from clients import Clients, Consumer, declare, depth, eventually, publish

pytest_plugins = ["clients", "bridges"]

LINKS = [
    ("rabbitmq", "amqp"),
    ("rabbitmq", "stomp"),
    ("activemq", "stomp"),
    ("artemis", "amqp10"),
    ("artemis", "stomp"),
]
ID_HEADER = "AMQ_BRIDGE_MSG_ID_LIST"
BINARY = bytes(range(256)) * 4
NUMBERED = [f"number {number}".encode() for number in range(300)]
LIFETIME = 600  # seconds
AGE = 3  # seconds that the first message waits at the source, so that a lifetime that starts afresh shows

MESSAGES = int(os.environ.get("BRIDGE_MESSAGES") or 100_000)
STALL = 60  # seconds without progress that fail a kill test


@contextmanager
def crossdock_in(folder):
    broker = Broker("crossdock", folder).start()
    try:
        yield broker
    finally:
        broker.kill()
        print((folder / "broker.log").read_text(errors="replace")[-4000:])


def restart_with(crossdock, config):
    crossdock.stop()
    (crossdock.folder / "crossdock.toml").write_text(config)
    crossdock.start()


@dataclass
class Arrival:
    body: bytes
    headers: dict
    persistent: bool
    priority: int | None
    properties: tuple
    expiry: float | None
    lifetime: float | None = None


class AmqpQueue:
    """A queue as an AMQP 0-9-1 application sees it."""

    def __init__(self, clients, name):
        self.channel = clients.amqp()
        self.name = declare(self.channel, name)

    def send_first(self, headers):
        """Sends a message with every property, and returns the id that it has here."""
        properties = {"correlation_id": "order-7", "type": "invoice", "content_type": "image/png"}
        properties |= {"delivery_mode": 2, "priority": 7, "expiration": str(LIFETIME * 1000), "message_id": "first"}
        publish(self.channel, self.name, BINARY, headers=headers, **properties)
        return "first"

    def send_plain(self, bodies):
        publish(self.channel, self.name, *bodies, delivery_mode=1)

    def arrivals(self, count):
        consumer = Consumer(self.channel, self.name, auto_ack=True)
        for _ in range(count):
            delivery = consumer.receive()
            it = delivery.properties
            lifetime = int(it.expiration) / 1000 if it.expiration else None
            expiry = lifetime and time.time() + lifetime
            persistent, properties = it.delivery_mode == 2, (it.correlation_id, it.type, it.content_type)
            yield Arrival(delivery.body, it.headers or {}, persistent, it.priority, properties, expiry, lifetime)
        consumer.exactly(0)


class StompQueue:
    """A queue as a STOMP application sees it."""

    def __init__(self, clients, name):
        self.client = clients.stomp()
        self.destination = f"/queue/{name}"

    def send_first(self, headers):
        """Sends a message with every property, and returns the id that it has here."""
        headers = headers | {"correlation-id": "order-7", "type": "invoice", "content-type": "image/png"}
        headers |= {"persistent": "true", "priority": 7, "expires": int((time.time() + LIFETIME) * 1000)}
        self.client.send(self.destination, BINARY, headers)
        # The broker chooses the id, and a look without an acknowledgement tells it.
        look = self.client.subscribe(self.destination, {"ack": "client-individual"})
        seen = self.client.receive()
        self.client.call("UNSUBSCRIBE", {"id": look})
        # Artemis's starts with the consumer's number, and is unique only with the time.
        consumer, _, message_id = seen["message-id"].rpartition(",")
        return f"{message_id}@{seen['timestamp']}" if consumer else message_id

    def send_plain(self, bodies):
        for body in bodies:
            self.client.send(self.destination, body, {"persistent": "false"})

    def arrivals(self, count):
        self.client.subscribe(self.destination)
        for _ in range(count):
            frame = self.client.receive()
            header = frame.headers.get
            priority, expiry = int(header("priority", 0)) or None, int(header("expires", 0)) / 1000 or None
            lifetime = int(header("expiration", 0)) / 1000 or None
            expiry = expiry or (lifetime and time.time() + lifetime)
            # Artemis has its own name for the content type of what came over AMQP.
            content_type = header("content-type") or header("JMS_AMQP_ContentType")
            persistent, properties = header("persistent") == "true", (header("correlation-id"), header("type"))
            yield Arrival(
                frame.body, frame.headers, persistent, priority, (*properties, content_type), expiry, lifetime
            )
        self.client.exactly(0)


def queue_on(clients, name):
    return (AmqpQueue if clients.broker.kind == "rabbitmq" else StompQueue)(clients, name)


def check_crossing(source, source_scheme, target, name, start_bridge):
    """Checks what the bridge that `start_bridge` starts makes of the source's queue `name` on the target."""
    with closing(Clients(source)) as producers:
        sent = time.time()
        first_id = queue_on(producers, name).send_first({"region": "north: é", ID_HEADER: "earlier-hop"})
    time.sleep(AGE)
    started = time.time()
    start_bridge()
    # Only now, because they are transient, and starting the bridge may restart the source.
    with closing(Clients(source)) as producers:
        queue_on(producers, name).send_plain(NUMBERED)
    with closing(Clients(target)) as consumers:
        first, *plain = queue_on(consumers, name).arrivals(1 + len(NUMBERED))

    assert [arrival.body for arrival in (first, *plain)] == [BINARY, *NUMBERED]
    assert first.headers["region"] == "north: é"
    assert first.properties == ("order-7", "invoice", "image/png")
    assert (first.persistent, first.priority) == (True, 7)
    assert {(arrival.persistent, arrival.expiry) for arrival in plain} == {(False, None)}
    # Over AMQP 1.0, Artemis shows no id for what came over STOMP.
    assert first.headers[ID_HEADER] == ("earlier-hop" if source_scheme == "amqp10" else f"earlier-hop,{first_id}")

    assert first.expiry > sent + LIFETIME - 0.1
    if source.kind == "rabbitmq":
        # It does not tell how long a message has waited.
        assert first.expiry <= time.time() + LIFETIME
    elif target.kind == "rabbitmq":
        assert first.lifetime <= LIFETIME - AGE
    else:
        assert first.expiry < started + LIFETIME - 0.1


@pytest.mark.parametrize("direction", ["to", "from"])
@pytest.mark.parametrize(("kind", "scheme"), LINKS)
def test_a_bridge_inside_crossdock_carries_messages(request, tmp_path, name, kind, scheme, direction):
    peer = request.getfixturevalue(kind)
    ends = [{"destination": f"/queue/{name}"}, end(peer, scheme, f"/queue/{name}")]
    step = 1 if direction == "to" else -1
    with crossdock_in(tmp_path / "crossdock") as crossdock:
        config = table(name, *ends[::step])
        (source, source_scheme), (target, _) = [(crossdock, "crossdock"), (peer, scheme)][::step]
        check_crossing(source, source_scheme, target, name, lambda: restart_with(crossdock, config))


@pytest.mark.parametrize(
    ("source_kind", "source_scheme", "target_kind", "target_scheme"),
    [
        ("activemq", "stomp", "rabbitmq", "amqp"),
        ("rabbitmq", "amqp", "artemis", "amqp10"),
        ("artemis", "amqp10", "activemq", "stomp"),
    ],
)
def test_a_bridge_alone_carries_messages(request, bridge, name, source_kind, source_scheme, target_kind, target_scheme):
    source, target = map(request.getfixturevalue, (source_kind, target_kind))
    ends = end(source, source_scheme, f"/queue/{name}"), end(target, target_scheme, f"/queue/{name}")
    check_crossing(source, source_scheme, target, name, lambda: bridge(*ends))


def fill(broker, destination, numbers):
    """Sends without waiting, except for the receipt of the last."""
    head = f"SEND\ndestination:{destination}\npersistent:true\n\n"
    with closing(Clients(broker)) as clients:
        client = clients.stomp()
        client.socket.settimeout(STALL)
        for start in range(0, len(numbers) - 1, 1000):
            client.socket.sendall("".join(f"{head}#{n}\0" for n in numbers[:-1][start : start + 1000]).encode())
        client.write("SEND", {"destination": destination, "persistent": "true", "receipt": "full"}, f"#{numbers[-1]}")
        answer = client.poll(STALL)
        assert answer and answer.command == "RECEIPT", answer


def drain_until(broker, destination, last):
    """The numbers in the queue, in order, at least as far as `last`."""
    numbers, rest = [], b""
    with closing(Clients(broker)) as clients:
        client = clients.stomp()
        client.write("SUBSCRIBE", {"destination": destination, "id": "all", "ack": "auto"})
        client.socket.settimeout(STALL)
        while True:
            data = client.socket.recv(1 << 20)
            assert data, f"the broker closed the connection after {len(numbers)} messages: {rest!r}"
            frames, _, rest = (rest + data).rpartition(b"\0")
            more = [int(number) for number in re.findall(rb"\n\n#(\d+)", frames)]
            numbers += more
            if last in more:
                return numbers


def wait_for_flow(source, queue, level, prefetch):
    """Returns once at most `level` messages wait, and more have left than a bridge takes without acknowledging."""
    most = least = 0
    deadline = time.monotonic() + STALL
    while True:
        # A quorum queue cannot answer until it has recovered.
        with suppress(pika.exceptions.AMQPError), closing(Clients(source)) as clients:
            channel = clients.amqp()
            while time.monotonic() < deadline:
                waiting = depth(channel, queue)
                if 0 < waiting <= min(level, most - 2 * prefetch):
                    return waiting
                if waiting != least:
                    most, least, deadline = max(most, waiting), waiting, time.monotonic() + STALL
                time.sleep(0.002)
        assert time.monotonic() < deadline, f"nothing is crossing, and {least} messages wait"
        time.sleep(0.1)


def check_kills(source, target, name, victims, quality, batch_size):
    """Kills each of `victims` once, in a random order, at random points of the crossing of a full queue."""
    # The last part is left for what crosses between a restart and the next look at the queue.
    levels = sorted(random.sample(range(MESSAGES * 4 // 10, MESSAGES), len(victims)), reverse=True)
    for level, (role, victim) in zip(levels, random.sample(victims, len(victims)), strict=True):
        waiting = wait_for_flow(source, name, level, 2 * batch_size)
        victim.kill()
        print(f"killed the {role} with {waiting} messages waiting")
        victim.start()

    # One more message goes behind all that is redelivered, and so marks the end.
    fill(source, existing(source, name), [MESSAGES])
    numbers = drain_until(target, existing(target, name), MESSAGES)
    copies = Counter(numbers)
    lost = [number for number in range(MESSAGES) if number not in copies]
    doubled = [number for number, count in copies.items() if count > 1]
    assert not lost, f"{len(lost)} were lost, from {lost[0]} to {lost[-1]}"
    assert quality == "at-least-once" or not doubled, f"{len(doubled)} were doubled, from {doubled[0]}"
    early = next(((place, number) for place, number in enumerate(copies) if place != number), None)
    # After a crash, a quorum queue delivers new messages to any consumer before it returns the unacknowledged ones.
    assert not early or source.kind == "rabbitmq", f"{early[1]} overtook {early[0]}"


def existing(broker, name):
    return f"/amq/queue/{name}" if broker.kind == "rabbitmq" else f"/queue/{name}"


def make_queue(broker, name):
    if broker.kind == "rabbitmq":
        with closing(Clients(broker)) as clients:
            declare(clients.amqp(), name, {"x-queue-type": "quorum"})
        # RabbitMQ can lose a queue if it is killed just after making it.
        time.sleep(2)


def fill_source(source, name):
    fill(source, existing(source, name), range(MESSAGES))
    with closing(Clients(source)) as clients:
        channel = clients.amqp()
        eventually(lambda: depth(channel, name) == MESSAGES)


def settings_for_kills(quality, batches):
    """With one attempt, a message that an outage is counted against goes missing."""
    batch_size = max(1, MESSAGES // batches)
    return {"quality": quality, "batch_size": batch_size, "max_delivery_attempts": 1, "max_reconnect_interval": "200ms"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("source_kind", "target_kind", "quality"),
    [
        ("crossdock", "crossdock", "at-least-once"),
        ("crossdock", "crossdock", "exactly-once"),
        ("rabbitmq", "crossdock", "at-least-once"),
        ("crossdock", "rabbitmq", "at-least-once"),
        ("crossdock", "artemis", "exactly-once"),
    ],
)
def test_kills_of_source_target_and_bridge(request, tmp_path, bridge, name, source_kind, target_kind, quality):
    with ExitStack() as running:
        brokers, ends, victims = [], [], []
        for role, kind in ("source", source_kind), ("target", target_kind):
            is_ours = kind == "crossdock"
            broker = running.enter_context(crossdock_in(tmp_path / role)) if is_ours else request.getfixturevalue(kind)
            make_queue(broker, name)
            scheme = {"crossdock": "crossdock", "rabbitmq": "amqp", "artemis": "amqp10"}[kind]
            more = {"detects_duplicates": True} if kind == "artemis" else {}
            brokers.append(broker)
            ends.append(end(broker, scheme, existing(broker, name), **more))
            # The others are slow to start.
            victims += [(role, broker)] * (2 if is_ours else 1)
        fill_source(brokers[0], name)
        # Two Crossdocks would otherwise be done before the last kill.
        settings = settings_for_kills(quality, batches=2000 if source_kind == target_kind else 500)
        victims += [("bridge", bridge(*ends, **settings))] * 2
        check_kills(*brokers, name, victims, quality, settings["batch_size"])


@pytest.mark.timeout(600)
def test_kills_with_the_bridge_inside_the_source(tmp_path, name):
    with crossdock_in(tmp_path / "source") as source, crossdock_in(tmp_path / "target") as target:
        fill_source(source, name)
        settings = settings_for_kills("exactly-once", batches=2000)
        ends = {"destination": f"/queue/{name}"}, end(target, "crossdock", f"/queue/{name}")
        restart_with(source, table(name, *ends, **settings))
        victims = [("source", source), ("target", target)] * 3
        check_kills(source, target, name, victims, "exactly-once", settings["batch_size"])
