"""Clients cannot keep a cluster's other nodes from reaching a node, least of all while it has no leader."""

import socket

import pytest
import raw_native
from clients import eventually
from raw import Raw
from test_slow_clients import is_cut_off
from watched import Watched


@pytest.fixture
def node(tmp_path, cleanup):
    """The other two members' ports are ours, and refuse every call."""
    node = Watched(tmp_path, "limits.login-timeout = '1h'\n")
    ports = [node.amqp_port + 4]
    for _ in "bc":
        absent = cleanup.enter_context(socket.socket())
        absent.bind((node.host, 0))
        ports.append(absent.getsockname()[1])
    members = ", ".join(f"{name} = '{node.host}:{port}'" for name, port in zip("abc", ports, strict=True))
    with node.file.open("a") as settings:
        settings.write(f"\n[cluster]\nnode = 'a'\nsecret = 'shared by the nodes'\nmembers = {{ {members} }}\n")
    with node:
        yield node


def answers_a_link(node):
    with Raw(node.dial("native")) as link:
        link.write(b"node\x02" + bytes(32))
        return link.read(4) == b"node"


def crowd_in(node, cleanup, count):
    """Clients that the node has accepted. Some of its earlier sockets may close meanwhile."""
    earlier = node.sockets()
    crowd = [cleanup.enter_context(node.dial("amqp")) for _ in range(count)]
    eventually(lambda: len(node.sockets() - earlier) >= count)
    return crowd


def test_a_link_neither_waits_for_a_place_among_clients_nor_takes_one(node, cleanup):
    node.limit_descriptors(256)
    crowd = crowd_in(node, cleanup, 256 // 4)
    assert answers_a_link(node)
    assert not any(map(is_cut_off, crowd))


def test_a_link_may_take_a_reserved_descriptor_and_a_client_may_not(node, cleanup):
    crowd_in(node, cleanup, 100)
    node.limit_descriptors((node.descriptors() - 2) * 4 // 3)
    for _ in range(6):
        cleanup.enter_context(node.dial("native")).sendall(raw_native.GREETING)
    eventually(lambda: "descriptors are short" in node.log())
    assert answers_a_link(node)
