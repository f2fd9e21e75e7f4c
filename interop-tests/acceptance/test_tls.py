"""Real clients over TLS, verifying the broker, with certificates that OpenSSL made."""

import queue
import re
import ssl
import subprocess
from contextlib import closing

import pika
import pytest
import requests
import stomp
import websocket
from brokers import Broker
from clients import PATIENCE, eventually

pytestmark = pytest.mark.timeout(120, func_only=True)

CONFIG = """
[listeners]
amqp-tls = 0
stomp-tls = 0
websocket-tls = 0
http-tls = 0

[tls]
certificate = "broker.pem"
key = "broker.key"
client-ca = "ca.pem"
"""
RSA = "-newkey rsa:2048"
ELLIPTIC = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"
LEAF = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"


class TlsBroker(Broker):
    """Requires client certificates, so each test shows that both ends verify."""

    def __init__(self, folder):
        super().__init__("crossdock", folder)
        for name, options in [
            ("ca", f"{ELLIPTIC} -addext keyUsage=critical,keyCertSign"),
            ("broker", f"{RSA} {LEAF} -addext subjectAltName=IP:127.0.0.1"),
            ("client", f"{ELLIPTIC} {LEAF}"),
        ]:
            command = f"openssl req -x509 -nodes -days 1 -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        (folder / "crossdock.toml").write_text(CONFIG)
        self.ca, self.certificate, self.key = (str(folder / file) for file in ("ca.pem", "client.pem", "client.key"))

    def port(self, listener):
        log = self.folder / "broker.log"
        return int(eventually(lambda: re.search(rf'"{listener}" address=[\d.]+:(\d+)\n', log.read_text()))[1])

    def context(self):
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.certificate, self.key)
        return context

    def pika(self, context):
        options = pika.SSLOptions(context, self.host)
        return pika.BlockingConnection(pika.ConnectionParameters(self.host, self.port("amqp-tls"), ssl_options=options))


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    running = TlsBroker(tmp_path_factory.mktemp("tls")).start()
    yield running
    running.kill()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
def test_pika_sends_and_receives(tls, name, version):
    context = tls.context()
    context.minimum_version = context.maximum_version = version
    body = bytes(range(256)) * 4096
    with tls.pika(context) as connection:
        channel = connection.channel()
        channel.queue_declare(name, durable=True)
        channel.confirm_delivery()
        channel.basic_publish("", name, body)
        assert channel.basic_get(name, auto_ack=True)[2] == body


def test_stomp_py_sends_and_receives(tls, name):
    address = [(tls.host, tls.port("stomp-tls"))]
    connection = stomp.Connection12(address)
    connection.set_ssl(address, key_file=tls.key, cert_file=tls.certificate, ca_certs=tls.ca)
    frames = queue.Queue()
    listener = stomp.ConnectionListener()
    listener.on_message = frames.put
    connection.set_listener("", listener)
    connection.connect(tls.user, tls.password, wait=True)
    try:
        connection.subscribe(f"/queue/{name}", id="1")
        connection.send(f"/queue/{name}", "freight")
        assert frames.get(timeout=PATIENCE).body == "freight"
    finally:
        connection.disconnect()


def test_websocket_client_sends_and_receives(tls, name):
    url = f"wss://{tls.host}:{tls.port('websocket-tls')}/ws"
    options = {"subprotocols": ["v12.stomp"], "sslopt": {"context": tls.context()}, "timeout": PATIENCE}
    with closing(websocket.create_connection(url, **options)) as socket:
        socket.send("CONNECT\naccept-version:1.2\n\n\0")
        assert socket.recv().startswith("CONNECTED")
        socket.send(f"SUBSCRIBE\nid:1\ndestination:/queue/{name}\n\n\0")
        socket.send(f"SEND\ndestination:/queue/{name}\n\nfreight\0")
        assert "\n\nfreight\0" in socket.recv()


def test_requests_checks_health(tls):
    url = f"https://{tls.host}:{tls.port('http-tls')}/health"
    assert requests.get(url, verify=tls.ca, cert=(tls.certificate, tls.key), timeout=PATIENCE).json()["status"] == "ok"


def test_a_client_that_does_not_trust_the_authority_refuses_the_broker(tls):
    with pytest.raises(ssl.SSLCertVerificationError):
        tls.pika(ssl.create_default_context())


def test_the_broker_refuses_a_client_with_no_certificate(tls):
    url = f"https://{tls.host}:{tls.port('http-tls')}/health"
    with pytest.raises(requests.ConnectionError):
        requests.get(url, verify=tls.ca, timeout=PATIENCE)
    eventually(lambda: "peer sent no certificates" in (tls.folder / "broker.log").read_text())
