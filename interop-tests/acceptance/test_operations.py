"""Origins, limits, reloading, revoking, the audit log and traces."""

import json

import pika
import pytest
import websocket
from clients import Clients, Consumer, declare, depth, drain, eventually, publish, refused
from configured import HOST, PASSWORD, rule, user

pytest_plugins = ["clients", "configured"]
pytestmark = pytest.mark.timeout(120, func_only=True)

ADMIN = ("admin", PASSWORD)
EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}


@pytest.fixture
def serve(start, request):
    """Like `start`, and also gives the broker's clients."""

    def serve_with(*parts):
        clients = Clients(start(*parts))
        request.addfinalizer(clients.close)
        return clients.broker, clients

    return serve_with


def admits(broker, origin):
    """Whether a page from there gets in, which must be the same for both ports."""
    over_http = broker.ask("GET", "api/overview", headers={"Origin": origin}).status_code
    try:
        websocket.create_connection(broker.ws_url, 15, origin=origin, suppress_origin=not origin).close()
        over_websocket = 200
    except websocket.WebSocketBadStatusException as refusal:
        over_websocket = refusal.status_code
    assert (over_http, over_websocket) in ((200, 200), (403, 403)), origin
    return over_http == 200


def test_only_loopback_pages_get_in_by_default(start):
    broker = start()
    for origin in None, "http://localhost:3000", "https://127.0.0.1", "http://[::1]:8080":
        assert admits(broker, origin), origin
    for origin in "https://example.com", "null", "http://localhost.example.com", "http://localhost@example.com":
        assert not admits(broker, origin), origin


def test_listed_origins_take_the_place_of_loopback(start):
    broker = start("web.allowed-origins = ['https://app.example.com']")
    origins = "https://app.example.com", "http://app.example.com", "http://localhost:3000"
    assert [admits(broker, origin) for origin in origins] == [True, False, False]


def test_guest_is_refused_under_a_foreign_name_or_behind_a_proxy(start):
    broker = start()
    for headers in {"Host": "example.com", "Origin": "http://example.com"}, {"X-Forwarded-For": "192.0.2.1"}:
        assert broker.ask("GET", "api/overview", headers=headers).status_code == 401


def test_limits_refuse_with_their_setting_named(serve):
    broker, clients = serve("limits = { max-connections = 2, max-channels = 2, max-queues = 1 }")
    channel, stomp = clients.amqp(), clients.stomp()
    with pytest.raises(pika.exceptions.AMQPConnectionError, match=r"530.*max-connections"):
        clients.amqp()
    assert "max-connections" in clients.stomp(connect=False).connect()["message"]
    assert len(broker.call("GET", "api/connections")) == 2

    second = channel.connection.channel()
    declare(second, "one")
    stomp.write("SEND", {"destination": "/queue/two"})
    assert "max-queues" in stomp.next()["message"]
    with refused(406):
        declare(second, "two")
    channel.connection.channel()
    with pytest.raises(pika.exceptions.AMQPError, match="max-channels"):
        channel.connection.channel()


def test_a_deleted_user_loses_every_connection_and_lease_and_no_message(serve):
    broker, clients = serve()
    broker.call("PUT", "api/users/ana", json={"password": PASSWORD, "tags": ""})
    broker.call("PUT", "api/permissions/%2F/ana", json=EVERYTHING)
    guest, channel = clients.amqp(), clients.amqp(broker.url("ana"))
    publish(guest, declare(guest, "jobs"), "leased", "held")
    assert broker.call("POST", f"{HOST}/receive?queue=jobs", auth=("ana", PASSWORD))
    Consumer(channel, "jobs").receive()
    stomps = [clients.stomp({"login": "ana", "passcode": PASSWORD}, ws) for ws in (False, True)]

    broker.call("DELETE", "api/users/ana")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match=r"320.*'ana' has been deleted"):
        channel.connection.sleep(15)
    assert all("'ana' has been deleted" in client.next()["message"] for client in stomps)
    eventually(lambda: depth(guest, "jobs") == 2)
    assert broker.ask("GET", "v1/whoami", ("ana", PASSWORD)).status_code == 401


def reload(broker, *parts):
    """Gives the audit log's word on it."""

    def verdicts():
        return [record for record in broker.audited() if record["action"].endswith("reload")]

    earlier = len(verdicts())
    broker.hang_up("\n".join(parts))
    return eventually(lambda: verdicts()[earlier:])[0]


