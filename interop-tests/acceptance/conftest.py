"""Fixtures for black-box tests: `pytest --broker crossdock|rabbitmq|activemq`."""

import tomllib
import uuid
from pathlib import Path

import pytest
from brokers import Broker

UNSUPPORTED = tomllib.loads((Path(__file__).parent.parent / "unsupported.toml").read_text())["acceptance"]


def pytest_addoption(parser):
    parser.addoption("--broker", default="crossdock", choices=["crossdock", "rabbitmq", "activemq"])


def pytest_configure(config):
    config.addinivalue_line("markers", "oracle(*peers): the peers that pass this test; it is skipped on other peers")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--broker") != "crossdock":
        return
    for item in items:
        if reason := UNSUPPORTED.get(item.path.name) or UNSUPPORTED.get(f"{item.path.name}::{item.originalname}"):
            item.add_marker(pytest.mark.skip(reason=reason))


def pytest_runtest_setup(item):
    kind = item.config.getoption("--broker")
    oracle = item.get_closest_marker("oracle")
    if kind != "crossdock" and kind not in (oracle.args if oracle else ()):
        pytest.skip(f"{kind} is no oracle for this test")


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """One broker for the whole run."""
    running = Broker(request.config.getoption("--broker"), tmp_path_factory.mktemp("broker")).start()
    yield running
    running.kill()


@pytest.fixture
def own_broker(request, tmp_path):
    """A broker that the test may stop, kill and start again."""
    running = Broker(request.config.getoption("--broker"), tmp_path).start()
    yield running
    running.kill()


@pytest.fixture
def name():
    """A destination name that no other test uses."""
    return f"t{uuid.uuid4().hex[:12]}"
