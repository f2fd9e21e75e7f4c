"""What each of RabbitMQ's management roles may see and change, and how users and permissions behave."""

import pika
import pytest
from clients import declare, eventually, publish, refused
from management import EVERYTHING, PASSWORD, STATS_SECONDS, amqp_url, names

pytest_plugins = ["clients", "management"]
pytestmark = [pytest.mark.oracle("rabbitmq"), pytest.mark.timeout(120, func_only=True)]

POLICY = {"pattern": "^none$", "definition": {"max-length": 1}}
MANAGERS = {"management", "policymaker", "monitoring", "administrator"}
ADMINISTRATOR = {"administrator"}

# With {v} for a virtual host in which the user may do everything. Then the roles that may ask.
REQUESTS = [
    ("GET", "overview", None, MANAGERS),
    ("GET", "whoami", None, MANAGERS),
    ("GET", "vhosts", None, MANAGERS),
    ("GET", "queues/{v}", None, MANAGERS),
    ("GET", "connections", None, MANAGERS),
    ("GET", "aliveness-test/{v}", None, MANAGERS),
    ("PUT", "queues/{v}/jobs", {"durable": True}, MANAGERS),
    ("PUT", "exchanges/{v}/events", {"type": "fanout"}, MANAGERS),
    ("PUT", "policies/{v}/cap", POLICY, {"policymaker", "administrator"}),
    ("GET", "nodes", None, {"monitoring", "administrator"}),
    ("GET", "users", None, ADMINISTRATOR),
    ("GET", "users/guest", None, ADMINISTRATOR),
    ("GET", "permissions", None, ADMINISTRATOR),
    ("GET", "vhosts/{v}/permissions", None, ADMINISTRATOR),
    ("GET", "definitions", None, ADMINISTRATOR),
    ("GET", "definitions/{v}", None, ADMINISTRATOR),
    ("POST", "definitions", {"queues": []}, ADMINISTRATOR),
    ("PUT", "vhosts/{v}", {"description": "changed"}, ADMINISTRATOR),
    ("PUT", "users/{v}-made", {"password": PASSWORD, "tags": ""}, ADMINISTRATOR),
    ("PUT", "permissions/{v}/{v}-made", EVERYTHING, ADMINISTRATOR),
    ("DELETE", "permissions/{v}/{v}-made", None, ADMINISTRATOR),
    ("POST", "users/bulk-delete", {"users": ["nobody"]}, ADMINISTRATOR),
    ("DELETE", "users/{v}-made", None, ADMINISTRATOR),
    ("DELETE", "vhosts/{v}", None, ADMINISTRATOR),
]


@pytest.mark.parametrize("role", ["impersonator", *sorted(MANAGERS)])
def test_a_role_opens_its_own_routes_and_no_others(clients, vhost, user, role):
    login = user(role)
    for method, path, body, roles in REQUESTS:
        status = clients.http(method, path.format(v=vhost), body, auth=login).status_code
        assert status in ((200, 201, 204) if role in roles else (401,)), f"{method} {path}"


def test_a_user_sees_only_the_vhosts_that_it_reaches(clients, queue, vhost, user):
    login = user("policymaker")
    assert names(clients.api("GET", "vhosts", auth=login)) == [vhost]
    assert clients.api("GET", "queues", auth=login) == []
    assert {each["vhost"] for each in clients.api("GET", "exchanges", auth=login)} == {vhost}
    for path in "queues/%2F", f"queues/%2F/{queue}", f"queues/%2F/{queue}/bindings", "bindings/%2F", "consumers/%2F":
        assert clients.http("GET", path, auth=login).status_code == 401, path
    assert clients.http("PUT", "policies/%2F/cap", POLICY, auth=login).status_code == 401


@pytest.mark.parametrize("role", ["monitoring", "administrator"])
def test_seeing_a_vhost_is_no_right_to_change_it(clients, channel, queue, user, role):
    login = user(role)
    publish(channel, queue, "kept")
    assert "/" in names(clients.api("GET", "vhosts", auth=login))
    for method, path, body in [
        ("PUT", f"queues/%2F/{queue}.new", {"durable": True}),
        ("POST", f"bindings/%2F/e/amq.direct/q/{queue}", {}),
        ("DELETE", f"queues/%2F/{queue}/contents", None),
        ("DELETE", f"queues/%2F/{queue}", None),
    ]:
        assert clients.http(method, path, body, auth=login).status_code == 401, f"{method} {path}"
    assert channel.queue_declare(queue, passive=True).method.message_count == 1


