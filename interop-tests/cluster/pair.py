"""A producer and a consumer on one loopback node, for a queue that other pairs use too. It prints what each has done.

The yardstick's own client needs a queue to itself. This one only counts, so that Python can keep up.
It sends for --seconds from the first line of its input, and receives until that input ends.
"""

from __future__ import annotations

import argparse
import os
import select
import socket
import struct
import sys
import time
from collections.abc import Iterator

SIZE = 1024
UNCONFIRMED = PREFETCH = 1000
BATCH = 60
READ_BYTES = 256 * 1024
PATIENCE_SECONDS = 30
REPORT_SECONDS = 0.02
METHOD, HEADER, BODY = 1, 2, 3
START, START_OK, TUNE_OK, OPEN, CLOSE = (10, 10), (10, 11), (10, 31), (10, 40), (10, 50)
CHANNEL_OPEN, CHANNEL_CLOSE, SELECT = (20, 10), (20, 40), (85, 10)
QOS, CONSUME, PUBLISH, DELIVER, ACK, NACK = (60, 10), (60, 20), (60, 40), (60, 60), (60, 80), (60, 120)
NO_TABLE = bytes(4)
HEAD = struct.Struct(">BHI")
IDS = struct.Struct(">HH")


def frame(kind: int, payload: bytes, channel: int = 1) -> bytes:
    return HEAD.pack(kind, channel, len(payload)) + payload + b"\xce"


def method(ids: tuple[int, int], arguments: bytes) -> bytes:
    return frame(METHOD, IDS.pack(*ids) + arguments, int(ids[0] != START[0]))


def short(text: str) -> bytes:
    return bytes([len(text.encode())]) + text.encode()


def report(line: str) -> None:
    """In one write, which `print` does not promise, so that the reader never gets half a line."""
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unread = b""
        login = b"\0guest\0guest"
        self.call(b"AMQP\0\0\x09\x01")
        self.call(method(START_OK, NO_TABLE + short("PLAIN") + len(login).to_bytes(4) + login + short("en_US")))
        self.call(method(TUNE_OK, struct.pack(">HIH", 1, 131072, 0)) + method(OPEN, short("/") + bytes(2)))
        self.call(method(CHANNEL_OPEN, bytes(1)))

    def call(self, request: bytes) -> None:
        self.socket.sendall(request)
        while not list(self.methods()):
            pass

    def methods(self) -> Iterator[tuple[tuple[int, ...], bytes]]:
        """Reads once, and gives the ids and arguments of each method that has come."""
        if not (received := self.socket.recv(READ_BYTES)):
            raise ConnectionError("the broker has closed the connection")
        data, at = self._unread + received, 0
        while at + HEAD.size <= len(data):
            kind, _, size = HEAD.unpack_from(data, at)
            start, end = at + HEAD.size, at + HEAD.size + size
            if end >= len(data):
                break
            if kind == METHOD:
                ids, arguments = IDS.unpack_from(data, start), data[start + IDS.size : end]
                if ids in (CLOSE, CHANNEL_CLOSE, NACK):
                    raise ConnectionError(f"the broker has refused something: {ids} {arguments!r}")
                yield ids, arguments
            at = end + 1
        self._unread = data[at:]


class Pair:
    def __init__(self, port: int, queue: str) -> None:
        self.producer, self.consumer = Connection(port), Connection(port)
        self.producer.call(method(SELECT, bytes(1)))
        self.consumer.call(method(QOS, struct.pack(">IHB", 0, PREFETCH, 0)))
        self.consumer.call(method(CONSUME, bytes(2) + short(queue) + short("c") + bytes(1) + NO_TABLE))
        persistent = struct.pack(">HHQHB", PUBLISH[0], 0, SIZE, 0x1000, 2)
        publish = method(PUBLISH, bytes(2) + short("") + short(queue) + bytes(1))
        self._message = publish + frame(HEADER, persistent) + frame(BODY, bytes(SIZE))
        self._unsent = b""
        self._waiting: set[int] = set()
        self.sent = self.received = 0

    def _send(self, *, may_begin: bool) -> None:
        if may_begin and not self._unsent:
            count = min(BATCH, UNCONFIRMED - len(self._waiting))
            self._waiting.update(range(self.sent + 1, self.sent + count + 1))
            self._unsent, self.sent = self._message * count, self.sent + count
        self._unsent = self._unsent[self.producer.socket.send(self._unsent) :]

    def _take_confirms(self) -> None:
        for ids, arguments in self.producer.methods():
            if ids == ACK:
                tag, multiple = struct.unpack(">QB", arguments)
                self._waiting -= {each for each in self._waiting if each <= tag} if multiple else {tag}

    def _take_deliveries(self) -> None:
        # The delivery tag follows the consumer's tag, which is one letter long.
        acks = [method(ACK, arguments[2:10] + bytes(1)) for ids, arguments in self.consumer.methods() if ids == DELIVER]
        self.received += len(acks)
        self.consumer.socket.sendall(b"".join(acks))

    def run(self, seconds: float) -> None:
        """Once all that it will send is confirmed, it prints lines of `SENT RECEIVED`."""
        producer, consumer = self.producer.socket, self.consumer.socket
        report_at = end = time.monotonic() + seconds
        while (now := time.monotonic()) < end + PATIENCE_SECONDS:
            may_begin = now < end and len(self._waiting) < UNCONFIRMED
            writers = [producer] if may_begin or self._unsent else []
            readable, writable, _ = select.select([producer, consumer, sys.stdin], writers, [], REPORT_SECONDS)
            if sys.stdin in readable:
                return
            if writable:
                self._send(may_begin=may_begin)
            if producer in readable:
                self._take_confirms()
            if consumer in readable:
                self._take_deliveries()
            if now >= report_at and not self._waiting:
                report(f"{self.sent} {self.received}")
                report_at = now + REPORT_SECONDS
        raise TimeoutError(f"stalled: sent {self.sent}, unconfirmed {len(self._waiting)}, received {self.received}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--queue", required=True, help="it must exist")
    parser.add_argument("--seconds", type=float, required=True)
    args = parser.parse_args()
    if not 0 < args.seconds <= 600:
        parser.error("--seconds must be above 0, and at most 600")
    try:
        pair = Pair(args.port, args.queue)
        report("ready")
        sys.stdin.readline()
        pair.run(args.seconds)
    except OSError as problem:
        sys.exit(f"the pair on port {args.port}: {problem}")


if __name__ == "__main__":
    main()
