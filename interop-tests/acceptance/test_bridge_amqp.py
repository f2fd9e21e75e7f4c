"""The corner cases of the bridge's AMQP 0-9-1 endpoint, against a real RabbitMQ."""

import datetime
from contextlib import closing, suppress
from pathlib import Path

import pika
import pytest
from bridges import end
from clients import eventually
from test_tls import TlsBroker

pytest_plugins = ["bridges", "clients"]
pytestmark = [pytest.mark.timeout(120, func_only=True), pytest.mark.filterwarnings("ignore:BlockingConnection")]

RABBITMQ_MAX_MESSAGE_SIZE = 16 << 20
QUALITIES = pytest.mark.parametrize("quality", ["at-least-once", "exactly-once"])


class Queues:
    """Durable queues on one broker, under names that belong to one test."""

    def __init__(self, broker, prefix, connection=None):
        self.broker, self.prefix = broker, prefix
        self.connection = connection or pika.BlockingConnection(pika.URLParameters(broker.amqp_url))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def close(self):
        self.connection.close()

    def name(self, label):
        return f"{self.prefix}.{label}"

    def declare(self, label, arguments=None):
        self.channel.queue_declare(self.name(label), durable=True, arguments=arguments)

    def end(self, label, arguments=None):
        self.declare(label, arguments)
        return end(self.broker, "amqp", f"/queue/{self.name(label)}")

    def retries(self):
        self.declare("dead")
        return {"max_delivery_attempts": 2, "redelivery_delay": "20ms", "dead_letter_queue": self.name("dead")}

    def put(self, label, body, **properties):
        self.channel.basic_publish("", self.name(label), body, pika.BasicProperties(delivery_mode=2, **properties))

    def state(self, label):
        return self.channel.queue_declare(self.name(label), passive=True).method

    def take(self, label, count):
        """The properties and bodies of all that the queue has, once that is at least `count`."""
        eventually(lambda: self.state(label).message_count >= count)
        gets = iter(lambda: self.channel.basic_get(self.name(label), auto_ack=True), (None, None, None))
        return [(properties, body) for _, properties, body in gets]

    def bodies(self, label, count):
        return [body for _, body in self.take(label, count)]

    def dead_letters(self, count, cause):
        letters = self.take("dead", count)
        assert all(cause in properties.headers["x-bridge-error"] for properties, _ in letters), letters[0][0]
        return [body for _, body in letters]


@pytest.fixture
def rabbit(rabbitmq, name):
    with closing(Queues(rabbitmq, name)) as queues:
        yield queues


def numbers(*bounds):
    return [b"%d" % number for number in range(*bounds)]


def test_a_nack_is_dead_lettered_with_its_cause(rabbit, bridge):
    source = rabbit.end("out")
    target = rabbit.end("in", {"x-max-length-bytes": 100, "x-overflow": "reject-publish"})
    for body in b"before", b"x" * 101, b"after":
        rabbit.put("out", body)
    bridge(source, target, **rabbit.retries())
    assert rabbit.dead_letters(1, "nacked") == [b"x" * 101]
    assert rabbit.bodies("in", 2) == [b"before", b"after"]


@QUALITIES
def test_a_return_is_pinned_on_the_right_message(rabbit, bridge, quality):
    """The returns overtake the confirms of the quorum queue. In a transaction, they come after the commit."""
    source, exchange = rabbit.end("out"), rabbit.name("sorter")
    rabbit.declare("in", {"x-queue-type": "quorum"})
    rabbit.channel.exchange_declare(exchange, "headers")
    rabbit.channel.queue_bind(rabbit.name("in"), exchange, "", {"routable": True})
    for number, body in enumerate(numbers(100)):
        rabbit.put("out", body, headers={"routable": number % 10 != 9})
    running = bridge(source, end(rabbit.broker, "amqp", f"/exchange/{exchange}"), quality=quality, **rabbit.retries())
    returned = numbers(9, 100, 10)
    assert sorted(rabbit.dead_letters(10, "312 NO_ROUTE"), key=int) == returned
    running.stop()
    assert rabbit.bodies("in", 90) == [body for body in numbers(100) if body not in returned]
    assert rabbit.state("out").message_count == 0


