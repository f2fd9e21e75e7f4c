"""AMQP 0-9-1 as applications written for RabbitMQ use it."""

import datetime
import decimal
import random

import pika
import pytest
from clients import Consumer, declare, depth, drain, eventually, exists, get, publish, refused

pytest_plugins = ["clients"]
pytestmark = [pytest.mark.oracle("rabbitmq"), pytest.mark.timeout(120, func_only=True)]


def with_dead_letters(channel, name, arguments=None):
    """Declares the queue `name`, and returns the queue that gets its dead letters."""
    dead = declare(channel, f"{name}.dead")
    declare(channel, name, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead} | (arguments or {}))
    return dead


def test_announces_the_capabilities_that_clients_check(channel):
    announced = channel.connection._impl.server_properties
    assert announced["product"] and announced["version"]
    for capability in (
        "authentication_failure_close",
        "basic.nack",
        "connection.blocked",
        "consumer_cancel_notify",
        "consumer_priorities",
        "direct_reply_to",
        "exchange_exchange_bindings",
        "per_consumer_qos",
        "publisher_confirms",
    ):
        assert announced["capabilities"][capability] is True


def test_wrong_password_and_unknown_vhost_are_refused_with_a_reason(broker, clients, name):
    with pytest.raises(pika.exceptions.AMQPConnectionError, match=r"403.*ACCESS_REFUSED"):
        clients.amqp(broker.amqp_url.replace(":guest@", ":wrong@"))
    with pytest.raises(pika.exceptions.AMQPConnectionError, match=r"530.*NOT_ALLOWED"):
        clients.amqp(broker.amqp_url.replace("%2F", name))


def test_every_property_and_header_type_arrives_unchanged(channel, queue):
    headers = {
        "text": "żółw 🐢",
        "bytes": b"\xff\x00",
        "numbers": [-1, 2**40, decimal.Decimal("3.14")],
        "flag": False,
        "void": None,
        "time": datetime.datetime(2024, 2, 29, 12, 0, 0, tzinfo=datetime.UTC),
        "table": {"nested": [{"deep": "yes"}]},
    }
    sent = {
        "content_type": "application/json",
        "content_encoding": "gzip",
        "headers": headers,
        "delivery_mode": 2,
        "priority": 7,
        "correlation_id": "c-1",
        "reply_to": "replies",
        "expiration": "600000",
        "message_id": "m-1",
        "timestamp": 1700000000,
        "type": "order.created",
        "user_id": "guest",
        "app_id": "shop",
    }
    publish(channel, queue, "{}", **sent)
    message = get(channel, queue)
    assert {key: getattr(message.properties, key) for key in sent} == sent
    assert (message.method.exchange, message.method.routing_key, message.method.redelivered) == ("", queue, False)


def test_empty_and_large_bodies_respect_the_negotiated_frame_size(broker, clients, queue):
    channel = clients.amqp(f"{broker.amqp_url}?frame_max=8192")
    bodies = [b"", random.randbytes(8184), random.randbytes(8185), random.randbytes(3_000_000)]
    publish(clients.amqp(), queue, *bodies)
    assert [get(channel, queue).body for _ in bodies] == bodies


def test_direct_and_fanout_exchanges_give_each_queue_one_copy(channel, name):
    first, second = declare(channel, f"{name}.1"), declare(channel, f"{name}.2")
    channel.exchange_declare(f"{name}.direct", "direct")
    channel.exchange_declare(f"{name}.fanout", "fanout")
    for queue, key in (first, "a"), (first, "b"), (second, "b"):
        channel.queue_bind(queue, f"{name}.direct", key)
        channel.queue_bind(queue, f"{name}.fanout", key)
    for key in "abc":
        publish(channel, key, key, exchange=f"{name}.direct")
    publish(channel, "ignored", "all", exchange=f"{name}.fanout")
    channel.queue_unbind(second, f"{name}.direct", "b")
    publish(channel, "b", "late", exchange=f"{name}.direct")
    assert drain(channel, first) == ["a", "b", "all", "late"]
    assert drain(channel, second) == ["b", "all"]


def test_topic_patterns(channel, name):
    keys = ["", "a", "a.b", "a.b.c", "a.c", "b.c", "a.x.y.c"]
    expected = {
        "#": keys,
        "*": ["a"],
        "a.*": ["a.b", "a.c"],
        "a.#": ["a", "a.b", "a.b.c", "a.c", "a.x.y.c"],
        "a.#.c": ["a.b.c", "a.c", "a.x.y.c"],
        "#.b.#": ["a.b", "a.b.c", "b.c"],
        "a*": [],
    }
    channel.exchange_declare(name, "topic")
    for pattern in expected:
        channel.queue_bind(declare(channel, name + pattern), name, pattern)
    for key in keys:
        publish(channel, key, key, exchange=name)
    assert {pattern: drain(channel, name + pattern) for pattern in expected} == expected


