"""A broker that runs out of file descriptors keeps serving whom it has, loses nothing, and recovers by itself."""

import time

import pytest
import raw_amqp
from clients import declare, drain, eventually
from pika import spec
from watched import MIB

pytestmark = pytest.mark.limits()

# With these a segment fills, and the next is begun.
BODIES = [f"{number} ".ljust(MIB, ".") for number in range(34)]


def assert_idles(broker):
    def is_idle():
        before = broker.cpu_seconds()
        time.sleep(1)
        return broker.cpu_seconds() - before < 0.1

    eventually(is_idle)


def test_connections_leave_descriptors_for_the_journal_and_for_an_operator(broker, clients, bystander, cleanup):
    broker.limit_descriptors(128)
    crowd = []
    with pytest.raises(ConnectionError):
        for _ in range(128):
            crowd.append(cleanup.enter_context(raw_amqp.Amqp(broker.dial("amqp"))).log_in())
    assert len(crowd) > 64
    assert "raise the limit on open files" in broker.log()

    first = broker.newest_segment()
    assert all(bystander.is_served(MIB) for _ in BODIES) and broker.newest_segment() > first
    assert bystander.is_served(3 * MIB), "that one has a file of its own"
    assert len(broker.call("GET", "api/connections")) == len(crowd) + 1
    assert_idles(broker)

    for client in crowd:
        client.drop()
    eventually(lambda: broker.descriptors() < 64)
    clients.stomp()


def test_with_none_left_at_all_confirms_wait_and_then_resume(broker, clients, bystander, cleanup):
    declare(clients.amqp(), "q")
    producer = cleanup.enter_context(raw_amqp.Amqp(broker.dial("amqp"))).log_in()
    producer.call(spec.Confirm.Select())
    broker.limit_descriptors(3)
    newcomer = cleanup.enter_context(raw_amqp.Amqp(broker.dial("amqp")))
    for body in BODIES:
        producer.write(raw_amqp.message("q", body.encode()))
    eventually(
        lambda: "Too many open files" in "".join(line for line in broker.log().splitlines() if "segment" in line)
    )
    assert_idles(broker)

    broker.limit_descriptors(1024)
    newcomer.log_in()
    while (confirm := producer.method()).delivery_tag < len(BODIES):
        assert isinstance(confirm, spec.Basic.Ack)
    assert isinstance(confirm, spec.Basic.Ack) and bystander.is_served()
    assert drain(clients.amqp(), "q") == BODIES
