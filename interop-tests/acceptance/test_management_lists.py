"""Paging, sorting and filtering, the shapes that strict clients parse, and what bad requests are told."""

import time

import pytest
import requests
from clients import Consumer, declare, drain, eventually, publish
from management import EVERYTHING, STATS_SECONDS, amqp_url, names, segment

pytest_plugins = ["clients", "management"]
pytestmark = pytest.mark.timeout(120, func_only=True)
like_rabbitmq = pytest.mark.oracle("rabbitmq")

GUEST = ("guest", "guest")


@pytest.fixture
def tenant(broker, clients, vhost):
    """An AMQP channel in `vhost`."""
    return clients.amqp(amqp_url(broker, GUEST, vhost))


@like_rabbitmq
def test_pages_cover_the_list_once(clients, vhost, tenant):
    for queue in "e", "Ab", "d", "ab", "c":
        declare(tenant, queue)
    pages = [clients.api("GET", f"queues/{vhost}?page={page}&page_size=2") for page in (1, 2, 3)]
    assert [names(page.pop("items")) for page in pages] == [["Ab", "ab"], ["c", "d"], ["e"]]
    counts = {"total_count": 5, "filtered_count": 5, "page_size": 2, "page_count": 3}
    assert pages[2] == counts | {"page": 3, "item_count": 1}
    assert names(clients.api("GET", f"queues/{vhost}?page=1&name=B")["items"]) == ["Ab", "ab"]
    nothing = clients.api("GET", f"queues/{vhost}?page=1&name=.")
    assert (nothing["items"], nothing["total_count"], nothing["filtered_count"]) == ([], 5, 0)
    for query in "page=4&page_size=2", "page=0", "page=x", "page=1&page_size=0", "page=1&page_size=501":
        assert clients.http("GET", f"queues/{vhost}?{query}").status_code == 400, query


@like_rabbitmq
def test_sorting_by_a_figure_and_choosing_columns(clients, vhost, tenant):
    for queue, count in ("a", 9), ("b", 10), ("c", 1):
        publish(tenant, declare(tenant, queue), *"x" * count)
    query = "sort=message_stats.publish&sort_reverse=true&columns=name,message_stats.publish,missing"
    wanted = [{"name": queue, "message_stats": {"publish": count}} for queue, count in (("b", 10), ("a", 9), ("c", 1))]
    eventually(lambda: clients.api("GET", f"queues/{vhost}?{query}") == wanted, STATS_SECONDS)
    assert clients.api("GET", f"queues/{vhost}/a?columns=name,durable") == {"name": "a", "durable": True}


@like_rabbitmq
def test_totals_and_rates_follow_the_traffic(clients, vhost, tenant):
    publish(tenant, declare(tenant, "jobs"), "kept")

    def is_busy():
        publish(tenant, "jobs", "more")
        time.sleep(0.1)
        stats = clients.api("GET", f"queues/{vhost}/jobs").get("message_stats", {})
        return stats.get("publish_details", {}).get("rate", 0) > 0

    eventually(is_busy, STATS_SECONDS)
    count = len(drain(tenant, "jobs"))
    publish(tenant, "jobs", "last")

    def totals():
        shown = clients.api("GET", f"vhosts/{vhost}")
        stats = shown.get("message_stats", {})
        return shown.get("messages"), stats.get("publish"), stats.get("deliver_get")

    eventually(lambda: totals() == (1, count + 1, count), STATS_SECONDS)


