"""Input past each limit of docs/limits.md is refused with its cause. Where it can be, a size is only announced."""

import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import raw_amqp
import raw_amqp1
import raw_native
import websocket
from clients import eventually
from configured import HOST
from pika import frame, spec
from raw import Raw, Refusal
from raw_amqp1 import Described, Symbol
from raw_native import number, record, sized
from watched import KIB, MIB

HUGE = 1 << 31
BAD_SELECTORS = {
    "long": ("a = '" + "x" * 64 * KIB + "'", "limit of 65536 bytes"),
    "deep": ("(" * 101 + "a" + ")" * 101, "more than 100 deep"),
    "searches": (" OR ".join(["a LIKE '%b%'"] * 257), "more than 256 patterns"),
    "gaps": ("a LIKE '%" + "_" * 129 + "x%'", "more than 128 characters"),
}


def refused(words):
    return pytest.raises(Refusal, match=words)


def nested(depth):
    return [nested(depth - 1)] if depth else "core"


@contextmanager
def pouring(client, parts):
    """Writes from another thread, since the broker stops reading a client that leaves its answers unread."""

    def pour():
        with suppress(ConnectionError):
            for part in parts:
                client.write(part)

    with ThreadPoolExecutor(1) as pool:
        poured = pool.submit(pour)
        yield
        poured.result()


def flood(client, parts, words):
    read = {raw_amqp.Amqp: "method", raw_amqp1.Amqp1: "frame", raw_native.Native: "records"}[type(client)]
    with pouring(client, parts), refused(words):
        while True:
            getattr(client, read)()


@pytest.fixture
def connect(broker, cleanup):
    return lambda kind, listener: cleanup.enter_context(kind(broker.dial(listener)))


@pytest.fixture
def amqp(connect):
    client = connect(raw_amqp.Amqp, "amqp").log_in()
    client.call(spec.Queue.Declare(queue="q", durable=True))
    return client


@pytest.fixture
def amqp1(connect):
    return connect(raw_amqp1.Amqp1, "amqp").log_in()


@pytest.fixture
def native(connect):
    return connect(raw_native.Native, "native").log_in()


class TestAmqp:
    def test_a_frame_before_tuning(self, connect):
        client = connect(raw_amqp.Amqp, "amqp")
        flood(client, [raw_amqp.HEADER + struct.pack(">BHI", 1, 0, 16 * KIB + 1)], "501 .*frame_max of 16384")

    def test_a_frame(self, amqp):
        flood(amqp, [struct.pack(">BHI", 1, 1, HUGE)], "501 .*frame_max of 131072")

    @pytest.mark.parametrize("size", [4095, 131_073])
    def test_frame_max(self, connect, size):
        with refused("530 .*from 4096 to 131072"):
            connect(raw_amqp.Amqp, "amqp").log_in(frame_max=size)

    def test_channels(self, amqp):
        flood(amqp, [raw_amqp.encode(spec.Channel.Open(), it) for it in range(2, 2049)], "530 .*2047")

    def test_consumers(self, amqp):
        consume = raw_amqp.encode(spec.Basic.Consume(queue="q", nowait=True))
        amqp.socket.settimeout(120)
        flood(amqp, [consume * 100_001], "530 .*100000 consumers")

    def test_a_body(self, amqp):
        head = frame.Header(1, 1 << 60, spec.BasicProperties()).marshal()
        flood(amqp, [raw_amqp.encode(spec.Basic.Publish(routing_key="q")) + head], "Channel.Close 406 .*2097152")

    @pytest.mark.limits()
    def test_partly_sent_messages(self, amqp):
        def begun(channel):
            whole = raw_amqp.message("q", bytes(MIB), channel=channel)
            # The last frame has the 64 bytes that eight full ones leave.
            return raw_amqp.encode(spec.Channel.Open(), channel) + whole[: -(64 + 8)]

        flood(amqp, map(begun, range(2, 262)), "Channel.Close 406 .*268435456")

    def test_nesting(self, amqp):
        # pika will not encode it.
        table = bytes(4)
        for _ in range(34):
            table = struct.pack(">I", len(table) + 3) + b"\x01aF" + table
        head = struct.pack(">BHIHHQH", 2, 1, 14 + len(table), 60, 0, 0, 0x2000) + table + b"\xce"
        flood(amqp, [raw_amqp.encode(spec.Basic.Publish(routing_key="q")) + head], "Channel.Close 406 .*32")

    def test_routing_keys(self, amqp):
        flood(amqp, [raw_amqp.message("q", b"", {"CC": list(map(str, range(1025)))})], "Channel.Close 406 .*1024")

    def test_queues_of_one_consumer(self, amqp):
        with refused("Channel.Close 406 .*256 names"):
            amqp.call(spec.Basic.Consume(queue="q", arguments={"x-also-from": ["q"] * 257}))

    @pytest.mark.parametrize("kind", BAD_SELECTORS)
    def test_a_selector(self, amqp, kind):
        selector, words = BAD_SELECTORS[kind]
        with refused(f"Channel.Close 406 .*{words}"):
            amqp.call(spec.Basic.Consume(queue="q", arguments={"x-selector": selector}))

    def test_silence(self, connect):
        with pytest.raises(ConnectionError):
            connect(raw_amqp.Amqp, "amqp").log_in(heartbeat=1).method()


