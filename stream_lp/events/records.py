"""JSON records, to events and reasoned rejections.

Each record is parsed alone, so its outcome never depends on the others in its batch. The loops
over good records all run inside `map`; only a bad record is looked at in Python.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice, repeat
from operator import attrgetter, is_not, length_hint
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_lp.events import arrow
from stream_lp.events.batch import EventBatch
from stream_lp.events.columns import sift
from stream_lp.events.ids import id_problem
from stream_lp.events.settings import InputSettings, split_path
from stream_lp.events.shown import shown
from stream_lp.events.times import MAX_MS, NO_TIME, Millis, time_problem, try_millis

MAX_RECORD_BYTES = 16 * 2**20
MAX_NESTING = 200

_ROLES = ("src", "dst", "ts")
_FIELDS_SHOWN = 20
_TOO_DEEP = f"nested too deeply; the limit is {MAX_NESTING} levels"
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_NOT_A_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Decoded:
    """Every record of a batch is an event, a rejection or a tombstone."""

    events: EventBatch
    #: Where each event stood among the records, ascending.
    positions: NDArray[np.int64]
    #: The position of each unusable record, ascending, and the reason.
    rejected: list[tuple[int, str]]
    tombstones: int


class RecordDecoder:
    """Reads the fields that the settings name.

    >>> values = [b'{"src": 7, "dst": "a", "ts": 1.5}', None, b'{"from": 7, "to": 8}']
    >>> decoded = RecordDecoder(InputSettings()).decode(values, [0, 0, 0])
    >>> decoded.events.src.to_pylist(), decoded.events.ts.tolist(), decoded.tombstones
    (['7'], [1500], 1)
    >>> decoded.rejected
    [(2, "no field 'src' among 'from', 'to'; set src_field to the right one")]
    """

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._paths = [split_path(field) for field in settings.fields]
        record_type, attributes = _record_type(dict(zip(_ROLES, self._paths, strict=True)))
        self._parse: Callable[[bytes], Any] = msgspec.json.Decoder(record_type).decode
        self._getters = [attrgetter(attributes[role]) for role in _ROLES]
        self._told_of_stamps = False

    def decode(
        self, values: Sequence[bytes | None], record_times: Sequence[int] | None = None
    ) -> Decoded:
        """`record_times`, in milliseconds, serve the records that have no time field."""
        reasons = _beyond_limits(values)
        records, skipped = self._parse_each(values, reasons)
        tombstones = len(skipped) - len(reasons)
        positions = np.arange(len(values))
        if skipped:
            positions = np.delete(positions, skipped)

        src, dst, ts = (list(map(getter, records)) for getter in self._getters)
        fields, unit = self._settings.fields, self._settings.time_unit
        untimed = -1
        if all(ts):  # UNSET is falsy, so every record has a time
            millis = try_millis(ts, unit)
        else:
            timed = bytes(map(is_not, ts, repeat(msgspec.UNSET)))
            millis, untimed = _stamps(record_times, positions), timed.find(0)
            millis[np.frombuffer(timed, np.bool_)] = try_millis(list(compress(ts, timed)), unit)
        events, unusable = sift([src, dst, ts], fields, millis)
        if untimed >= 0 and untimed not in unusable and not self._told_of_stamps:
            self._told_of_stamps = True  # The time may be there, under another name.
            cause = self._explain(values[positions[untimed]], "no time")
            log.warning("taking Kafka's timestamp where a record has %s", cause)
        if unusable:
            for row, reason in unusable.items():
                position = int(positions[row])
                explain = ts[row] is msgspec.UNSET and millis[row] == NO_TIME
                reasons[position] = self._explain(values[position], reason) if explain else reason
            positions = np.delete(positions, list(unusable))
        return Decoded(events, positions, sorted(reasons.items()), tombstones)

    def _parse_each(
        self, values: Sequence[Any], reasons: dict[int, str]
    ) -> tuple[list[Any], list[int]]:
        """The parsed records, and the positions of all others. Adds to `reasons`."""
        if reasons:
            values = list(values)
            for position in reasons:
                values[position] = None
        records: list[Any] = []
        skipped: list[int] = []
        parsed = map(self._parse, values)
        while len(records) + len(skipped) < len(values):
            try:
                records.extend(parsed)  # keeps what came before an error, and goes on after it
            except (*_UNREADABLE, TypeError) as error:
                position = len(records) + len(skipped)
                skipped.append(position)
                if values[position] is not None:
                    reasons[position] = self._explain(values[position], str(error))
        return records, skipped

    def _explain(self, value: Any, otherwise: str) -> str:
        try:
            record = msgspec.json.decode(value.decode())
        except UnicodeError:
            return f"not UTF-8: {_excerpt(value)}"
        except RecursionError:
            return _TOO_DEEP
        except msgspec.DecodeError as error:
            cause = str(error).removeprefix("JSON is malformed: ")
            return f"not valid JSON ({cause}): {_excerpt(value)}"
        if not isinstance(record, dict):
            return f"not a JSON object: {_excerpt(value)}"
        for role, field, path in zip(_ROLES, self._settings.fields, self._paths, strict=True):
            found: Any = record
            for key in path:
                found = found.get(key, msgspec.UNSET) if isinstance(found, dict) else msgspec.UNSET
            if found is msgspec.UNSET:
                seen = ", ".join(map(shown, islice(field_paths(record), _FIELDS_SHOWN))) or "none"
                return f"no field {field!r} among {seen}; set {role}_field to the right one"
            if type(found) not in ((int, float, str) if role == "ts" else (int, str)):
                return f"{field} {(time_problem if role == 'ts' else id_problem)(found)}"
        return otherwise


def field_paths(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """The fields of a record, each as a setting would name it."""
    for key, value in record.items():
        path = prefix + key.replace(".", r"\.")
        if isinstance(value, dict) and value and path.count(".") < MAX_NESTING:
            yield from field_paths(value, f"{path}.")
        else:
            yield path


def _record_type(paths: dict[str, list[str]]) -> tuple[type, dict[str, str]]:
    """A struct that holds just these paths, and the attribute path of each role within it."""
    fields: list[tuple[Any, ...]] = []
    attributes: dict[str, str] = {}
    keys = {f"key{at}": key for at, key in enumerate({path[0]: 0 for path in paths.values()})}
    for name, key in keys.items():
        below = {role: path[1:] for role, path in paths.items() if path[0] == key}
        only_time = list(below) == ["ts"]
        if any(below.values()):
            inner, inner_attributes = _record_type(below)
            attributes |= {role: f"{name}.{path}" for role, path in inner_attributes.items()}
            optional = [msgspec.field(default_factory=inner)] if only_time else []
            fields.append((name, inner, *optional))
        else:
            attributes |= dict.fromkeys(below, name)
            time = (name, int | float | str, msgspec.UNSET)
            fields.append(time if only_time else (name, int | str))
    return msgspec.defstruct("Record", fields, rename=keys, kw_only=True, gc=False), attributes


def _beyond_limits(values: Sequence[Any]) -> dict[int, str]:
    reasons: dict[int, str] = {}
    # A shorter record cannot both open and close too many brackets.
    lengths = arrow.pack_integers(list(map(length_hint, values)))  # 0 for None
    for position in np.flatnonzero(lengths > 2 * MAX_NESTING).tolist():
        value = values[position]
        if len(value) > MAX_RECORD_BYTES:
            reasons[position] = f"{len(value)} bytes long, but the limit is {MAX_RECORD_BYTES}"
        elif value.count(b"[") + value.count(b"{") > MAX_NESTING and _depth(value) > MAX_NESTING:
            reasons[position] = _TOO_DEEP
    return reasons


def _depth(value: bytes) -> int:
    brackets = np.frombuffer(_NOT_A_BRACKET.sub(b"", value), np.uint8)
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def _stamps(record_times: Sequence[int] | None, positions: NDArray[np.int64]) -> Millis:
    """Kafka gives -1 for a record without a timestamp."""
    if record_times is None:
        return np.full(len(positions), NO_TIME)
    stamps = np.asarray(record_times, np.int64)[positions]
    return np.where((stamps >= 0) & (stamps <= MAX_MS), stamps, NO_TIME)


def _excerpt(value: bytes) -> str:
    return shown(value[:200].decode(errors="replace"))
