"""Fixtures for black-box tests: `pytest --broker crossdock|rabbitmq|activemq`."""

import uuid

import pytest
from brokers import Broker


def pytest_addoption(parser):
    parser.addoption("--broker", default="crossdock", choices=["crossdock", "rabbitmq", "activemq"])


def pytest_configure(config):
    config.addinivalue_line("markers", "oracle(*peers): the peers that pass this test; it is skipped on other peers")
    config.addinivalue_line("markers", "settings(fixture): the fixture that gives the broker's configuration")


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
