"""Finds the broken promises in a history that ends with the queue drained.

No rule depends on how long anything took, so a slow machine cannot cause a report.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from history import Delivery, Grant, History, Send


def lost(history: History) -> Iterator[str]:
    delivered = {delivery.body for grant in history.grants for delivery in grant.deliveries}
    for send in history.sends.values():
        if send.confirmed_at is not None and send.body not in delivered:
            yield f"{send.body} was confirmed by {send.node} at {send.confirmed_at:.3f} and never delivered"


def invented(history: History) -> Iterator[str]:
    for grant in history.grants:
        for delivery in grant.deliveries:
            send = history.sends.get(delivery.body)
            if send is None or delivery.at < send.at:
                yield f"{grant} got {delivery.body!r}, which nobody had sent"


def doubled(history: History) -> Iterator[str]:
    """An acknowledgement may be lost, so a later consumer may get a message again. The same one may not."""
    for grant in history.grants:
        for body, count in Counter(delivery.body for delivery in grant.deliveries).items():
            if count > 1:
                yield f"{grant} got {body} {count} times"


def unmarked(history: History) -> Iterator[str]:
    """Only a message's first delivery may lack the redelivered mark. A slow node can make that one the last to be
    read, so it is known to be a later one only if its consumer asked after another was read, or had one itself."""
    by_body: defaultdict[str, list[tuple[Grant, Delivery]]] = defaultdict(list)
    for grant in history.grants:
        for delivery in grant.deliveries:
            by_body[delivery.body].append((grant, delivery))
    for body, all_of_it in by_body.items():
        fresh = [(grant, delivery) for grant, delivery in all_of_it if not delivery.redelivered]
        if len(fresh) > 1:
            yield f"{body} came as new {len(fresh)} times, to {' and '.join(str(grant) for grant, _ in fresh)}"
        elif fresh:
            grant, delivery = fresh[0]
            if any(each.at < (delivery.at if owner is grant else grant.asked_at) for owner, each in all_of_it):
                yield f"{grant} got {body} as new, after it had been delivered"


def reordered(history: History) -> Iterator[str]:
    """Judges first deliveries. A message that was left unconfirmed on a broken connection may arrive after those of
    the next connection, but not after those of its own. In a clustered queue any message may, as each connection
    chooses its part."""
    deliveries = sorted((each for grant in history.grants for each in grant.deliveries), key=lambda each: each.at)
    of_producer: dict[str, Send] = {}
    of_connection: dict[tuple[str, int], Send] = {}
    for body in dict.fromkeys(delivery.body for delivery in deliveries):
        if not (send := history.sends.get(body)):
            continue
        connection = send.producer, send.connection
        may_be_overtaken = history.clustered or send.confirmed_at is None
        ahead = of_connection.get(connection) if may_be_overtaken else of_producer.get(send.producer)
        if ahead and ahead.number > send.number:
            yield f"{ahead.body} overtook {send.body}, sent through {send.node} at {send.at:.3f}"
        of_producer[send.producer] = max(send, of_producer.get(send.producer, send), key=lambda each: each.number)
        of_connection[connection] = max(send, of_connection.get(connection, send), key=lambda each: each.number)


def reordered_for_a_consumer(history: History) -> Iterator[str]:
    """For consumers that share a queue. A marked message may be one that another consumer has given back."""
    for grant in history.grants:
        newest: dict[tuple[str, int], Send] = {}
        for delivery in grant.deliveries:
            if not (send := history.sends.get(delivery.body)):
                continue
            ahead = newest.setdefault((send.producer, send.connection), send)
            if ahead.number <= send.number:
                newest[send.producer, send.connection] = send
            elif not delivery.redelivered:
                yield f"{grant} got {ahead.body} before {send.body}, sent through {send.node} at {send.at:.3f}"


def _proof_of_service_after(history: History, grant: Grant, moment: float) -> str | None:
    """What was already on its way proves nothing, however late it comes. But no more than the prefetch can be."""
    later = [delivery for delivery in grant.deliveries if delivery.at > moment]
    for delivery in later:
        if (send := history.sends.get(delivery.body)) and send.at > moment:
            return f"it got {send.body}, sent at {send.at:.3f}"
    if len(later) > grant.prefetch:
        return f"it got {len(later)} more messages, with a prefetch of {grant.prefetch}"
    return None


def served_at_once(history: History) -> Iterator[str]:
    """Of two consumers, the one granted first must not be served after the other's grant. Where the requests
    overlapped, either may have been first."""
    grants = sorted(history.grants, key=lambda grant: grant.granted_at)
    for index, old in enumerate(grants):
        last_served = old.deliveries[-1].at if old.deliveries else -math.inf
        for new in grants[index + 1 :]:
            if new.granted_at >= last_served:
                break
            proof = _proof_of_service_after(history, old, new.granted_at)
            if proof and (old.granted_at < new.asked_at or _proof_of_service_after(history, new, old.granted_at)):
                yield f"{old} was still served after {new}: {proof}"


def confirmed_by_a_minority(history: History) -> Iterator[str]:
    """A message that waits for the healing may be confirmed then."""
    for minority in history.minorities:
        for send in filter(minority.covers, history.sends.values()):
            if send.confirmed_at is not None and send.confirmed_at < minority.end:
                yield f"{send.node}, alone since {minority.start:.3f}, confirmed {send.body}, sent at {send.at:.3f}"


def violations(history: History, *, drained: bool = True) -> dict[str, list[str]]:
    """By rule, for the rules that were broken. Unless the queue was drained, nothing can be called lost."""
    # A consumer that is not exclusive may outlast a leader, and is then given again what it had not acknowledged.
    of_consumers = [doubled, reordered, served_at_once] if history.exclusive else [reordered_for_a_consumer]
    rules = [invented, unmarked, *of_consumers, confirmed_by_a_minority, *([lost] if drained else [])]
    return {rule.__name__: found for rule in rules if (found := list(rule(history)))}
