"""A network namespace for each node, with this process's own as the router between them.

The clients live in the router, and a cut drops only what it would forward, so they can always reach every node.
Dropping is silent, as on a real network: no reset and no ICMP.
"""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path


def _ip(*commands: str, prefix: Sequence[str] = ()) -> None:
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


class Network:
    def __init__(self, names: Sequence[str]) -> None:
        if subprocess.check_output(["ip", "-oneline", "address"]):
            raise RuntimeError("this needs an empty network namespace: start it with interop-tests/cluster/run")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        for interfaces in "all", "default":
            # Checking the way back would turn a one-way cut into a full one.
            Path(f"/proc/sys/net/ipv4/conf/{interfaces}/rp_filter").write_text("0")
        _ip("link set lo up")
        self.hosts: dict[str, str] = {}
        self._holders: dict[str, subprocess.Popen[bytes]] = {}
        self._rules: list[str] = []
        for index, name in enumerate(names, 1):
            self._add(name, f"10.47.{index}")

    def _add(self, name: str, subnet: str) -> None:
        # It keeps the namespace while the node is down, and ends when this process does.
        command = ["unshare", "--net", "sh", "-c", "echo && read _"]
        holder = self._holders[name] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (holder.stdout and holder.stdout.read(1)):
            raise RuntimeError("this system does not let a user make network namespaces")
        self.hosts[name] = f"{subnet}.2"
        _ip(
            f"link add name to-{name} type veth peer name uplink netns {holder.pid}",
            f"address add {subnet}.1/24 dev to-{name}",
            f"link set to-{name} up",
        )
        _ip(
            "link set lo up",
            f"address add {subnet}.2/24 dev uplink",
            "link set uplink up",
            f"route add default via {subnet}.1",
            prefix=self.enter(name),
        )

    def enter(self, name: str) -> list[str]:
        """The words that run a command in the node's namespace."""
        return ["nsenter", f"--net=/proc/{self._holders[name].pid}/ns/net"]

    def drop(self, sources: Sequence[str], targets: Sequence[str], port: int | None = None) -> None:
        """Drops one direction's packets: all, or those to one TCP port."""
        only = f"ipproto tcp dport {port}" if port else ""
        rules = [
            f"from {self.hosts[one]} to {self.hosts[other]} {only} blackhole" for one in sources for other in targets
        ]
        _ip(*(f"rule add {rule}" for rule in rules))
        self._rules += rules

    def heal(self) -> None:
        if self._rules:
            _ip(*(f"rule delete {rule}" for rule in self._rules))
        self._rules = []