@like_rabbitmq
def test_a_consumer_leads_to_its_channel_and_connection(clients, vhost, tenant):
    tenant.basic_qos(prefetch_count=7)
    publish(tenant, declare(tenant, "jobs"), "held")
    Consumer(tenant, "jobs", consumer_tag="worker", arguments={"x-priority": 2}).receive()
    (consumer,) = eventually(lambda: clients.api("GET", f"consumers/{vhost}"), STATS_SECONDS)
    wanted = {
        "consumer_tag": "worker",
        "queue": {"name": "jobs", "vhost": vhost},
        "ack_required": True,
        "active": True,
        "exclusive": False,
        "prefetch_count": 7,
        "arguments": {"x-priority": 2},
    }
    assert wanted.items() <= consumer.items()
    (detail,) = eventually(lambda: clients.api("GET", f"queues/{vhost}/jobs").get("consumer_details"), STATS_SECONDS)
    assert detail["consumer_tag"] == "worker"

    (connection,) = eventually(lambda: clients.api("GET", f"vhosts/{vhost}/connections"), STATS_SECONDS)
    (channel,) = eventually(lambda: clients.api("GET", f"connections/{connection['name']}/channels"), STATS_SECONDS)
    assert channel["name"] == f"{connection['name']} (1)"
    wanted = {"number": 1, "vhost": vhost, "consumer_count": 1, "messages_unacknowledged": 1, "confirm": True}
    eventually(lambda: wanted.items() <= clients.api("GET", f"channels/{channel['name']}").items(), STATS_SECONDS)


@like_rabbitmq
@pytest.mark.parametrize("key", ["", "~", "a b+c", "100%", "a/b?c#", "größe.*"])
def test_a_binding_is_found_again_by_its_location(clients, vhost, tenant, key):
    between = f"bindings/{vhost}/e/amq.headers/q/{declare(tenant, 'jobs')}"
    for arguments in {}, {"kind": "a"}, {"kind": "b"}:
        made = clients.http("POST", between, {"routing_key": key, "arguments": arguments})
        assert made.status_code == 201
        found = clients.api("GET", f"{between}/{made.headers['Location'].rsplit('/', 1)[1]}")
        assert (found["routing_key"], found["arguments"]) == (key, arguments)
    for left, binding in zip((2, 1, 0), clients.api("GET", between), strict=True):
        path = f"{between}/{segment(binding['properties_key'])}"
        assert clients.http("DELETE", path).status_code == 204
        assert len(clients.api("GET", between)) == left
    (implied,) = clients.api("GET", f"queues/{vhost}/jobs/bindings")
    assert (implied["source"], implied["routing_key"]) == ("", "jobs")


@like_rabbitmq
def test_guards_keep_what_is_in_use(clients, vhost, tenant):
    publish(tenant, declare(tenant, "full"), "kept")
    Consumer(tenant, declare(tenant, "used"))
    tenant.exchange_declare("bound")
    tenant.queue_bind("full", "bound")
    for path in "queues/{}/full?if-empty=true", "queues/{}/used?if-unused=true", "exchanges/{}/bound?if-unused=true":
        assert clients.http("DELETE", path.format(vhost)).status_code == 400, path
    assert drain(tenant, "full") == ["kept"]
    assert clients.http("DELETE", f"queues/{vhost}/full?if-empty=true").status_code == 204


@like_rabbitmq
def test_any_name_fits_in_a_path(clients, vhost):
    name = "<b>a/b c%2F+ü?</b>"
    clients.api("PUT", f"queues/{vhost}/{segment(name)}", {"durable": True})
    assert names(clients.api("GET", f"queues/{vhost}/")) == [name]
    assert clients.api("GET", f"exchanges/{vhost}/amq.default")["name"] == ""


