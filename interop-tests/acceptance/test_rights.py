"""Every operation of AMQP, STOMP, WebSocket and HTTP, by a user who lacks the right."""

import re
import uuid

import pytest
from clients import Consumer, declare, depth, drain, exists, publish, refused
from configured import HOST, PASSWORD, Configured, rule, user

pytest_plugins = ["clients", "configured"]
pytestmark = pytest.mark.timeout(120, func_only=True)

ANA = ("ana", PASSWORD)
CONFIG = [
    user("admin", "admin"),
    user("ana", "app", "policymaker"),
    user("nobody"),
    rule("#"),
    rule("app.#", "app", "app", "app"),
    rule("app.secret"),
    rule("given.#", read="app", write="app"),
    rule("blind.#", create="app", write="app"),
]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    running = Configured(tmp_path_factory.mktemp("rights"), "\n".join(CONFIG)).start()
    yield running
    running.kill()


@pytest.fixture(autouse=True)
def admin(broker, clients):
    """Sets the scene, and afterwards checks that nothing in it has changed."""
    channel = clients.amqp(broker.url("admin"))
    for queue, exchange in ("secret", "secrets"), ("app.own", "app.x"), ("app.secret", "secrets"):
        channel.queue_purge(declare(channel, queue))
        channel.exchange_declare(exchange, "fanout", durable=True)
        channel.queue_bind(queue, exchange)
    publish(channel, "", "kept", exchange="secrets")
    publish(channel, "app.own", "own")
    yield channel
    publish(channel, "", "bound", exchange="secrets")
    assert drain(channel, "secret") == drain(channel, "app.secret") == ["kept", "bound"]
    assert "forged" not in drain(channel, "app.own")
    assert not any(exists(channel.connection, queue) for queue in ("new", "app.new", "given.new", "blind.new"))


def dead_letters(**arguments):
    return lambda it: declare(it, "app.new", {f"x-{key.replace('_', '-')}": value for key, value in arguments.items()})


AMQP = {
    "declare": lambda it: declare(it, "new"),
    "declare with read and write only": lambda it: declare(it, "given.new"),
    "declare a lasting queue with no name": lambda it: declare(it, ""),
    "inspect": lambda it: depth(it, "secret"),
    "purge": lambda it: it.queue_purge("secret"),
    "delete": lambda it: it.queue_delete("secret"),
    "get": lambda it: it.basic_get("secret"),
    "consume": lambda it: Consumer(it, "secret"),
    "consume under a narrower rule": lambda it: Consumer(it, "app.secret"),
    "consume beside": lambda it: Consumer(it, "app.own", arguments={"x-also-from": ["secret"]}),
    "browse": lambda it: Consumer(it, "secret", arguments={"x-browse": True}),
    "browse the schedule": lambda it: Consumer(it, "amq.scheduled", arguments={"x-browse": True}),
    "publish": lambda it: publish(it, "secret", "forged"),
    "publish later": lambda it: publish(it, "secret", "forged", headers={"x-delay": 1}),
    "publish a copy": lambda it: publish(it, "app.own", "forged", headers={"CC": ["secret"]}),
    "publish a blind copy": lambda it: publish(it, "app.own", "forged", headers={"BCC": ["secret"]}),
    "publish to an exchange": lambda it: publish(it, "app.own", "forged", exchange="secrets"),
    "publish to a topic": lambda it: publish(it, "secret", "forged", exchange="amq.topic"),
    "publish a topic's copy": lambda it: publish(it, "app.t", "x", exchange="amq.topic", headers={"CC": ["secret"]}),
    "declare an exchange": lambda it: it.exchange_declare("new"),
    "inspect an exchange": lambda it: it.exchange_declare("secrets", passive=True),
    "delete an exchange": lambda it: it.exchange_delete("secrets"),
    "alternate exchange": lambda it: it.exchange_declare("app.y", arguments={"alternate-exchange": "secrets"}),
    "alternate topics": lambda it: it.exchange_declare("app.y", arguments={"alternate-exchange": "amq.topic"}),
    "alternate queues": lambda it: it.exchange_declare("app.y", arguments={"alternate-exchange": ""}),
    "bind from": lambda it: it.queue_bind("app.own", "secrets"),
    "bind to": lambda it: it.queue_bind("secret", "app.x"),
    "bind to all topics": lambda it: it.queue_bind("app.own", "amq.topic", "#"),
    "bind around a narrower rule": lambda it: it.queue_bind("app.own", "amq.topic", "app.*"),
    "unbind": lambda it: it.queue_unbind("secret", "secrets"),
    "bind from an exchange": lambda it: it.exchange_bind("app.x", "secrets"),
    "bind to an exchange": lambda it: it.exchange_bind("secrets", "app.x"),
    "bind into the topics": lambda it: it.exchange_bind("amq.topic", "app.x", "app.t"),
    "unbind an exchange": lambda it: it.exchange_unbind("secrets", "app.x"),
    "dead-letter exchange": dead_letters(dead_letter_exchange="secrets"),
    "dead-letter key": dead_letters(dead_letter_exchange="", dead_letter_routing_key="secret"),
    "dead-letter by any key": dead_letters(dead_letter_exchange=""),
    "dead-letter to any topic": dead_letters(dead_letter_exchange="amq.topic"),
    "dead-letter queue": dead_letters(dead_letter_queue="secret"),
    "dead-letter queue to be made": dead_letters(dead_letter_queue="given.new"),
    "expiry queue": dead_letters(expiry_queue="secret"),
    "read by dead-lettering": lambda it: declare(it, "blind.new", {"x-dead-letter-queue": "app.own"}),
}


