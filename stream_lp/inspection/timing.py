"""When the records happened, and in what order they stand."""

from collections import Counter
from datetime import date
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_lp.events.duration import DAY_MS
from stream_lp.events.times import format_ms, unit_of
from stream_lp.settings import TimeUnit

Times = NDArray[np.int64]

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_UNITS["date"] = "dates in digits"


class Span(msgspec.Struct):
    #: How times are written, the most common way first.
    units: list[str]
    first: str
    last: str
    seconds: float
    #: The shortest step between two times.
    resolution_seconds: float | None
    longest_gap_seconds: float
    events_per_second: float | None


class Disorder(msgspec.Struct):
    """How far records stand behind later ones of their partition."""

    share: float
    p99_seconds: float
    p999_seconds: float
    max_seconds: float
    #: Whether the order has little to do with time, as in a file that is sorted by node.
    unordered: bool


class StrayTimes(msgspec.Struct):
    #: Records over ten years from all others. `run` and `replay` leave them out.
    distant: int
    #: Records that are over a day ahead of those around them. `run` holds them until their time.
    ahead: int
    example: str | None


def units_of(values: list[Any], unit: TimeUnit) -> list[str]:
    """How some times are written, leaving out ways too rare to be more than faults."""
    ways = Counter(_written_as(value, unit) for value in values)
    return [way for way, count in ways.most_common() if count > 0.01 * len(values)]


def span_of(times: Times, oldest: int | None, units: list[str], events: int) -> Span:
    """`times` are sorted. `oldest` may lie before them."""
    first, last, steps = int(times[0]), int(times[-1]), np.diff(times)
    steps = steps[steps > 0]
    start = first if oldest is None else min(oldest, first)
    return Span(
        units=units,
        first=format_ms(start),
        last=format_ms(last),
        seconds=(last - start) / 1000,
        resolution_seconds=int(steps.min()) / 1000 if len(steps) else None,
        longest_gap_seconds=int(steps.max(initial=0)) / 1000,
        events_per_second=1000 * events / (last - first) if last > first else None,
    )


def disorder_of(partitions: list[Times]) -> tuple[Disorder, Times]:
    """Also the times that are far ahead of the records around them."""
    lags, ahead = [], []
    for times in partitions:
        # As in the service, a time that those after it contradict makes nothing late.
        following = np.append(times[1:], times[-1])
        around = np.maximum(np.append(times[0], times[:-1]), following)
        around[0], around[-1] = following[0], times[max(len(times) - 2, 0)]
        leaps = times - around > DAY_MS
        leaps[-1] = False
        sound = times[~leaps]
        lag = np.maximum.accumulate(sound) - sound
        lags.append(lag[lag > 0])
        ahead.append(times[leaps])
    count, behind = sum(map(len, partitions)), np.sort(np.concatenate(lags))

    def at(share: float) -> float:
        from_end = int(count * (1 - share)) + 1
        return int(behind[-from_end]) / 1000 if from_end <= len(behind) else 0.0

    extent = max(int(times.max() - times.min()) for times in partitions) / 1000
    unordered = len(behind) >= 10 and at(0.9) > 0.1 * extent
    disorder = Disorder(len(behind) / count, at(0.99), at(0.999), at(1), unordered)
    return disorder, np.concatenate(ahead)[: 0 if unordered else None]


def _written_as(value: object, unit: TimeUnit) -> str:
    if isinstance(value, date):
        return "timestamps"
    found = unit_of(value)
    return "ISO 8601" if found is None else _UNITS[found if unit == "auto" else unit]
