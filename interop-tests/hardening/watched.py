"""A Crossdock with every listener open, whose use of the machine is measured and whose memory is capped."""

from __future__ import annotations

import os
import re
import resource
import socket
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from clients import PATIENCE, eventually
from configured import Configured, make_certificates

KIB, MIB = 1 << 10, 1 << 20
MEMORY_CAP = 1024 * MIB
PLAIN_LISTENERS = "amqp", "stomp", "websocket", "http", "native"
TCP_LISTENERS = *PLAIN_LISTENERS, *(f"{name}-tls" for name in PLAIN_LISTENERS)
TLS = """
listeners = { amqp-tls = 0, stomp-tls = 0, websocket-tls = 0, http-tls = 0, native-tls = 0 }
tls = { certificate = "server.pem", key = "server.key" }
"""


class Watched(Configured):
    """As a context manager it fails if the broker has died, panicked or outgrown the cap."""

    def __init__(self, folder: Path, settings: str = "") -> None:
        make_certificates(folder)
        super().__init__(folder, TLS + settings)
        self.ca = folder / "ca.pem"
        self.tls = ssl.create_default_context(cafile=self.ca)
        self._ports: dict[str, int] = {}
        self._peak = 0

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        is_alive = self.process is not None and self.process.poll() is None
        self.kill()
        assert self._peak <= MEMORY_CAP, f"the broker was killed for taking {self._peak // MIB} MiB"
        assert is_alive and "panicked" not in self.log(), self.log()[-2000:]

    def start(self) -> Self:
        earlier = self.log().count(" ready ") if (self.folder / "broker.log").exists() else 0
        super().start()
        eventually(lambda: self.log().count(" ready ") > earlier)
        self._ports = {name: int(port) for name, port in re.findall(r'"([\w-]+)" address=[\d.]+:(\d+)', self.log())}
        threading.Thread(target=self._enforce_cap, daemon=True).start()
        return self

    def _enforce_cap(self) -> None:
        # An rlimit would count the address space that the allocator only reserves.
        process = self.process
        with suppress(OSError, LookupError):
            while process and process.poll() is None:
                self._peak = max(self._peak, self.memory())
                if self._peak > MEMORY_CAP:
                    process.kill()
                time.sleep(0.1)

    @property
    def pid(self) -> int:
        if not self.process:
            raise ProcessLookupError("the broker is not running")
        return self.process.pid

    def port(self, listener: str) -> int:
        return self._ports[listener]

    def dial(self, listener: str, *, shake_hands: bool = True) -> socket.socket:
        plain = socket.create_connection((self.host, self.port(listener)), PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        is_tls = shake_hands and listener.endswith("-tls")
        return self.tls.wrap_socket(plain, server_hostname=self.host) if is_tls else plain

    def limit_descriptors(self, count: int) -> None:
        _, hard = resource.prlimit(self.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(self.pid, resource.RLIMIT_NOFILE, (count, hard))

    def _status(self, field: str) -> int:
        return int(re.findall(rf"^{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text(), re.MULTILINE)[0])

    def memory(self) -> int:
        """Resident and anonymous, in bytes."""
        return self._status("RssAnon") * KIB

    def threads(self) -> int:
        return self._status("Threads")

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def sockets(self) -> set[str]:
        """Each by its inode, which unlike a descriptor's number does not pass to the next."""
        targets = set()
        for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                targets.add(os.readlink(descriptor))
        return {target for target in targets if target.startswith("socket:")}

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def disk(self) -> int:
        total = 0
        for file in (self.folder / "data").iterdir():
            with suppress(FileNotFoundError):
                total += file.stat().st_size
        return total

    def newest_segment(self) -> int:
        return max(int(file.name.partition("-")[0]) for file in (self.folder / "data").glob("*.segment"))