def test_changes_meet_the_callers_permission(clients, vhost, user):
    login = user("management", configure="^mine", write="^mine", read="^mine")
    for each in "mine", "theirs":
        clients.api("PUT", f"queues/{vhost}/{each}", {"durable": True})
        clients.api("PUT", f"exchanges/{vhost}/{each}", {"type": "direct"})
    for method, path, body in [
        ("PUT", "queues/{v}/{x}2", {"durable": True}),
        ("PUT", "exchanges/{v}/{x}2", {"type": "direct"}),
        ("POST", "bindings/{v}/e/{x}/q/mine", {}),
        ("POST", "bindings/{v}/e/mine/q/{x}", {}),
        ("DELETE", "queues/{v}/{x}/contents", None),
        ("DELETE", "queues/{v}/{x}", None),
        ("DELETE", "exchanges/{v}/{x}", None),
    ]:
        assert clients.http(method, path.format(v=vhost, x="theirs"), body, auth=login).status_code == 401, path
        clients.api(method, path.format(v=vhost, x="mine"), body, auth=login)


def test_only_its_owner_or_an_administrator_closes_a_connection(broker, clients, vhost, user):
    owner, other, monitor = user("management"), user("policymaker"), user("monitoring")
    connection = clients.amqp(amqp_url(broker, owner, vhost)).connection
    (listed,) = eventually(lambda: clients.api("GET", "connections", auth=owner), STATS_SECONDS)
    path = f"connections/{listed['name']}"
    assert clients.api("GET", "connections", auth=other) == clients.api("GET", "channels", auth=other) == []
    assert [clients.http("GET", path, auth=login).status_code for login in (other, monitor)] == [401, 200]
    assert [clients.http("DELETE", path, auth=login).status_code for login in (other, monitor, owner)] == [
        401,
        401,
        204,
    ]
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="320"):
        connection.sleep(STATS_SECONDS)


def test_whoever_makes_a_vhost_may_use_it(broker, clients, vhost, user):
    login = user("administrator")
    clients.api("PUT", f"vhosts/{vhost}2", auth=login)
    assert EVERYTHING.items() <= clients.api("GET", f"permissions/{vhost}2/{login[0]}").items()
    assert declare(clients.amqp(amqp_url(broker, login, f"{vhost}2")), "jobs") == "jobs"


def test_a_password_changes_and_a_hash_carries_over(clients, user):
    who, _ = user("management")
    assert clients.http("PUT", f"users/{who}", {"password": "new", "tags": "management"}).status_code == 204
    assert [clients.http("GET", "whoami", auth=(who, each)).status_code for each in (PASSWORD, "new")] == [401, 200]
    shown = clients.api("GET", f"users/{who}")
    copy = {key: shown[key] for key in ("password_hash", "hashing_algorithm")} | {"tags": ["monitoring", "other"]}
    assert clients.http("PUT", f"users/{who}2", copy).status_code == 201
    assert clients.api("GET", "whoami", auth=(f"{who}2", "new"))["tags"] == ["monitoring", "other"]
    assert f"{who}2" in names(clients.api("GET", "users/without-permissions"))
    assert who not in names(clients.api("GET", "users/without-permissions"))


def test_an_empty_hash_logs_nobody_in(clients, name):
    clients.api("PUT", f"users/{name}", {"password_hash": "", "tags": "administrator"})
    assert clients.http("GET", "whoami", auth=(name, "")).status_code == 401


def test_a_deleted_user_leaves_no_permission_behind(clients, vhost, user):
    who, _ = user("management")
    assert [clients.http("DELETE", f"users/{who}").status_code for _ in range(2)] == [204, 404]
    clients.api("PUT", f"users/{who}", {"password": PASSWORD, "tags": "management"})
    assert clients.api("GET", f"users/{who}/permissions") == []
    assert clients.http("GET", f"permissions/{vhost}/{who}").status_code == 404


def test_a_pattern_may_look_ahead(broker, clients, vhost, user):
    channel = clients.amqp(amqp_url(broker, user("none", configure=r"^(?!private\.).*"), vhost))
    declare(channel, "public.jobs")
    with refused(403):
        declare(channel, "private.jobs")
