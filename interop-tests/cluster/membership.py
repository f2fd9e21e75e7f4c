"""The `[cluster]` settings, and what `crossdock cluster status` says of the members."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def settings(node: str, addresses: Mapping[str, str]) -> str:
    members = ", ".join(f'{name} = "{address}"' for name, address in addresses.items())
    return f'[cluster]\nnode = "{node}"\nsecret = "known to the nodes of this test"\nmembers = {{ {members} }}\n'


def clustering(pattern: str) -> str:
    """A file with this rule also gives the cluster an engine for each member."""
    return f'[[queue-settings]]\nmatch = "{pattern}"\nclustered = true\n'


def _leaders_in(view: Mapping[str, Any]) -> list[str]:
    return [engine["leader"] for engine in view.get("engines", [view])]


def agreed_leaders(binary: str, files: Iterable[Path]) -> list[str] | None:
    """Each engine's leader, if the nodes with these files all name the same ones, from among themselves, and none of
    them is still joining."""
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
    leaders = _leaders_in(view)
    if not views.keys() >= set(leaders) or any(_leaders_in(each) != leaders for each in views.values()):
        return None
    members = [member for each in views.values() for member in each["members"] if member["name"] in views]
    if any(member["role"] == "joining" for member in members):
        return None
    if any(member["reachable"] is False for member in views[leaders[0]]["members"] if member["name"] in views):
        return None
    return leaders
