"""Definitions move from RabbitMQ to Crossdock, and from one Crossdock to another."""

import contextlib
import json
from pathlib import Path

import pytest
from clients import Clients, declare, depth, get, publish, refused
from management import EVERYTHING, amqp_url, names

pytest_plugins = ["clients", "management"]
pytestmark = pytest.mark.timeout(120, func_only=True)

# Exported by RabbitMQ 4.2.5. Every password is the user's name.
RABBITMQ_FILE = json.loads(Path(__file__).with_name("rabbitmq-definitions.json").read_text())
SHOP = ("shop", "shop")


@pytest.fixture
def fresh(own_broker):
    """Clients of a broker in which nothing has been declared."""
    with contextlib.closing(Clients(own_broker)) as opened:
        yield opened


def left_out(answer):
    assert all(each["reason"] for each in answer["not_applied"])
    return sorted((each["kind"], each["name"]) for each in answer["not_applied"])


def test_rabbitmqs_file_loads_with_a_list_of_the_rest(own_broker, fresh):
    answers = [fresh.api("POST", "definitions", RABBITMQ_FILE) for _ in range(2)]
    assert answers[0] == answers[1]
    assert left_out(answers[0]) == [
        ("binding", "events to queue history, with key '#'"),
        ("federation-upstream", "east"),
        ("global_parameter", "cluster_tags"),
        ("operator_policy", "ceiling"),
        ("policy_key", "federated"),
        ("queue_argument", "orders"),
        ("shovel", "drain"),
        ("stream", "history"),
        ("topic_permission", "shop on amq.topic"),
        ("user_limits", "shop"),
        ("vhost_limits", "limits"),
        ("vhost_setting", "shop"),
    ]
    own_broker.kill()
    own_broker.start()
    channel = fresh.amqp(amqp_url(own_broker, SHOP, "shop"))
    publish(channel, "order.new", *"abc", exchange="events")
    assert (depth(channel, "orders"), depth(channel, "audit")) == (3, 2)
    assert fresh.api("GET", "vhosts/shop")["description"] == "The web shop"


def test_a_topic_permission_closes_its_exchange_and_nothing_else(own_broker, fresh):
    fresh.api("POST", "definitions", RABBITMQ_FILE)
    channel = fresh.amqp(amqp_url(own_broker, SHOP, "shop"))
    channel.queue_bind(declare(channel, "amq-topic"), "amq.topic", "#")  # Only writing was restricted.
    publish(channel, "amq-topic", "allowed")
    assert get(channel, "amq-topic").text == "allowed"
    with refused(403):
        publish(channel, "payroll.raise", "forbidden", exchange="amq.topic")
    stomp = fresh.stomp({"login": "shop", "passcode": "shop", "host": "shop"})
    stomp.write("SEND", {"destination": "/topic/payroll.raise"}, "forbidden")
    assert stomp.next().command == "ERROR"


def test_topic_permissions_narrow_a_permission_that_was_already_there(broker, clients, vhost, user):
    login = user("none", read="topic|jobs|events")
    clients.api("PUT", f"exchanges/{vhost}/events", {"type": "topic"})
    clients.api("PUT", f"exchanges/{vhost}/other.events", {"type": "topic"})
    limit = {"user": login[0], "vhost": vhost, "write": ".*", "read": "^own"}
    clients.api(
        "POST", "definitions", {"topic_permissions": [limit | {"exchange": x} for x in ("amq.topic", "events")]}
    )
    connection = clients.amqp(amqp_url(broker, login, vhost)).connection
    connection.channel().queue_bind(declare(connection.channel(), "jobs"), "other.events", "#")
    for exchange in "amq.topic", "events", "amq.direct":
        with refused(403):
            connection.channel().queue_bind("jobs", exchange, "#")


