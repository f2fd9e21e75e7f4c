"""Fixtures for the management API. A test module gets them with `pytest_plugins = ["clients", "management"]`.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import pytest
from brokers import Broker

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
PASSWORD = "secret"
STATS_SECONDS = 30  # RabbitMQ samples its statistics every five seconds

Login = tuple[str, str]


def segment(name: str) -> str:
    return quote(name, safe="")


def amqp_url(broker: Broker, login: Login, vhost: str) -> str:
    return f"amqp://{login[0]}:{login[1]}@{broker.host}:{broker.amqp_port}/{segment(vhost)}"


def names(items: list[dict[str, Any]]) -> list[str]:
    return [item["name"] for item in items]


@pytest.fixture
def vhost(clients: Any, name: str) -> Iterator[str]:
    """An empty virtual host."""
    clients.api("PUT", f"vhosts/{name}")
    yield name
    clients.http("DELETE", f"vhosts/{name}")


@pytest.fixture
def user(clients: Any, vhost: str) -> Callable[..., Login]:
    """Makes a user with one tag, who may do everything in `vhost` but for the patterns given."""

    def make(tag: str, **patterns: str) -> Login:
        made = f"{vhost}-{tag}"
        clients.api("PUT", f"users/{made}", {"password": PASSWORD, "tags": tag})
        clients.api("PUT", f"permissions/{vhost}/{made}", EVERYTHING | patterns)
        return made, PASSWORD

    return make