def test_headers_exchange_matches_all_or_any(channel, name):
    channel.exchange_declare(name, "headers")
    for match in "all", "any":
        channel.queue_bind(declare(channel, name + match), name, "", {"x-match": match, "kind": "pdf", "pages": 2})
    publish(channel, "", "both", exchange=name, headers={"kind": "pdf", "pages": 2, "other": 1})
    publish(channel, "", "one", exchange=name, headers={"kind": "pdf", "pages": 3})
    publish(channel, "", "none", exchange=name)
    assert drain(channel, name + "all") == ["both"]
    assert drain(channel, name + "any") == ["both", "one"]


def test_exchange_to_exchange_bindings_deliver_once_despite_a_cycle(channel, name, queue):
    for exchange in "in", "out":
        channel.exchange_declare(name + exchange, "topic")
    channel.exchange_bind(name + "out", name + "in", "eu.#")
    channel.exchange_bind(name + "in", name + "out", "#")
    channel.queue_bind(queue, name + "out", "#")
    for key in "eu.order", "us.order":
        publish(channel, key, key, exchange=name + "in")
    assert drain(channel, queue) == ["eu.order"]


def test_unroutable_message_goes_to_the_alternate_exchange_or_is_returned(channel, name, queue):
    channel.exchange_declare(f"{name}.rest", "fanout")
    channel.exchange_declare(name, "direct", arguments={"alternate-exchange": f"{name}.rest"})
    with pytest.raises(pika.exceptions.UnroutableError) as caught:
        channel.basic_publish(name, "nobody", "returned", mandatory=True)
    (returned,) = caught.value.messages
    assert (returned.method.reply_code, returned.method.routing_key, returned.body) == (312, "nobody", b"returned")
    channel.queue_bind(queue, f"{name}.rest")
    channel.basic_publish(name, "nobody", "rescued", mandatory=True)
    assert drain(channel, queue) == ["rescued"]


def test_every_pipelined_publish_is_confirmed_whether_stored_transient_or_unroutable(clients, queue):
    channel = clients.amqp(confirm=False)
    pending = set(range(1, 601))

    def confirmed(frame):
        assert isinstance(frame.method, pika.spec.Basic.Ack)
        pending.remove(frame.method.delivery_tag)
        if frame.method.multiple:
            pending.difference_update(range(frame.method.delivery_tag))

    channel._impl.confirm_delivery(
        confirmed, callback=lambda _: None
    )  # the blocking call would wait after each publish
    for _ in range(200):
        for key, mode in (queue, 2), (queue, 1), (f"{queue}.nowhere", 2):
            publish(channel, key, "x", delivery_mode=mode)
    eventually(lambda: channel.connection.process_data_events(0.05) or not pending)
    assert depth(channel, queue) == 400


def test_empty_queue_name_means_the_last_one_declared(channel, name):
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_bind("", "amq.direct", name)
    publish(channel, name, "found", exchange="amq.direct")
    assert queue and Consumer(channel, "").texts(1) == ["found"]


def test_missing_things_close_only_the_channel(channel, name, queue):
    fresh = channel.connection.channel
    with refused(404):
        fresh().queue_declare(f"{name}.missing", passive=True)
    with refused(404):
        Consumer(fresh(), f"{name}.missing")
    with refused(404):
        fresh().queue_bind(queue, f"{name}.missing")
    with refused(404):
        publish(channel, queue, "lost", exchange=f"{name}.missing")
    assert depth(fresh(), queue) == 0


def test_redeclaring_must_be_equivalent(channel, name):
    fresh = channel.connection.channel
    for _ in range(2):
        declare(channel, name, {"x-message-ttl": 60000})
        channel.exchange_declare(name, "topic")
    with refused(406):
        declare(fresh(), name, {"x-message-ttl": 1000})
    with refused(406):
        fresh().exchange_declare(name, "fanout")
    with refused(403):
        fresh().exchange_declare(f"amq.{name}", "fanout")


def test_purge_and_delete_report_counts_and_honour_their_guards(channel, queue):
    publish(channel, queue, "held", "1", "2")
    held = get(channel, queue, auto_ack=False)
    assert held.method.message_count == 2
    assert channel.queue_purge(queue).method.message_count == 2
    channel.basic_nack(held.tag)
    eventually(lambda: depth(channel, queue) == 1)
    with refused(406):
        channel.connection.channel().queue_delete(queue, if_empty=True)
    assert channel.queue_delete(queue).method.message_count == 1
    assert channel.queue_delete(queue).method.message_count == 0
    assert not exists(channel.connection, queue)


