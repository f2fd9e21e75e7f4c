"""Starts a broker through ../peer on free loopback ports, and stops, kills or restarts it."""

from __future__ import annotations

import os
import random
import signal
import socket
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

PEER = Path(__file__).resolve().parent.parent / "peer"
PORTS_PER_BROKER = 6
# How many of its first ports each kind of broker listens on once it has started.
OPEN_PORTS = {"crossdock": 4, "rabbitmq": 4, "activemq": 2, "artemis": 2, "nats": 1, "nats-2.15": 1}
START_SECONDS = 120
# ../cluster/follower runs three nodes in place of the binary. The other two listen natively on these.
IS_FOLLOWER, OTHER_NODES = "CROSSDOCK_BINARY" in os.environ, ("127.0.0.2", "127.0.0.3")


def _free_port_block() -> int:
    while True:
        base = random.randrange(22000, 30000, 10)
        try:
            for port in range(base, base + PORTS_PER_BROKER):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        return base


def _listening(port: int, host: str = "127.0.0.1") -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Broker:
    """One broker process group. `kind` is one that ../peer knows."""

    host = "127.0.0.1"
    user = "guest"
    password = "guest"

    def __init__(self, kind: str, folder: Path, port: int | None = None) -> None:
        self.kind = kind
        self.folder = folder
        self.amqp_port = port or _free_port_block()
        self.stomp_port = self.amqp_port + 1
        self.amqp_url = f"amqp://guest:guest@{self.host}:{self.amqp_port}/%2F"
        self.ws_url = f"ws://{self.host}:{self.amqp_port + 2}/ws"
        self.http_url = f"http://{self.host}:{self.amqp_port + 3}"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> Broker:
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / "broker.log"
        with log.open("ab") as out:
            self.process = subprocess.Popen(
                [PEER, self.kind, self.folder, str(self.amqp_port)],
                stdout=out,
                stderr=out,
                start_new_session=True,
            )
        deadline = time.monotonic() + START_SECONDS
        while not self._serves():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{self.kind} did not start: {log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.05)
        return self

    def _serves(self) -> bool:
        """A follower opens its ports before it knows its leader."""
        is_open = all(map(_listening, range(self.amqp_port, self.amqp_port + OPEN_PORTS[self.kind])))
        return is_open and (not IS_FOLLOWER or self._is_healthy())

    def _is_healthy(self) -> bool:
        with suppress(OSError, HTTPException), closing(HTTPConnection(self.host, self.amqp_port + 3, 10)) as http:
            http.request("GET", "/health")
            return http.getresponse().status == 200
        return False

    def _lingers(self) -> bool:
        """A node that is killed in a sync keeps its folder locked until that returns."""
        others = OTHER_NODES if IS_FOLLOWER else ()
        return _listening(self.stomp_port) or any(_listening(self.amqp_port + 4, host) for host in others)

    def stop(self) -> None:
        """A clean shutdown."""
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(30)
            finally:
                self.kill()

    def kill(self) -> None:
        """SIGKILL: the broker gets no chance to flush."""
        if not self.process:
            return
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process = None
        deadline = time.monotonic() + 10
        while self._lingers() and time.monotonic() < deadline:
            time.sleep(0.05)
