"""Crossdock's own routes, and HTTP as a transport."""

import base64
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import declare, depth, drain, eventually, get, publish
from configured import HOST, PASSWORD, Configured

pytest_plugins = ["clients", "configured"]
pytestmark = pytest.mark.timeout(120, func_only=True)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    running = Configured(tmp_path_factory.mktemp("http"), "limits.max-message-size = '1MiB'").start()
    yield running
    running.kill()


def receive(broker, queue, **query):
    return broker.call("POST", f"{HOST}/receive", params={"queue": queue} | query)


def settle(broker, message, how, **options):
    return broker.ask("POST", f"v1/leases/{message['lease']}/{how}", **options).status_code


def bodies(messages):
    return [message["body"] for message in messages]


def test_curl_sends_and_any_protocol_receives(broker, channel, name):
    url = f"{broker.http_url}/{HOST}/send?destination=/queue/{name}&header.region=eu&correlation_id=7"
    subprocess.run(["curl", "-sSf", "--noproxy", "*", "-u", "guest:guest", "-d", "two pallets", url], check=True)
    delivery = get(channel, name)
    assert (delivery.text, delivery.properties.headers["region"]) == ("two pallets", "eu")
    assert (delivery.properties.correlation_id, delivery.properties.delivery_mode) == ("7", 2)


def test_a_send_that_cannot_be_kept_says_so(broker, channel, name):
    declare(channel, name, {"x-max-length": 0, "x-overflow": "reject-publish"})
    for query, body, status in [
        ("queue=absent", "", 404),
        ("destination=/exchange/amq.direct/unbound", "", 404),
        (f"queue={name}", "", 429),
        (f"queue={name}", "x" * (2**20 + 1), 413),
        (f"queue={name}&priorty=1", "", 400),
        ("destination=/temp-queue/t", "", 400),
    ]:
        assert broker.ask("POST", f"{HOST}/send?{query}", data=body).status_code == status, query


def test_a_long_poll_waits_for_a_message_and_takes_no_more_than_it_returns(broker, channel, queue):
    assert receive(broker, queue, wait_ms=10) == []
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(receive, broker, queue, wait_ms=10000)
        eventually(lambda: broker.call("GET", f"{HOST}/queues/{queue}")["consumers"])
        publish(channel, queue, b"\xff\0", "second")
        (message,) = poll.result()
    assert (message["encoding"], base64.b64decode(message["body"])) == ("base64", b"\xff\0")
    assert [settle(broker, message, "ack") for _ in range(2)] == [204, 404]
    assert not get(channel, queue).method.redelivered
    assert depth(channel, queue) == 0


def test_a_lease_lapses_unless_it_is_extended(broker, channel, queue):
    publish(channel, queue, "extended", "lapsed")
    extended, lapsed = receive(broker, queue, max=5, lease_ms=4000)
    assert settle(broker, extended, "extend?lease_ms=60000") == 204
    (again,) = receive(broker, queue, wait_ms=10000)
    assert (again["body"], again["attempts"]) == ("lapsed", 1)
    assert [settle(broker, message, "ack") for message in (lapsed, again, extended)] == [404, 204, 204]


def test_each_way_to_give_a_message_back(broker, channel, name):
    publish(channel, declare(channel, name, {"x-dead-letter-queue": f"{name}.dead"}), "job")
    for how, attempts in ("release", 0), ("nack", 0), ("reject", 1):
        (message,) = receive(broker, name)
        assert (message["attempts"], settle(broker, message, how)) == (attempts, 204)
    assert drain(channel, f"{name}.dead") == ["job"]


def test_a_poll_does_not_take_an_auto_delete_queue_with_it(broker, channel, name):
    channel.queue_declare(name, durable=True, auto_delete=True)
    publish(channel, name, "first", "second")
    assert settle(broker, receive(broker, name)[0], "ack") == 204
    assert bodies(receive(broker, name)) == ["second"]


def test_a_delayed_message_waits_for_a_topics_later_subscriber(start):
    broker = start()
    broker.call("POST", f"{HOST}/send?destination=/topic/news&delay_ms=600000", data="later")
    assert bodies(broker.call("GET", f"{HOST}/scheduled")) == ["later"]


def test_a_replay_does_not_follow_a_clients_own_death_header(broker, channel, queue):
    death = {"queue": queue, "reason": "rejected", "count": 1, "exchange": "", "routing-keys": [queue]}
    publish(channel, declare(channel, f"{queue}.dead"), "forged", headers={"x-death": [death]})
    assert broker.call("POST", f"{HOST}/queues/{queue}.dead/replay", json={"all": True})["skipped"] == 1
    assert depth(channel, queue) == 0


