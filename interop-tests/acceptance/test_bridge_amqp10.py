"""The corners of the bridge's AMQP 1.0 endpoint, against a real Artemis and a real RabbitMQ."""

import json
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest
from bridges import end
from clients import Clients, Consumer, declare, depth, eventually, get, publish

pytest_plugins = ["clients", "bridges"]


@pytest.fixture
def at():
    """`at(broker)` opens clients, which close with the test."""
    with ExitStack() as stack:
        yield lambda broker: stack.enter_context(closing(Clients(broker)))


@pytest.fixture
def home(crossdock, at, name):
    """A channel to Crossdock, where the queues NAME.out and NAME.in are."""
    channel = at(crossdock).amqp()
    for side in ("out", "in"):
        declare(channel, f"{name}.{side}")
    return channel


def ours(crossdock, queue):
    return end(crossdock, "crossdock", f"/queue/{queue}")


def manage(client, resource, operation, *arguments):
    """Calls one of Artemis's management operations."""
    headers = {"_AMQ_ResourceName": resource, "_AMQ_OperationName": operation}
    client.send("activemq.management", json.dumps(arguments), headers)


def await_subscription(send, channel, queue):
    """A topic keeps nothing until the bridge has subscribed, so this sends until something crosses."""
    eventually(lambda: send("probe") or depth(channel, queue))
    send("last probe")
    while get(channel, queue).text != "last probe":
        pass


@pytest.mark.parametrize("peer", ["artemis", "rabbitmq"])
def test_types_and_a_large_body_survive_a_round_trip(peer, request, crossdock, home, bridge, name):
    theirs = end(request.getfixturevalue(peer), "amqp10", f"/queue/{name} é")
    headers = {"flag": True, "int": -7, "long": 1 << 40, "text": "größe", "bytes": b"\0\xff", "JMSXGroupID": "g"}
    headers |= {"x-own": "kept", "time": datetime(2030, 1, 2, tzinfo=UTC)}
    properties = {"message_id": "m", "correlation_id": "c", "reply_to": "replies", "type": "order", "app_id": "shop"}
    properties |= {"content_type": "image/png", "content_encoding": "gzip", "delivery_mode": 2, "priority": 7}
    body = bytes(range(256)) * 4096
    publish(home, f"{name}.out", body, headers=headers | {"list": [1, {"a": "b"}]}, expiration="600000", **properties)

    bridge(ours(crossdock, f"{name}.out"), theirs)
    bridge(theirs, ours(crossdock, f"{name}.in"))

    back = get(home, f"{name}.in")
    assert back.body == body
    assert {key: getattr(back.properties, key) for key in properties} == properties
    assert {key: back.properties.headers[key] for key in headers} == headers
    assert json.loads(back.properties.headers["list"]) == [1, {"a": "b"}]
    assert 570_000 < int(back.properties.expiration) < 600_000


def test_a_selector_leaves_the_rest_on_the_queue(artemis, crossdock, at, home, bridge, name):
    client = at(artemis).stomp()
    for colour in ("red", "blue", "red"):
        client.send(f"/queue/{name}", colour, {"colour": colour})

    bridge(end(artemis, "amqp10", f"/queue/{name}"), ours(crossdock, f"{name}.in"), selector="colour = 'red'")

    assert Consumer(home, f"{name}.in", auto_ack=True).exactly(2) == ["red", "red"]
    client.subscribe(f"/queue/{name}")
    assert client.exactly(1) == ["blue"]


@pytest.mark.parametrize("peer", ["artemis", "rabbitmq"])
def test_a_durable_subscription_collects_while_the_bridge_is_away(peer, request, crossdock, at, home, bridge, name):
    broker = request.getfixturevalue(peer)
    client, topic = at(broker).stomp(), f"/topic/{name}"
    running = bridge(end(broker, "amqp10", topic), ours(crossdock, f"{name}.in"), durable_subscription="all")
    await_subscription(lambda body: client.send(topic, body), home, f"{name}.in")

    running.stop()
    client.send(topic, "after a stop")
    running.start()
    assert get(home, f"{name}.in").text == "after a stop"

    running.kill()
    client.send(topic, "after a kill")
    running.start()
    eventually(lambda: get(home, f"{name}.in").text == "after a kill")


