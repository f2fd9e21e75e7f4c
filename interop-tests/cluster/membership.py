"""The `[cluster]` settings, and what `crossdock cluster status` says of the members."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path


def settings(node: str, addresses: Mapping[str, str]) -> str:
    members = ", ".join(f'{name} = "{address}"' for name, address in addresses.items())
    return f'[cluster]\nnode = "{node}"\nsecret = "known to the nodes of this test"\nmembers = {{ {members} }}\n'


def agreed_leader(binary: str, files: Iterable[Path]) -> str | None:
    """The leader, if the nodes with these files all name it, it is one of them, and none of them is still joining."""
    views = {}
    for file in files:
        command = [binary, "cluster", "status", "--config", str(file), "--json"]
        try:
            view = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=10).stdout)
        except subprocess.SubprocessError:
            return None
        if view["leader"] is None:
            return None
        views[view["node"]] = view
    leader: str = view["leader"]
    if leader not in views or any(each["leader"] != leader for each in views.values()):
        return None
    members = [member for each in views.values() for member in each["members"] if member["name"] in views]
    if any(member["role"] == "joining" for member in members):
        return None
    if any(member["reachable"] is False for member in views[leader]["members"] if member["name"] in views):
        return None
    return leader
