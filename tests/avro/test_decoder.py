import random
import uuid
from datetime import UTC, date, datetime

import pytest

from stream_lp.avro import record_decoder
from stream_lp.avro.settings import RegistrySettings
from stream_lp.events.settings import InputSettings
from tests.avro.registry import Producer, record
from tests.files.test_text_files import rows

PLAIN = record(src="string", dst="string", ts="long")
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"  # a length of 2**62


def decode(url, values, **fields):
    decoder = record_decoder(InputSettings(**fields), RegistrySettings(schema_registry=url))
    return decoder.decode(values, [77] * len(values))


def logical(name, kind="long"):
    return {"type": kind, "logicalType": name}


@pytest.mark.parametrize(
    ("kind", "value", "ms"),
    [
        (logical("timestamp-millis"), 1500, 1500),
        (logical("timestamp-micros"), 1_500_900, 1500),
        (logical("timestamp-nanos"), 1_700_000_000_123_456_789, 1_700_000_000_123),
        (logical("local-timestamp-millis"), 1500, 1500),
        (logical("date", "int"), date(1970, 1, 2), 86_400_000),
        (["null", logical("timestamp-millis")], datetime.fromtimestamp(2, UTC), 2000),
        ("double", 1.5, 1500),
        ("string", "1970-01-01T00:00:03Z", 3000),
    ],
)
def test_times(registry, kind, value, ms):
    send = Producer(registry, record(src="long", dst=["null", "string"], ts=kind))
    assert rows(decode(registry, [send(src=7, dst="b", ts=value)]).meetings.events()) == [
        ("7", "b", ms)
    ]


def test_nested_records_references_and_a_union_of_kinds(registry):
    person = Producer(registry, record("acme.Person", id=logical("uuid", "string")))
    people = {"type": "array", "items": "acme.Person"}
    mail = record("acme.Mail", by="acme.Person", to=people, due=logical("timestamp-millis"))
    mail = Producer(registry, mail, references=[person])
    login = Producer(registry, record("acme.Login", who="acme.Person"), references=[person])
    kinds = {"type": "enum", "name": "Kind", "symbols": ["MAIL", "LOGIN"]}
    either = record(kind=kinds, body=["acme.Mail", "acme.Login"])
    send = Producer(registry, either, references=[mail, login])
    a, b, c = ({"id": str(uuid.UUID(int=n))} for n in range(3))
    values = [
        send(kind="LOGIN", body={"who": a}),
        None,
        send(kind="MAIL", body={"by": a, "to": [b, c], "due": 2**62}),  # no date, but not in use
    ]
    fields = {"src_field": "body.by.id", "dst_field": "body.to[].id", "filters": ("kind=MAIL",)}
    decoded = decode(registry, values, **fields)
    assert rows(decoded.meetings.events()) == [(a["id"], b["id"], 77), (a["id"], c["id"], 77)]
    assert (decoded.filtered, decoded.tombstones, decoded.rejected) == (1, 1, [])


def test_a_union_at_the_top(registry):
    mail = Producer(registry, record("Mail", src="string", dst="string"))
    send = Producer(registry, ["Mail", record("Other", n="int")], references=[mail])
    decoded = decode(registry, [send(src="a", dst="b"), send(n=1)], filters=("src!=null",))
    assert (rows(decoded.meetings.events()), decoded.filtered) == ([("a", "b", 77)], 1)


@pytest.mark.parametrize("name", ["src", "sender"])
def test_schemas_that_evolve(registry, name):
    """A field is renamed, one is widened, and one is added. Either name reads both versions."""
    old = Producer(registry, record(src="string", dst="int", ts="long"))
    renamed = ({"type": "string", "aliases": ["src"]},)
    added = ({"type": "string", "default": "message"},)
    new = Producer(registry, record(type=added, ts="long", sender=renamed, dst="long"), old.subject)
    values = [
        old(src="a", dst=1, ts=1),
        new(type="message", sender="b", dst=2**40, ts=2),
        new(type="like", sender="c", dst=3, ts=3),
        old(src="d", dst=4, ts=4),
    ]
    decoded = decode(registry, values, src_field=name, filters=("type=message",))
    assert rows(decoded.meetings.events()) == [
        ("a", "1", 1000),
        ("b", str(2**40), 2000),
        ("d", "4", 4000),
    ]


def test_json_that_is_framed_for_the_registry(registry):
    send = Producer(registry, {"$schema": DRAFT_7, "type": "object"}, kind="JSON")
    decoded = decode(registry, [send.header + b'{"src": 1, "dst": 2}'])
    assert rows(decoded.meetings.events()) == [("1", "2", 77)]


def test_a_bad_record_is_rejected_with_its_reason_and_harms_no_other(registry):
    send = Producer(registry, PLAIN)
    good = send(src="a", dst="b", ts=1)
    listed = Producer(registry, record(dst={"type": "array", "items": "long"}))
    endless = Producer(registry, record(dst={"type": "array", "items": record("Nothing")}))
    chain = Producer(registry, record("Link", next=["null", "Link"]))
    bad = {
        b'{"src": "a", "dst": "b"}': "magic byte",
        b"": "magic byte",
        b"\0\0": "magic byte",
        b"\0\x7f\0\0\0" + good[5:]: "schema, 2130706432, does not exist",
        b"\0\xff\xff\xff\xff": "does not exist",
        good[:-1]: "cut short",
        good[:5]: "cut short",
        good + b"x": "1 bytes are left over",
        good[:5] + HUGE + b"a": "a length in it is wrong",
        good[:5] + b"\x02\xff" + good[7:]: "utf-8",
        listed.header + HUGE + b"\0": "a length in it is wrong",
        endless.header + HUGE: "array of empty items",
        chain.header + b"\x02" * 10**6 + b"\0": "nested too deeply",
        chain(next={"next": None}): "no field 'src' among 'next.next'",
        send(src="", dst="b", ts=1): "src is ''",
    }
    decoded = decode(registry, [good, *bad, good])
    assert rows(decoded.meetings.events()) == [("a", "b", 1000)] * 2
    for (_, reason), expected in zip(decoded.rejected, bad.values(), strict=True):
        assert expected in reason


def test_damage_to_one_record_never_changes_another(registry):
    tags = {"type": "map", "values": ["null", "double", "bytes"]}
    send = Producer(
        registry, record(tags=tags, src="string", dst="long", ts=logical("date", "int"))
    )
    rng, values = random.Random(0), []
    for n in range(2000):
        value = bytearray(send(tags={"k": 1.5, "b": b"\xff"}, src="a", dst=n, ts=1))
        for _ in range(n % 2 * rng.randint(1, 3)):
            at = rng.randint(5, len(value))
            value[at : at + rng.choice([0, 1, 9])] = rng.choice([b"", HUGE, rng.randbytes(1)])
        values.append(bytes(value))
    decoded = decode(registry, values)
    found = dict(zip(decoded.positions.tolist(), rows(decoded.meetings.events()), strict=True))
    assert all(found[n] == ("a", str(n), 86_400_000) for n in range(0, 2000, 2))
    assert len(found) + len(decoded.rejected) == 2000
    assert len(decoded.rejected) > 500
    assert all(reason.isprintable() for _, reason in decoded.rejected)


def test_avro_without_a_registry_says_what_to_set(registry):
    value = Producer(registry, PLAIN)(src="a", dst="b", ts=1)
    for filters in (), ("type=message",):
        [(_, reason)] = decode(None, [value], filters=filters).rejected
        assert "looks like Avro" in reason
        assert "set schema_registry" in reason
