"""The calls to RabbitMQ's management API that command-line tools, autoscalers and dashboards make."""

import base64
import hashlib
import urllib.parse

import pika
import pytest
from clients import Consumer, declare, depth, drain, eventually, exists, get, publish, refused

pytest_plugins = ["clients"]
pytestmark = [pytest.mark.oracle("rabbitmq"), pytest.mark.timeout(120, func_only=True)]

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
STATS_SECONDS = 30  # RabbitMQ samples its statistics every five seconds


def url(broker, user, password, vhost):
    return f"amqp://{user}:{password}@{broker.host}:{broker.amqp_port}/{vhost}"


def pick(item, *keys):
    return tuple(item.get(key) for key in keys)


def test_overview_health_and_errors(clients, name):
    overview = clients.api("GET", "overview")
    assert overview["rabbitmq_version"] and overview["cluster_name"]
    assert {"object_totals", "queue_totals"} <= overview.keys()
    assert clients.api("GET", "whoami")["name"] == "guest"
    assert clients.api("GET", "health/checks/alarms")["status"] == "ok"
    assert clients.http("GET", "overview", auth=None).status_code == 401
    assert clients.http("GET", "overview", auth=("guest", "wrong")).status_code == 401
    missing = clients.http("GET", f"queues/%2F/{name}")
    assert (missing.status_code, missing.json()["error"]) == (404, "Object Not Found")


def test_declare_list_and_delete_topology(clients, channel, name):
    queue = {"durable": "true", "auto_delete": "false", "arguments": {"x-max-length": 5}}  # as rabbitmqadmin has them
    assert [clients.http("PUT", f"queues/%2F/{name}", queue).status_code for _ in range(2)] == [201, 204]
    assert clients.http("PUT", f"queues/%2F/{name}", {"durable": True}).status_code == 400
    declare(channel, name, {"x-max-length": 5})
    clients.api("PUT", f"exchanges/%2F/{name}", {"type": "topic", "durable": True})
    clients.api("POST", f"bindings/%2F/e/{name}/q/{name}", {"routing_key": "eu.*", "arguments": {}})
    publish(channel, "eu.1", "routed", exchange=name)
    assert {"name": name, "type": "topic"} in clients.api("GET", "exchanges?columns=name,type")
    (binding,) = (each for each in clients.api("GET", "bindings/%2F") if each["source"] == name)
    assert pick(binding, "destination", "destination_type", "routing_key") == (name, "queue", "eu.*")
    clients.api("DELETE", f"bindings/%2F/e/{name}/q/{name}/{binding['properties_key']}")
    publish(channel, "eu.2", "unrouted", exchange=name)
    assert drain(channel, name) == ["routed"]
    assert [clients.http("DELETE", f"queues/%2F/{name}").status_code for _ in range(2)] == [204, 404]
    assert not exists(channel.connection, name)


def test_publish_peek_and_purge(clients, channel, queue):
    def post(key):
        message = {"routing_key": key, "payload": "hi", "payload_encoding": "string", "properties": {"priority": 3}}
        return clients.api("POST", "exchanges/%2F/amq.default/publish", message)

    assert (post(queue), post(f"{queue}.missing")) == ({"routed": True}, {"routed": False})
    publish(channel, queue, b"\xff\0")
    peek = {"count": "5", "ackmode": "ack_requeue_true", "encoding": "auto"}
    text, binary = clients.api("POST", f"queues/%2F/{queue}/get", peek)
    assert pick(text, "payload", "payload_encoding", "routing_key", "message_count") == ("hi", "string", queue, 1)
    assert text["properties"]["priority"] == 3
    assert pick(binary, "payload", "payload_encoding", "payload_bytes") == ("/wA=", "base64", 2)
    eventually(lambda: depth(channel, queue) == 2)
    clients.api("DELETE", f"queues/%2F/{queue}/contents")
    assert depth(channel, queue) == 0


def test_queue_counters_for_keda_and_flower(clients, channel, queue):
    channel.basic_qos(prefetch_count=2)
    publish(channel, queue, *"abcde")
    Consumer(channel, queue).texts(2)

    def current(item):
        counters = pick(item, "messages", "messages_ready", "messages_unacknowledged", "consumers")
        return counters == (5, 3, 2, 1) and item.get("message_stats", {}).get("publish") == 5 and item

    item = eventually(lambda: current(clients.api("GET", f"queues/%2F/{queue}")), STATS_SECONDS)
    assert item["message_stats"]["publish_details"]["rate"] >= 0
    assert pick(item, "name", "vhost", "durable", "auto_delete") == (queue, "/", True, False)
    for listing in "queues/%2F", "queues/":  # Flower asks for the second when it is on the default vhost
        eventually(
            lambda path=listing: any(each["name"] == queue and current(each) for each in clients.api("GET", path))
        )


