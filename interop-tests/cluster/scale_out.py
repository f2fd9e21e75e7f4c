"""One round of the yardstick's scale-out case: a `pair` on each node, all on one queue."""

from __future__ import annotations

import os
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

PAIR = Path(__file__).with_name("pair.py")


class RoundFailed(RuntimeError):
    """A pair has given up, or more was received than sent."""


@dataclass(frozen=True)
class Round:
    messages: int
    seconds: float
    # CPU seconds, in the order of the nodes.
    of_nodes: list[float]
    of_clients: list[float]


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, fields[11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def _last_line(pipe: int) -> bytes:
    """Each line is written whole, and is far shorter than what a pipe takes at once."""
    if not (lines := os.read(pipe, 1 << 20).splitlines()):
        raise RoundFailed("a producer or a consumer has failed")
    return lines[-1]


def _await_all_received(pipes: Sequence[int]) -> int:
    counts: dict[int, list[int]] = {}
    while True:
        for pipe in select.select(pipes, [], [])[0]:
            counts[pipe] = [int(count) for count in _last_line(pipe).split()]
        sent, received = (sum(each[column] for each in counts.values()) for column in (0, 1))
        if len(counts) == len(pipes) and received >= sent:
            if received > sent:
                raise RoundFailed(f"{sent} messages were sent, but {received} received")
            return sent


def run_round(ports: Sequence[int], node_pids: Sequence[int], queue: str, seconds: float) -> Round:
    """From the first send until every message is confirmed and received. A stalled pair ends by itself."""
    with ExitStack() as stack:
        pids, inputs, outputs = list(node_pids), [], []
        for port in ports:
            command = [sys.executable, str(PAIR), f"--port={port}", f"--queue={queue}", f"--seconds={seconds}"]
            pair = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            stack.callback(pair.kill)
            assert pair.stdin
            assert pair.stdout
            pids.append(pair.pid)
            inputs.append(pair.stdin.fileno())
            outputs.append(pair.stdout.fileno())
        for pipe in outputs:
            _last_line(pipe)
        before, start = [_cpu_seconds(pid) for pid in pids], time.monotonic()
        for pipe in inputs:
            os.write(pipe, b"go\n")
        messages = _await_all_received(outputs)
        took = time.monotonic() - start
        used = [_cpu_seconds(pid) - earlier for pid, earlier in zip(pids, before, strict=True)]
    return Round(messages, took, used[: len(node_pids)], used[len(node_pids) :])
