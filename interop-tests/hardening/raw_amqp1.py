"""A raw AMQP 1.0 client, with as much of the type system as the broker's answers need."""

from __future__ import annotations

import io
import itertools
import struct
from typing import Any, NamedTuple, Self

from raw import Raw, Refusal, pieces

HEADER, SASL_HEADER = b"AMQP\0\x01\0\0", b"AMQP\x03\x01\0\0"
OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH, END, CLOSE = range(0x10, 0x19)
ERROR, ACCEPTED, SOURCE, TARGET, COORDINATOR, DECLARE = 0x1D, 0x24, 0x28, 0x29, 0x30, 0x31
SASL_INIT, MESSAGE_HEADER, ANNOTATIONS, APPLICATION_PROPERTIES, DATA, VALUE = 0x41, 0x70, 0x72, 0x74, 0x75, 0x77
WINDOW = 1 << 30
PAYLOAD_BYTES = 100_000


class Symbol(str):
    pass


class Described(NamedTuple):
    code: int
    value: Any


def encode(value: object) -> bytes:
    """A number is a uint."""
    match value:
        case None:
            return b"\x40"
        case bool():
            return b"\x41" if value else b"\x42"
        case int():
            return struct.pack(">BI", 0x70, value)
        case bytes():
            return struct.pack(">BI", 0xB0, len(value)) + value
        case str():
            return struct.pack(">BI", 0xB3 if isinstance(value, Symbol) else 0xB1, len(value)) + value.encode()
        case Described():
            return bytes([0, 0x53, value.code]) + encode(value.value)
        case list() | dict():
            code, items = (0xD0, value) if isinstance(value, list) else (0xD1, list(itertools.chain(*value.items())))
            contents = b"".join(map(encode, items))
            return struct.pack(">BII", code, len(contents) + 4, len(items)) + contents
    raise TypeError(value)


def decode(stream: io.BytesIO) -> Any:  # noqa: ANN401 - the bytes choose the type
    """A map comes as a list, a string or an array as its bytes, and all else as a number."""
    code = stream.read(1)[0]
    if code == 0:
        return Described(decode(stream), decode(stream))
    if code < 0x50:
        return {0x40: None, 0x41: True, 0x45: []}.get(code, 0)
    if code < 0xA0:
        return int.from_bytes(stream.read(1 << (code >> 4) - 5))
    width = 4 if code & 0x10 else 1
    contents = io.BytesIO(stream.read(int.from_bytes(stream.read(width))))
    if code >> 4 in (0xC, 0xD):
        return [decode(contents) for _ in range(int.from_bytes(contents.read(width)))]
    return contents.getvalue()


def frame(code: int, fields: list[Any], payload: bytes = b"", channel: int = 0) -> bytes:
    body = encode(Described(code, fields)) + payload
    return struct.pack(">IBBH", len(body) + 8, 2, code == SASL_INIT, channel) + body


def begin(channel: int) -> bytes:
    return frame(BEGIN, [None, 0, WINDOW, WINDOW], channel=channel)


def attach_sender(handle: int, target: Described, name: str = "link") -> bytes:
    return frame(ATTACH, [f"{name}-{handle}", handle, False, None, None, Described(SOURCE, []), target, None, None, 0])


def message(body: bytes, *sections: Described) -> bytes:
    """A durable one."""
    return b"".join(map(encode, [Described(MESSAGE_HEADER, [True]), *sections, Described(DATA, body)]))


def _raise_errors(value: object) -> None:
    if isinstance(value, Described) and value.code == ERROR:
        raise Refusal(b" ".join(value.value[:2]).decode())
    if isinstance(value, Described):
        _raise_errors(value.value)
    elif isinstance(value, list):
        for item in value:
            _raise_errors(item)


class Amqp1(Raw):
    _sent = 0

    def authenticate(self) -> Self:
        self.write(SASL_HEADER + frame(SASL_INIT, [Symbol("PLAIN"), b"\0guest\0guest"]))
        self.read(len(SASL_HEADER))
        self.frame()
        if code := self.frame()[0].value[0]:
            raise Refusal(f"SASL outcome {code}")
        return self

    def log_in(self) -> Self:
        """Begins a session on channel 0 too."""
        self.authenticate().write(HEADER + frame(OPEN, ["raw"]) + begin(0))
        self.read(len(HEADER))
        self.until(BEGIN)
        return self

    def frame(self) -> tuple[Described, bytes]:
        while not (body := self.read(int.from_bytes(self.read(4)) - 4)[4:]):
            pass
        stream = io.BytesIO(body)
        performative = decode(stream)
        _raise_errors(performative)
        return performative, stream.read()

    def until(self, code: int) -> tuple[list[Any], bytes]:
        while (read := self.frame())[0].code != code:
            pass
        return read[0].value, read[1]

    def open_sender(self, target: Described) -> None:
        """As handle 0."""
        self.write(attach_sender(0, target))
        self.until(FLOW)

    def send(self, sections: bytes) -> Described:
        """Gives the outcome."""
        parts = pieces(sections, PAYLOAD_BYTES)
        for number, part in enumerate(parts, 1):
            self.write(frame(TRANSFER, [0, self._sent, b"%d" % self._sent, 0, False, number < len(parts)], part))
        self._sent += 1
        outcome: Described = self.until(DISPOSITION)[0][4]
        return outcome

    def open_receiver(self, source: list[Any], credit: int) -> None:
        """As handle 1."""
        self.write(frame(ATTACH, ["receiver", 1, True, None, None, Described(SOURCE, source), Described(TARGET, [])]))
        self.until(ATTACH)
        self.write(frame(FLOW, [0, WINDOW, self._sent, WINDOW, 1, 0, credit]))

    def receive(self) -> tuple[int, bytes]:
        """The id and the body of a delivery that fits a frame."""
        fields, payload = self.until(TRANSFER)
        stream = io.BytesIO(payload)
        while (section := decode(stream)).code not in (DATA, VALUE):
            pass
        return fields[1], section.value

    def accept(self, delivery: int) -> None:
        self.write(frame(DISPOSITION, [True, delivery, None, True, Described(ACCEPTED, [])]))

    def close(self) -> None:
        self.write(frame(CLOSE, []))
        self.until(CLOSE)
