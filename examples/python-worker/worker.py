"""Takes parcels off a queue, sorts each to a door, and announces that on a topic. Start several to share the work."""

import argparse
import json
import os
import signal
import sys
import time
import zlib
from queue import SimpleQueue

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.exceptions import AMQPError
from pika.spec import Basic, BasicProperties

QUEUE = "parcels"
DOORS = 4
SORTING_SECONDS = 0.3
# The most that this worker holds unacknowledged. The rest stay in the queue, where other workers can take them.
PREFETCH = 2


def read_label(body: bytes) -> tuple[int, str]:
    match json.loads(body):
        case {"id": int(number), "city": str(city)}:
            return number, city
        case _:
            raise ValueError("a parcel needs an id and a city")


def sort_parcel(channel: Channel, delivery: Basic.Deliver, _properties: BasicProperties, body: bytes) -> None:
    assert delivery.delivery_tag is not None
    try:
        number, city = read_label(body)
        door = zlib.crc32(city.encode()) % DOORS + 1
    except ValueError as problem:
        # Requeued, it would only come straight back.
        print(f"Rejected a message: {problem}", file=sys.stderr)
        channel.basic_reject(delivery.delivery_tag, requeue=False)
        return

    time.sleep(SORTING_SECONDS)
    news = f"Parcel {number} for {city} goes to door {door}"
    channel.basic_publish("amq.topic", f"parcels.door.{door}", news, BasicProperties(content_type="text/plain"))
    # Last, so that a parcel goes to another worker if this one dies while sorting it.
    channel.basic_ack(delivery.delivery_tag)
    print(news, flush=True)


def work(url: str) -> str | None:
    """Sorts parcels until a signal comes or the broker ends it. Returns the cause of the latter."""
    endings: SimpleQueue[str | None] = SimpleQueue()
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: endings.put(None))

    # Leaving the block cancels the consumer, finishes the parcels in hand, and only then closes.
    with pika.Connection(
        pika.URLParameters(url), on_close_callback=lambda _, cause: endings.put(f"Lost the connection: {cause!r}")
    ) as connection:
        channel = connection.channel()
        channel.add_on_cancel_callback(lambda _: endings.put("The broker cancelled the consumer."))
        channel.queue_declare(QUEUE, durable=True)
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.basic_consume(QUEUE, sort_parcel)
        print("Waiting for parcels. Ctrl-C stops.", flush=True)
        return endings.get()


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672/%2F")
    parser.add_argument("--url", default=default, help="the broker (default: $AMQP_URL, or port 5672 on loopback)")
    try:
        return work(parser.parse_args().url)
    except (AMQPError, OSError, ValueError) as problem:
        return f"Cannot use the broker: {problem!r}"


if __name__ == "__main__":
    sys.exit(main())
