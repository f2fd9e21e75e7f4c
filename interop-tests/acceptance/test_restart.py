"""What the broker has promised to keep is still there after SIGKILL and a restart.

Restarts are slow, so the tests marked `across_a_crash` share one: each runs up to its `yield`, the broker is killed
and started, and each runs on from there.
"""

import contextlib
import itertools
import random
import threading
import time
import uuid

import pika
import pytest
from clients import Clients, Consumer, declare, depth, drain, eventually, exists, get, publish, refused

pytest_plugins = ["clients"]
pytestmark = pytest.mark.timeout(300, func_only=True)
both = pytest.mark.oracle("rabbitmq", "activemq")
rabbitmq = pytest.mark.oracle("rabbitmq")
activemq = pytest.mark.oracle("activemq")

PERSISTENT = {"persistent": "true"}
ACK_FLUSH_SECONDS = 2  # acknowledgements are not confirmed, so a broker may take a moment to store them


def across_a_crash(scenario):
    def test(resumable):
        if isinstance(paused := resumable[scenario], BaseException):
            raise paused
        next(paused, None)

    test.scenario = scenario
    return test


@pytest.fixture(scope="module")
def resumable(request, broker):
    with contextlib.closing(Clients(broker)) as clients:
        paused = {}
        for item in request.session.items:
            scenario = getattr(getattr(item, "function", None), "scenario", None)
            if not scenario or item.get_closest_marker("skip"):
                continue
            if broker.kind in ("crossdock", *item.get_closest_marker("oracle").args):
                paused[scenario] = scenario(clients, f"t{uuid.uuid4().hex[:12]}")
                try:
                    next(paused[scenario])
                except Exception as error:  # noqa: BLE001 - raised again in the test that it belongs to
                    paused[scenario] = error
        time.sleep(ACK_FLUSH_SECONDS)
        broker.kill()
        broker.start()
        yield paused


@rabbitmq
@across_a_crash
def test_confirmed_messages_keep_their_order_and_properties(clients, name):
    channel = clients.amqp()
    declare(channel, name)
    bodies = [b"", random.randbytes(1_000_000), *(b"%d" % number for number in range(20))]
    publish(channel, name, *bodies, delivery_mode=2, correlation_id="c", headers={"list": [1, "two"]})
    yield
    channel = clients.amqp()
    messages = [get(channel, name) for _ in bodies]
    assert [message.body for message in messages] == bodies
    assert (messages[0].properties.correlation_id, messages[0].properties.headers) == ("c", {"list": [1, "two"]})
    assert depth(channel, name) == 0


@rabbitmq
@across_a_crash
def test_acknowledged_messages_stay_gone_and_held_ones_are_redelivered(clients, name):
    channel = clients.amqp()
    declare(channel, name)
    publish(channel, name, *"abcd", delivery_mode=2)
    held = [get(channel, name, auto_ack=False) for _ in range(3)]
    channel.basic_ack(held[0].tag)
    channel.basic_ack(held[2].tag)
    publish(channel, name, "e", delivery_mode=2)
    yield
    channel = clients.amqp()
    first = get(channel, name)
    assert (first.text, first.method.redelivered, drain(channel, name)) == ("b", True, ["d", "e"])


@rabbitmq
@across_a_crash
def test_durable_topology_is_as_it_was_left(clients, name):
    channel = clients.amqp()
    channel.exchange_declare(name, "topic", durable=True)
    declare(channel, name, {"x-max-length": 2})
    for key in "kept.*", "unbound.*":
        channel.queue_bind(name, name, key)
    channel.queue_unbind(name, name, "unbound.*")
    channel.queue_delete(declare(channel, f"{name}.deleted"))
    channel.queue_declare(f"{name}.exclusive", exclusive=True)
    yield
    channel = clients.amqp()
    for key in "kept.1", "kept.2", "kept.3", "unbound.1":
        publish(channel, key, key, exchange=name)
    assert drain(channel, name) == ["kept.2", "kept.3"]
    assert not exists(channel.connection, f"{name}.deleted") and not exists(channel.connection, f"{name}.exclusive")
    with refused(406):
        declare(channel, name)