class TestAmqp1:
    TARGET = Described(raw_amqp1.TARGET, ["q"])

    def test_a_frame_before_open(self, connect):
        client = connect(raw_amqp1.Amqp1, "amqp")
        client.write(raw_amqp1.HEADER)
        client.read(len(raw_amqp1.HEADER))
        flood(client, [struct.pack(">IBBH", 32 * KIB + 1, 2, 0, 0)], "framing-error .*32768")

    def test_a_frame(self, amqp1):
        flood(amqp1, [struct.pack(">IBBH", HUGE, 2, 0, 0)], "framing-error .*131072")

    def test_sessions(self, amqp1):
        flood(amqp1, map(raw_amqp1.begin, range(1, 2049)), "channel 2048 is above 2047")

    def test_links(self, amqp1):
        relay = Described(raw_amqp1.TARGET, [])
        flood(amqp1, [raw_amqp1.attach_sender(it, relay) for it in range(16_385)], "limit-exceeded .*16384 links")

    def test_transactions(self, amqp1):
        amqp1.open_sender(Described(raw_amqp1.COORDINATOR, []))
        declare = raw_amqp1.encode(Described(raw_amqp1.VALUE, Described(raw_amqp1.DECLARE, [])))
        for _ in range(1024):
            amqp1.send(declare)
        with refused("limit-exceeded .*1024 open transactions"):
            amqp1.send(declare)

    def test_a_body(self, amqp1):
        amqp1.open_sender(self.TARGET)
        with refused("message-size-exceeded .*2097152"):
            amqp1.send(raw_amqp1.message(bytes(2 * MIB + 1)))

    def test_sections(self, amqp1):
        amqp1.open_sender(self.TARGET)
        with refused("may take 65536 bytes"):
            amqp1.send(raw_amqp1.message(b"", Described(raw_amqp1.APPLICATION_PROPERTIES, {"a": "x" * 64 * KIB})))

    def test_nesting(self, amqp1):
        amqp1.open_sender(self.TARGET)
        with refused("32"):
            deep = {Symbol("x-deep"): nested(34)}
            amqp1.send(raw_amqp1.message(b"", Described(raw_amqp1.ANNOTATIONS, deep)))

    def test_a_name(self, amqp1):
        with refused("255"):
            amqp1.open_sender(Described(raw_amqp1.TARGET, ["q" * 256]))


