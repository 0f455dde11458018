"""Three columns of users' values, to checked events."""

from typing import Any

import numpy as np

from stream_lp.errors import InputError
from stream_lp.events import arrow
from stream_lp.events.batch import EventBatch
from stream_lp.events.ids import id_problem, to_ids, try_ids
from stream_lp.events.shown import shown
from stream_lp.events.times import NO_TIME, Millis, time_problem, to_millis
from stream_lp.settings import TimeUnit

_SINGLE_VALUES = (str, bytes, dict, set)
_PROBLEMS = (id_problem, id_problem, time_problem)


def to_batch(src: Any, dst: Any, ts: Any, unit: TimeUnit = "auto") -> EventBatch:
    """Convert equal-length lists or arrays, or raise `InputError` for an unusable value."""
    for name, values in ("src", src), ("dst", dst), ("ts", ts):
        if isinstance(values, _SINGLE_VALUES) or not hasattr(values, "__iter__"):
            raise InputError(f"{name} is {shown(values)}, but must be a list or an array")
    batch = EventBatch(to_ids(src, "src"), to_ids(dst, "dst"), to_millis(ts, unit))
    if not len(batch.src) == len(batch.dst) == len(batch.ts):
        raise InputError(
            f"src, dst and ts have {len(batch.src)}, {len(batch.dst)} and {len(batch.ts)} "
            "values, but must be equally long"
        )
    return batch


def sift(
    columns: list[arrow.Column], names: list[str], ts: Millis
) -> tuple[EventBatch, dict[int, str]]:
    """The usable rows of src, dst and ts columns, and the reason against each other row.

    `ts` is the third column as `try_millis` gives it.
    """
    src, bad_src = try_ids(columns[0])
    dst, bad_dst = try_ids(columns[1])
    unusable = bad_src, bad_dst, np.flatnonzero(ts == NO_TIME)
    reasons: dict[int, str] = {}
    for column, name, rows, problem in zip(columns, names, unusable, _PROBLEMS, strict=True):
        for row in rows.tolist():
            if row not in reasons:
                reasons[row] = f"{name} {problem(arrow.value_at(column, row))}"
    batch = EventBatch(src, dst, ts)
    return batch[np.delete(np.arange(len(ts)), list(reasons))] if reasons else batch, reasons