def test_queue_list_filters_by_regex_and_pages(clients, channel, name):
    for suffix in "a", "b", "c", "other":
        declare(channel, f"{name}.{suffix}")
    query = {"use_regex": "true", "pagination": "false", "name": f"^{name}\\..$", "page_size": 2}
    pages = [clients.api("GET", "queues/%2F", params=query | {"page": page}) for page in (1, 2)]
    assert [pick(page, "page", "page_count", "filtered_count") for page in pages] == [(1, 2, 3), (2, 2, 3)]
    assert sorted(item["name"] for page in pages for item in page["items"]) == [f"{name}.{key}" for key in "abc"]


def test_connection_is_found_by_its_client_name_and_closed(broker, clients, name):
    query = urllib.parse.urlencode({"client_properties": {"connection_name": name}})
    connection = clients.amqp(f"{broker.amqp_url}?{query}").connection

    def listed():
        everyone = clients.api("GET", "connections")
        return [each for each in everyone if each.get("client_properties", {}).get("connection_name") == name]

    (found,) = eventually(listed, STATS_SECONDS)
    assert pick(found, "user", "vhost") == ("guest", "/")
    clients.api("DELETE", f"connections/{found['name']}", headers={"X-Reason": "maintenance"})
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match=r"320.*maintenance"):
        connection.sleep(STATS_SECONDS)


def test_user_is_confined_by_vhost_and_permissions(broker, clients, channel, name):
    clients.api("PUT", f"vhosts/{name}")
    clients.api("PUT", f"users/{name}", {"password": "secret", "tags": ""})
    clients.api("PUT", f"permissions/{name}/{name}", EVERYTHING | {"configure": f"^{name}"})
    tenant = clients.amqp(url(broker, name, "secret", name))
    publish(tenant, declare(tenant, name), "private")
    assert get(tenant, name).text == "private"
    assert not exists(channel.connection, name)
    with refused(403):
        declare(tenant.connection.channel(), "forbidden")
    with pytest.raises(pika.exceptions.AMQPConnectionError, match="530"):
        clients.amqp(url(broker, name, "secret", "%2F"))
    assert clients.http("GET", "users", auth=(name, "secret")).status_code in (401, 403)
    clients.stomp({"login": name, "passcode": "secret", "host": name}).send(f"/amq/queue/{name}", "over stomp")
    assert get(tenant, name).text == "over stomp"


def test_policy_applies_to_a_queue_that_already_exists(clients, channel, queue):
    policy = {"pattern": f"^{queue}$", "definition": {"max-length": 2}, "apply-to": "queues", "priority": 1}
    publish(channel, queue, *"abc")
    clients.api("PUT", f"policies/%2F/{queue}", policy)
    eventually(lambda: depth(channel, queue) == 2)
    assert clients.api("GET", f"policies/%2F/{queue}") == policy | {"name": queue, "vhost": "/"}
    clients.api("DELETE", f"policies/%2F/{queue}")
    eventually(lambda: publish(channel, queue, "more") or depth(channel, queue) > 2)


def test_definitions_are_imported_and_exported(broker, clients, name):
    salt = b"salt"
    password_hash = base64.b64encode(salt + hashlib.sha256(salt + b"secret").digest()).decode()
    entity = {"vhost": name, "durable": True, "auto_delete": False, "arguments": {}}
    binding = {"source": "events", "destination": "jobs", "destination_type": "queue", "routing_key": "job.#"}
    user = {"name": name, "password_hash": password_hash, "hashing_algorithm": "rabbit_password_hashing_sha256"}
    definitions = {
        "vhosts": [{"name": name}],
        "users": [user | {"tags": ["monitoring"]}],
        "permissions": [EVERYTHING | {"user": name, "vhost": name}],
        "exchanges": [entity | {"name": "events", "type": "topic", "internal": False}],
        "queues": [entity | {"name": "jobs", "arguments": {"x-queue-type": "quorum"}}],
        "bindings": [binding | {"vhost": name, "arguments": {}}],
        "policies": [{"vhost": name, "name": "cap", "pattern": ".*", "definition": {"max-length": 9}}],
    }
    for _ in range(2):
        clients.api("POST", "definitions", definitions | {"rabbit_version": "3.13.7", "parameters": []})
    tenant = clients.amqp(url(broker, name, "secret", name))
    publish(tenant, "job.new", "routed", exchange="events")
    assert get(tenant, "jobs").text == "routed"
    exported = clients.api("GET", "definitions")
    for section, (imported,) in definitions.items():
        assert sum(imported.items() <= each.items() for each in exported[section]) == 1, section
