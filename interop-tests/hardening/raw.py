"""What the raw clients share. Unlike a library's, they send whatever they are told to, and hang up without a word."""

from __future__ import annotations

import socket
import struct
from typing import Self


class Refusal(Exception):
    """The broker's own words, after its code for them if it has one."""


class Raw:
    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self._reader = connected.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.drop()

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read(self, count: int) -> bytes:
        if len(data := self._reader.read(count)) < count:
            raise ConnectionError("the broker closed the connection")
        return data

    def drop(self) -> None:
        """Resets the connection."""
        if self.socket.fileno() >= 0:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._reader.close()
            self.socket.close()


def pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