@like_rabbitmq
def test_a_bad_request_is_told_why_and_changes_nothing(clients, vhost):
    for status, method, path, body in [
        (400, "PUT", "queues/{}/q", {"durable": "perhaps"}),
        (400, "PUT", "queues/{}/q", {"durable": True, "arguments": {"x-max-length": "many"}}),
        (400, "PUT", "exchanges/{}/x", {"type": "unheard-of"}),
        (400, "PUT", "exchanges/{}/amq.direct", {"type": "topic", "durable": True}),
        (400, "PUT", "policies/{}/p", {"pattern": "(", "definition": {"max-length": 1}}),
        (400, "PUT", "policies/{}/p", {"pattern": ".*", "definition": {"max-lenght": 1}}),
        (400, "PUT", "policies/{}/p", {"pattern": ".*", "definition": {"max-length": "many"}}),
        (400, "PUT", "policies/{}/p", {"pattern": ".*", "definition": {}}),
        (400, "PUT", "policies/{}/p", {"definition": {"max-length": 1}}),
        (400, "PUT", "permissions/{}/nobody", EVERYTHING),
        (400, "PUT", "permissions/{}/guest", EVERYTHING | {"read": "("}),
        (400, "PUT", "permissions/{}/guest", {"read": ".*"}),
        (400, "PUT", "users/{}", {"password": "a", "password_hash": "YWJj", "tags": ""}),
        (401, "PUT", "queues/{}/amq.reserved", {"durable": True}),
        (401, "DELETE", "exchanges/{}/amq.direct", None),
        (404, "PUT", "queues/{}-missing/q", {"durable": True}),
        (404, "GET", "queues/{}-missing", None),
        (404, "POST", "bindings/{}/e/amq.direct/q/missing", {}),
        (404, "DELETE", "queues/{}/missing/contents", None),
        (404, "DELETE", "exchanges/{}/missing", None),
        (404, "DELETE", "policies/{}/missing", None),
        (404, "DELETE", "vhosts/{}-missing", None),
        (404, "GET", "connections/{}", None),
    ]:
        response = clients.http(method, path.format(vhost), body)
        assert (response.status_code, bool(response.json()["reason"])) == (status, True), f"{method} {path} {body}"
    assert clients.api("GET", f"queues/{vhost}") == clients.api("GET", f"policies/{vhost}") == []


@pytest.mark.parametrize("body", [b"{", b"[]", b"null", b"\xff", b'{"arguments":' + b'{"a":' * 10_000])
def test_a_body_that_is_no_json_object_is_refused(broker, vhost, body):
    response = requests.put(f"{broker.http_url}/api/queues/{vhost}/q", body, auth=GUEST, timeout=15)
    assert (response.status_code, response.json()["error"]) == (400, "bad_request")


def test_every_error_is_json(clients):
    for status, method, path in [
        (400, "GET", "queues/%FF"),
        (400, "GET", "queues/%2F/%FF"),
        (400, "GET", "queues?name=(&use_regex=true"),
        (400, "GET", "bindings/%2F/e/a/neither/b"),
        (400, "GET", "health/checks/port-listener/x"),
        (404, "GET", "no-such-route"),
        (405, "DELETE", "overview"),
    ]:
        response = clients.http(method, path)
        assert (response.status_code, sorted(response.json())) == (status, ["error", "reason"]), path


@like_rabbitmq
def test_health_checks_know_the_listeners(broker, clients):
    for check in f"port-listener/{broker.amqp_port}", "protocol-listener/stomp", "local-alarms", "virtual-hosts":
        assert clients.api("GET", f"health/checks/{check}")["status"] == "ok"
    for check in "port-listener/1", "protocol-listener/mqtt":
        response = clients.http("GET", f"health/checks/{check}")
        assert (response.status_code, response.json()["status"]) == (503, "failed")
    listeners = {each["protocol"]: each["port"] for each in clients.api("GET", "overview")["listeners"]}
    assert (listeners["amqp"], listeners["stomp"]) == (broker.amqp_port, broker.stomp_port)


def test_what_cannot_be_honoured_is_refused_or_warned_of(clients, vhost):
    for path in "topic-permissions/{}/guest", "parameters/shovel/{}/s", "vhost-limits/{}/max-queues":
        assert clients.http("PUT", path.format(vhost), {"value": 1}).status_code == 501
    assert clients.api("GET", "topic-permissions") == clients.api("GET", f"parameters/shovel/{vhost}") == []
    assert clients.http("PUT", f"vhosts/{vhost}", {"default_queue_type": "stream"}).status_code == 400
    mirrored = clients.http("PUT", f"policies/{vhost}/ha", {"pattern": ".*", "definition": {"ha-mode": "all"}})
    assert mirrored.status_code == 201
    assert "ha-mode has no effect" in mirrored.headers["Warning"]
