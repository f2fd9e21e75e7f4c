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
import traceback
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import checker
import wire
from faults import Fault, Kind, deal, inflict
from history import Minority
from nodes import Cluster, Failure, Node, until
from workload import Workload

SHOWN_OF_EACH_RULE = 5


class Run:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster = cluster
        self.load = Workload(list(cluster.nodes.values()), seed)
        self.inflicted: list[Fault] = []
        self.drained = False

    async def execute(self, faults: list[Fault]) -> None:
        leader = await self.cluster.heal()
        async with wire.connect(leader.host) as connection:
            await connection.declare(passive=False)
        async with asyncio.TaskGroup() as group:
            clients = [group.create_task(client) for client in self.load.clients()]
            leader = await self._recover()
            for fault in faults:
                leader = await self._suffer(fault, leader)
            await self._drain()
            for client in clients:
                client.cancel()

    async def _suffer(self, fault: Fault, leader: Node) -> Node:
        load = self.load
        ranked = [leader, *(node for node in self.cluster.nodes.values() if node is not leader)]
        target, second, third = (ranked[place] for place in fault.places)
        self.inflicted.append(fault)
        victims = target.name + (f", {second.name}" if fault.kind in (Kind.CUT_LINK, Kind.KILL_TWO) else "")
        what = f"{fault.kind.value} {'' if fault.kind is Kind.KILL_ALL else victims}"
        clock = f"{datetime.now(UTC):%T.%f}"[:-3]
        print(f"{len(self.inflicted):3} {clock} {load.now():8.3f}  {leader.name} leads: {what:16}", end="", flush=True)
        try:
            alone = await inflict(fault.kind, self.cluster, target, second, third)
            start = load.now()
            try:
                if fault.kind.leaves_a_majority:
                    await until(lambda: max(load.newest_confirmed.values()) > start, "a confirm during the fault")
                    print(f"  confirms {load.now() - start:.1f} s", end="", flush=True)
                    await until(lambda: load.newest_delivered > start, "a delivery during the fault")
                    print(f"  delivers {load.now() - start:.1f} s", end="", flush=True)
                    await asyncio.sleep(start + fault.hold_seconds - load.now())
                else:
                    await asyncio.sleep(fault.hold_seconds)
            finally:
                if alone:
                    load.history.minorities.append(Minority(alone.name, start, load.now()))
            end = load.now()
            leader = await self._recover()
            print(f"  heals {load.now() - end:.1f} s", end="")
            return leader
        finally:
            print(flush=True)

    async def _recover(self) -> Node:
        load, start = self.load, self.load.now()
        leader = await self.cluster.heal()
        await until(lambda: min(load.newest_confirmed.values()) > start, "a confirm through every node after healing")
        await until(lambda: load.newest_delivered > start, "a delivery after healing")
        self.cluster.require_alive()
        return leader

    async def _drain(self) -> None:
        self.load.sending = False
        await asyncio.sleep(0.5)
        self.drained = True
        await until(lambda: not self.load.undelivered, "every confirmed message to be delivered")

    def summarise(self) -> None:
        history = self.load.history
        sends = history.sends.values()
        bodies = [delivery.body for grant in history.grants for delivery in grant.deliveries]
        kinds = Counter(fault.kind.value for fault in self.inflicted)
        at_leader = sum(fault.places[0] == 0 for fault in self.inflicted)
        confirmed = sum(send.confirmed_at is not None for send in sends)
        to_minority = sum(sum(map(minority.covers, sends)) for minority in history.minorities)
        print(f"\nfaults       {len(self.inflicted)} in {self.load.now():.0f} s, {at_leader} aimed at the leader")
        print(f"kinds        {_counts(kinds)}")
        print(f"messages     {len(sends)} sent, {confirmed} confirmed, {to_minority} sent to a minority")
        print(f"deliveries   {len(set(bodies))} first, {len(bodies) - len(set(bodies))} again")
        print(f"consumers    {len(history.grants)} granted")
        print(f"connections  ended by {_counts(self.load.endings)}")
        print(f"memory       {self.cluster.resident_memory()}")


def _counts(counter: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(counter.items()))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="interop-tests/cluster/run faults", description=__doc__)
    parser.add_argument("--count", type=int, default=len(Kind), help="how many faults (default: each kind once)")
    parser.add_argument("--seed", type=int, default=1, help="decides the faults and their targets (default: 1)")
    parser.add_argument("--only", nargs="+", choices=[kind.value for kind in Kind], metavar="KIND", help="%(choices)s")
    return parser.parse_args()


def main() -> int:
    args = _arguments()
    faults = list(itertools.islice(deal(args.seed, [Kind(each) for each in args.only or Kind]), args.count))
    folder = Path(tempfile.mkdtemp(prefix="crossdock-faults-"))
    print(f"seed {args.seed}, logs in {folder}", flush=True)
    cluster = Cluster(folder)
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
    for rule, found in checker.violations(run.load.history, drained=run.drained).items():
        problems.append("\n    ".join([f"{rule}, {len(found)} times:", *found[:SHOWN_OF_EACH_RULE]]))
    if not problems:
        shutil.rmtree(folder)
        print("no promise was broken")
        return 0
    (folder / "history.json").write_text(json.dumps(dataclasses.asdict(run.load.history), indent=1))
    print(*(f"FAILED: {problem}" for problem in problems), f"the logs, data and history: {folder}", sep="\n")
    return 1


if __name__ == "__main__":
    sys.exit(main())
