"""Finds where a list topic differs from the engine's lists, after a restart.

Records past the last frame's offsets belong to no frame: they are of a transaction that was
aborted, which many subscribers read all the same, of a large publish that was cut short, or of
corrections. Their keys are always sent again, and so are those that controls have changed since
that frame. An audit also compares all the rest.
"""

from collections.abc import Iterable, Iterator

import msgspec

from stream_lp.kafka.interface import Cluster, Topic
from stream_lp.predictor import LinkPredictor
from stream_lp.service.formats import Positions

Chunk = tuple[list[bytes], list[bytes | None]]

_EMPTY, _IN_DOUBT = 0, 1


class _Member(msgspec.Struct, frozen=True, gc=False):
    node: str


class _List(msgspec.Struct, gc=False):
    predictions: tuple[_Member, ...]


_decode_list = msgspec.json.Decoder(_List).decode


def corrections(
    cluster: Cluster,
    topic: Topic,
    trusted: Positions,
    predictor: LinkPredictor,
    scorer: str,
    controlled: Iterable[str],
    *,
    audit: bool,
) -> Iterator[Chunk]:
    """The keys and values to send so that every subscriber holds the engine's lists."""
    held = _held(cluster, topic, trusted, audit)
    if not audit:
        held |= dict.fromkeys(map(str.encode, controlled), _IN_DOUBT)
    if not (held or audit):
        return
    for lists in predictor.lists(scorer):
        wrong = [
            (key, value)
            for key, value in zip(lists.keys(), lists.values(), strict=True)
            if (audit or key in held) and held.pop(key, _EMPTY) != _members(value)
        ]
        yield [key for key, _ in wrong], [value for _, value in wrong]
    stale = [key for key, members in held.items() if members != _EMPTY]
    yield stale, [None] * len(stale)


def _held(cluster: Cluster, topic: Topic, trusted: Positions, audit: bool) -> dict[bytes, int]:
    start = cluster.start_offsets(topic.partitions)
    if not audit:
        start = {p: max(offset, trusted.get(p.number, 0)) for p, offset in start.items()}
    stop = cluster.end_offsets(topic.partitions, committed=False)
    held = {}
    for records in cluster.read(start, stop, committed=False):
        doubt_from = trusted.get(records.partition.number, 0)
        for offset, key, value in zip(records.offsets, records.keys, records.values, strict=True):
            if key is not None:
                held[key] = _members(value) if offset < doubt_from else _IN_DOUBT
    return held


def _members(value: bytes | None) -> int:
    """A hash of a list's members and their order."""
    try:
        return _EMPTY if value is None else hash(_decode_list(value).predictions)
    except (msgspec.DecodeError, UnicodeError):
        return _IN_DOUBT