def test_exclusive_queue_belongs_to_its_connection(clients, channel):
    owner = clients.amqp()
    queue = owner.queue_declare("", exclusive=True).method.queue
    publish(channel, queue, "anyone may send")
    assert get(owner, queue).text == "anyone may send"
    with refused(405):
        Consumer(channel, queue)
    owner.connection.close()
    eventually(lambda: not exists(channel.connection, queue))


def test_auto_delete_queue_goes_with_its_last_consumer(channel, name):
    channel.queue_declare(name, durable=True, auto_delete=True)
    first, second = Consumer(channel, name), Consumer(channel, name)
    channel.basic_cancel(first.tag)
    assert channel.queue_declare(name, passive=True).method.consumer_count == 1
    channel.basic_cancel(second.tag)
    eventually(lambda: not exists(channel.connection, name))


def test_prefetch_bounds_unacknowledged_messages(channel, queue):
    publish(channel, queue, *"abcdefg")
    channel.basic_qos(prefetch_count=3)
    consumer = Consumer(channel, queue)
    assert consumer.exactly(3) == ["a", "b", "c"]
    channel.basic_ack(2, multiple=True)
    assert consumer.exactly(2) == ["d", "e"]
    assert depth(channel, queue) == 2


def test_global_prefetch_can_be_raised_while_consuming(channel, queue):
    publish(channel, queue, *"abcde")
    channel.basic_qos(prefetch_count=1, global_qos=True)
    consumer = Consumer(channel, queue)
    assert consumer.exactly(1) == ["a"]
    channel.basic_qos(prefetch_count=3, global_qos=True)
    assert consumer.exactly(2) == ["b", "c"]


def test_consumers_take_turns(clients, channel, queue):
    consumers = [Consumer(clients.amqp(), queue, auto_ack=True) for _ in range(2)]
    publish(channel, queue, *"abcdef")
    assert sorted(consumer.texts(3) for consumer in consumers) == [list("ace"), list("bdf")]


def test_unacknowledged_messages_return_in_order_when_the_consumer_leaves(clients, channel, queue):
    publish(channel, queue, *"abcd")
    leaver = clients.amqp()
    held = [get(leaver, queue, auto_ack=False) for _ in range(3)]
    leaver.basic_ack(held[1].tag)
    leaver.connection.close()
    eventually(lambda: depth(channel, queue) == 3)
    again = [get(channel, queue) for _ in range(3)]
    assert [(each.text, each.method.redelivered) for each in again] == [("a", True), ("c", True), ("d", False)]


def test_nack_requeues_and_reject_discards(channel, queue):
    publish(channel, queue, *"abc")
    consumer = Consumer(channel, queue)
    _, second, third = (consumer.receive() for _ in range(3))
    channel.basic_reject(third.tag, requeue=False)
    channel.basic_nack(second.tag, multiple=True, requeue=True)
    assert consumer.exactly(2) == ["a", "b"]


def test_acknowledging_twice_closes_the_channel(channel, queue):
    publish(channel, queue, "once")
    message = get(channel, queue, auto_ack=False)
    channel.basic_ack(message.tag)
    with refused(406):
        channel.basic_ack(message.tag)
        depth(channel, queue)


def test_consumer_is_told_when_its_queue_is_deleted(clients, channel, queue):
    cancelled = []
    channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    consumer = Consumer(channel, queue)
    clients.amqp().queue_delete(queue)
    eventually(lambda: channel.connection.process_data_events(0.05) or cancelled)
    assert cancelled == [consumer.tag] and channel.is_open


def test_exclusive_consumer_keeps_others_out(clients, channel, queue):
    only = Consumer(channel, queue, exclusive=True)
    with refused(403):
        Consumer(clients.amqp(), queue)
    publish(channel, queue, "mine")
    assert only.texts(1) == ["mine"]


def test_single_active_consumer_fails_over(clients, channel, name):
    declare(channel, name, {"x-single-active-consumer": True})
    active, standby = Consumer(clients.amqp(), name), Consumer(clients.amqp(), name)
    publish(channel, name, *"abc")
    assert active.texts(3) == list("abc")
    assert standby.exactly(0) == []
    active.channel.basic_ack(1)
    active.channel.connection.close()
    assert sorted(standby.exactly(2)) == ["b", "c"]


def test_transaction_holds_back_publishes_and_acknowledgements(clients, channel, name, queue):
    output = declare(channel, f"{name}.out")
    publish(channel, queue, "in")
    worker = clients.amqp(confirm=False)
    worker.tx_select()
    message = get(worker, queue, auto_ack=False)
    worker.basic_ack(message.tag)
    publish(worker, output, "rolled back")
    worker.tx_rollback()
    worker.basic_ack(message.tag)
    publish(worker, output, "committed")
    assert depth(worker, output) == 0
    worker.tx_commit()
    worker.connection.close()
    assert (drain(channel, queue), drain(channel, output)) == ([], ["committed"])


