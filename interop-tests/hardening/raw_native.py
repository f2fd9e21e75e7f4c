"""A raw client of the native protocol, from docs/native-protocol.md."""

from __future__ import annotations

import io
import struct
from typing import Self

from raw import Raw, Refusal, pieces

HELLO, LOG_IN, ATTACH, OPEN, CLOSE, PING, SEND, CONSUME, CANCEL = 0, 2, 4, 6, 7, 8, 10, 11, 12
INSPECT_QUEUE, APPEND = 25, 31
GOODBYE, DONE, FAILED, REFUSED = 1, 2, 3, 4
FRAME_BYTES = 131_072


def number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def sized(data: bytes) -> bytes:
    return number(len(data)) + data


def record(kind: int, fields: bytes, body: bytes = b"") -> bytes:
    return bytes([kind]) + number(len(fields)) + number(len(body)) + fields + body


def frame(session: int, records: bytes) -> bytes:
    return struct.pack("<II", len(records), session) + records


def send_fields(queue: str, properties: bytes = b"", transaction: int | None = None) -> bytes:
    """For a persistent message."""
    flags = b"\0" if transaction is None else b"\x02" + number(transaction)
    return flags + b"\x03" + sized(b"") + sized(queue.encode()) + sized(properties)


GREETING = frame(0, record(HELLO, b"crossdock\x01\x01\0\0"))


def _read_number(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_number(stream) << 7


class Native(Raw):
    def log_in(self) -> Self:
        """Opens session 1 too."""
        self.write(GREETING)
        self.call(LOG_IN, b"\x01" + sized(b"guest") + sized(b"guest"), session=0)
        self.call(ATTACH, b"\0" + sized(b"/"), session=0)
        self.call(OPEN, b"\0")
        return self

    def call(self, kind: int, fields: bytes = b"", body: bytes = b"", session: int = 1) -> None:
        """For a request that is answered by `Done`."""
        self.write(b"".join(frame(session, part) for part in pieces(record(kind, b"\x01" + fields, body), FRAME_BYTES)))
        while DONE not in self.records():
            pass

    def records(self) -> list[int]:
        """The kinds of those in the next frame. None may span frames."""
        length, _ = struct.unpack("<II", self.read(8))
        stream, kinds = io.BytesIO(self.read(length)), []
        while head := stream.read(1):
            kind, fields_length, body_length = head[0], _read_number(stream), _read_number(stream)
            fields = io.BytesIO(stream.read(fields_length + body_length))
            if kind in (GOODBYE, FAILED, REFUSED):
                _read_number(fields)
                code = "Goodbye" if kind == GOODBYE else f"code {fields.read(1)[0]}"
                raise Refusal(f"{code} {fields.read(_read_number(fields)).decode()}")
            kinds.append(kind)
        return kinds