def test_an_export_makes_another_broker_the_same(clients, fresh, own_broker, vhost, user):
    login = user("monitoring")
    clients.api("PUT", f"vhosts/{vhost}", {"description": "Orders", "tags": "eu,live"})
    clients.api("PUT", f"policies/{vhost}/cap", {"pattern": "^jobs", "definition": {"max-length": 9}, "priority": 2})
    clients.api("PUT", f"exchanges/{vhost}/events", {"type": "headers", "durable": True, "internal": True})
    clients.api("PUT", f"queues/{vhost}/jobs", {"durable": True, "arguments": {"x-message-ttl": 60_000}})
    clients.api("POST", f"bindings/{vhost}/e/events/q/jobs", {"arguments": {"x-match": "any", "size": 3}})
    clients.api("POST", f"bindings/{vhost}/e/amq.fanout/e/events", {})
    stomp = clients.stomp({"host": vhost})
    stomp.send("/queue/made-by-stomp", "not a definition")
    stomp.subscribe("/topic/one-client-only")

    def of_vhost(file):
        sections = "policies", "exchanges", "queues", "bindings", "permissions"
        chosen = {section: [each for each in file[section] if each["vhost"] == vhost] for section in sections}
        return chosen | {key: [each for each in file[key] if vhost in each["name"]] for key in ("vhosts", "users")}

    exported = of_vhost(clients.api("GET", "definitions"))
    assert (names(exported["queues"]), len(exported["bindings"])) == (["jobs", "made-by-stomp"], 2)
    assert fresh.http("POST", "definitions", exported).status_code == 204
    assert of_vhost(fresh.api("GET", "definitions")) == exported
    assert declare(fresh.amqp(amqp_url(own_broker, login, vhost)), "more") == "more"


def test_a_broker_takes_its_own_export_unchanged(fresh):
    exported = fresh.api("GET", "definitions")
    assert fresh.http("POST", "definitions", exported).status_code == 204
    assert fresh.api("GET", "definitions") == exported


@pytest.mark.oracle("rabbitmq")
def test_one_vhosts_file_loads_into_another(clients, vhost):
    clients.api("PUT", f"queues/{vhost}/jobs", {"durable": True})
    clients.api("POST", f"bindings/{vhost}/e/amq.topic/q/jobs", {"routing_key": "job.#"})
    clients.api("PUT", f"policies/{vhost}/cap", {"pattern": ".*", "definition": {"max-length": 9}})
    exported = clients.api("GET", f"definitions/{vhost}")
    clients.api("PUT", f"vhosts/{vhost}2")
    assert clients.http("POST", f"definitions/{vhost}2", exported).status_code == 204
    copied = clients.api("GET", f"definitions/{vhost}2")
    for section in "queues", "bindings", "policies":
        assert len(copied[section]) == 1
        assert copied[section] == exported[section]


def test_a_queue_that_differs_is_reported_and_keeps_its_messages(clients, channel, queue):
    publish(channel, queue, "kept")
    entries = [
        {"vhost": "/", "name": each, "durable": True, "arguments": {"x-expires": 60_000}} for each in (queue, "")
    ]
    others = [{"vhost": "/", "name": f"{queue}.{number}", "durable": True} for number in range(600)]
    answer = clients.api("POST", "definitions", {"queues": entries + others, "unheard_of": [1]})
    assert left_out(answer) == [("queue", ""), ("queue", queue), ("section", "unheard_of")]
    assert depth(channel, queue) == 1
    assert clients.api("GET", f"queues/%2F?page=1&name={queue}.")["filtered_count"] == 600


def test_a_malformed_file_changes_nothing(clients, name):
    for flaw in {"queues": [{"vhost": name}]}, {"queues": [{"name": "homeless"}]}, {"users": 7}:
        assert clients.http("POST", "definitions", {"vhosts": [{"name": name}]} | flaw).status_code == 400
    assert clients.http("GET", f"vhosts/{name}").status_code == 404


def test_an_import_declares_only_where_the_caller_may(clients, name, user):
    login = user("administrator")
    file = {"queues": [{"vhost": "/", "name": name, "durable": True}]}
    assert left_out(clients.api("POST", "definitions", file, auth=login)) == [("queue", name)]
    file["permissions"] = [EVERYTHING | {"user": login[0], "vhost": "/"}]
    assert clients.http("POST", "definitions", file, auth=login).status_code == 204
    assert clients.api("GET", f"queues/%2F/{name}")["durable"]
