"""What the clients saw, and when.

One thread records everything on one clock. A request is stamped before it is written and an answer after it is read,
so whatever the broker did happened between the two.
"""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(slots=True)
class Send:
    """A message is sent once only, so its body identifies it."""

    body: str
    producer: str
    number: int
    node: str
    connection: int
    at: float
    confirmed_at: float | None = None


@dataclass(slots=True)
class Delivery:
    body: str
    at: float
    redelivered: bool


@dataclass(slots=True)
class Grant:
    """One consumer. It acknowledges each delivery after recording it."""

    node: str
    prefetch: int
    asked_at: float
    granted_at: float
    deliveries: list[Delivery] = field(default_factory=list)

    def __str__(self) -> str:
        return f"the consumer granted on {self.node} at {self.granted_at:.3f}"


@dataclass(slots=True)
class Minority:
    """For all of this time the node could not exchange messages with any other."""

    node: str
    start: float
    end: float

    def covers(self, send: Send) -> bool:
        return send.node == self.node and self.start <= send.at < self.end


@dataclass
class History:
    """Of one queue."""

    clustered: bool = False
    # Whether its consumers are.
    exclusive: bool = True
    sends: dict[str, Send] = field(default_factory=dict)
    grants: list[Grant] = field(default_factory=list)
    minorities: list[Minority] = field(default_factory=list)