def test_a_name_filter_may_rule_names_out(broker, channel, queue):
    declare(channel, f"{queue}.DLQ")
    found = broker.call("GET", "api/queues", params={"use_regex": "true", "name": f"^(?!.*dlq){queue}"})
    assert [each["name"] for each in found] == [queue]


def test_a_lease_is_of_no_use_to_another_user(broker, channel, queue):
    broker.call("PUT", f"api/users/{queue}", json={"password": PASSWORD, "tags": "administrator"})
    publish(channel, queue, "job")
    assert settle(broker, receive(broker, queue)[0], "ack", auth=(queue, PASSWORD)) == 404


def test_what_was_sent_and_acknowledged_stays_so_after_a_crash(start):
    broker = start()
    for body in "acknowledged", "leased", "waiting":
        broker.call("POST", f"{HOST}/send?destination=/queue/jobs", data=body)
    assert settle(broker, receive(broker, "jobs", max=2)[0], "ack") == 204
    broker.kill()
    broker.start()
    assert bodies(receive(broker, "jobs", max=5)) == ["leased", "waiting"]
    broker.stop()
    broker.start()
    assert [message["attempts"] for message in receive(broker, "jobs", max=5)] == [0, 0]


def test_dead_letters_are_read_and_sent_back_by_selector(broker, channel, name):
    declare(channel, name, {"x-dead-letter-queue": f"{name}.dead"})
    for region in "eu", "us", "asia":
        publish(channel, name, region, headers={"region": region})
        settle(broker, receive(broker, name)[0], "reject")
    dead = f"{HOST}/queues/{name}.dead"
    (found,) = broker.call("GET", f"{dead}/messages", params={"selector": "region = 'eu'"})
    assert [(death["queue"], death["reason"]) for death in found["deaths"]] == [(name, "rejected")]

    for vague in {}, {"selector": " "}, {"selector": "region ="}, {"selecter": "region = 'eu'"}:
        assert broker.ask("POST", f"{dead}/delete", json=vague).status_code == 400
    assert broker.call("POST", f"{dead}/replay", json={"selector": "region = 'us'"})["done"] == 1
    assert broker.call("POST", f"{dead}/delete", json={"ids": [found["id"]]})["done"] == 1
    assert broker.call("POST", f"{dead}/move", json={"all": True, "to": name})["done"] == 1
    assert (drain(channel, name), depth(channel, f"{name}.dead")) == (["us", "asia"], 0)


def test_scheduled_messages_are_listed_soonest_first_and_cancelled(broker, queue):
    for body, delay in ("later", 900_000), ("sooner", 600_000):
        broker.call("POST", f"{HOST}/send?queue={queue}&delay_ms={delay}", data=body)
    sooner, _ = broker.call("GET", f"{HOST}/scheduled")
    broker.call("POST", f"{HOST}/scheduled/cancel", json={"ids": [sooner["id"]]})
    assert bodies(broker.call("GET", f"{HOST}/scheduled")) == ["later"]


def test_a_durable_subscription_is_listed_and_deleted(broker, clients, name):
    client = clients.stomp({"client-id": name})
    client.subscribe(f"/topic/{name}", {"activemq.subscriptionName": "alerts", "selector": "level > 1"})
    client.disconnect()
    broker.call("POST", f"{HOST}/send?destination=/topic/{name}&header.level=2")
    (found,) = broker.call("GET", f"{HOST}/subscriptions")
    assert found.items() >= {"name": "alerts", "client_id": name, "selector": "level > 1", "ready": 1}.items()
    broker.call("DELETE", f"{HOST}/subscriptions/{found['queue']}")
    assert broker.call("GET", f"{HOST}/subscriptions") == []


def test_a_queue_has_current_counts_and_a_history(broker, channel, queue):
    publish(channel, queue, "a", "b", "c")
    get(channel, queue, auto_ack=False)
    shown = broker.call("GET", f"{HOST}/queues/{queue}")
    assert (shown["ready"], shown["unacknowledged"], shown["totals"]["published"]) == (2, 1, 3)
    assert shown["oldest_age_ms"] is not None
    eventually(lambda: any(each["ready"] == 2 for each in broker.call("GET", f"{HOST}/queues/{queue}/history")))