class TestNative:
    def test_a_frame_before_attaching(self, connect):
        client = connect(raw_native.Native, "native")
        flood(client, [raw_native.GREETING + struct.pack("<II", 16 * KIB + 1, 0)], "Goodbye .*16384")

    def test_requests_before_attaching(self, connect):
        pings = raw_native.frame(0, record(raw_native.PING | 128, b"\x01") * 9)
        log_in = raw_native.frame(0, record(raw_native.LOG_IN, b"\x01\0"))
        flood(connect(raw_native.Native, "native"), [raw_native.GREETING + log_in + pings], "Goodbye .*too many")

    def test_a_frame(self, native):
        flood(native, [struct.pack("<II", HUGE, 1)], "Goodbye .*131072")

    def test_sessions(self, native):
        native.call(raw_native.OPEN, b"\0", session=2047)
        with refused("Goodbye .*2047"):
            native.call(raw_native.OPEN, b"\0", session=2048)

    @pytest.mark.parametrize(
        ("fields", "body", "words"),
        [
            pytest.param(raw_native.send_fields("q"), 2 * MIB + 1, "code 11 .*2097152", id="body"),
            pytest.param(raw_native.send_fields("q", bytes(64 * KIB + 1)), 0, "code 11 .*65536", id="properties"),
            pytest.param(bytes(256 * KIB), 0, "code 11 .*262144", id="fields"),
            pytest.param(raw_native.send_fields("q" * 256), 0, "code 7 .*255", id="name"),
            pytest.param(
                raw_native.send_fields("q", b"\x03" + b"\x12\x01" * 34 + b"\0"), 0, "code 7 .*32", id="nesting"
            ),
        ],
    )
    def test_a_send_fails_and_its_session_goes_on(self, native, fields, body, words):
        with refused(words):
            native.call(raw_native.SEND, fields, bytes(body))
        native.call(raw_native.PING)

    def test_credit(self, amqp, native):
        amqp.call(spec.Queue.Declare(queue="full", arguments={"x-max-length": 1, "x-overflow": "block"}))
        send = raw_native.frame(1, record(raw_native.SEND, b"\x01" + raw_native.send_fields("full"), bytes(100 * KIB)))
        flood(native, [send] * 50, "Goodbye .*credit")

    def test_an_upload(self, native):
        piece = bytes(128 * KIB)
        with refused("code 11 .*2097152"):
            for offset in range(0, 3 * MIB, len(piece)):
                native.call(raw_native.APPEND, b"\x01" + number(offset) + sized(piece))

    def test_uploads(self, native):
        begin = (record(raw_native.APPEND | 128, b"\x01" + number(it) + b"\0\x01x") for it in range(70_000))
        flood(native, [b"".join(raw_native.frame(1, it) for it in begin)], "code 11 .*268435456")

    @pytest.mark.limits()
    @pytest.mark.usefixtures("amqp")
    def test_open_transactions(self, native):
        with refused("code 11 .*open transactions may hold 268435456"):
            for transaction in range(300):
                native.call(raw_native.SEND, raw_native.send_fields("q", transaction=transaction), bytes(MIB))

    @pytest.mark.usefixtures("amqp")
    def test_consumers_count_with_their_arguments_until_they_end(self, native):
        arguments = b"\x01" + sized(b"x-selector") + b"\x0f" + sized(b"a = '" + b"x" * 60_000 + b"'")

        def consume(consumer):
            native.call(raw_native.CONSUME, b"\0" + number(consumer) + sized(b"q") + b"\x02\0" + arguments)

        with refused("code 11 .*consumers may take 268435456"):
            for consumer in range(200):
                consume(consumer)
        native.call(raw_native.CANCEL, b"\0\0")
        consume(0)
        native.call(raw_native.CLOSE)
        native.call(raw_native.OPEN, b"\0")
        consume(0)


def stomp_frame(command, **headers):
    lines = "".join(f"{name.replace('_', '-')}:{value}\n" for name, value in headers.items())
    return f"{command}\n{lines}\n\0".encode()


