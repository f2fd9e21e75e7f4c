"""Runs `crossdock bridge`, and the brokers at its ends. A test module gets the fixtures with
`pytest_plugins = ["bridges"]`.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pytest
from brokers import PEER, Broker

READY_SECONDS = 30
PORT_OFFSETS = {"amqp": 0, "amqp10": 0, "stomp": 1, "crossdock": 4}

Settings = Mapping[str, object]


def end(broker: Broker, scheme: str, destination: str, **more: object) -> Settings:
    """The `source` or `target` of a bridge."""
    url = f"{scheme}://{broker.user}:{broker.password}@{broker.host}:{broker.amqp_port + PORT_OFFSETS[scheme]}"
    return {"url": url, "destination": destination, **more}


def _pairs(settings: Settings) -> list[str]:
    def toml(value: object) -> str:
        return f"{{ {', '.join(_pairs(value))} }}" if isinstance(value, Mapping) else json.dumps(value)

    return [f"{key.replace('_', '-')} = {toml(value)}" for key, value in settings.items()]


def table(name: str, source: Settings, target: Settings, **settings: object) -> str:
    """One `[[bridges]]`. An underscore in a key stands for a hyphen."""
    return "\n".join(["[[bridges]]", *_pairs({"name": name, "source": source, "target": target, **settings}), ""])


class Bridge:
    """One `crossdock bridge` process, which may be killed and started again."""

    def __init__(self, folder: Path, config: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.config = folder / "bridge.toml"
        self.config.write_text(config)
        self._log = folder / "bridge.log"
        self._log.touch()
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def start(self) -> Bridge:
        """Returns once the process is ready, which may be before it has connected."""
        binary = os.environ.get("CROSSDOCK") or PEER.parent.parent / "target/release/crossdock"
        earlier = len(self.log)
        with self._log.open("ab") as out:
            self.process = subprocess.Popen([binary, "bridge", "--config", self.config], stdout=out, stderr=out)
        deadline = time.monotonic() + READY_SECONDS
        while not re.search(r"\bready\b", self.log[earlier:]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the bridge did not start: {self.log[-2000:]}")
            time.sleep(0.02)
        return self

    def reports(self, text: str) -> bool:
        """Asks for a status, and tells whether any so far has `text`."""
        assert self.process
        self.process.send_signal(signal.SIGHUP)
        return any("status of" in line and text in line for line in self.log.splitlines())

    def stop(self) -> None:
        """A clean shutdown."""
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(30)
            finally:
                self.kill()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


@pytest.fixture
def bridge(tmp_path: Path, name: str) -> Iterator[Callable[..., Bridge]]:
    """`bridge(source, target, **settings)` starts one, which ends with the test. A failed test shows its log."""
    started: list[Bridge] = []

    def start(source: Settings, target: Settings, **settings: object) -> Bridge:
        own_name = str(settings.pop("name", f"{name}-{len(started)}"))
        started.append(Bridge(tmp_path / f"bridge-{len(started)}", table(own_name, source, target, **settings)))
        return started[-1].start()

    yield start
    for each in started:
        each.kill()
        print(each.log[-4000:])


def _running(kind: str, folders: pytest.TempPathFactory) -> Iterator[Broker]:
    broker = Broker(kind, folders.mktemp(kind)).start()
    yield broker
    broker.kill()


@pytest.fixture(scope="module")
def crossdock(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    yield from _running("crossdock", tmp_path_factory)


@pytest.fixture(scope="module")
def rabbitmq(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    yield from _running("rabbitmq", tmp_path_factory)


@pytest.fixture(scope="module")
def activemq(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    yield from _running("activemq", tmp_path_factory)


@pytest.fixture(scope="module")
def artemis(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    yield from _running("artemis", tmp_path_factory)
