"""Valid inputs for each target, so that the fuzzer starts behind the logins and the checksums."""

import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# A second passes here, or the next part of an input begins.
PAUSE = b"~|~"

Table = dict[str, str | int]
SELECTOR = "size > 1 AND colour LIKE 'r%' OR JMSPriority BETWEEN 1 AND 9"
QUEUES: list[Table] = [
    {},
    {"x-message-ttl": 1500, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead", "x-max-priority": 9},
    {"x-max-length": 1, "x-overflow": "reject-publish", "x-expires": 2000, "x-duplicate-window": 2},
    {
        "x-max-delivery-attempts": 2,
        "x-redelivery-delay": 500,
        "x-redelivery-multiplier": 2,
        "x-dead-letter-queue": "dead",
    },
]
HEADERS: list[Table] = [
    {"size": 3, "colour": "red"},
    {"size": 3, "JMSXGroupID": "g", "JMSXGroupSeq": 1, "_AMQ_DUPL_ID": "once"},
    {"AMQ_SCHEDULED_DELAY": 500, "AMQ_SCHEDULED_PERIOD": 700, "AMQ_SCHEDULED_REPEAT": 1},
    {"AMQ_SCHEDULED_CRON": "*/2 * * * *", "x-delay": 900},
]


def short(text: str) -> bytes:
    return bytes([len(text)]) + text.encode()


def long(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def table(entries: Table, more: bytes = b"") -> bytes:
    values = (b"S" + long(v.encode()) if isinstance(v, str) else struct.pack(">cq", b"l", v) for v in entries.values())
    return long(b"".join(short(name) + value for name, value in zip(entries, values, strict=True)) + more)


def amqp() -> Iterator[bytes]:
    def frame(kind: int, payload: bytes, channel: int = 1) -> bytes:
        return struct.pack(">BH", kind, channel) + long(payload) + b"\xce"

    def method(group: int, number: int, *fields: bytes) -> bytes:
        return frame(1, struct.pack(">HH", group, number) + b"".join(fields), channel=int(group != 10))

    def publish(exchange: str, headers: bytes) -> bytes:
        texts = b"".join(map(short, ["id", "replies", "2500", "m"]))
        rest = b"\2\5" + texts + struct.pack(">Q", 1700000000) + b"".join(map(short, ["t", "guest", "app"]))
        header = struct.pack(">HHQH", 60, 0, 4, 0xFFF8) + short("text/plain") + short("e") + headers + rest
        return method(60, 40, b"\0\0", short(exchange), short("q"), b"\1") + frame(2, header) + frame(3, b"body")

    def settle(number: int, tag: int, bits: int) -> bytes:
        return method(60, number, struct.pack(">QB", tag, bits))

    def declare(name: str, arguments: Table) -> bytes:
        return method(50, 10, b"\0\0", short(name), b"\2", table(arguments))

    wishes = short("capabilities") + b"F" + table({}, short("consumer_cancel_notify") + b"t\1")
    start_ok = method(10, 11, table({}, wishes), short("PLAIN"), long(b"\0guest\0guest"), short("en_US"))
    tune_ok, open_host = method(10, 31, struct.pack(">HIH", 8, 8192, 2)), method(10, 40, short("/"), b"\0\0")
    opening = b"AMQP\0\0\x09\x01" + start_ok + tune_ok + open_host + method(20, 10, b"\0")
    closing = method(20, 40, bytes(7)) + method(10, 50, bytes(7))
    consume = method(60, 20, b"\0\0", short("q"), short("c"), b"\0", table({"x-priority": 1}))
    get = method(60, 70, b"\0\0", short("dead"), b"\0")
    for queue, headers in zip(QUEUES, HEADERS, strict=True):
        work = declare("dead", {}) + declare("q", queue) + method(85, 10, b"\0") + publish("", table(headers)) + consume
        yield PAUSE.join([opening + work, settle(90, 1, 1), settle(120, 2, 0), get, settle(80, 0, 1) + closing])

    values = [
        b"t\1",
        b"b\1",
        b"B\1",
        b"s\0\1",
        b"u\0\1",
        b"I\0\0\0\1",
        b"i\0\0\0\1",
        b"f\x3f\0\0\0",
        b"V",
        b"D\1\0\0\0\5",
    ]
    values += [b"d\x3f" + bytes(7), b"T" + bytes(8), b"x" + long(b"\xff"), b"F" + table({"a": 1})]
    every_type = table(
        {}, short("x-all") + b"A" + long(b"".join(values)) + short("CC") + b"A" + long(b"S" + long(b"k"))
    )
    bindings: list[tuple[str, Table]] = [
        ("topic", {"x-selector": SELECTOR}),
        ("headers", {"x-match": "any", "size": 3}),
    ]
    for kind, arguments in bindings:
        binding = b"\0\0" + short("q") + short("x") + short("#")
        work = declare("q", {}) + method(40, 10, b"\0\0", short("x"), short(kind), b"\2", table({}))
        work += method(50, 20, binding, b"\0", table(arguments)) + method(60, 10, struct.pack(">IHB", 0, 2, 0))
        work += method(90, 10) + publish("x", every_type) + method(90, 20) + consume
        ending = method(90, 30) + method(60, 110, b"\1") + method(60, 30, short("c"), b"\0") + method(20, 20, b"\1")
        ending += method(50, 50, binding, table(arguments)) + method(50, 30, b"\0\0", short("q"), b"\0")
        ending += method(40, 20, b"\0\0", short("x"), b"\0") + method(50, 40, b"\0\0", short("q"), b"\0")
        yield PAUSE.join([opening + work, frame(8, b"", 0) + ending])
    death = b"F" + table({"queue": "q" * 5000, "reason": "expired", "count": 1, "original-expiration": "1"})
    work = declare("dead", {}) + declare("q", QUEUES[1]) + publish("", table({}, short("x-death") + b"A" + long(death)))
    yield PAUSE.join([opening + work + consume, settle(90, 1, 0), get])
    link = b"\0\0" + short("amq.topic") + short("amq.fanout") + b"\0\0" + table({})
    direct_reply = method(60, 20, b"\0\0", short("amq.rabbitmq.reply-to"), b"\0\2", table({}))
    yield opening + method(40, 30, link) + method(40, 40, link) + direct_reply + method(10, 70, long(b"guest"), b"\0")
    login = table({"LOGIN": "guest", "PASSWORD": "guest"})[4:]
    yield b"AMQP\0\0\x09\x01" + method(10, 11, table({}), short("AMQPLAIN"), long(login), b"\0") + tune_ok + open_host


def sized(code: int, data: bytes) -> bytes:
    return bytes([code, len(data)]) + data


def text(value: str) -> bytes:
    return sized(0xA1, value.encode())


def symbol(value: str) -> bytes:
    return sized(0xA3, value.encode())


def uint(value: int) -> bytes:
    return bytes([0x52, value]) if value < 256 else struct.pack(">BI", 0x70, value)


def compound(code: int, items: tuple[bytes, ...]) -> bytes:
    data = b"".join(items)
    if len(data) < 255:
        return sized(code, bytes([len(items)]) + data)
    return struct.pack(">BII", code | 0x10, len(data) + 4, len(items)) + data


def described(code: int, value: bytes) -> bytes:
    return bytes([0, 0x53, code]) + value


def fields(code: int, *items: bytes) -> bytes:
    return described(code, compound(0xC0, items))


def mapping(*items: bytes) -> bytes:
    return compound(0xC1, items)


def amqp1() -> Iterator[bytes]:
    null, true, false = b"\x40", b"\x41", b"\x42"

    def frame(performative: bytes, payload: bytes = b"", kind: int = 0) -> bytes:
        return struct.pack(">IBBH", 8 + len(performative + payload), 2, kind, 0) + performative + payload

    def attach(handle: int, source: bytes, target: bytes) -> bytes:
        role = true if target == null else false
        return frame(
            fields(0x12, text(f"l{handle}"), uint(handle), role, null, null, source, target, null, null, uint(0))
        )

    def transfer(handle: int, number: int, payload: bytes, more: bytes = false, state: bytes = null) -> bytes:
        return frame(fields(0x14, uint(handle), uint(number), b"\xa0\1t", uint(0), false, more, null, state), payload)

    def settle(number: int, state: bytes) -> bytes:
        return frame(fields(0x15, true, uint(number), null, true, state))

    def flow(drain: bytes) -> bytes:
        return frame(fields(0x13, *map(uint, [0, 99, 0, 99, 0, 0, 5]), null, drain, true))

    def message(headers: Table, body: bytes) -> bytes:
        values = (text(v) if isinstance(v, str) else struct.pack(">Bq", 0x81, v) for v in headers.values())
        entries = (text(name) + value for name, value in zip(headers, values, strict=True))
        application = described(0x74, sized(0xC1, bytes([2 * len(headers)]) + b"".join(entries)))
        when = struct.pack(">Bq", 0x83, 1700000009000)
        properties = [
            b"\x98" + bytes(16),
            b"\xa0\5guest",
            text("q"),
            text("s"),
            text("r"),
            b"\x53\7",
            symbol("a/b"),
            null,
        ]
        annotations = mapping(symbol("x-opt-jms-reply-to"), b"\x51\1", symbol("x-opt-delivery-delay"), b"\x55\0")
        front = fields(0x70, true, b"\x50\5", uint(9000)) + described(0x72, annotations)
        return front + fields(0x73, *properties, when, when, text("g"), uint(1)) + application + body

    plain = b"AMQP\0\1\0\0" + frame(fields(0x10, text("c"), null, uint(512), null, uint(2000)))
    plain += frame(fields(0x11, null, uint(0), uint(99), uint(99)))
    sasl = b"AMQP\3\1\0\0" + frame(fields(0x41, symbol("PLAIN"), b"\xa0\x0c\0guest\0guest"), kind=1) + plain
    closing = frame(fields(0x16, uint(0), true)) + frame(fields(0x17)) + frame(fields(0x18))
    numbers = [b"\x51\1", b"\x60\0\1", b"\x61\0\1", b"\x54\1", b"\x72\x3f\0\0\0", b"\x82" + bytes(8), b"\x73\0\0\0a"]
    every_type = compound(0xC0, (*numbers, b"\x74\x32\x80\0\1", b"\xe0\4\2\x50\1\2", mapping(uint(1), symbol("s"))))
    bodies = [
        described(0x75, b"\xa0\2ab") * 2 + described(0x78, mapping()),
        described(0x77, text("é")),
        described(0x77, mapping(text("all"), every_type)),
        described(0x76, every_type) * 2,
    ]
    selector = mapping(symbol("s"), b"\0\x80\0\0\x46\x8c\0\0\0\4" + text(SELECTOR))
    shared = sized(0xE0, b"\3\xa3\5topic\6shared\6global")
    sources = [
        fields(0x28, text("q")),
        fields(0x28, text("/queue/q"), *[null] * 5, symbol("copy"), selector),
        fields(0x28, text("q"), uint(2), symbol("never"), *[null] * 4, selector, null, null, shared),
        fields(0x28, null, null, null, null, true),
    ]
    targets = [fields(0x29, text("q")), fields(0x29), fields(0x29, text("/exchanges/amq.topic/q")), fields(0x29)]
    for source, target, headers, body in zip(sources, targets, HEADERS, bodies, strict=True):
        whole = message(headers, body)
        work = attach(0, source, null) + flow(false) + attach(1, null, target)
        work += transfer(1, 0, whole[:99], more=true) + transfer(1, 0, whole[99:])
        yield PAUSE.join([sasl + work, settle(0, fields(0x27, true)), settle(1, fields(0x24)) + flow(true), closing])

    work = attach(0, sources[0], null) + flow(false) + attach(1, null, targets[0]) + attach(2, null, fields(0x30))
    work += transfer(1, 0, bodies[1]) + transfer(2, 1, described(0x77, fields(0x31)))
    transaction = b"\xa0\4\0\0\0\1"
    inside = transfer(1, 2, bodies[1], state=fields(0x34, transaction)) + settle(
        0, fields(0x34, transaction, fields(0x25))
    )
    yield PAUSE.join(
        [plain + work, inside + transfer(2, 3, described(0x77, fields(0x32, transaction, false))), closing]
    )


def stomp() -> Iterator[bytes]:
    def frame(command: str, headers: Table, body: str = "") -> bytes:
        return "".join(
            [command, "\n", *(f"{name}:{value}\n" for name, value in headers.items()), "\n", body, "\0"]
        ).encode()

    properties: Table = {"persistent": "true", "priority": 5, "expiration": 2500, "expires": 1700000009000, "type": "t"}
    properties |= {"reply-to": "/temp-queue/r", "user-id": "guest", "timestamp": 1700000000, "message-id": "a\\cb"}
    destinations = ["/queue/q", "/topic/a.b", "/exchange/amq.topic/k", "/queue/a,b,topic://c"]
    manners: list[Table] = [
        {"ack": "client", "prefetch-count": 2},
        {"ack": "client-individual", "activemq.subscriptionName": "s", "selector": SELECTOR},
        {"ack": "client", "shared-subscription-name": "s", "durable": "true"},
        {"activemq.exclusive": "true", "no-local": "false"},
    ]
    tokens = [("NACK", "only-1"), ("ACK", "upto-2"), ("ACK", "00000000000000ab-1")]
    for version in ("1.0", "1.2"):
        login: Table = {"accept-version": version, "login": "guest", "passcode": "guest", "host": "/"}
        opening = frame("CONNECT", login | {"client-id": "c", "heart-beat": "2000,2000"})
        for destination, manner, queue, headers in zip(destinations, manners, QUEUES, HEADERS, strict=True):
            where: Table = {"destination": destination, "receipt": "r"}
            work = frame("SUBSCRIBE", where | {"id": 1} | manner | queue) + frame("BEGIN", {"transaction": "t"})
            work += frame("SEND", where | properties | headers | {"content-length": 2}, "a\0")
            work += frame("SEND", where | {"transaction": "t"}, "text") + frame("COMMIT", {"transaction": "t"})
            answers = [frame(answer, {"id": token, "subscription": 1}) for answer, token in tokens]
            closing = frame("UNSUBSCRIBE", {"id": 1} | manner) + frame("DISCONNECT", {"receipt": "bye"})
            yield PAUSE.join([opening + work, b"\r\n", *answers, closing])
    browse = frame("SUBSCRIBE", {"destination": "/queue/*", "browser": "true"}) + frame("BEGIN", {"transaction": "t"})
    yield frame("STOMP", {}) + frame("SEND", {"destination": "q", "reply-to": "/temp-topic/t"}) + browse
    message = (
        frame("MESSAGE", {"a\\n": "b", "content-length": 1}, "a") + frame("RECEIPT", {}) + frame("ERROR", {}, "why")
    )
    yield frame("CONNECTED", {"version": "1.2", "heart-beat": "1,1"}) + message


def number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def name(text: str) -> bytes:
    return number(len(text.encode())) + text.encode()


def native_table(entries: Table) -> bytes:
    values = (b"\x0f" + name(v) if isinstance(v, str) else struct.pack("<Bq", 9, v) for v in entries.values())
    return number(len(entries)) + b"".join(name(key) + value for key, value in zip(entries, values, strict=True))


def native_frame(session: int, *records: bytes) -> bytes:
    return struct.pack("<II", len(b"".join(records)), session) + b"".join(records)


def native() -> Iterator[bytes]:
    def record(kind: int, *fields: bytes, body: bytes = b"") -> bytes:
        return bytes([kind]) + number(len(b"".join(fields))) + number(len(body)) + b"".join(fields) + body

    def request(kind: int, *fields: bytes) -> bytes:
        return record(kind, b"\1", *fields)

    def send(front: bytes, headers: Table, body: bytes) -> bytes:
        properties = (
            b"\1\x0f" + name("a/b") + b"\3\x11\1\xff\5\x0f" + name("/topic/r") + b"\x0a\x13" + native_table(headers)
        )
        message = b"\x5f\0" + name("q") + b"\5\2" + number(2500) + b"\1" + name("k") + b"\0"
        return record(10, front, message, number(len(properties)), properties, body=body)

    hello = native_frame(
        0, record(0, b"crossdock\1\1\0", number(2000)), request(2, b"\0"), request(4, b"\0", name("/"))
    )
    opening = hello + native_frame(1, request(6, b"\0"))
    consume, body = request(11, b"\0\1", name("q"), b"\2\5\0"), b"\x13" + native_table({"a": 1})
    for queue, headers in zip(QUEUES, HEADERS, strict=True):
        declarations = request(24, b"\0\1", name("dead"), b"\0") + request(24, b"\0\1", name("q"), native_table(queue))
        work = declarations + request(9, bytes(16), b"\1") + send(b"\2\1", headers, body) + consume
        settlements = [native_frame(1, request(14, bytes([0, outcome, 0, 3]))) for outcome in (4, 1)]
        ending = native_frame(
            1, request(13, b"\0", name("dead")), request(33, b"\1\0"), request(15, b"\1\1\1"), request(7)
        )
        yield PAUSE.join([opening + native_frame(1, work[:-3]) + native_frame(1, work[-3:]), *settlements, ending])
    xid = b"\1\0\0\0\1g\1b"
    branch = request(20, b"\0\0", xid, b"\1") + request(31, b"\1\0\2ab") + send(b"\2\x16\1\1\4\1\1q\0", {}, b"")
    branch += request(20, b"\1\0", xid) + request(20, b"\2", xid) + request(20, b"\5") + request(20, b"\3\0", xid)
    yield opening + native_frame(1, branch, consume) + PAUSE + native_frame(0, request(7))

    welcome = native_frame(0, record(0, b"crossdock\1\0\0", number(1 << 20)), record(20, b"\1\1", name("host:1")))
    for file, front in (("requests.hex", hello + native_frame(2047, request(6, b"\0"))), ("events.hex", welcome)):
        frames = [bytes.fromhex(line) for line in (ROOT / "codecs/native/tests/codec" / file).read_text().split()]
        yield from (front + b"".join(frames[start : start + 4]) for start in range(0, len(frames), 4))


def selector() -> Iterator[bytes]:
    values = [
        b"\2",
        b"\3\xff",
        b"\6\1\1",
        b"\7\0\0\0\x80",
        b"\x0a" + b"\xff" * 8,
        b"\x0b\0\0\xc0\x3f",
        b"\x0d\2" + bytes(8),
    ]
    values += [b"\x0f" + name("größe"), b"\x10" + name("-1.5e3"), b"\x11\1a"]
    headers = b"".join(name(key) + value for key, value in zip("abcdefghij", values, strict=True))
    properties = b"\3\x0f" + name("id") + b"\x09\x0e" + bytes(8) + b"\x0a\x13" + number(len(values)) + headers
    for text in [
        "a AND NOT (b = -1 OR c <> 0x1F) AND d / -1 <= 017 * 1_000L",
        "e + f - g NOT BETWEEN -57.9E2 AND 0x1.8p1 OR i > 1.1f OR 0b101 != 7.",
        "h LIKE 'g%ö_%e' ESCAPE '!' AND i NOT IN ('a', 'O''Hara') AND j IS NOT NULL",
        "JMSDeliveryMode = 'PERSISTENT' OR JMSPriority >= 4 OR JMSMessageID LIKE '%d' OR JMSRedelivered = FALSE",
        'JMSTimestamp < JMSExpiration OR JMSXDeliveryCount = 1 OR "reply-to" IS NULL OR timestamp = priority',
    ]:
        yield text.encode() + PAUSE + properties


def samples(pattern: str) -> Iterator[dict[str, bytearray]]:
    """The files of each of the store's own samples."""
    for dump in sorted((ROOT / "core/store/src/tests").glob(pattern)):
        files: dict[str, bytearray] = {}
        for line in dump.read_text().splitlines():
            first, second = line.split()
            if line.startswith(" "):
                list(files.values())[-1][int(first) : int(first) + len(second) // 2] = bytes.fromhex(second)
            else:
                files[first] = bytearray(int(second))
        yield files


def in_format(tag: int, sample: bytes) -> bytes:
    """The samples' messages are in a format that only the tests have."""
    return re.sub(rb"(?<=\x00\x00\x00\x00\x00\x00)\xc8(?=[\x00\x01])", bytes([tag]), sample)


def journal() -> Iterator[bytes]:
    """The store's own samples, without their framing."""

    def batches(segment: bytes) -> Iterator[bytes]:
        offset = 4096
        while length := int.from_bytes(segment[offset + 32 : offset + 40], "little"):
            yield segment[offset + 48 : offset + 48 + length]
            offset += -(48 + length) // 4096 * -4096

    for files in samples("format-1*.hex"):
        index, older = (bytes(files.get(f"000000000001-1.{suffix}", b"")) for suffix in ("index", "segment"))
        log = [batch for file in files if file.endswith("-0.segment") for batch in batches(bytes(files[file]))]
        checkpoint, marker = (bytes(files[file][:-4]) for file in ("checkpoint", "marker"))
        for tag, damage in enumerate([b"", b"\1", b"\4\0\0\1", b"\5\0\0\1\1"], start=1):
            yield in_format(tag, PAUSE.join([checkpoint, marker, damage, index[8:-4], next(batches(older), b""), *log]))


def export() -> Iterator[bytes]:
    """The store's own samples without their framing, and the journal's records, which have more kinds of definition."""

    def frames(file: bytes) -> Iterator[bytes]:
        while file:
            end = 9 + int.from_bytes(file[1:9], "little")
            yield file[:1] + file[9:end]
            file = file[end + 4 :]

    for files in samples("export-1*.hex"):
        sample = bytes(files["export"]).partition(b"\n")[2]
        small = PAUSE.join(frame for frame in frames(sample) if len(frame) < 16384)
        # Its large body has lost its four full chunks, and may get one back.
        for tag, (full, chunk) in enumerate([(0, b""), (1, b"F" + PAUSE)] * 2, start=1):
            seed = small.replace(struct.pack("<Q", (4 << 18) + 9), struct.pack("<Q", (full << 18) + 9))
            yield in_format(tag, seed.replace(PAUSE + b"\3", PAUSE + chunk + b"\3"))
    for folder in journal():
        records = [b"\2" + batch for batch in folder.split(PAUSE)[5:]]
        yield PAUSE.join([b"\1" + bytes(16) + struct.pack("<QB", 99, 0), *records, b"\4"])


def bridge() -> Iterator[bytes]:
    null, true = b"\x40", b"\x41"

    def frame(performative: bytes) -> bytes:
        return struct.pack(">IBBH", 8 + len(performative), 2, 0, 0) + performative

    # AMQP is nearly the same in both directions.
    for seed in amqp1():
        yield b"AMQP\0\1\0\0" + seed.rpartition(b"AMQP\0\1\0\0")[2]
    yield from (seed.removeprefix(b"AMQP\0\0\x09\x01") for seed in amqp())
    yield next(amqp()).removeprefix(b"AMQP\0\0\x09\x01").replace(b"\2id", b"\2\xff\xfe")

    error = fields(0x1D, symbol("amqp:decode-error"), text("why"), mapping(symbol("k"), uint(1)))
    sasl = frame(fields(0x40, sized(0xE0, b"\1\xa3\5PLAIN"))) + frame(fields(0x44, b"\x50\0"))
    ending = frame(fields(0x15, true, uint(0), null, true, fields(0x25, error))) + frame(fields(0x18, error))
    for product, address in (("RabbitMQ", "/exchanges/amq.topic/a%20b"), ("ActiveMQ", "topic://t")):
        opening = frame(fields(0x10, text("c"), *[null] * 8, mapping(symbol("product"), text(product))))
        message = fields(0x70, true, null, uint(9000)) + described(0x72, mapping(symbol("x-opt-app-id"), text("a")))
        message += fields(0x73, b"\x98" + bytes(16), null, null, text("s"), text(address), *[null] * 5, text("g"))
        nested = compound(0xC0, (b"\x83" + bytes(8), b"\xe0\4\2\x50\1\2", mapping(uint(1), b"\x73\0\0\0a")))
        message += described(0x74, mapping(text("CC"), nested, text("a:\n"), b"\xa0\1\0")) + described(0x77, text("é"))
        yield message
        yield b"AMQP\0\1\0\0" + sasl + opening + frame(b"") + PAUSE + frame(fields(0x14, uint(0)) + message) + ending

    headers = "message-id:1,2\namqp-message-id:m\ntimestamp:1700000000\nexpires:1700000009000\nexpiration:9\n"
    headers += "priority:5\npersistent:true\ntype:t\ncontent-type:a/b\ncorrelation-id:c\n_AMQ_GROUP_ID:g\na\\c:b\\n\n"
    servers = {
        "ActiveMQ": "/queue/r",
        "Artemis": "topic://r",
        "RabbitMQ": "/reply-queue/r",
        "Crossdock": "/temp-queue/r",
    }
    for server, address in servers.items():
        connected = f"CONNECTED\nversion:1.2\nserver:{server}\n\n\0"
        yield f"{connected}MESSAGE\nreply-to:{address}\n{headers}\n{server}\0".encode()


def cbor(value: object) -> bytes:
    def head(major: int, count: int) -> bytes:
        return bytes([major << 5 | count]) if count < 24 else struct.pack(">BI", major << 5 | 26, count)

    match value:
        case bool():
            return b"\xf5" if value else b"\xf4"
        case int():
            return head(0, value)
        case str():
            return head(3, len(value.encode())) + value.encode()
        case list():
            return head(4, len(value)) + b"".join(map(cbor, value))
        case dict():
            return head(5, len(value)) + b"".join(cbor(key) + cbor(item) for key, item in value.items())
    return b"\xf6"


def links() -> Iterator[bytes]:
    def frame(kind: int, *rest: bytes) -> bytes:
        return struct.pack("<BIQ", kind, 1, 7) + b"".join(rest)

    def head(tag: int, properties: bytes, extras: object) -> bytes:
        texts = (struct.pack("<I", len(data)) + data for data in (b"", b"q", cbor(extras), properties))
        return bytes([tag, 0, 7, 5]) + bytes(24) + b"".join(texts) + struct.pack("<Q", 4)

    arguments = [["a", {"List": [{"I32": 1}, {"String": "s"}, {"Table": [["b", {"Bytes": [1]}]]}, "Null"]}]]
    queue = {"name": "q", "durable": True, "arguments": arguments}
    settle = {"target": "All", "reach": "Only", "outcome": {"Retry": "Failed"}, "tolerate_late": True}
    consume = {"consumer": 1, "queue": "q", "auto_accept": False, "credit": {"Window": 9}, "exclusive": False}
    commands = [
        {"LogIn": {"Password": {"user": "u", "password": [1]}}},
        {"Attach": {"virtual_host": "/", "if_unknown": "Refuse", "client_id": "c", "client_properties": arguments}},
        {"Open": "Halt"},
        {"Locate": {"queue": "q", "create": queue}},
        {"Consume": consume | {"arguments": arguments, "further_parts": 0}},
        {"Grant": {"consumer": 1, "credit": 2, "drain": True}},
        {"Settle": settle},
        {"Commit": 1},
    ]
    yield from (frame(1, b"\1", cbor(command)) for command in commands)
    replies = [
        {"Queue": {"ready": 1, "consumers": 2, "duplicates": 3}},
        {"Resumed": {"last": 2, "failed": [1]}},
        {"InDoubt": [{"format": 1, "global": [2], "branch": [3]}]},
        {"Chunk": [1, 2]},
    ]
    notices = [*({"Reply": [7, reply]} for reply in replies), {"Blocked": 1}, {"Eviction": "why"}, "Relocated"]
    yield from (frame(17, cbor(notice)) for notice in notices)
    yield PAUSE.join([frame(3, b"\7", bytes(8)), frame(4, b"body"), frame(5), frame(16)])
    yield struct.pack("<I", len(frame(16))) + frame(16)
    parcel = {"id": 1, "host": "/", "queue": "q", "queue_id": 1, "death": "Rejected", "expires_at": 4000}
    properties = [b"\xa0\0" + short("a/b") + table(HEADERS[0]), b"type:t\n", b"\x0a\x13" + native_table(HEADERS[0])]
    for tag, encoded in enumerate([*properties, fields(0x73, text("m"))], start=1):
        message, delivery = head(tag, encoded, {"parcel": parcel}), struct.pack("<QIBQ", 1, 2, 3, 0)
        yield PAUSE.join(
            [
                frame(2, b"\x0f", cbor({"transaction": 1, "claimed_user": "u", "create": queue}), message, b"body"),
                frame(2, b"\x0c", cbor({"body": [1, 4]}), head(tag, encoded, {})),
            ]
        )
        yield frame(18, delivery, bytes(8), message, b"body")
        yield PAUSE.join(
            [frame(19, bytes(8), delivery, struct.pack("<Q", 4), message), frame(20, bytes(8), message, b"body")]
        )

    members = [[[1], [1, 2]], {node: {"name": "n", "address": "host:1"} for node in (1, 2)}]
    yield from (struct.pack("<4QB", 1, 2, 3, 4, kind) + cbor(members) for kind in range(7))
    yield cbor({"vote": [1, 2, True], "purged": [1, 2, 3]})
    yield cbor(
        {"applied": [1, 2, 3], "membership": members, "membership_since": [1, 2, 1], "next_part": 4, "is_open": True}
    )


def transports() -> Iterator[bytes]:
    def masked(head: int, payload: bytes) -> bytes:
        length = bytes([128 | len(payload)]) if len(payload) < 126 else struct.pack(">BH", 254, len(payload))
        return bytes([head]) + length + bytes(4) + payload

    upgrade = (
        "Host: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nOrigin: http://h\r\n"
    )
    upgrade += "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
    frames = [
        masked(0x01, b"CONN"),
        masked(0x89, b"?"),
        masked(0x80, b"ECT"),
        masked(0x82, bytes(130)),
        masked(0x88, b"\3\xe8"),
    ]
    for path, protocols in (("/ws?a=b", "chat, v12.stomp"), ("/", "amqp"), ("/ws", "crossdock.v1")):
        request = f"GET {path} HTTP/1.1\r\n{upgrade}Sec-WebSocket-Protocol: {protocols}\r\n\r\n".encode()
        yield PAUSE.join([request[:20], request[20:] + frames[0], *frames[1:]])
    yield b"HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: a\r\n" + PAUSE + b"\r\n"
    yield native_frame(1, b"abc") + native_frame(1)[:5] + PAUSE + native_frame(1)[5:]
    # QPACK: CONNECT, https, an authority, a path and the protocol.
    section = b"\0\0\xcf\xd7\x50\1h\x51\6/stomp\x27\2:protocol\x0cwebtransport"
    yield bytes([1, len(section)]) + PAUSE + section


TARGETS: dict[str, Callable[[], Iterator[bytes]]] = {
    seeds.__name__: seeds
    for seeds in (amqp, amqp1, stomp, native, selector, journal, export, transports, bridge, links)
}
