"""The faults, and the order in which a seed deals them."""

from __future__ import annotations

import random
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from nodes import NAMES, NATIVE_PORT, Cluster, Node

LEADER_SHARE = 0.7
SPREAD_SHARE = 0.5
HOLD_SECONDS = 0.2, 1.5


class Kind(Enum):
    KILL = "kill"
    STOP = "stop"
    PAUSE = "pause"
    WIPE = "wipe"
    ISOLATE = "isolate"
    MUTE = "mute"
    DEAFEN = "deafen"
    BAR_CALLS_OUT = "bar-calls-out"
    BAR_CALLS_IN = "bar-calls-in"
    CUT_LINK = "cut-link"
    KILL_TWO = "kill-two"
    KILL_ALL = "kill-all"

    @property
    def leaves_a_majority(self) -> bool:
        return self not in (Kind.KILL_TWO, Kind.KILL_ALL)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    # The target first and then the others, each as a place in a list that starts with the leader.
    places: tuple[int, ...]
    hold_seconds: float
    # Whose leader that is.
    engine: int = 0
    # Whether it waits until no node leads two engines. Otherwise it may strike while one is being handed over.
    awaits_spread: bool = False


def deal(seed: int, kinds: list[Kind], *, clustered: bool) -> Iterator[Fault]:
    """Every kind once, shuffled, and then again."""
    chance = random.Random(seed)
    while True:
        for kind in chance.sample(kinds, len(kinds)):
            one, other = chance.sample([1, 2], 2)
            places = (0, one, other) if chance.random() < LEADER_SHARE else (one, *chance.sample([0, other], 2))
            hold_seconds = chance.uniform(*HOLD_SECONDS)
            if clustered:
                yield Fault(kind, places, hold_seconds, chance.randrange(len(NAMES)), chance.random() < SPREAD_SHARE)
            else:
                yield Fault(kind, places, hold_seconds)


async def inflict(kind: Kind, cluster: Cluster, target: Node, second: Node, third: Node) -> Node | None:
    """Returns the running node that is now without a majority, if there is one."""
    drop, one, rest = cluster.network.drop, [target.name], [second.name, third.name]
    match kind:
        case Kind.KILL:
            target.kill()
        case Kind.STOP:
            await target.stop()
        case Kind.PAUSE:
            target.send_signal(signal.SIGSTOP)
        case Kind.WIPE:
            target.wipe()
        case Kind.ISOLATE:
            drop(one, rest)
            drop(rest, one)
            return target
        case Kind.MUTE:
            drop(one, rest)
            return target
        case Kind.DEAFEN:
            drop(rest, one)
            return target
        # Losing one direction's packets soon stalls TCP both ways. These two stay one-sided, as a firewall would.
        case Kind.BAR_CALLS_OUT:
            drop(one, rest, NATIVE_PORT)
        case Kind.BAR_CALLS_IN:
            drop(rest, one, NATIVE_PORT)
        case Kind.CUT_LINK:
            drop(one, [second.name])
            drop([second.name], one)
        case Kind.KILL_TWO:
            target.send_signal(signal.SIGKILL)
            second.kill()
            target.kill()
            return third
        case Kind.KILL_ALL:
            cluster.kill()
    return None
