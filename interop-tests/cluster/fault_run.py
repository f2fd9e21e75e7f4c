"""Inflicts seeded faults on three nodes under load, and checks what the clients saw."""

from __future__ import annotations

import argparse
import asyncio
import dataclasses
import itertools
import json
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import checker
import wire
from faults import Fault, Kind, deal, inflict
from history import History, Minority
from nodes import PATIENCE, Cluster, Failure, Node, until
from workload import Workload

SHOWN_OF_EACH_RULE = 5


class Run:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster = cluster
        histories = {wire.QUEUE: History()}
        if cluster.clustered:
            histories = {"gathered": History(clustered=True), "shared": History(clustered=True, exclusive=False)}
        nodes, start = list(cluster.nodes.values()), time.monotonic()
        self.loads = [Workload(queue, history, nodes, seed, start) for queue, history in histories.items()]
        self.now = self.loads[0].now
        self.inflicted: list[Fault] = []
        self.drained = False

    async def execute(self, faults: list[Fault]) -> None:
        leaders = await self.cluster.heal()
        async with wire.connect(leaders[0].host) as connection:
            for load in self.loads:
                await connection.declare(load.queue, passive=False)
        async with asyncio.TaskGroup() as group:
            clients = [group.create_task(client) for load in self.loads for client in load.clients()]
            leaders = await self._recover()
            for fault in faults:
                if fault.awaits_spread:
                    leaders = await self.cluster.leaders(spread=True)
                leaders = await self._suffer(fault, leaders)
            await self._drain(leaders[0])
            for client in clients:
                client.cancel()

    async def _on_each_queue(self, condition: Callable[[Workload], bool], what: str) -> None:
        for load in self.loads:
            await until(partial(condition, load), f"{what}, on the queue '{load.queue}'")

    async def _suffer(self, fault: Fault, leaders: list[Node]) -> list[Node]:
        leader = leaders[fault.engine]
        ranked = [leader, *(node for node in self.cluster.nodes.values() if node is not leader)]
        target, second, third = (ranked[place] for place in fault.places)
        self.inflicted.append(fault)
        victims = target.name + (f", {second.name}" if fault.kind in (Kind.CUT_LINK, Kind.KILL_TWO) else "")
        what = f"{fault.kind.value} {'' if fault.kind is Kind.KILL_ALL else victims}"
        clock = f"{datetime.now(UTC):%T.%f}"[:-3]
        led_by = " ".join(node.name for node in leaders)
        print(f"{len(self.inflicted):3} {clock} {self.now():8.3f}  led by {led_by}: {what:16}", end="", flush=True)
        try:
            alone = await inflict(fault.kind, self.cluster, target, second, third)
            start = self.now()
            try:
                if fault.kind.leaves_a_majority:
                    await self._require_service(start)
                if fault.kind is Kind.BAR_CALLS_IN:
                    # A leader that nobody can call still serves its own clients, which would pass for service.
                    await self._require_confirms([second, third], start, "through both other nodes")
                await asyncio.sleep(start + fault.hold_seconds - self.now())
            finally:
                if alone:
                    for load in self.loads:
                        load.history.minorities.append(Minority(alone.name, start, self.now()))
            end = self.now()
            leaders = await self._recover()
            print(f"  heals {self.now() - end:.1f} s", end="")
            return leaders
        finally:
            print(flush=True)

    async def _require_service(self, start: float) -> None:
        await self._on_each_queue(lambda it: max(it.newest_confirmed.values()) > start, "a confirm during the fault")
        print(f"  confirms {self.now() - start:.1f} s", end="", flush=True)
        await self._on_each_queue(lambda it: it.newest_delivered > start, "a delivery during the fault")
        # An engine that the fault has spared can satisfy the waits above, but not this one.
        await self._on_each_queue(lambda it: it.has_delivered_up_to(start), "what was sent before the fault")
        print(f"  delivers {self.now() - start:.1f} s", end="", flush=True)

    async def _require_confirms(self, nodes: Collection[Node], start: float, how: str) -> None:
        await self._on_each_queue(
            lambda it: all(it.newest_confirmed[node.name] > start for node in nodes), f"a confirm {how}"
        )

    async def _recover(self) -> list[Node]:
        start = self.now()
        leaders = await self.cluster.heal()
        await self._require_confirms(self.cluster.nodes.values(), start, "through every node after healing")
        await self._on_each_queue(lambda it: it.newest_delivered > start, "a delivery after healing")
        self.cluster.require_alive()
        return leaders

    async def _drain(self, node: Node) -> None:
        for load in self.loads:
            load.sending = False
        await asyncio.sleep(0.5)
        self.drained = True
        await self._on_each_queue(lambda it: not it.undelivered, "every confirmed message to be delivered")
        # A second copy of a message may still be waiting, and the checker must see it.
        for load in self.loads:
            await _until_empty(node, load.queue)
        # A late confirm's message may have left its queue, and still be on its way to a consumer.
        await until(lambda: not any(load.undelivered for load in self.loads), "the last deliveries")

    def summarise(self) -> None:
        kinds = Counter(fault.kind.value for fault in self.inflicted)
        at_leader = sum(fault.places[0] == 0 for fault in self.inflicted)
        print(f"\nfaults       {len(self.inflicted)} in {self.now():.0f} s, {at_leader} aimed at a leader")
        print(f"kinds        {_counts(kinds)}")
        print(f"memory       {self.cluster.resident_memory()}")
        for load in self.loads:
            _summarise_queue(load)