@pytest.mark.parametrize("operation", AMQP)
def test_amqp(broker, clients, operation):
    with refused(403):
        AMQP[operation](clients.amqp(broker.url("ana")))


def test_amqp_transaction(broker, clients):
    channel = clients.amqp(broker.url("ana"), confirm=False)
    channel.tx_select()
    publish(channel, "app.own", "forged")
    publish(channel, "secret", "forged")
    with refused(403):
        channel.tx_commit()


PLACES = [
    "/queue/secret",
    "/queue/new",
    "/queue/given.new",
    "/amq/queue/secret",
    "/reply-queue/secret",
    "/topic/secret",
    "/exchange/secrets",
    "/queue/app.own,/queue/secret",
    "/topic/app.t,/topic/secret",
]
STOMP = [
    *((command, {"destination": place}) for command in ("SEND", "SUBSCRIBE") for place in PLACES),
    ("SEND", {"destination": "/exchange//secret"}),
    ("SEND", {"destination": "/queue/blind.new", "x-dead-letter-queue": "app.own"}),
    ("SEND", {"destination": "/queue/app.new", "x-dead-letter-queue": "secret"}),
    ("SUBSCRIBE", {"destination": "/topic/>"}),
    ("SUBSCRIBE", {"destination": "/topic/app.*"}),
    ("SUBSCRIBE", {"destination": "/exchange/amq.topic/#"}),
    ("SUBSCRIBE", {"destination": "/queue/secret", "browser": "true"}),
    ("SUBSCRIBE", {"destination": "/topic/given.t", "durable": "true"}),
    ("SUBSCRIBE", {"destination": "/topic/given.t", "activemq.subscriptionName": "s"}),
    ("SUBSCRIBE", {"destination": "/topic/app.t", "x-queue-name": "secret"}),
    ("SUBSCRIBE", {"destination": "/topic/app.t", "x-dead-letter-exchange": "secrets"}),
    ("UNSUBSCRIBE", {"durable": "true", "x-queue-name": "secret"}),
]


def stomp(clients, name="ana", ws=False):
    return clients.stomp({"login": name, "passcode": PASSWORD, "client-id": f"{name}-{uuid.uuid4().hex}"}, ws)


@pytest.mark.parametrize("ws", [False, True], ids=["tcp", "websocket"])
@pytest.mark.parametrize(("command", "headers"), STOMP, ids=str)
def test_stomp(clients, command, headers, ws):
    client = stomp(clients, ws=ws)
    client.write(command, {"id": "1", "receipt": "r"} | headers, "forged" if command == "SEND" else "")
    while (frame := client.next()).command == "MESSAGE":
        assert frame.text == "own"
    assert frame.command == "ERROR"
    assert "refused for user 'ana'" in frame["message"] + frame.text
    client.wait_closed()


def test_a_wildcard_consumer_passes_by_the_queues_that_it_may_not_read(clients):
    client = stomp(clients)
    client.subscribe("/queue/>")
    assert client.exactly(1) == ["own"]


def test_the_right_to_read_and_write_is_enough_for_what_exists(clients, admin):
    declare(admin, "given.queue")
    client = stomp(clients)
    for destination in "/queue/given.queue", "/topic/given.topic":
        client.subscribe(destination)
        client.send(destination, "allowed")
        assert client.receive().text == "allowed"


