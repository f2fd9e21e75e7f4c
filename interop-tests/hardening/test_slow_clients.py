"""Clients that never log in, drip bytes or never read cost little, and hold up nobody."""

import os
import random
import select
import socket
import ssl
import subprocess
import time
from contextlib import suppress

import pytest
import raw_amqp
import raw_amqp1
import raw_native
import websocket
from clients import PATIENCE, eventually
from configured import HOST
from pika import spec
from raw import Raw
from watched import KIB, MIB, TCP_LISTENERS

FILLER = b"x" * 10_000
GREETINGS = {
    "amqp": [
        raw_amqp.HEADER + b"\x01\0\0\0\0\x30\0" + FILLER,
        raw_amqp1.SASL_HEADER + b"\0\0\x30\0\x02\x01\0\0" + FILLER,
    ],
    "stomp": [b"CONNECT\nlogin:" + FILLER, b"\n" * len(FILLER)],
    "websocket": [b"GET /ws HTTP/1.1\r\na: " + FILLER],
    "http": [b"GET /health HTTP/1.1\r\na: " + FILLER],
    "native": [raw_native.GREETING + b"\0\x30\0\0\0\0\0\0" + FILLER, raw_native.GREETING + bytes(len(FILLER))],
}
TLS_RECORD = b"\x16\x03\x01\x30\0" + FILLER
HTTP_LOGIN = b"Host: localhost\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n"


def is_cut_off(connected):
    """Discards what has come."""
    connected.setblocking(False)
    try:
        while connected.recv(64 * KIB):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


def upgraded(broker, subprotocol):
    return websocket.create_connection(broker.ws_url, PATIENCE, subprotocols=[subprotocol])


def bench_over_quic(broker, port):
    return [os.environ["CROSSDOCK"], "bench", f"quic://{broker.host}:{port}", "--ca", broker.ca, "--count", "10"]


@pytest.mark.limits(login_timeout="4s")
def test_silence_and_drips_end_at_the_login_timeout_on_every_listener(broker, bystander, cleanup):
    idle, waiting = broker.descriptors(), {}

    def add(name, connected, to_drip):
        waiting[f"{name} {to_drip[:20]}"] = cleanup.enter_context(connected), iter(to_drip)

    for listener in TCP_LISTENERS:
        for greeting in b"", *GREETINGS[listener.removesuffix("-tls")]:
            add(listener, broker.dial(listener), greeting)
        for handshake in (b"", TLS_RECORD) if listener.endswith("-tls") else ():
            add(f"{listener}'s handshake", broker.dial(listener, shake_hands=False), handshake)
    for subprotocol in "v12.stomp", "amqp", "crossdock.v1":
        for frames in b"", b"\x82\xfe\x30\0" + FILLER, b"\x89\x80\0\0\0\0" * 1000:
            add(subprotocol, upgraded(broker, subprotocol).sock, frames)
    sender = broker.dial("http")
    sender.sendall(
        b"POST /%s/send?destination=q HTTP/1.1\r\n%sContent-Length: 20000\r\n\r\n" % (HOST.encode(), HTTP_LOGIN)
    )
    add("a body over HTTP", sender, FILLER)

    deadline = time.monotonic() + 3 * PATIENCE
    while waiting := {name: client for name, client in waiting.items() if not is_cut_off(client[0])}:
        assert time.monotonic() < deadline, f"still open: {list(waiting)}"
        for connected, drops in waiting.values():
            with suppress(OSError, StopIteration):
                connected.send(bytes([next(drops)]))
        assert bystander.is_served()
        time.sleep(0.05)
    # Although none of the clients has closed its end.
    eventually(lambda: broker.descriptors() <= idle)


@pytest.mark.limits(login_timeout="4s")
def test_quic_gives_up_a_stalled_handshake_and_ignores_noise(broker):
    address = broker.host, broker.port("quic")
    with socket.socket(type=socket.SOCK_DGRAM) as middle:
        middle.bind((broker.host, 0))
        # A real client's first packets are passed on, and the answers are not.
        with subprocess.Popen(bench_over_quic(broker, middle.getsockname()[1])) as client:
            try:
                while (
                    select.select([middle], [], [], PATIENCE)[0] and (packet := middle.recvfrom(64 * KIB))[1] != address
                ):
                    middle.sendto(packet[0], address)
            finally:
                client.kill()
        for _ in range(2000):
            middle.sendto(b"\xc0\0\0\0\x01\x08" + random.randbytes(1200), address)
        eventually(lambda: "the QUIC handshake took too long" in broker.log())
    subprocess.run(bench_over_quic(broker, address[1]), check=True, timeout=4 * PATIENCE)


