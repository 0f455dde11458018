"""Sending events to a topic in order of time, at once or at a multiple of their own pace."""

import time
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from stream_lp.events.batch import EventBatch
from stream_lp.kafka.interface import Writer

# The broker has each step before the next is sent, so no partition runs further ahead than this.
_STEP_EVENTS = 10_000
_SHORTEST_WAIT = 0.005
_LONGEST_WAIT = 0.25


class _Record(msgspec.Struct, gc=False):
    src: str
    dst: str
    ts: str


def send_events(
    writer: Writer,
    topic: str,
    events: EventBatch,
    speed: float | None = None,
    *,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], object] = time.sleep,
) -> Iterator[int]:
    """Yields how many events the broker holds, after each step and while waiting for the next.

    Records are keyed by `src`, and carry the time of sending as their Kafka timestamp: with the
    event's own, retention would delete a history as soon as it arrived.
    """
    order = np.argsort(events.ts, kind="stable")
    times = events.ts[order]
    started, sent = clock(), 0
    while sent < len(times):
        due = min(sent + _STEP_EVENTS, len(times))
        if speed:
            reached = times[0] + (clock() - started) * speed * 1000
            due = sent + int(np.searchsorted(times[sent:due], reached, side="right"))
            if due == sent:
                wait = (times[sent] - reached) / speed / 1000
                sleep(min(max(wait, _SHORTEST_WAIT), _LONGEST_WAIT))
        if due > sent:
            keys, values = encode_events(events[order[sent:due]])
            writer.send(topic, values, keys)
            writer.flush()
        yield (sent := due)


def encode_events(events: EventBatch) -> tuple[list[bytes], list[bytes]]:
    """Keys and values. Times go as ISO text, which no reader can take for another unit."""
    instants = events.ts.astype("datetime64[ms]")
    times = np.datetime_as_string(instants, "ms" if (events.ts % 1000).any() else "s", "UTC")
    src = events.src.to_pylist()
    records = map(_Record, src, events.dst.to_pylist(), times.tolist())
    return list(map(str.encode, src)), list(map(msgspec.json.encode, records))