@rabbitmq
@across_a_crash
def test_users_vhosts_and_policies_remain(clients, name):
    clients.api("PUT", f"vhosts/{name}")
    clients.api("PUT", f"users/{name}", {"password": "secret", "tags": ""})
    clients.api("PUT", f"permissions/{name}/{name}", {"configure": ".*", "write": ".*", "read": ".*"})
    clients.api("PUT", f"policies/{name}/short", {"pattern": "^jobs$", "definition": {"max-length": 1}})
    yield
    channel = clients.amqp(f"amqp://{name}:secret@{clients.broker.host}:{clients.broker.amqp_port}/{name}")
    publish(channel, declare(channel, "jobs"), "a", "b")
    assert drain(channel, "jobs") == ["b"]


@both
@across_a_crash
def test_stomp_keeps_what_was_receipted_or_committed(clients, name):
    client = clients.stomp()
    client.send(f"/queue/{name}", "receipted", PERSISTENT | {"tenant": "a"})
    for transaction in "open", "committed":
        client.call("BEGIN", {"transaction": transaction})
        client.write("SEND", PERSISTENT | {"destination": f"/queue/{name}", "transaction": transaction}, transaction)
    client.call("COMMIT", {"transaction": "committed"})
    yield
    client = clients.stomp()
    client.subscribe(f"/queue/{name}")
    first = client.receive()
    assert (first.text, first["tenant"], client.exactly(1)) == ("receipted", "a", ["committed"])


@activemq
@across_a_crash
def test_durable_subscription_keeps_its_selector_and_its_place(clients, name):
    durable = {"activemq.subscriptionName": "alerts", "selector": "level = 'high'", "ack": "client-individual"}
    client = clients.stomp({"client-id": name})
    client.subscribe(f"/topic/{name}", durable)
    for body in "acknowledged", "held":
        client.send(f"/topic/{name}", body, PERSISTENT | {"level": "high"})
    client.ack(client.receive())
    yield
    client = clients.stomp({"client-id": name})
    for level in "low", "high":
        client.send(f"/topic/{name}", level, PERSISTENT | {"level": level})
    client.subscribe(f"/topic/{name}", durable)
    assert client.exactly(2) == ["held", "high"]


@activemq
@across_a_crash
def test_scheduled_messages_keep_their_time(clients, name):
    client = clients.stomp()
    for body, delay in ("in an hour", 3_600_000), ("soon", 6000):
        client.send(f"/queue/{name}", body, PERSISTENT | {"AMQ_SCHEDULED_DELAY": delay})
    yield
    client = clients.stomp()
    client.subscribe(f"/queue/{name}")
    assert client.exactly(1) == ["soon"]


@both
def test_clean_shutdown_with_a_client_connected_keeps_the_last_acknowledgement(broker, clients, name):
    client = clients.stomp()
    for body in "acknowledged", "held":
        client.send(f"/queue/{name}", body, PERSISTENT)
    client.subscribe(f"/queue/{name}", {"ack": "client-individual"})
    client.ack(client.receive())
    try:
        broker.stop()
    finally:
        broker.start()
    client = clients.stomp()
    client.subscribe(f"/queue/{name}")
    assert client.exactly(1) == ["held"]


def crash_while_sending(broker, send):
    """Kills the broker in mid-stream and starts it again; returns the bodies that it had confirmed."""
    confirmed = []

    def stream():
        with contextlib.suppress(OSError, pika.exceptions.AMQPError):
            for body in map(str, itertools.count()):
                send(body)
                confirmed.append(body)

    sender = threading.Thread(target=stream, daemon=True)
    sender.start()
    eventually(lambda: len(confirmed) >= 200, timeout=60)
    broker.kill()
    sender.join()
    broker.start()
    return confirmed


@rabbitmq
def test_no_confirmed_message_is_lost_in_mid_stream(broker, clients, channel, queue):
    confirmed = crash_while_sending(broker, lambda body: publish(channel, queue, body, delivery_mode=2))
    assert Consumer(clients.amqp(), queue).texts(len(confirmed)) == confirmed


@activemq
def test_no_receipted_message_is_lost_in_mid_stream(broker, clients, name):
    producer = clients.stomp()
    confirmed = crash_while_sending(broker, lambda body: producer.send(f"/queue/{name}", body, PERSISTENT))
    consumer = clients.stomp()
    consumer.subscribe(f"/queue/{name}")
    assert consumer.texts(len(confirmed)) == confirmed
