"""The producers and consumers of the fault test. They reconnect for ever, and record a `History`."""

from __future__ import annotations

import asyncio
import itertools
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager

import wire
from history import Delivery, Grant, History, Send
from nodes import Node
from pika import spec

SEND_SECONDS = 0.02
RETRY_SECONDS = 0.1
MOST_UNCONFIRMED = 200
PREFETCH = 20
HOLD_SECONDS = 0.5, 8.0


@asynccontextmanager
async def _beside(work: Coroutine[None, None, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()


class Workload:
    """The clients of one queue. Their clock counts from `start`."""

    def __init__(self, queue: str, history: History, nodes: Sequence[Node], seed: int, start: float) -> None:
        self.queue = queue
        self.history = history
        self.sending = True
        self.endings: Counter[str] = Counter()
        self.undelivered: set[str] = set()
        # When the newest message was sent that each node has confirmed, and the newest that was delivered.
        self.newest_confirmed = {node.name: 0.0 for node in nodes}
        self.newest_delivered = 0.0
        self._nodes = nodes
        self._random = random.Random(seed)
        self._delivered: set[str] = set()
        self._start = start

    def now(self) -> float:
        return time.monotonic() - self._start

    def has_delivered_up_to(self, moment: float) -> bool:
        """Of the confirmed messages, all that were sent before then."""
        return all(self.history.sends[body].at >= moment for body in self.undelivered)

    def clients(self) -> Iterator[Coroutine[None, None, None]]:
        """A producer and a consumer on each node, and a producer that moves on whenever its connection breaks."""
        for node in self._nodes:
            yield self._produce(node.name, [node])
            yield self._consume(node)
        yield self._produce("roaming", self._nodes)

    async def _after(self, error: Exception) -> None:
        self.endings[f"close {error.code}" if isinstance(error, wire.Closed) else type(error).__name__] += 1
        await asyncio.sleep(RETRY_SECONDS)

    async def _produce(self, producer: str, nodes: Sequence[Node]) -> None:
        numbers = itertools.count(1)

        async def publish(connection: wire.Connection, node: Node, attempt: int, waiting: dict[int, Send]) -> None:
            tags = itertools.count(1)
            while self.sending:
                if len(waiting) < MOST_UNCONFIRMED:
                    number = next(numbers)
                    send = Send(f"{producer}-{number}", producer, number, node.name, attempt, self.now())
                    waiting[next(tags)] = self.history.sends[send.body] = send
                    connection.write(wire.persistent_message(send.body.encode(), self.queue))
                await asyncio.sleep(SEND_SECONDS)

        for attempt, node in enumerate(itertools.cycle(nodes)):
            try:
                async with wire.connect(node.host) as connection:
                    await connection.select_confirms()
                    waiting: dict[int, Send] = {}
                    async with _beside(publish(connection, node, attempt, waiting)):
                        while True:
                            self._settle(await connection.method(), waiting)
            except wire.BROKEN as error:
                await self._after(error)

    def _settle(self, answer: object, waiting: dict[int, Send]) -> None:
        assert isinstance(answer, spec.Basic.Ack | spec.Basic.Nack), answer
        assert answer.delivery_tag in waiting, f"{answer} answers no waiting message"
        tags = [tag for tag in waiting if tag <= answer.delivery_tag] if answer.multiple else [answer.delivery_tag]
        for send in map(waiting.pop, tags):
            if isinstance(answer, spec.Basic.Ack):
                send.confirmed_at = self.now()
                self.newest_confirmed[send.node] = max(self.newest_confirmed[send.node], send.at)
                if send.body not in self._delivered:
                    self.undelivered.add(send.body)

    async def _consume(self, node: Node) -> None:
        while True:
            try:
                # The heartbeat lets the leader give up a consumer whose node is paused or cut off.
                async with wire.connect(node.host, heartbeat=1) as connection, _beside(connection.beat()):
                    await self._receive(connection, await self._compete(connection, node))
                await asyncio.sleep(RETRY_SECONDS)
            except wire.BROKEN as error:
                await self._after(error)

    async def _compete(self, connection: wire.Connection, node: Node) -> Grant:
        while True:
            connection.send(spec.Basic.Qos(prefetch_count=PREFETCH))
            await connection.expect(spec.Basic.QosOk)
            asked_at = self.now()
            connection.send(spec.Basic.Consume(queue=self.queue, exclusive=self.history.exclusive))
            try:
                await connection.expect(spec.Basic.ConsumeOk)
            except wire.Closed as refusal:
                if refusal.code != wire.ACCESS_REFUSED or not self.history.exclusive:
                    raise
                connection.send(spec.Channel.CloseOk())  # type: ignore[no-untyped-call]
                await asyncio.sleep(RETRY_SECONDS)
                await connection.open_channel()
            else:
                self.history.grants.append(Grant(node.name, PREFETCH, asked_at, self.now()))
                return self.history.grants[-1]

    async def _receive(self, connection: wire.Connection, grant: Grant) -> None:
        """Leaves after a while, so that faults find the consumer on any node."""
        leave_at = self.now() + self._random.uniform(*HOLD_SECONDS)
        while self.now() < leave_at:
            deliver = await connection.expect(spec.Basic.Deliver)
            body = (await connection.body()).decode(errors="replace")
            grant.deliveries.append(Delivery(body, self.now(), bool(deliver.redelivered)))
            connection.send(spec.Basic.Ack(deliver.delivery_tag or 0))
            self._delivered.add(body)
            self.undelivered.discard(body)
            if send := self.history.sends.get(body):
                self.newest_delivered = max(self.newest_delivered, send.at)