STOMP_CASES = {
    "headers": (b"SEND\na:" + b"x" * 64 * KIB, "65536 bytes"),
    "lines": (stomp_frame("SEND", **{f"h{it}": it for it in range(257)}), "limit of 256"),
    "announced body": (stomp_frame("SEND", destination="q", content_length=HUGE), "2097152 bytes"),
    "endless body": (b"SEND\ndestination:q\n\n" + b"x" * (2 * MIB + KIB), "2097152 bytes"),
    "queue's name": (stomp_frame("SEND", destination="q" * 256), "255"),
    "header's name": (stomp_frame("SEND", destination="q", **{"h" * 256: 1}), "255 bytes"),
    "destinations": (stomp_frame("SEND", destination=",".join(map(str, range(65)))), "64"),
    "id": (stomp_frame("BEGIN", transaction="t" * 1025), "1024 bytes"),
    "selector": (stomp_frame("SUBSCRIBE", destination="q", selector=BAD_SELECTORS["deep"][0]), "100 deep"),
    "transactions": (b"".join(stomp_frame("BEGIN", transaction=it) for it in range(1001)), "limit of 1000 "),
    "subscriptions": (
        b"".join(stomp_frame("SUBSCRIBE", destination="empty", id=it) for it in range(10_001)),
        "limit of 10000 ",
    ),
    "temporary queues": (
        b"".join(stomp_frame("SEND", destination="/topic/t", reply_to=f"/temp-queue/{it}") for it in range(10_001)),
        "limit of 10000 ",
    ),
}


def assert_stomp_error(client, words):
    error = client.poll(120)
    assert error.command == "ERROR" and words in error["message"] + error.text, error


class TestStomp:
    @pytest.mark.parametrize("case", STOMP_CASES)
    def test_over_tcp(self, clients, case):
        client, (data, words) = clients.stomp(), STOMP_CASES[case]
        client.raw(data)
        assert_stomp_error(client, words)
        client.wait_closed()

    @pytest.mark.parametrize("ws", [False, True])
    def test_connect(self, clients, ws):
        client = clients.stomp(ws=ws, connect=False)
        client.raw(b"CONNECT\na:" + b"x" * 16 * KIB)
        assert_stomp_error(client, "16384 bytes")

    def test_silence(self, clients):
        assert_stomp_error(clients.stomp({"heart-beat": "100,0"}), "nothing received")


class TestWebSocket:
    def test_the_upgrade(self, connect):
        client = connect(Raw, "websocket")
        client.write(b"GET /ws HTTP/1.1\r\na: " + b"x" * 32 * KIB)
        assert client.read(12) == b"HTTP/1.1 431"

    @pytest.mark.parametrize(("subprotocol", "most"), [("v12.stomp", 64), ("amqp", 64), ("crossdock.v1", 256)])
    def test_a_message_before_the_login(self, broker, subprotocol, most):
        assert_too_big(websocket.create_connection(broker.ws_url, 15, subprotocols=[subprotocol]), most * KIB + 1)

    def test_amqp_has_room_for_more_only_after_its_login(self, broker):
        def greeted():
            client = websocket.create_connection(broker.ws_url, 15, subprotocols=["amqp"])
            client.send_binary(raw_amqp1.HEADER)
            assert client.recv() == raw_amqp1.HEADER
            return client

        assert_too_big(greeted(), 64 * KIB + 1)
        client, heartbeat = greeted(), struct.pack(">IBBH", 8, 2, 0, 0)
        for frames in raw_amqp1.frame(raw_amqp1.OPEN, ["raw"]), heartbeat * 16 * KIB + raw_amqp1.begin(0):
            client.send_binary(frames)
            assert client.recv_frame().opcode == websocket.ABNF.OPCODE_BINARY
        assert_too_big(client, 4 * MIB + 1)

    def test_a_message(self, clients):
        assert_too_big(clients.stomp(ws=True).ws, 2 * MIB + 128 * KIB + 1)


def assert_too_big(client, size):
    with client.sock:
        client.sock.sendall(struct.pack(">BBQI", 0x82, 0xFF, size, 0))
        close = client.recv_frame()
    assert (close.opcode, int.from_bytes(close.data[:2])) == (websocket.ABNF.OPCODE_CLOSE, 1009), close.data