@QUALITIES
def test_a_missing_exchange_is_a_refusal(rabbit, bridge, quality):
    source = rabbit.end("out")
    for body in numbers(3):
        rabbit.put("out", body)
    bridge(source, end(rabbit.broker, "amqp", "/exchange/missing/key"), quality=quality, **rabbit.retries())
    assert sorted(rabbit.dead_letters(3, "no exchange 'missing'")) == numbers(3)


def test_a_message_that_is_too_large_is_dead_lettered_and_its_neighbours_pass(crossdock, rabbit, bridge, name):
    with closing(Queues(crossdock, name)) as ours:
        source, large = ours.end("out"), b"x" * (RABBITMQ_MAX_MESSAGE_SIZE + 1)
        for body in b"before", large, b"after":
            ours.put("out", body)
        bridge(source, rabbit.end("in"), **ours.retries() | {"max_delivery_attempts": 1})
        assert [len(body) for body in ours.dead_letters(1, "is larger than")] == [len(large)]
    arrived = set()
    eventually(lambda: arrived.update(rabbit.bodies("in", 1)) or b"after" in arrived)
    assert arrived == {b"before", b"after"}


def test_one_broker_moves_exactly_once_by_transaction(rabbit, bridge):
    source, target = rabbit.end("out"), rabbit.end("in")
    for body in numbers(2000):
        rabbit.put("out", body)
    running = bridge(source, target, quality="exactly-once", batch_size=5)
    eventually(lambda: rabbit.state("in").message_count > 0)
    running.kill()
    assert rabbit.state("in").message_count < 2000, "the kill came too late to show anything"
    eventually(lambda: rabbit.state("out").consumer_count == 0)
    running.start()
    eventually(lambda: rabbit.state("in").message_count >= 2000, timeout=60)
    running.stop()
    assert sorted(rabbit.bodies("in", 2000), key=int) == numbers(2000)
    assert rabbit.state("out").message_count == 0


def test_a_commit_to_a_full_queue_loses_nothing(rabbit, bridge):
    source, target = rabbit.end("out"), rabbit.end("in", {"x-max-length": 0, "x-overflow": "reject-publish"})
    for body in numbers(3):
        rabbit.put("out", body)
    bridge(source, target, quality="exactly-once", **rabbit.retries())
    assert sorted(rabbit.dead_letters(3, "nacked")) == numbers(3)


def test_exactly_once_dead_letters_a_message_without_an_id(crossdock, rabbit, bridge, name):
    with closing(Queues(crossdock, name)) as ours:
        source, target = rabbit.end("out"), {**ours.end("in"), "detects_duplicates": True}
        for body, message_id in (b"first", "1"), (b"nameless", None), (b"again", "1"), (b"last", "2"):
            rabbit.put("out", body, message_id=message_id)
        bridge(source, target, quality="exactly-once", **rabbit.retries())
        assert rabbit.dead_letters(1, " id") == [b"nameless"]
        assert ours.bodies("in", 2) == [b"first", b"last"]


@pytest.mark.parametrize("scheme", ["amqp", "amqp10", "stomp"])
def test_rabbitmq_is_not_believed_to_detect_duplicates(crossdock, rabbitmq, bridge, name, scheme):
    target = end(rabbitmq, scheme, f"/queue/{name}", detects_duplicates=True)
    running = bridge(end(crossdock, "crossdock", f"/queue/{name}"), target, quality="exactly-once")
    eventually(lambda: "RabbitMQ detects no duplicates" in running.log)


