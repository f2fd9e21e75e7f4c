"""Three real nodes on a `Network`, with default settings. None outlives this process, however it ends."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import membership
from network import Network

NAMES = "a", "b", "c"
AMQP_PORT, HTTP_PORT, NATIVE_PORT = 5672, 15672, 4747
USER, PASSWORD = "tester", "secret"
PATIENCE = 30


class Failure(Exception):
    """The cluster did not do what it must."""


async def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited {PATIENCE} s for {what}")
        await asyncio.sleep(0.02)


def _user() -> str:
    # RabbitMQ's kind of hash, since Argon2 would add its own time to every start and reconnection.
    salt = b"salt"
    hashed = base64.b64encode(salt + hashlib.sha256(salt + PASSWORD.encode()).digest()).decode()
    return f'[[users]]\nname = "{USER}"\npassword-hash = "{hashed}"\nroles = ["admin"]\n'


class Node:
    def __init__(self, name: str, network: Network, folder: Path, rules: str) -> None:
        self.name, self.host = name, network.hosts[name]
        self.file, self.log, self.data = (folder / f"{name}.{ending}" for ending in ("toml", "log", "data"))
        self.process: subprocess.Popen[bytes] | None = None
        self._enter = network.enter(name)
        ports = {"amqp": AMQP_PORT, "http": HTTP_PORT, "native": NATIVE_PORT}
        listeners = "".join(f'{listener} = "{self.host}:{port}"\n' for listener, port in ports.items())
        cluster = membership.settings(name, {each: f"{host}:{NATIVE_PORT}" for each, host in network.hosts.items()})
        store = f'[store]\ndata-dir = "{self.data.name}"\n'
        self.file.write_text(f"[listeners]\n{listeners}{store}{_user()}{rules}{cluster}")

    def start(self) -> None:
        serve = [os.environ["CROSSDOCK"], "serve", "--config", str(self.file)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._enter, "setpriv", "--pdeathsig=KILL", *serve], stdout=log, stderr=log
            )

    def send_signal(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(number)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    async def stop(self) -> None:
        process = self.process
        assert process
        process.terminate()
        await until(lambda: process.poll() is not None, f"{self.name} to end after SIGTERM")
        self.process = None
        if process.returncode:
            raise Failure(f"{self.name} ended with status {process.returncode} after SIGTERM")

    def wipe(self) -> None:
        self.kill()
        shutil.rmtree(self.data)

    def resident_memory(self) -> str:
        if not self.process or self.process.poll() is not None:
            return "down"
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        found = re.search(r"VmRSS:\s*(\d+)", status)
        return f"{int(found[1]) / 1024:.0f} MiB" if found else "down"


class Cluster:
    def __init__(self, folder: Path, *, clustered: bool = False) -> None:
        self.clustered = clustered
        self.network = Network(NAMES)
        rules = membership.clustering("#") if clustered else ""
        self.nodes = {name: Node(name, self.network, folder, rules) for name in NAMES}

    async def heal(self, patience: float = PATIENCE) -> list[Node]:
        """Undoes every fault, and returns each engine's leader once all three nodes count for the quorum."""
        self.network.heal()
        for node in self.nodes.values():
            if node.process:
                node.send_signal(signal.SIGCONT)
            else:
                node.start()
        return await self.leaders(patience)

    async def leaders(self, patience: float = PATIENCE, *, spread: bool = False) -> list[Node]:
        """By engine, once the nodes agree on them and, if `spread`, none leads two."""
        engines = len(self.nodes) if self.clustered else 1
        files = [node.file for node in self.nodes.values()]
        deadline = time.monotonic() + patience
        while True:
            names = await asyncio.to_thread(membership.agreed_leaders, os.environ["CROSSDOCK"], files) or []
            if len(set(names) if spread else names) == engines:
                return [self.nodes[name] for name in names]
            self.require_alive()
            if time.monotonic() > deadline:
                goal = "the leaders to spread" if spread else "all the nodes to follow one leader for each engine"
                raise Failure(f"waited {patience} s for {goal}")
            await asyncio.sleep(0.1)

    def deaths(self) -> list[str]:
        statuses = {name: node.process.poll() for name, node in self.nodes.items() if node.process}
        return [f"{name} ended by itself, with status {code}" for name, code in statuses.items() if code is not None]

    def require_alive(self) -> None:
        if deaths := self.deaths():
            raise Failure(deaths[0])

    def kill(self) -> None:
        for node in self.nodes.values():
            node.send_signal(signal.SIGKILL)
        for node in self.nodes.values():
            node.kill()

    def panics(self) -> list[str]:
        logs = {name: node.log.read_text(errors="replace") for name, node in self.nodes.items() if node.log.exists()}
        return [f"{name}: {line}" for name, log in logs.items() for line in log.splitlines() if "panicked" in line]

    def resident_memory(self) -> str:
        return ", ".join(f"{name} {node.resident_memory()}" for name, node in self.nodes.items())
