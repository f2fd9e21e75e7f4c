"""The bridge's STOMP endpoint where brokers differ: errors, selectors, subscriptions, transactions and TLS."""

from contextlib import ExitStack, closing

import pytest
from bridges import end
from clients import Clients, declare, drain, eventually, get, publish
from test_tls import TlsBroker

pytest_plugins = ["bridges"]

QUICK_RETRIES = {"redelivery_delay": "20ms", "max_delivery_attempts": 2}
DURABLE = {"persistent": "true"}


@pytest.fixture
def on():
    """`on(broker)` gives its clients."""
    with ExitStack() as opened:
        yield lambda broker: opened.enter_context(closing(Clients(broker)))


@pytest.fixture(params=["activemq", "crossdock"])
def jms(request):
    return request.getfixturevalue(request.param)


def reader(clients, destination):
    client = clients.stomp()
    client.subscribe(destination)
    return client


@pytest.mark.parametrize(
    ("kind", "poison", "cause"),
    # ActiveMQ sends no ERROR for this, so the bridge has to find the message by itself.
    [("activemq", "JMSXGroupSeq", "hung up"), ("crossdock", "x-delay", "number of milliseconds")],
)
def test_an_error_ends_in_the_dead_letter_queue_while_the_others_pass(
    request, on, bridge, rabbitmq, name, kind, poison, cause
):
    target, channel = request.getfixturevalue(kind), on(rabbitmq).amqp()
    declare(channel, name)
    declare(channel, f"{name}.dead")
    publish(channel, name, "a", "b")
    publish(channel, name, "bad", headers={poison: "soon"})
    publish(channel, name, "c", "d")

    ends = end(rabbitmq, "stomp", f"/queue/{name}"), end(target, "stomp", f"/queue/{name}")
    bridge(*ends, dead_letter_queue=f"{name}.dead", **QUICK_RETRIES)

    dead = get(channel, f"{name}.dead")
    assert dead.text == "bad"
    assert cause in dead.properties.headers["x-bridge-error"]
    assert reader(on(target), f"/queue/{name}").exactly(4) == ["a", "b", "c", "d"]


def test_a_selector_leaves_the_rest_at_the_source(on, bridge, jms, crossdock, name):
    producer = on(jms).stomp()
    for region in ["north: é", "south", "north: é"]:
        producer.send(f"/queue/{name}", region, {"region": region})

    bridge(
        end(jms, "stomp", f"/queue/{name}"), end(crossdock, "stomp", f"/queue/{name}.in"), selector="region <> 'south'"
    )

    arrivals = reader(on(crossdock), f"/queue/{name}.in")
    for message in arrivals.receive(), arrivals.receive():
        assert (message.text, message["region"]) == ("north: é", "north: é")
        assert "content-length" not in message.headers
    assert reader(on(jms), f"/queue/{name}").exactly(1) == ["south"]


def test_a_durable_subscription_collects_while_the_bridge_is_away(on, bridge, jms, crossdock, name):
    producer, arrivals = on(jms).stomp(), reader(on(crossdock), f"/queue/{name}")
    running = bridge(
        end(jms, "stomp", f"/topic/{name}"), end(crossdock, "stomp", f"/queue/{name}"), durable_subscription="s"
    )
    eventually(lambda: producer.send(f"/topic/{name}", "early", DURABLE) or arrivals.poll(0.1))
    running.stop()
    while arrivals.poll():
        pass

    producer.send(f"/topic/{name}", "missed", DURABLE)
    running.start()

    texts = iter(lambda: arrivals.receive().text, "missed")
    assert set(texts) <= {"early"}


def test_one_transaction_moves_each_message_once_though_the_bridge_is_killed(on, bridge, jms, name):
    producer, numbers = on(jms).stomp(), [str(number) for number in range(600)]
    producer.write("BEGIN", {"transaction": "all"})
    for number in numbers:
        producer.write("SEND", {"destination": f"/queue/{name}", "transaction": "all"} | DURABLE, number)
    producer.call("COMMIT", {"transaction": "all"})
    arrivals = reader(on(jms), f"/queue/{name}.in")

    ends = end(jms, "stomp", f"/queue/{name}"), end(jms, "stomp", f"/queue/{name}.in")
    running, texts = bridge(*ends, quality="exactly-once", batch_size=5), []
    for _ in range(3):
        texts += arrivals.texts(50)
        running.kill()
        running.start()
    texts += arrivals.exactly(len(numbers) - len(texts))

    assert sorted(texts, key=int) == numbers
    running.stop()
    assert reader(on(jms), f"/queue/{name}").exactly(0) == []


def test_a_refused_commit_sets_one_message_aside_once(on, bridge, crossdock, name):
    channel = on(crossdock).amqp()
    declare(channel, f"{name}.in", {"x-max-length": 2, "x-overflow": "reject-publish"})
    declare(channel, f"{name}.dead")
    publish(channel, declare(channel, name), "a", "b", "c")

    ends = end(crossdock, "stomp", f"/queue/{name}"), end(crossdock, "stomp", f"/queue/{name}.in")
    bridge(*ends, quality="exactly-once", dead_letter_queue=f"{name}.dead", **QUICK_RETRIES)

    assert reader(on(crossdock), f"/queue/{name}.dead").exactly(1) == ["c"]
    assert drain(channel, f"{name}.in") == ["a", "b"]


def test_rabbitmqs_queues_are_used_with_the_arguments_that_they_have(on, bridge, rabbitmq, name):
    channel = on(rabbitmq).amqp()
    declare(channel, name, {"x-queue-type": "quorum"})
    declare(channel, f"{name}.in", {"x-max-length": 100})
    publish(channel, name, "a", correlation_id=b"\xff\0", headers={"x-max-length": 1, "receipt": "mine"})

    bridge(end(rabbitmq, "stomp", f"/queue/{name}"), end(rabbitmq, "stomp", f"/queue/{name}.in"))

    headers = get(channel, f"{name}.in").properties.headers
    assert (headers["x-app-x-max-length"], headers["x-app-receipt"]) == ("1", "mine")


@pytest.mark.parametrize(
    "arguments", [None, {"x-max-length": 0, "x-overflow": "reject-publish"}], ids=["missing", "full"]
)
def test_what_rabbitmq_does_not_store_is_dead_lettered(on, bridge, rabbitmq, crossdock, name, arguments):
    if arguments:
        declare(on(rabbitmq).amqp(), name, arguments)
    on(crossdock).stomp().send(f"/queue/{name}", "a")

    ends = end(crossdock, "stomp", f"/queue/{name}"), end(rabbitmq, "stomp", f"/amq/queue/{name}")
    bridge(*ends, dead_letter_queue=f"{name}.dead", **QUICK_RETRIES)

    assert reader(on(crossdock), f"/queue/{name}.dead").exactly(1) == ["a"]


def test_stomps_verifies_both_ends(on, bridge, crossdock, tmp_path, name):
    secured = TlsBroker(tmp_path).start()
    try:
        target = {"url": f"stomps://guest:guest@127.0.0.1:{secured.port('stomp-tls')}", "destination": f"/queue/{name}"}
        source, body = end(crossdock, "stomp", f"/queue/{name}"), bytes(range(256)) * 4096
        on(crossdock).stomp().send(f"/queue/{name}", body)

        distrustful = bridge(source, target)
        eventually(lambda: "certificate" in distrustful.log)
        bridge(
            source,
            target | {"ca_file": secured.ca, "client_certificate": secured.certificate, "client_key": secured.key},
        )

        assert reader(on(secured), f"/queue/{name}").receive().body == body
    finally:
        secured.kill()