@pytest.mark.parametrize("reply_to", ["/temp-queue/r", "/temp-topic/r"])
def test_a_request_gets_its_reply_with_no_rule_for_temporaries(clients, reply_to):
    client = stomp(clients)
    client.subscribe("/queue/app.rpc")
    client.send("/queue/app.rpc", "request", {"reply-to": reply_to})
    client.send(client.receive()["reply-to"], "reply")
    assert client.receive().text == "reply"


def test_another_users_temporary_queue_is_not_to_be_managed(broker, admin):
    queue = admin.queue_declare("", exclusive=True).method.queue
    for method, path in ("DELETE", f"api/queues/%2F/{queue}"), ("POST", f"{HOST}/queues/{queue}/pause"):
        assert "exclusive" in broker.ask(method, path, ANA).json()["reason"]


GET = {"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}
PUBLISH = {"routing_key": "secret", "payload": "forged", "payload_encoding": "string", "properties": {}}
ALL = {"all": True}
HTTP = [
    *(("POST", f"{HOST}/send?destination={place}", "forged") for place in PLACES if "," not in place),
    *(("POST", f"{HOST}/receive?destination=/queue/{queue}", None) for queue in ("secret", "new", "given.new")),
    ("GET", f"{HOST}/queues/secret/messages", None),
    ("GET", f"{HOST}/scheduled", None),
    ("POST", f"{HOST}/scheduled/cancel", ALL),
    ("POST", f"{HOST}/queues/secret/delete", ALL),
    ("POST", f"{HOST}/queues/secret/replay", ALL),
    ("POST", f"{HOST}/queues/secret/move", ALL | {"to": "app.own"}),
    ("POST", f"{HOST}/queues/app.own/move", ALL | {"to": "secret"}),
    ("POST", f"{HOST}/queues/secret/pause", None),
    ("POST", f"{HOST}/queues/secret/resume", None),
    ("PUT", f"{HOST}/traces/%2Fqueue%2Fsecret", None),
    ("POST", f"{HOST}/branches/1:00:/rollback", None),
    ("POST", "v1/bridges/any/pause", None),
    ("PUT", "api/queues/%2F/new", {}),
    ("PUT", "api/queues/%2F/app.new", {"arguments": {"x-dead-letter-exchange": "secrets"}}),
    ("DELETE", "api/queues/%2F/secret", None),
    ("DELETE", "api/queues/%2F/secret/contents", None),
    ("POST", "api/queues/%2F/secret/get", GET),
    ("PUT", "api/exchanges/%2F/new", {"type": "fanout"}),
    ("DELETE", "api/exchanges/%2F/secrets", None),
    *(("POST", f"api/exchanges/%2F/{name}/publish", PUBLISH) for name in ("amq.default", "amq.topic", "secrets")),
    ("POST", "api/bindings/%2F/e/secrets/q/app.own", {}),
    ("POST", "api/bindings/%2F/e/app.x/e/secrets", {}),
    ("DELETE", "api/bindings/%2F/e/secrets/q/secret/secret", None),
    ("PUT", "api/policies/%2F/p", {"pattern": "^app", "definition": {"dead-letter-exchange": "secrets"}}),
    ("PUT", "api/policies/%2F/p", {"pattern": "^secret", "definition": {"dead-letter-queue": "app.own"}}),
    ("PUT", "api/users/ana2", {"password": "x", "tags": "administrator"}),
    ("PUT", "api/permissions/%2F/ana", {"configure": ".*", "write": ".*", "read": ".*"}),
    ("PUT", "api/vhosts/new", {}),
    ("DELETE", "api/connections/username/admin", None),
    ("GET", "api/users", None),
    ("GET", "api/definitions", None),
    ("POST", "api/definitions", {"queues": []}),
]


@pytest.mark.parametrize(("method", "path", "body"), HTTP, ids=str)
def test_http(broker, method, path, body):
    response = broker.ask(method, path, ANA, json=body)
    assert response.status_code in (401, 403), response.text
    assert re.search("refused for user 'ana'|needs the role", response.json()["reason"])


def test_every_documented_route_needs_a_login_and_a_role_or_a_right(broker):
    paths = broker.call("GET", "v1/openapi.json", auth=None)["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods if "openapi" not in path]
    assert len(routes) > 30
    for method, template in routes:
        path = re.sub(r"\{\w+\}", "1", template.replace("{vhost}", "%2F"))[1:]
        path += "?queue=secret" if path.endswith(("/send", "/receive")) else ""
        body = ALL | ({"to": "secret"} if path.endswith("/move") else {})
        assert broker.ask(method, path, None, json=body).status_code == 401, template
        expected = 200 if "whoami" in path else 404 if "leases" in path else 403
        assert broker.ask(method, path, ("nobody", PASSWORD), json=body).status_code == expected, template
