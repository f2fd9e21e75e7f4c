"""Measures the time from the leader's SIGKILL to the next confirm, with persistent messages queued."""

from __future__ import annotations

import argparse
import asyncio
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import wire
from nodes import PATIENCE, Cluster, Failure, Node
from pika import spec

BATCH = 1000
RETRY_SECONDS = 0.01
CATCH_UP_SECONDS = 300


async def _confirmed_up_to(connection: wire.Connection, tag: int) -> None:
    while (await connection.expect(spec.Basic.Ack)).delivery_tag != tag:
        pass


async def fill(node: Node, count: int, message: bytes) -> None:
    async with wire.connect(node.host) as connection:
        await connection.declare(passive=False)
        await connection.select_confirms()
        for sent in range(0, count, BATCH):
            batch = min(BATCH, count - sent)
            connection.write(message * batch)
            await _confirmed_up_to(connection, sent + batch)


async def next_confirm(node: Node, message: bytes) -> tuple[float, int]:
    """When a message was confirmed through this node, reconnecting as a client would, and the queue's depth then."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            async with wire.connect(node.host) as connection:
                await connection.select_confirms()
                connection.write(message)
                await _confirmed_up_to(connection, 1)
                return time.monotonic(), await connection.declare(passive=True)
        except wire.BROKEN:
            await asyncio.sleep(RETRY_SECONDS)
    raise Failure(f"waited {PATIENCE} s for a confirm through {node.name}")


async def measure(cluster: Cluster, messages: int, size: int, rounds: int) -> None:
    message = wire.persistent_message(bytes(size))
    [leader] = await cluster.heal()
    start = time.monotonic()
    await fill(leader, messages, message)
    print(f"queued {messages} messages of {size} B in {time.monotonic() - start:.1f} s", flush=True)
    gaps = []
    for done in range(rounds):
        [leader] = await cluster.heal(CATCH_UP_SECONDS)
        # A node that has only just started would make this a measure of its start.
        await asyncio.sleep(2)
        survivor = [node for node in cluster.nodes.values() if node is not leader][done % 2]
        killed_at = time.monotonic()
        leader.kill()
        confirmed_at, depth = await next_confirm(survivor, message)
        gaps.append(confirmed_at - killed_at)
        print(f"killed {leader.name}: {survivor.name} confirmed after {gaps[-1]:.3f} s, {depth} queued", flush=True)
        if depth <= messages + done:
            raise Failure(f"{messages + done + 1} messages were confirmed, but the queue has {depth}")
    await cluster.heal(CATCH_UP_SECONDS)
    print(f"least {min(gaps):.3f} s, median {statistics.median(gaps):.3f} s, most {max(gaps):.3f} s")
    print(f"resident memory: {cluster.resident_memory()}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="interop-tests/cluster/run failover", description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000, help="how many to queue first (default: 10000)")
    parser.add_argument("--size", type=int, default=1024, help="of each body, in bytes (default: 1024)")
    parser.add_argument("--rounds", type=int, default=5, help="how many leaders to kill (default: 5)")
    args = parser.parse_args()
    if args.messages < 0 or args.rounds < 1 or not 0 < args.size <= 100_000:
        parser.error("--messages must be at least 0, --rounds at least 1, and --size from 1 to 100000")
    folder = Path(tempfile.mkdtemp(prefix="crossdock-failover-"))
    cluster = Cluster(folder)
    try:
        asyncio.run(measure(cluster, args.messages, args.size, args.rounds))
    except (Failure, *wire.BROKEN) as problem:
        print(f"FAILED: {problem!r}\nthe logs and data: {folder}")
        return 1
    finally:
        cluster.kill()
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
