"""Fixtures for the tests of limits. They need ../acceptance on PYTHONPATH, as `interop-tests/run hardening` has it."""

import uuid
from contextlib import ExitStack, closing

import pytest
from clients import Clients, Stomp
from watched import Watched


class Bystander:
    """A client that behaves, and that connects before the trouble starts."""

    def __init__(self, client: Stomp) -> None:
        self._client, self._queue = client, f"/queue/bystander-{uuid.uuid4().hex}"
        client.subscribe(self._queue)

    def is_served(self, size: int = 16) -> bool:
        body = b"." * size
        self._client.send(self._queue, body, {"persistent": "true"})
        return self._client.receive().body == body


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def shared_broker(tmp_path_factory):
    with Watched(tmp_path_factory.mktemp("broker"), "limits.max-message-size = '2MiB'") as broker:
        yield broker


@pytest.fixture
def broker(request, tmp_path):
    """A test with the mark `limits` has a broker of its own."""
    if not (mark := request.node.get_closest_marker("limits")):
        yield request.getfixturevalue("shared_broker")
        return
    settings = "".join(f"limits.{key.replace('_', '-')} = {value!r}\n" for key, value in mark.kwargs.items())
    with Watched(tmp_path, settings) as own:
        yield own


@pytest.fixture
def clients(broker):
    with closing(Clients(broker)) as opened:
        yield opened


@pytest.fixture(autouse=True)
def bystander(clients):
    """Every test ends by showing that it has come to no harm."""
    client = Bystander(clients.stomp())
    yield client
    assert client.is_served()


def pytest_configure(config):
    config.addinivalue_line("markers", "limits(**settings): the keys of [limits], with _ for -")
