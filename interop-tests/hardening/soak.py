"""Churns every protocol against one broker, and checks that it neither grows nor loses a message. See ./soak."""

from __future__ import annotations

import argparse
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from clients import eventually
from traffic import QUEUES, Traffic
from watched import MIB, Watched

# Statistics keep every sample for five minutes.
WARM_UP_SECONDS = 6 * 60
SHORTEST_WINDOW_SECONDS = 2 * 60
SEGMENT = 32 * MIB
# The folder rises and falls with upkeep, which starts at twice the live data (here a few MiB) and three segments.
MOST_DISK = 5 * SEGMENT
# A killed QUIC client is given up after 30 seconds.
SETTLING_SECONDS = 60
ROWS = 10


class Sample(NamedTuple):
    memory: int
    descriptors: int
    threads: int
    disk: int

    @classmethod
    def of(cls, broker: Watched) -> Sample:
        return cls(broker.memory(), broker.descriptors(), broker.threads(), broker.disk())

    @classmethod
    def typical(cls, samples: Sequence[Sample]) -> Sample:
        """Medians, but the peak of the disk."""
        memory, descriptors, threads, disk = zip(*samples, strict=True)
        return cls(int(median(memory)), int(median(descriptors)), int(median(threads)), max(disk))

    def __str__(self) -> str:
        counts = f"{self.descriptors:4} descriptors {self.threads:3} threads"
        return f"{self.memory / MIB:6.1f} MiB of memory {counts} {self.disk / MIB:6.1f} MiB of disk"


def growth(early: Sample, late: Sample) -> list[str]:
    allowed = Sample(memory=early.memory // 10, descriptors=4, threads=2, disk=MOST_DISK - early.disk)
    rises = zip(Sample._fields, early, late, allowed, strict=True)
    return [f"{name} grew from {before} to {after}" for name, before, after, more in rises if after > before + more]


def repeat(visit: Callable[[], None], period: float, is_over: threading.Event) -> int:
    count = 0
    while not is_over.is_set():
        start = time.monotonic()
        visit()
        count += 1
        is_over.wait(start + period - time.monotonic())
    return count


def churn(traffic: Traffic, seconds: int) -> list[Sample]:
    """Gives a sample for each second."""
    visits, samples, is_over = traffic.visits(), list[Sample](), threading.Event()
    start, row = time.monotonic(), max(seconds // ROWS, 1)
    with ThreadPoolExecutor(len(visits) + 1) as pool:
        staying = pool.submit(traffic.stay, is_over)
        counts = [pool.submit(repeat, visit, period, is_over) for visit, period in visits.items()]
        running: list[Future[Any]] = [staying, *counts]
        try:
            for second in range(1, seconds + 1):
                if wait(running, start + second - time.monotonic(), FIRST_EXCEPTION).done:
                    break
                samples.append(Sample.of(traffic.broker))
                if second % row == 0:
                    print(f"{second:5} s {Sample.typical(samples[-row:])}", flush=True)
        finally:
            is_over.set()
        while wait(running, 1).not_done and not any(each.done() and each.exception() for each in running):
            traffic.top_up()
    staying.result()
    print(
        "visits:", ", ".join(f"{visit.__name__} {count.result()}" for visit, count in zip(visits, counts, strict=True))
    )
    return samples


def judge(samples: Sequence[Sample], written: int) -> list[str]:
    window = (len(samples) - WARM_UP_SECONDS) // 3
    if window < SHORTEST_WINDOW_SECONDS:
        print(
            f"growth is judged only in a run of {(WARM_UP_SECONDS + 3 * SHORTEST_WINDOW_SECONDS) // 60} minutes or more"
        )
        return []
    early, late = Sample.typical(samples[WARM_UP_SECONDS:][:window]), Sample.typical(samples[-window:])
    print(f"after the warm-up {early}\nat the end        {late}")
    is_telling = written > 2 * MOST_DISK
    return growth(early, late) + ([] if is_telling else ["too little was written to judge the disk"])


def soak(broker: Watched, seconds: int) -> list[str]:
    """Gives what is wrong."""
    traffic = Traffic(broker)
    idle = broker.descriptors()
    faults = judge(churn(traffic, seconds), traffic.books.bytes_confirmed)

    eventually(lambda: not broker.call("GET", "api/connections"), SETTLING_SECONDS)
    eventually(lambda: traffic.queues() == sorted(QUEUES), SETTLING_SECONDS)
    eventually(lambda: broker.descriptors() <= idle, SETTLING_SECONDS)
    eventually(lambda: broker.disk() < SEGMENT, SETTLING_SECONDS)
    print(f"at rest           {Sample.of(broker)}")
    written = f"{traffic.books.bytes_confirmed // MIB} MiB in {broker.newest_segment()} segments"
    print(f"{written}, in {broker.cpu_seconds():.0f} s of the broker's CPU time")

    broker.kill()
    broker.start()
    traffic.collect_the_rest()
    missing = traffic.books.missing()
    print(f"{traffic.books.confirmed()} numbered messages confirmed, and {len(missing)} missing after a kill")
    return faults + ([f"confirmed messages are lost: {missing[:20]}"] if missing else [])


def main() -> int:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__.removesuffix(" See ./soak."))
    parser.add_argument("--minutes", type=float, default=20, help="how long to churn (default: 20)")
    seconds = round(parser.parse_args().minutes * 60)
    if seconds < 1:
        parser.error("--minutes must come to a second or more")
    # The broker runs in a process group of its own, so it ends only if the cleanup gets to run.
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, lambda received, _: sys.exit(128 + received))
    folder = Path(tempfile.mkdtemp(prefix="crossdock-soak-"))
    print(f"the broker's data and log, kept if the soak fails: {folder}", flush=True)
    with Watched(folder) as broker:
        faults = soak(broker, seconds)
    print(*(f"FAILED: {fault}" for fault in faults) if faults else ["passed"], sep="\n")
    if not faults:
        shutil.rmtree(folder)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
