"""A small AMQP 0-9-1 client on pika's codec.

pika's own connections hide when a frame was read, and will not drop a connection without a farewell.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from nodes import AMQP_PORT, PASSWORD, USER
from pika import frame, spec
from pika.amqp_object import Method

QUEUE = "numbered"
# Longer than a new connection waits for a leader, and than a fault lasts, so that late answers are seen.
SILENCE_SECONDS = 8
ACCESS_REFUSED = 403

Expected = TypeVar("Expected", bound=Method)


class Closed(ConnectionError):
    """The broker closed the connection or the channel."""

    def __init__(self, code: int | None, text: object) -> None:
        super().__init__(f"{code} {text}")
        self.code = code


BROKEN = OSError, EOFError
"""What a client must expect during a fault. A timeout is an `OSError`."""


def persistent_message(body: bytes, queue: str = QUEUE) -> bytes:
    publish = frame.Method(1, spec.Basic.Publish(routing_key=queue))
    header = frame.Header(1, len(body), spec.BasicProperties(delivery_mode=2))
    return publish.marshal() + header.marshal() + frame.Body(1, body).marshal()


class Connection:
    """Has one channel."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def write(self, frames: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(frames)

    def send(self, method: Method, channel: int = 1) -> None:
        self.write(frame.Method(channel, method).marshal())

    async def _frame(self) -> object:
        async with asyncio.timeout(SILENCE_SECONDS):
            while True:
                head = await self._reader.readexactly(7)
                _, read = frame.decode_frame(head + await self._reader.readexactly(int.from_bytes(head[3:]) + 1))
                if not isinstance(read, frame.Heartbeat):
                    return read

    async def method(self) -> Method:
        read = await self._frame()
        assert isinstance(read, frame.Method), read
        method: Method = read.method
        if isinstance(method, spec.Connection.Close | spec.Channel.Close):
            raise Closed(method.reply_code, method.reply_text)
        return method

    async def expect(self, kind: type[Expected]) -> Expected:
        method = await self.method()
        assert isinstance(method, kind), f"expected {kind.NAME}, not {method}"
        return method

    async def body(self) -> bytes:
        header, body = await self._frame(), b""
        assert isinstance(header, frame.Header), header
        while len(body) < header.body_size:
            part = await self._frame()
            assert isinstance(part, frame.Body), part
            body += part.fragment
        return body

    async def open_channel(self) -> None:
        self.send(spec.Channel.Open())
        await self.expect(spec.Channel.OpenOk)

    async def select_confirms(self) -> None:
        self.send(spec.Confirm.Select())
        await self.expect(spec.Confirm.SelectOk)

    async def declare(self, queue: str = QUEUE, *, passive: bool) -> int:
        """Returns how many messages are ready."""
        self.send(spec.Queue.Declare(queue=queue, durable=True, passive=passive))
        return (await self.expect(spec.Queue.DeclareOk)).message_count or 0

    async def beat(self) -> None:
        while True:
            self.write(frame.Heartbeat().marshal())
            await asyncio.sleep(0.4)


@asynccontextmanager
async def connect(host: str, heartbeat: int = 0) -> AsyncIterator[Connection]:
    """With a heartbeat, the caller must run `beat`."""
    async with asyncio.timeout(SILENCE_SECONDS):
        reader, writer = await asyncio.open_connection(host, AMQP_PORT)
    try:
        connection = Connection(reader, writer)
        connection.write(frame.ProtocolHeader().marshal())
        await connection.expect(spec.Connection.Start)
        connection.send(spec.Connection.StartOk({}, "PLAIN", f"\0{USER}\0{PASSWORD}"), 0)
        offer = await connection.expect(spec.Connection.Tune)
        connection.send(spec.Connection.TuneOk(offer.channel_max, offer.frame_max, heartbeat), 0)
        connection.send(spec.Connection.Open(), 0)
        await connection.expect(spec.Connection.OpenOk)
        await connection.open_channel()
        yield connection
    finally:
        writer.transport.abort()
