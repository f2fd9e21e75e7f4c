"""What `compare` and `transports` measure, how they print it, and what `chart` reads back."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

PRODUCT = "crossdock"
# Peers, as (kind, queue type), that sync to disk before they confirm. README.md has the evidence.
SYNCING = {("rabbitmq", "quorum"), ("activemq", None), ("artemis", None)}
DURABLE_SCENARIOS = {"durable", "durable-sync", "backlog", "crash"}

Figures = dict[str, float]


@dataclass(frozen=True)
class Entrant:
    """One broker, driven in one way. `at` is the port and process id of a broker that is already running."""

    kind: str
    protocol: str
    queue_type: str | None = None
    at: tuple[int, int] | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.kind, self.protocol, self.queue_type]))

    @property
    def is_syncing_peer(self) -> bool:
        return (self.kind, self.queue_type) in SYNCING


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    # Picks the best of several values; a column without one gets no ratio.
    best: Callable[[list[float]], float] | None = None
    combine: Callable[[list[float]], float] = statistics.median
    # Whether `chart` gives it a panel.
    drawn: bool = False


CPU = Column("cpu_per_million", "CPU s/M", min)
RESTART = Column("first_message_seconds", "restart s", min)
THROUGHPUT = [Column("per_second", "msg/s", max, drawn=True), CPU, Column("client_busy", "client busy")]
LATENCY = [
    Column("p50_us", "p50 µs", min, drawn=True),
    Column("p99_us", "p99 µs", min, drawn=True),
    Column("p999_us", "p99.9 µs", min),
    CPU,
]
COLUMNS = {
    "transient": THROUGHPUT,
    "durable": THROUGHPUT,
    "durable-sync": THROUGHPUT,
    "fanout": THROUGHPUT,
    "latency": [*LATENCY, Column("send_lag_p99_us", "send lag p99 µs")],
    "backlog": [
        Column("messages", "messages"),
        Column("per_second", "fill msg/s", max),
        CPU,
        Column("anonymous_mib", "anon MiB", min),
        Column("resident_mib", "RSS MiB", min, drawn=True),
        RESTART,
        Column("drain_per_second", "drain msg/s", max),
    ],
    "connections": [
        Column("connections", "connections"),
        Column("per_second", "opened/s", max),
        Column("anonymous_kib_each", "anon KiB each", min),
        Column("resident_kib_each", "RSS KiB each", min, drawn=True),
        Column("resident_mib", "RSS MiB", min),
    ],
    "crash": [
        *(Column(key, key, combine=sum) for key in ("kills", "confirmed", "lost", "duplicates")),
        Column("out_of_order", "out of order", combine=sum),
        RESTART,
    ],
    # Those of `transports`. It has another client, so its figures are never set beside the ones above.
    "bench-transient": THROUGHPUT,
    "bench-durable": THROUGHPUT,
    "bench-latency": LATENCY,
}


@dataclass
class Result:
    scenario: str
    case: str
    entrant: Entrant
    rounds: list[Figures] = field(default_factory=list)
    figures: Figures = field(default_factory=dict)
    error: str | None = None
    # For the product alone: its figures divided by the best of each group of peers.
    ratios: dict[str, Figures] = field(default_factory=dict)

    def values(self, column: Column) -> list[float]:
        return [figures[column.key] for figures in self.rounds if column.key in figures]

    def combine_rounds(self) -> None:
        columns = COLUMNS[self.scenario]
        self.figures = {column.key: column.combine(values) for column in columns if (values := self.values(column))}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def report(rivals: list[Result], as_json: bool) -> None:
    """Completes the results of one case from their rounds, and prints them."""
    for result in rivals:
        result.combine_rounds()
    _add_ratios(rivals)
    if as_json:
        for result in rivals:
            print(json.dumps(asdict(result)), flush=True)
    else:
        _print_table(rivals)


def _add_ratios(rivals: list[Result]) -> None:
    scenario = rivals[0].scenario
    peers = [result for result in rivals if result.entrant.kind != PRODUCT]
    groups = {"best peer": peers}
    if scenario in DURABLE_SCENARIOS:
        groups["best syncing peer"] = [peer for peer in peers if peer.entrant.is_syncing_peer]
    for ours in (result for result in rivals if result.entrant.kind == PRODUCT):
        for title, group in groups.items():
            for column in COLUMNS[scenario]:
                values = [peer.figures[column.key] for peer in group if column.key in peer.figures]
                if column.best and values and column.key in ours.figures and (best := column.best(values)) > 0:
                    ours.ratios.setdefault(title, {})[column.key] = ours.figures[column.key] / best


def _print_table(rivals: list[Result]) -> None:
    columns = COLUMNS[rivals[0].scenario]

    def row(label: str, figures: Figures, show: Callable[[float], str]) -> list[str]:
        return [label, *(show(figures[column.key]) if column.key in figures else "" for column in columns)]

    rows = [[f"{rivals[0].scenario}, {rivals[0].case}", *(column.title for column in columns)]]
    rows += [row(f"  {result.entrant}", result.figures, number) for result in rivals if not result.error]
    for result in rivals:
        for title, ratios in result.ratios.items():
            rows.append(row(f"  {result.entrant} / {title}", ratios, lambda ratio: f"{number(ratio)}x"))
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for label, *cells in rows:
        print("  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
    for result in rivals:
        if result.error:
            print(f"  {result.entrant} FAILED: {result.error}")
    print(flush=True)