def test_properties_cross_but_routing_and_delivery_headers_do_not(rabbit, bridge):
    source, target = rabbit.end("out", {"x-queue-type": "quorum"}), rabbit.end("in")
    headers = {"n": 1 << 40, "yes": True, "raw": b"\xff", "list": [1, "a", None], "map": {"k": "v"}}
    headers["when"] = datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
    kept = {"message_id": "m", "correlation_id": "c", "reply_to": "r", "type": "t", "app_id": "a", "priority": 7}
    kept |= {"content_type": "text/plain", "content_encoding": "identity", "timestamp": 1_600_000_000}
    copies = [rabbit.name("late")]
    rabbit.put("out", b"", headers=headers | {"CC": copies}, expiration="60000", user_id="guest", **kept)
    rabbit.declare("late")
    rabbit.channel.basic_nack(rabbit.channel.basic_get(rabbit.name("out"))[0].delivery_tag)
    bridge(source, target)
    [(arrived, _)] = rabbit.take("in", 1)
    assert {key: getattr(arrived, key) for key in kept} == kept
    assert {key: arrived.headers[key] for key in headers} == headers
    assert (arrived.delivery_mode, arrived.user_id, arrived.headers["x-original-cc"]) == (2, None, copies)
    assert 50_000 < int(arrived.expiration) <= 60_000
    assert not {"CC", "x-delivery-count"} & arrived.headers.keys()
    assert rabbit.state("late").message_count == 0


def test_an_id_that_is_not_text_crosses_in_a_header(rabbit, bridge):
    source, target = rabbit.end("out"), rabbit.end("in")
    rabbit.put("out", b"binary", correlation_id=b"\xff\x00", headers={"own": 1})
    bridge(source, target)
    [(arrived, body)] = rabbit.take("in", 1)
    assert (body, arrived.headers["x-correlation-id"], arrived.headers["own"]) == (b"binary", b"\xff\x00", 1)


def test_a_durable_subscription_collects_while_the_bridge_is_away(rabbit, bridge, name):
    source = end(rabbit.broker, "amqp", f"/topic/{name}.>")
    running = bridge(source, rabbit.end("in"), client_id=name, durable_subscription="feed")
    rabbit.declare("feed")
    eventually(lambda: rabbit.state("feed").consumer_count == 1)
    running.stop()
    rabbit.channel.basic_publish("amq.topic", f"{name}.a.b", b"kept")
    running.start()
    assert rabbit.bodies("in", 1) == [b"kept"]


def test_a_deleted_source_is_made_again_and_no_thread_is_left_behind(rabbit, bridge):
    running = bridge(rabbit.end("out"), rabbit.end("in"))

    def threads():
        # One may end between the listing and the look at it.
        with suppress(FileNotFoundError, ProcessLookupError):
            return sum("lapin" in task.read_text() for task in Path(f"/proc/{running.process.pid}/task").glob("*/comm"))

    for body in numbers(3):
        eventually(lambda: rabbit.state("out").consumer_count == 1)
        rabbit.channel.queue_delete(rabbit.name("out"))
        rabbit.declare("out")
        rabbit.put("out", body)
        assert rabbit.bodies("in", 1) == [body]
    eventually(lambda: threads() == 2)
    assert "cancelled the consumer" in running.log


def test_a_wrong_password_is_reported_and_never_shown(rabbit, bridge):
    source = rabbit.end("out")
    running = bridge({**source, "url": source["url"].replace(":guest@", ":hunter2@")}, rabbit.end("in"))
    eventually(lambda: "ACCESS_REFUSED" in running.log)
    assert "hunter2" not in running.log


def test_amqps_verifies_the_broker_and_presents_a_certificate(rabbit, bridge, tmp_path, name):
    tls = TlsBroker(tmp_path).start()
    try:
        with closing(Queues(tls, name, tls.pika(tls.context()))) as ours:
            source = rabbit.end("out")
            target = {**ours.end("in"), "url": f"amqps://{tls.host}:{tls.port('amqp-tls')}"}
            target |= {"client_certificate": tls.certificate, "client_key": tls.key}
            rabbit.put("out", b"sealed")
            distrustful = bridge(source, target)
            eventually(lambda: "UnknownIssuer" in distrustful.log)
            distrustful.stop()
            bridge(source, target | {"ca_file": tls.ca})
            assert ours.bodies("in", 1) == [b"sealed"]
    finally:
        tls.kill()
