"""A Crossdock with a configuration file. A test module gets it with `pytest_plugins = ["clients", "configured"]`.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest
import requests
from brokers import Broker

PASSWORD = "secret"
PATIENCE = 15
HOST = "v1/vhosts/%2F"
GUEST = ("guest", "guest")
ELLIPTIC = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"


def user(name: str, *roles: str, password: str = PASSWORD) -> str:
    return f"[[users]]\nname = '{name}'\npassword = '{password}'\nroles = {list(roles)}\n"


def rule(pattern: str, create: str = "", read: str = "", write: str = "") -> str:
    """The role `admin` has every right as well."""
    rights = {"create": create, "read": read, "write": write}
    lines = "".join(f"{right} = {['admin', *roles.split()]}\n" for right, roles in rights.items())
    return f"[[security]]\nmatch = '{pattern}'\n{lines}"


def make_certificates(folder: Path, *clients: str) -> None:
    """NAME.pem and NAME.key for `ca`, for `server` on loopback, and for each client."""
    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    wanted = {"ca": "-addext keyUsage=critical,keyCertSign", "server": f"{leaf} -addext subjectAltName=IP:127.0.0.1"}
    for name, options in (wanted | dict.fromkeys(clients, leaf)).items():
        command = f"openssl req -x509 -nodes -days 1 -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(f"{command} {ELLIPTIC} {options}".split(), cwd=folder, check=True, capture_output=True)


class Configured(Broker):
    def __init__(self, folder: Path, text: str) -> None:
        super().__init__("crossdock", folder)
        self.file = folder / "crossdock.toml"
        self.file.write_text(text)

    def log(self) -> str:
        return (self.folder / "broker.log").read_text()

    def audited(self) -> list[dict[str, str]]:
        return [json.loads(line) for line in re.findall(r"audit (\{.*\})\n", self.log())]

    def hang_up(self, text: str) -> None:
        self.file.write_text(text)
        assert self.process
        self.process.send_signal(signal.SIGHUP)

    def url(self, name: str, password: str = PASSWORD) -> str:
        return f"amqp://{quote(name, safe='')}:{quote(password, safe='')}@{self.host}:{self.amqp_port}/%2F"

    def ask(self, method: str, path: str, auth: tuple[str, str] | None = GUEST, **options: Any) -> requests.Response:
        return requests.request(method, f"{self.http_url}/{path}", auth=auth, timeout=PATIENCE, **options)

    def call(self, method: str, path: str, **options: Any) -> Any:
        """A request that must succeed; returns its JSON, if any."""
        response = self.ask(method, path, **options)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Callable[..., Configured]]:
    """Starts the test's broker with these parts of a file."""
    started: list[Configured] = []

    def start_with(*parts: str) -> Configured:
        started.append(Configured(tmp_path, "\n".join(parts)))
        started[-1].start()
        return started[-1]

    yield start_with
    for broker in started:
        broker.kill()
        assert "panicked" not in broker.log()