def test_a_reload_reaches_users_rules_and_queues_without_ending_connections(serve):
    broker, clients = serve(user("ana", "app"), rule("old", "app", "app", "app"))
    channel = clients.amqp(broker.url("ana"))
    declare(channel, "old")
    capped = "[[queue-settings]]\nmatch = 'old'\nmax-length = 1"
    reload(broker, user("ana", "app"), user("bo", "app"), rule("*", "app", "app", "app"), capped)

    declare(channel, "new")
    publish(clients.amqp(broker.url("bo")), "old", "fits")
    with pytest.raises(pika.exceptions.NackError):
        publish(channel, "old", "over the limit")


@pytest.mark.parametrize("mistake", ["[[users]", "[[users]]\nname = 'cy'\npassword-file = 'absent'", "[limts]"])
def test_a_bad_file_changes_nothing(start, mistake):
    broker = start(user("admin", "admin"))
    assert "crossdock.toml:" in reload(broker, user("bo", "admin"), mistake)["reason"]
    assert [each["name"] for each in broker.call("GET", "api/users", auth=ADMIN)] == ["admin"]


def bridge(name):
    ends = f"source.destination = '/queue/{name}.in'\ntarget.destination = '/queue/{name}.out'"
    return f"[[bridges]]\nname = '{name}'\n{ends}"


def test_a_reload_starts_and_stops_bridges_and_leaves_the_others_alone(serve):
    broker, clients = serve(user("admin", "admin"), rule("#"), bridge("kept"), bridge("old"))
    channel = clients.amqp(broker.url("admin"))

    def states():
        return {each["name"]: each["state"] for each in broker.call("GET", "v1/bridges", auth=ADMIN)}

    broker.call("POST", "v1/bridges/kept/pause", auth=ADMIN)
    reload(broker, user("admin", "admin"), rule("#"), bridge("kept"), bridge("new"), "[limits]\nlogin-timeout = '9s'")
    eventually(lambda: states() == {"kept": "paused", "new": "running"})
    eventually(lambda: "only with a restart: limits.login-timeout" in broker.log())

    broker.call("POST", "v1/bridges/kept/resume", auth=ADMIN)
    for name in "old", "kept", "new":
        declare(channel, f"{name}.out")
        publish(channel, declare(channel, f"{name}.in"), name)
    eventually(lambda: depth(channel, "kept.out") == depth(channel, "new.out") == 1)
    assert drain(channel, "old.in") == ["old"]


def test_the_audit_file_has_one_line_for_each_login_and_change(serve):
    broker, clients = serve("audit.file = 'audit.log'")
    clients.amqp()
    broker.ask("GET", "api/overview", ('x"\nforged', "wrong"))
    broker.call("PUT", "api/users/ana", json={"password": "hidden", "tags": ""})
    broker.call("PUT", "api/queues/%2F/jobs", json={})
    broker.stop()
    text = (broker.folder / "audit.log").read_text()
    records = [json.loads(line) for line in text.splitlines()]
    assert [(each["action"], each["user"], each.get("object")) for each in records] == [
        ("accept login", "guest", None),
        ("refuse login", 'x"\nforged', None),
        ("put user", "guest", "ana"),
        ("declare queue", "guest", "jobs"),
    ]
    assert "hidden" not in text


def test_a_trace_logs_one_destination_while_it_is_on(serve):
    broker, clients = serve()
    channel, trace = clients.amqp(), f"{HOST}/traces/%2Fqueue%2Fjobs"
    channel.queue_bind(declare(channel, "jobs"), "amq.fanout")
    publish(channel, "jobs", "too early")
    channel.queue_purge("jobs")
    broker.call("PUT", trace)
    assert broker.call("GET", f"{HOST}/traces") == [{"destination": "/queue/jobs"}]
    publish(channel, "", "two\nlines", exchange="amq.fanout")
    publish(channel, declare(channel, "other"), "elsewhere")
    drain(channel, "jobs")
    broker.call("DELETE", trace)
    publish(channel, "jobs", "too late")

    traced = [line for line in broker.log().splitlines() if "a message is" in line]
    assert len(traced) == 2
    assert all(r'body="two\nlines"' in line for line in traced)