def test_priority_queue_is_first_in_first_out_within_a_priority(channel, name):
    declare(channel, name, {"x-max-priority": 5})
    for body, priority in ("none", None), ("low", 1), ("top", 5), ("capped", 200), ("mid", 3), ("low again", 1):
        publish(channel, name, body, priority=priority)
    assert drain(channel, name) == ["top", "capped", "mid", "low", "low again", "none"]


def test_rejected_message_is_dead_lettered_with_its_history(channel, name):
    dead = with_dead_letters(channel, name)
    publish(channel, name, "poison", headers={"kept": "yes"})
    channel.basic_reject(get(channel, name, auto_ack=False).tag, requeue=False)
    message = get(channel, dead)
    headers = message.properties.headers
    (death,) = headers["x-death"]
    assert isinstance(death.pop("time"), datetime.datetime)
    assert death == {"count": 1, "reason": "rejected", "queue": name, "exchange": "", "routing-keys": [name]}
    assert (headers["x-first-death-queue"], headers["x-first-death-reason"]) == (name, "rejected")
    assert (message.text, headers["kept"], message.method.routing_key) == ("poison", "yes", dead)


def test_the_shorter_of_queue_and_message_ttl_applies_without_a_consumer(channel, name):
    by_queue = with_dead_letters(channel, f"{name}.q", {"x-message-ttl": 200})
    by_message = with_dead_letters(channel, f"{name}.m", {"x-message-ttl": 600000})
    publish(channel, f"{name}.q", "stale", expiration="600000")
    publish(channel, f"{name}.m", "stale", expiration="200")
    publish(channel, f"{name}.m", "fresh")
    for dead in by_queue, by_message:
        properties = get(channel, dead).properties
        assert (properties.headers["x-death"][0]["reason"], properties.expiration) == ("expired", None)
    assert drain(channel, f"{name}.m") == ["fresh"]


def test_full_queue_drops_its_oldest_messages(channel, name):
    dead = with_dead_letters(channel, name, {"x-max-length": 2})
    publish(channel, name, *"abc")
    assert drain(channel, name) == ["b", "c"]
    dropped = get(channel, dead)
    assert (dropped.text, dropped.properties.headers["x-death"][0]["reason"]) == ("a", "maxlen")


def test_full_queue_can_refuse_publishers_instead(channel, name):
    declare(channel, name, {"x-max-length": 2, "x-overflow": "reject-publish"})
    publish(channel, name, "a", "b")
    with pytest.raises(pika.exceptions.NackError):
        publish(channel, name, "c")
    assert drain(channel, name) == ["a", "b"]
    publish(channel, name, "d")
    assert drain(channel, name) == ["d"]


def test_quorum_queue_counts_deliveries_and_gives_up_at_the_limit(clients, channel, name):
    dead = with_dead_letters(channel, name, {"x-queue-type": "quorum", "x-delivery-limit": 2})
    publish(channel, name, "crashes its consumer")
    counts = []
    for _ in range(3):
        victim = clients.amqp()
        counts.append((Consumer(victim, name).receive().properties.headers or {}).get("x-delivery-count", 0))
        victim.connection.close()
    assert counts == [0, 1, 2]
    assert get(channel, dead).properties.headers["x-death"][0]["reason"] == "delivery_limit"


def test_direct_reply_to(clients, queue):
    caller, server = clients.amqp(), clients.amqp()
    replies = Consumer(caller, "amq.rabbitmq.reply-to", auto_ack=True)
    publish(caller, queue, "ping", reply_to="amq.rabbitmq.reply-to", correlation_id="7")
    request = get(server, queue).properties
    assert request.reply_to.startswith("amq.rabbitmq.reply-to.")
    publish(server, request.reply_to, "pong", correlation_id=request.correlation_id)
    reply = replies.receive()
    assert (reply.text, reply.properties.correlation_id) == ("pong", "7")


def test_heartbeats_keep_an_idle_connection_and_their_absence_frees_its_messages(broker, clients, channel, queue):
    publish(channel, queue, "held by a frozen consumer")
    idle, frozen = (clients.amqp(f"{broker.amqp_url}?heartbeat=2") for _ in range(2))
    get(frozen, queue, auto_ack=False)
    assert Consumer(idle, queue).receive().method.redelivered


def test_thousands_of_pipelined_messages_keep_their_order(clients, channel, queue):
    bodies = [str(number) for number in range(3000)]
    channel.basic_qos(prefetch_count=100)
    consumer = Consumer(channel, queue)
    publish(clients.amqp(confirm=False), queue, *bodies, delivery_mode=2)
    for body in bodies:
        message = consumer.receive()
        assert message.text == body
        if message.tag % 50 == 0:
            channel.basic_ack(message.tag, multiple=True)