async def _until_empty(node: Node, queue: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(*wire.BROKEN):
            async with wire.connect(node.host) as connection:
                if not await connection.declare(queue, passive=True):
                    return
        await asyncio.sleep(0.1)
    raise Failure(f"waited {PATIENCE} s for the queue '{queue}' to be empty")


def _summarise_queue(load: Workload) -> None:
    history = load.history
    sends = history.sends.values()
    deliveries = [delivery for grant in history.grants for delivery in grant.deliveries]
    first, marked = len({each.body for each in deliveries}), sum(each.redelivered for each in deliveries)
    confirmed = sum(send.confirmed_at is not None for send in sends)
    to_minority = sum(sum(map(minority.covers, sends)) for minority in history.minorities)
    print(f"queue        {load.queue}")
    print(f"  messages     {len(sends)} sent, {confirmed} confirmed, {to_minority} sent to a minority")
    print(f"  deliveries   {first} first, {len(deliveries) - first} again, {marked} marked redelivered")
    print(f"  consumers    {len(history.grants)} granted")
    print(f"  connections  ended by {_counts(load.endings)}")


def _counts(counter: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(counter.items()))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="interop-tests/cluster/run faults", description=__doc__)
    parser.add_argument("--clustered", action="store_true", help="three engines, and two clustered queues")
    parser.add_argument("--count", type=int, default=len(Kind), help="how many faults (default: each kind once)")
    parser.add_argument("--seed", type=int, default=1, help="decides the faults and their targets (default: 1)")
    parser.add_argument("--only", nargs="+", choices=[kind.value for kind in Kind], metavar="KIND", help="%(choices)s")
    return parser.parse_args()


def main() -> int:
    args = _arguments()
    kinds = [Kind(each) for each in args.only or Kind]
    faults = list(itertools.islice(deal(args.seed, kinds, clustered=args.clustered), args.count))
    folder = Path(tempfile.mkdtemp(prefix="crossdock-faults-"))
    print(f"seed {args.seed}, logs in {folder}", flush=True)
    cluster = Cluster(folder, clustered=args.clustered)
    run = Run(cluster, args.seed)
    problems: list[str] = []
    try:
        asyncio.run(run.execute(faults))
    except* Failure as failures:
        problems += map(str, failures.exceptions)
    except* Exception:  # noqa: BLE001 - the history so far is still worth checking
        problems.append(traceback.format_exc())
    finally:
        run.summarise()
        problems += [death for death in cluster.deaths() if death not in problems]
        cluster.kill()
    problems += cluster.panics()
    for load in run.loads:
        for rule, found in checker.violations(load.history, drained=run.drained).items():
            problems.append(
                "\n    ".join([f"{rule} on '{load.queue}', {len(found)} times:", *found[:SHOWN_OF_EACH_RULE]])
            )
    if not problems:
        shutil.rmtree(folder)
        print("no promise was broken")
        return 0
    histories = {load.queue: dataclasses.asdict(load.history) for load in run.loads}
    (folder / "history.json").write_text(json.dumps(histories, indent=1))
    print(*(f"FAILED: {problem}" for problem in problems), f"the logs, data and history: {folder}", sep="\n")
    return 1


if __name__ == "__main__":
    sys.exit(main())