@pytest.mark.limits(login_timeout="1h")
@pytest.mark.parametrize("listener", ["amqp", "stomp-tls", "websocket", "http", "native"])
def test_a_crowd_that_never_logs_in_makes_way_for_clients_that_do(broker, clients, cleanup, listener):
    broker.limit_descriptors(256)
    places, idle = 256 // 4, broker.descriptors()
    members = [
        cleanup.enter_context(kind(broker.dial(port))).log_in()
        for kind, port in [(raw_amqp.Amqp, "amqp"), (raw_amqp1.Amqp1, "amqp"), (raw_native.Native, "native-tls")]
    ]
    poller = cleanup.enter_context(Raw(broker.dial("http")))
    poller.write(b"POST /%s/receive?destination=q&wait_ms=60000 HTTP/1.1\r\n%s\r\n" % (HOST.encode(), HTTP_LOGIN))
    eventually(lambda: broker.ask("GET", "api/queues/%2F/q").ok)

    crowd = [cleanup.enter_context(broker.dial(listener, shake_hands=False)) for _ in range(places + 20)]
    eventually(lambda: all(map(is_cut_off, crowd[:20])))
    assert not any(map(is_cut_off, crowd[20:]))
    eventually(lambda: broker.descriptors() <= idle + len(members) + 1 + places)

    clients.stomp().send("/queue/q", "for the poller")
    assert poller.read(12) == b"HTTP/1.1 200"
    assert not any(is_cut_off(member.socket) for member in members)


@pytest.mark.limits(memory="16MiB")
def test_subscribers_that_never_read_cost_disk_and_not_memory(broker, clients, bystander, cleanup):
    amqp = cleanup.enter_context(raw_amqp.Amqp(broker.dial("amqp-tls"))).log_in()
    for queue in "amqp", "native":
        amqp.call(spec.Queue.Declare(queue=queue))
        amqp.call(spec.Queue.Bind(queue=queue, exchange="amq.topic", routing_key="news"))
    amqp.call(spec.Basic.Consume(queue="amqp", no_ack=True))
    native = cleanup.enter_context(raw_native.Native(broker.dial("native"))).log_in()
    native.call(raw_native.CONSUME, b"\x01\x01" + raw_native.sized(b"native") + b"\0\0")
    cleanup.enter_context(raw_amqp1.Amqp1(broker.dial("amqp"))).log_in().open_receiver(["/topic/news"], 1 << 20)
    for ws in False, True:
        clients.stomp(ws=ws).subscribe("/topic/news")

    producer, before, most = clients.stomp(), broker.memory(), 0
    for _ in range(20):
        for _ in range(100):
            producer.send("/topic/news", bytes(100 * KIB))
        assert bystander.is_served()
        most = max(most, broker.memory())
    assert most - before < 100 * MIB, "that is half of what was sent"
    assert (
        min(queue["messages"] for queue in broker.call("GET", "api/queues") if "bystander" not in queue["name"]) > 1000
    )


def requests_of(kind, broker, clients):
    """A socket that has logged in, and a request with a long answer."""
    name = "q" * 255
    match kind:
        case "amqp":
            client = raw_amqp.Amqp(broker.dial("amqp")).log_in()
            return client.socket, raw_amqp.encode(spec.Queue.Declare(queue=name))
        case "amqp1":
            relay = raw_amqp1.Described(raw_amqp1.TARGET, [])
            request = raw_amqp1.attach_sender(0, relay, name) + raw_amqp1.frame(raw_amqp1.DETACH, [0, True])
            return raw_amqp1.Amqp1(broker.dial("amqp")).log_in().socket, request
        case "native":
            request = raw_native.record(raw_native.INSPECT_QUEUE, b"\x01\0" + raw_native.sized(b"m" * 255))
            return raw_native.Native(broker.dial("native")).log_in().socket, raw_native.frame(1, request)
        case "stomp":
            return clients.stomp().socket, f"SEND\ndestination:/topic/t\nreceipt:{name}\n\n\0".encode()
        case "http":
            return broker.dial("http"), b"GET / HTTP/1.1\r\nHost: localhost\r\na: %s\r\n\r\n" % name.encode()


@pytest.mark.parametrize("kind", ["amqp", "amqp1", "native", "stomp", "http"])
def test_a_client_that_reads_no_answers_is_no_longer_read(broker, clients, bystander, kind):
    connected, request = requests_of(kind, broker, clients)
    with connected:
        connected.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(128 * MIB // (100 * len(request))):
                connected.sendall(100 * request)
        assert bystander.is_served()


@pytest.mark.limits()
def test_pings_whose_pongs_are_not_read_do_not_pile_up(broker, clients):
    connected, before = clients.stomp(ws=True).socket, broker.memory()
    connected.settimeout(1)
    with suppress(TimeoutError):
        for _ in range(500):
            connected.sendall((b"\x89\xfd\0\0\0\0" + bytes(125)) * 1000)
    assert broker.memory() - before < 24 * MIB
