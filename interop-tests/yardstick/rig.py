"""What every script here needs: the tool, the broker's binary, and brokers that end when the script does."""

from __future__ import annotations

import argparse
import base64
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from results import PRODUCT, Figures

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from acceptance.brokers import PEER, START_SECONDS, Broker  # noqa: E402

__all__ = ["PEER", "START_SECONDS", "Broker"]

BINARY = os.environ.get("CROSSDOCK") or str(HERE.parents[1] / "target/release/crossdock")
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = CACHE_HOME / "crossdock-yardstick"
# How far above a broker's first port ../peer puts each listener. Crossdock leaves the spare one free.
PORT_OFFSETS = {"amqp": 0, "nats": 0, "stomp": 1, "websocket": 2, "http": 3, "native": 4, "spare": 5}
# The heap and the collector of `artemis create`, and both of Java's compilers.
ARTEMIS_JVM = "-Xms512M -Xmx2G -XX:+UseG1GC"
WARM_UP_SECONDS = 0.5
HTTP_SECONDS = 60


class RunFailed(RuntimeError):
    """The broker stalled, hung up, or delivered something other than what was sent."""


def add_round_options(parser: argparse.ArgumentParser, seconds: float, rounds: int) -> None:
    parser.add_argument("--seconds", type=duration, default=seconds, help="of publishing in each round (%(default)s)")
    parser.add_argument("--rounds", type=round_count, default=rounds, help="of each case (%(default)s)")


def duration(text: str) -> float:
    if not 0.1 <= float(text) <= 600:
        raise argparse.ArgumentTypeError("it goes from 0.1 to 600")
    return float(text)


def round_count(text: str) -> int:
    if not 1 <= int(text) <= 1000:
        raise argparse.ArgumentTypeError("it goes from 1 to 1000")
    return int(text)


def require_binary(parser: argparse.ArgumentParser) -> None:
    if not os.access(BINARY, os.X_OK):
        parser.error(f"{BINARY} is missing: run `cargo build --release`, or set $CROSSDOCK")


def clean_up_on_signals() -> None:
    """Brokers run in process groups of their own, so they end only if the cleanup gets to run."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda received, _: sys.exit(128 + received))


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for brokers' data. It is in the cache because /tmp may be memory, where a sync costs nothing."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="run-", ignore_cleanup_errors=True) as name:
        yield Path(name)


@cache
def tool() -> Path:
    """Builds it in a folder named by its source: Cargo goes by file times, which mislead it across checkouts."""
    sources = [HERE / "Cargo.toml", HERE / "Cargo.lock", *sorted(HERE.glob("src/**/*.rs"))]
    target = CACHE / f"tool-{hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()[:12]}"
    build = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", str(target)]
    subprocess.run(build, cwd=HERE, check=True)
    return target / "release/yardstick"


@contextmanager
def launch(*arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = [str(tool()), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


def finish(run: subprocess.Popen[str]) -> Figures:
    output, problem = run.communicate()
    if run.returncode:
        raise RunFailed(problem.partition("\n")[0].removeprefix("yardstick: ") or f"exit status {run.returncode}")
    return dict(json.loads(output))


def run_tool(*arguments: object) -> Figures:
    with launch(*arguments) as run:
        return finish(run)


def warm_rate(broker: Broker, arguments: str) -> float:
    """Messages a second over AMQP, in one round after a warm-up."""
    aim = [*arguments.split(), "--address", address(broker, "amqp")]
    run_tool(*aim, "--seconds", WARM_UP_SECONDS)
    return run_tool(*aim, "--seconds", 1.5)["per_second"]


@contextmanager
def running(broker: Broker) -> Iterator[Broker]:
    # Apart from the start, whose time limit a download or a build would pass.
    if broker.kind != PRODUCT:
        subprocess.run([PEER, "install", broker.kind], check=True)
    os.environ.setdefault("ARTEMIS_JVM", ARTEMIS_JVM)
    try:
        yield broker.start()
    finally:
        broker.kill()


def port(broker: Broker, listener: str) -> int:
    return broker.amqp_port + PORT_OFFSETS[listener]


def address(broker: Broker, listener: str) -> str:
    return f"{broker.host}:{port(broker, listener)}"


def cpu_seconds(broker: Broker) -> float:
    """User and system time of all its threads, for a broker that ../peer starts with `exec`."""
    assert broker.process
    fields = Path(f"/proc/{broker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def api(broker: Broker, path: str, put: object = None, method: str = "GET") -> Any:  # noqa: ANN401 - it is JSON
    login = base64.b64encode(f"{broker.user}:{broker.password}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    method, body = (method, None) if put is None else ("PUT", json.dumps(put).encode())
    request = Request(broker.http_url + path, body, headers, method=method)
    with build_opener(ProxyHandler({})).open(request, timeout=HTTP_SECONDS) as answer:
        text = answer.read()
        return json.loads(text) if text and "json" in answer.headers.get_content_type() else None
