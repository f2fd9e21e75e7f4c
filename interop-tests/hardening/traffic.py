"""The soak's clients. Each function is one visit: it connects, works, and leaves in good order or not."""

from __future__ import annotations

import itertools
import os
import random
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import raw_amqp
import raw_amqp1
import raw_native
from clients import PATIENCE, Clients, Consumer, Stomp, declare, depth, drain, eventually, get, publish
from configured import HOST
from pika import spec
from raw_amqp1 import Described
from watched import KIB, MIB, TCP_LISTENERS, Watched

# Every protocol feeds and drains the first. The others keep their messages a while, so that segments are compacted.
LEDGER, LAGGING, LARGE = QUEUES = "ledger", "lagging", "large"
BATCH = 4
LAG = 100
PERSISTENT = {"persistent": "true"}


class Books:
    """Numbers the persistent messages, and knows which were confirmed and have not come back."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._confirmed: set[int] = set()
        self._received: set[int] = set()
        self.bytes_confirmed = 0

    @contextmanager
    def sending(self, size: int | None = None) -> Iterator[bytes]:
        """Gives a body, which counts as confirmed if the block ends well."""
        with self._lock:
            number = next(self._numbers)
        size = size or random.choice([32, KIB, 20 * KIB, 90 * KIB])
        yield (b"%d %d " % (number, size)).ljust(size, b".")
        with self._lock:
            self._confirmed.add(number)
            self.bytes_confirmed += size

    def receive(self, body: bytes) -> None:
        number, size, _ = body.split(b" ", 2)
        assert len(body) == int(size), f"message {number!r} has {len(body)} bytes, and was sent with {size!r}"
        with self._lock:
            self._received.add(int(number))

    def confirmed(self) -> int:
        return len(self._confirmed)

    def missing(self) -> list[int]:
        return sorted(self._confirmed - self._received)


def _toss() -> bool:
    return random.random() < 0.5


def _unique() -> str:
    return f"churn-{uuid.uuid4().hex}"


def _either(listener: str) -> str:
    return random.choice([listener, f"{listener}-tls"])


class Traffic:
    def __init__(self, broker: Watched) -> None:
        self.broker, self.books = broker, Books()
        with self._clients() as clients:
            channel = clients.amqp()
            for queue in QUEUES:
                declare(channel, queue)
        self._urls = itertools.cycle(["crossdock", "crossdocks", "quic", "ws", "wss"])

    def visits(self) -> dict[Callable[[], None], float]:
        """With the seconds from one to the next."""
        return {
            self.amqp: 0.5,
            self.amqp_topology: 1,
            self.amqp_abandoning: 0.5,
            self.amqp1: 0.5,
            self.stomp: 0.5,
            self.stomp_subscriptions: 1,
            self.native: 0.5,
            self.rust_client: 2,
            self.http: 1,
            self.large_and_lagging: 2,
            self.stranger: 0.25,
        }

    def _clients(self) -> closing[Clients]:
        return closing(Clients(self.broker))

    def stay(self, is_over: threading.Event) -> None:
        """Two connections that last, while their channels, consumers, subscriptions and transactions come and go."""
        with self._clients() as clients:
            connection, stomp = clients.amqp().connection, clients.stomp()
            while not is_over.wait(0.2):
                name = _unique()
                subscription = stomp.subscribe(f"/topic/{name}", {"ack": "client"})
                with connection.channel() as channel:
                    queue = str(channel.queue_declare("", exclusive=True).method.queue)
                    channel.queue_bind(queue, "amq.topic", name)
                    consumer = Consumer(channel, queue)
                    stomp.write("BEGIN", {"transaction": name})
                    stomp.write("SEND", {"destination": f"/topic/{name}", "transaction": name}, name)
                    stomp.write("COMMIT", {"transaction": name})
                    assert consumer.receive().text == stomp.receive().text == name
                    channel.queue_delete(queue)
                stomp.call("UNSUBSCRIBE", {"id": subscription})

    def amqp(self) -> None:
        with self._clients() as clients:
            is_transacted = _toss()
            channel = clients.amqp(confirm=not is_transacted)
            if is_transacted:
                channel.tx_select()
            for _ in range(BATCH):
                with self.books.sending() as body:
                    publish(channel, LEDGER, body, delivery_mode=2)
                    if is_transacted:
                        channel.tx_commit()
            # More than the others leave, so that the queue does not grow.
            for _ in range(10 * BATCH):
                method, _, taken = channel.basic_get(LEDGER)
                if not (method and method.delivery_tag and taken):
                    break
                self.books.receive(taken)
                channel.basic_ack(method.delivery_tag)
            if is_transacted:
                channel.tx_commit()

    def top_up(self) -> None:
        """For a visit that is waiting for a message when the others have ended."""
        with self._clients() as clients, self.books.sending() as body:
            publish(clients.amqp(), LEDGER, body, delivery_mode=2)

    def amqp_topology(self) -> None:
        """A durable exchange and queue, through which messages expire into an exclusive one."""
        with self._clients() as clients:
            channel, name = clients.amqp(), _unique()
            dead = str(channel.queue_declare("", exclusive=True).method.queue)
            channel.exchange_declare(name, random.choice(["direct", "fanout", "topic", "headers"]), durable=True)
            declare(
                channel, name, {"x-message-ttl": 5, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}
            )
            channel.queue_bind(name, name, name)
            publish(channel, name, name, exchange=name, delivery_mode=random.choice([1, 2]), headers={"x-delay": 5})
            assert get(channel, dead).text == name
            channel.queue_delete(name)
            channel.exchange_delete(name)

    def amqp_abandoning(self) -> None:
        """Leaves behind a queue, a consumer, a delivery, a transaction and half a message."""
        with raw_amqp.Amqp(self.broker.dial(_either("amqp"))) as client:
            name = _unique()
            client.log_in().call(spec.Queue.Declare(queue=name, exclusive=True))
            client.call(spec.Basic.Consume(queue=name))
            client.call(spec.Basic.Get(queue=LEDGER))
            client.call(spec.Tx.Select())  # type: ignore[no-untyped-call]
            unfinished = raw_amqp.message(name, bytes(random.choice([KIB] * 9 + [2 * MIB])))[:-100]
            client.write(raw_amqp.message(name, bytes(KIB)) + unfinished)

    def amqp1(self) -> None:
        with raw_amqp1.Amqp1(self.broker.dial(_either("amqp"))) as client:
            client.log_in().open_sender(Described(raw_amqp1.TARGET, [LEDGER]))
            for _ in range(BATCH):
                with self.books.sending() as body:
                    assert client.send(raw_amqp1.message(body)).code == raw_amqp1.ACCEPTED
            if _toss():
                client.open_receiver([None, None, None, None, True], credit=1)  # A temporary queue.
                return
            client.open_receiver([LEDGER], credit=1)
            # Others may have taken them all, but more will come.
            delivery, body = client.receive()
            if _toss():
                self.books.receive(body)
                client.accept(delivery)
                client.close()

    def stomp(self) -> None:
        with self._clients() as clients:
            client = clients.stomp(ws=_toss())
            for _ in range(BATCH):
                with self.books.sending() as body:
                    client.send(f"/queue/{LEDGER}", body, PERSISTENT)
            client.subscribe(f"/queue/{LEDGER}", {"ack": "client-individual", "prefetch-count": 2})
            if (message := client.poll(0.05)) and _toss():
                self.books.receive(message.body)
                client.ack(message)
                client.disconnect()

    def stomp_subscriptions(self) -> None:
        """A durable subscription with a selector, which is dropped, resumed and removed, and a temporary queue."""
        with self._clients() as clients:
            name = _unique()
            durable = {"durable-subscription-name": name, "selector": f"wanted = '{name}'"}

            def subscribed() -> Stomp:
                client = clients.stomp({"client-id": name}, ws=_toss())
                client.subscribe(f"/topic/{name}.#", durable)
                return client

            subscribed().disconnect()
            caller = clients.stomp(ws=_toss())
            caller.send(f"/topic/{name}.a", name, PERSISTENT | {"wanted": name, "reply-to": "/temp-queue/answers"})
            server = subscribed()
            server.send(server.receive()["reply-to"], name)
            assert caller.receive().text == name
            server.call("UNSUBSCRIBE", {"durable-subscription-name": name})

    def native(self) -> None:
        with raw_native.Native(self.broker.dial(_either("native"))) as client:
            client.log_in()
            for _ in range(BATCH):
                with self.books.sending() as body:
                    client.call(raw_native.SEND, raw_native.send_fields(LEDGER), body)
            client.call(raw_native.SEND, raw_native.send_fields(LEDGER, transaction=1), b"never committed")
            client.call(raw_native.APPEND, b"\x01\0" + raw_native.sized(bytes(KIB)))
            if _toss():
                client.call(raw_native.CLOSE, session=0)

    def rust_client(self) -> None:
        """`crossdock bench` over each transport in turn. It checks its own messages, unless it is killed."""
        scheme = next(self._urls)
        listener = {"crossdock": "native", "crossdocks": "native-tls", "ws": "websocket", "wss": "websocket-tls"}
        url = f"{scheme}://{self.broker.host}:{self.broker.port(listener.get(scheme, scheme))}"
        command = [os.environ["CROSSDOCK"], "bench", url, "--size", "1KiB", "--rate", "1000", "--consumers", "2"]
        command += ["--ca", str(self.broker.ca)] * (scheme not in ("crossdock", "ws")) + ["--persistent"] * _toss()
        if random.random() < 0.8:
            run = subprocess.run([*command, "--count", "200"], capture_output=True, text=True, timeout=4 * PATIENCE)
            assert run.returncode == 0, f"{url}: {run.stderr}"
            return
        with subprocess.Popen([*command, "--seconds", "30"], stdout=subprocess.DEVNULL) as doomed:
            try:
                queue = eventually(lambda: next((name for name in self.queues() if "bench" in name), None))
                time.sleep(0.2)
            finally:
                doomed.kill()
        self.broker.call("DELETE", f"api/queues/%2F/{queue}")

    def queues(self) -> list[str]:
        return sorted(queue["name"] for queue in self.broker.call("GET", "api/queues?columns=name"))

    def http(self) -> None:
        destination = {"destination": f"/queue/{LEDGER}"}
        with self.books.sending() as body:
            self.broker.call("POST", f"{HOST}/send", params=destination, data=body)
        for message in self.broker.call("POST", f"{HOST}/receive", params=destination | {"lease_ms": "1000"}):
            if _toss():  # Or else the lease lapses.
                self.books.receive(message["body"].encode())
                self.broker.ask("POST", f"v1/leases/{message['lease']}/ack")
        assert self.broker.ask("GET", random.choice(["metrics", "api/overview", "v1/connections", f"{HOST}/queues"])).ok

    def large_and_lagging(self) -> None:
        with self._clients() as clients:
            channel = clients.amqp()
            with self.books.sending() as body:
                publish(channel, LAGGING, body, delivery_mode=2)
            if random.random() < 0.2:
                with self.books.sending(2 * MIB) as body:
                    publish(channel, LARGE, body, delivery_mode=2)
            for queue, kept in (LAGGING, LAG), (LARGE, 1):
                if depth(channel, queue) > kept:
                    self.books.receive(get(channel, queue).body)

    def stranger(self) -> None:
        """Says nothing, or nonsense."""
        listener = random.choice(TCP_LISTENERS)
        with self.broker.dial(listener, shake_hands=_toss()) as connected, suppress(ConnectionError):
            connected.sendall(random.randbytes(random.choice([0, 3, 300])))

    def collect_the_rest(self) -> None:
        with self._clients() as clients:
            channel = clients.amqp()
            for queue in QUEUES:
                for text in drain(channel, queue):
                    self.books.receive(text.encode())
