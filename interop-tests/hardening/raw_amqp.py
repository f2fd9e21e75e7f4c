"""A raw AMQP 0-9-1 client on pika's codec."""

from __future__ import annotations

from typing import Any, Self

from pika import frame, spec
from pika.amqp_object import Method
from raw import Raw, Refusal, pieces

HEADER = b"AMQP\0\0\x09\x01"
FRAME_MAX = 131_072


def encode(method: Method, channel: int = 1) -> bytes:
    return frame.Method(channel, method).marshal()


def message(queue: str, body: bytes, headers: dict[str, Any] | None = None, channel: int = 1) -> bytes:
    """A persistent one."""
    head = frame.Header(channel, len(body), spec.BasicProperties(delivery_mode=2, headers=headers))
    parts = (frame.Body(channel, piece).marshal() for piece in pieces(body, FRAME_MAX - 8))
    return encode(spec.Basic.Publish(routing_key=queue), channel) + head.marshal() + b"".join(parts)


class Amqp(Raw):
    def log_in(self, frame_max: int = FRAME_MAX, heartbeat: int = 0) -> Self:
        """Opens channel 1 too."""
        self.write(HEADER)
        self.method()
        self.call(spec.Connection.StartOk({}, "PLAIN", "\0guest\0guest"), 0)
        self.write(encode(spec.Connection.TuneOk(0, frame_max, heartbeat), 0))
        self.call(spec.Connection.Open(), 0)
        self.call(spec.Channel.Open())
        return self

    def method(self) -> Method:
        """The next one, past any content."""
        while True:
            head = self.read(7)
            _, read = frame.decode_frame(head + self.read(int.from_bytes(head[3:]) + 1))
            if isinstance(read, frame.Method):
                method: Method = read.method
                if isinstance(method, spec.Connection.Close | spec.Channel.Close):
                    raise Refusal(f"{method.NAME} {method.reply_code} {method.reply_text!s}")
                return method

    def call(self, method: Method, channel: int = 1) -> Method:
        self.write(encode(method, channel))
        return self.method()