def test_a_rejection_ends_in_the_dead_letter_queue_with_its_cause(artemis, crossdock, at, home, bridge, name):
    client = at(artemis).stomp()
    manage(client, "broker", "addAddressSettings", name, '{"maxSizeMessages": 1, "addressFullMessagePolicy": "FAIL"}')
    dead = declare(home, f"{name}.dead")
    # In one batch, because Artemis takes back its credit as soon as it is full.
    settings = {"batch_size": 2, "batch_time": "1m", "max_delivery_attempts": 1, "dead_letter_queue": dead}
    bridge(ours(crossdock, f"{name}.out"), end(artemis, "amqp10", f"/queue/{name}"), **settings)

    publish(home, f"{name}.out", "fits", "overflows")

    letter = get(home, dead)
    assert letter.text == "overflows"
    assert "amqp:resource-limit-exceeded" in str(letter.properties.headers)

    publish(home, f"{name}.out", "waits for credit", "too")
    manage(client, "broker", "addAddressSettings", name, '{"maxSizeMessages": 9, "addressFullMessagePolicy": "FAIL"}')
    client.subscribe(f"/queue/{name}")
    assert client.exactly(3) == ["fits", "waits for credit", "too"]


def test_a_stop_releases_what_is_held_at_no_cost_and_in_order(artemis, crossdock, at, bridge, name):
    client = at(artemis).stomp()
    # So a counted delivery would send a message to Artemis's own dead-letter queue.
    manage(client, "broker", "addAddressSettings", name, '{"maxDeliveryAttempts": 1}')
    bodies = [str(number) for number in range(20)]
    for body in bodies:
        client.send(f"/queue/{name}", body)
    running = bridge(end(artemis, "amqp10", f"/queue/{name}"), ours(crossdock, name), batch_time="1m")
    eventually(lambda: running.reports(f"held={len(bodies)} "))
    client.call("UNSUBSCRIBE", {"id": client.subscribe(f"/queue/{name}")})
    assert client.poll() is None, "the bridge holds them all"

    running.stop()

    client.subscribe(f"/queue/{name}")
    assert client.exactly(len(bodies)) == bodies


@pytest.mark.parametrize("peer", ["artemis", "rabbitmq"])
def test_at_most_once_waits_for_each_flush_and_keeps_the_order(peer, request, crossdock, home, bridge, name):
    theirs = end(request.getfixturevalue(peer), "amqp10", f"/queue/{name}")
    bodies = [str(number) for number in range(200)]
    publish(home, f"{name}.out", *bodies)

    bridge(ours(crossdock, f"{name}.out"), theirs)
    bridge(theirs, ours(crossdock, f"{name}.in"), quality="at-most-once", batch_size=5)

    assert Consumer(home, f"{name}.in", auto_ack=True).exactly(len(bodies)) == bodies


def test_on_rabbitmq_only_a_topic_may_have_no_takers(rabbitmq, crossdock, home, bridge, name):
    dead = declare(home, f"{name}.dead")
    retries = {"max_delivery_attempts": 1, "dead_letter_queue": dead}
    publish(home, f"{name}.out", "to a topic")
    running = bridge(ours(crossdock, f"{name}.out"), end(rabbitmq, "amqp10", f"/topic/{name}"), **retries)
    eventually(lambda: running.reports("forwarded=1 "))
    running.stop()
    assert (depth(home, f"{name}.out"), depth(home, dead)) == (0, 0)

    publish(home, f"{name}.out", "to an exchange")
    bridge(ours(crossdock, f"{name}.out"), end(rabbitmq, "amqp10", f"/exchange/amq.direct/{name}"), **retries)
    letter = get(home, dead)
    assert letter.text == "to an exchange"
    assert "released" in str(letter.properties.headers)


def test_on_rabbitmq_the_url_names_a_virtual_host(rabbitmq, crossdock, at, home, bridge, name):
    clients = at(rabbitmq)
    clients.api("PUT", f"vhosts/{name}")
    clients.api("PUT", f"permissions/{name}/guest", {"configure": ".*", "write": ".*", "read": ".*"})
    channel = clients.amqp(rabbitmq.amqp_url.replace("%2F", name), confirm=False)
    source = end(rabbitmq, "amqp10", f"/exchange/amq.direct/{name}")

    bridge({**source, "url": f"{source['url']}/{name}"}, ours(crossdock, f"{name}.in"))

    await_subscription(lambda body: publish(channel, name, body, exchange="amq.direct"), home, f"{name}.in")
    publish(channel, name, "from the host", exchange="amq.direct")
    assert get(home, f"{name}.in").text == "from the host"


def test_a_refused_login_is_reported_without_its_password(rabbitmq, crossdock, bridge, name):
    target = end(rabbitmq, "amqp10", f"/queue/{name}")
    running = bridge(ours(crossdock, name), {**target, "url": target["url"].replace(":guest@", ":hunter2@")})
    eventually(lambda: "refused the PLAIN login" in running.log)
    assert "hunter2" not in running.log