class TestHttp:
    LOGIN = b"Host: localhost\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n"

    @pytest.mark.parametrize("head", [b"a: " + b"x" * 128 * KIB, b"a: b\r\n" * 101 + b"\r\n"], ids=["bytes", "lines"])
    def test_a_head(self, connect, head):
        client = connect(Raw, "http")
        client.write((b"GET /health HTTP/1.1\r\n" + head)[: 128 * KIB])
        assert client.read(12) == b"HTTP/1.1 431"

    @pytest.mark.parametrize(
        ("path", "size"), [(f"{HOST}/send?destination=q", 2 * MIB + 1), ("api/definitions", 64 * MIB + 1)]
    )
    def test_a_body(self, connect, path, size):
        client = connect(Raw, "http")
        head = b"POST /%s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n" % (path.encode(), self.LOGIN, HUGE)
        with pouring(client, [head, bytes(size)]):
            assert client.read(12) == b"HTTP/1.1 413"

    @pytest.mark.parametrize(
        ("query", "words"),
        [
            ({"wait_ms": 60_001}, "60000"),
            ({"lease_ms": 3_600_001}, "3600000"),
            ({"max": 1001}, "1000"),
            ({"selector": BAD_SELECTORS["deep"][0]}, "100 deep"),
            ({"destination": "q" * 256}, "255"),
        ],
    )
    def test_a_query(self, broker, query, words):
        answer = broker.ask("POST", f"{HOST}/receive", params={"destination": "q"} | query)
        assert answer.status_code == 400 and words in answer.json()["reason"], answer.text

    def test_nesting(self, broker):
        body = '{"arguments": {"a": ' + "[" * 100_000
        answer = broker.ask("PUT", "api/queues/%2F/deep", data=body, headers={"content-type": "application/json"})
        assert answer.status_code == 400 and "recursion limit" in answer.json()["reason"], answer.text

    @pytest.mark.limits()
    def test_leases(self, broker, amqp):
        amqp.write(raw_amqp.message("q", b"x") * 2001)
        assert amqp.call(spec.Queue.Declare(queue="q", passive=True)).message_count == 2001
        query = {"destination": "q", "max": 1000, "lease_ms": 3_600_000}
        answers = [broker.ask("POST", f"{HOST}/receive", params=query) for _ in range(3)]
        assert [answer.status_code for answer in answers] == [200, 200, 429]
        assert "2000" in answers[2].json()["reason"]


class TestQuotas:
    @pytest.mark.parametrize(
        "key",
        [
            pytest.param("max-connections", marks=pytest.mark.limits(max_connections=2)),
            pytest.param("max-connections-per-user", marks=pytest.mark.limits(max_connections_per_user=2)),
        ],
    )
    def test_connections(self, broker, clients, connect, amqp, key):
        for kind, listener in (raw_amqp.Amqp, "amqp"), (raw_amqp1.Amqp1, "amqp"), (raw_native.Native, "native"):
            with refused(f"`limits.{key}`"):
                connect(kind, listener).log_in()
        for ws in False, True:
            assert f"`limits.{key}`" in clients.stomp(ws=ws, connect=False).connect()["message"]
        amqp.drop()
        eventually(lambda: len(broker.call("GET", "api/connections")) == 1)
        clients.stomp()

    @pytest.mark.limits(max_channels=1)
    def test_channels(self, amqp, amqp1, native):
        flood(amqp, [raw_amqp.encode(spec.Channel.Open(), 2)], "limits.max-channels")
        flood(amqp1, [raw_amqp1.begin(1)], "limits.max-channels")
        with refused("limits.max-channels"):
            native.call(raw_native.OPEN, b"\0", session=2)

    @pytest.mark.limits(max_queues=2)
    def test_queues(self, broker, clients, amqp, amqp1):
        with refused("limits.max-queues"):
            amqp.call(spec.Queue.Declare(queue="third"))
        with refused("limits.max-queues"):
            amqp1.open_receiver(["third"], credit=1)
            amqp1.receive()
        client = clients.stomp()
        client.write("SUBSCRIBE", {"destination": "/topic/t"})
        assert_stomp_error(client, "limits.max-queues")
        assert "limits.max-queues" in broker.ask("POST", f"{HOST}/send?destination=third").json()["reason"]
