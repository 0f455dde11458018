"""A bounded part of a file or a topic: some whole records, to find the fields, then events."""

import dataclasses
import math
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import pyarrow as pa

from stream_lp.avro import record_decoder
from stream_lp.avro.settings import RegistrySettings
from stream_lp.errors import InputError
from stream_lp.events.filters import Filter
from stream_lp.events.lists import is_list
from stream_lp.events.meetings import Meetings
from stream_lp.events.records import MAGIC, parse_object
from stream_lp.events.settings import InputSettings
from stream_lp.files.formats import Opened, name_of, naming, stretches
from stream_lp.files.rows import Rows, reading
from stream_lp.inspection.table import first_rows
from stream_lp.kafka.interface import Cluster, Offsets, Records

_SURVEYED = 5000
_SURVEYED_BYTES = 4 * 2**20
_MOST_BYTES = 256 * 2**20
_FIRST_RECORDS = 100


@dataclass
class Sample:
    """What became of the records that were read."""

    #: The usable ones of each partition, in its order. A file is one partition.
    runs: dict[int, list[Meetings]] = field(default_factory=dict)
    records: int = 0
    events: int = 0
    filtered: int = 0
    empty: int = 0
    tombstones: int = 0
    unusable: int = 0
    first_reason: str | None = None
    #: How much of the whole this is, as far as can be told. None for the start of a pipe.
    share: float | None = 1.0
    #: The times of a topic's oldest records, if only its newest are in `runs`.
    oldest: list[int] = field(default_factory=list)

    def add(self, partition: int, rows: Rows, place: str) -> None:
        if len(rows.meetings):
            self.runs.setdefault(partition, []).append(rows.meetings)
        self.records += len(rows.meetings) + rows.filtered + rows.empty + len(rows.bad)
        self.events += rows.meetings.event_count
        self.filtered += rows.filtered
        self.empty += rows.empty
        self.unusable += len(rows.bad)
        if rows.bad and not self.first_reason:
            self.first_reason = f"{place} {min(rows.bad)}: {rows.bad[min(rows.bad)]}"


class Source(Protocol):
    kind: Literal["file", "topic"]
    name: str
    format: str
    #: Some records with all their fields.
    surveyed: list[dict[str, Any]]
    #: The fields that reading would find by itself, if it would.
    found: dict[str, str]

    def sample(self, fields: InputSettings) -> Sample: ...


class FileSource:
    """Reads a file from its start."""

    kind: Literal["file", "topic"] = "file"

    def __init__(self, path: str | Path, file: Opened, given: InputSettings, limit: int) -> None:
        self.name, self.format = name_of(path), str(file.format)
        self.found: dict[str, str] = {}
        self._path, self._limit = path, limit
        self._size = Path(path).stat().st_size if file.raw.seekable() and path != "-" else 0
        self._rows = 0
        with naming(path):
            if file.format == "Parquet":
                self.surveyed = self._parquet_rows(file)
            else:
                first = next(file.blocks)
                file = file._replace(blocks=chain([first], file.blocks))
                if file.format == "JSON Lines":
                    self.surveyed = _objects(first.data.split(b"\n"))[0]
                else:
                    self.surveyed, self.found = first_rows(first.text, given, _SURVEYED)
        if not self.surveyed:
            raise InputError(f"{self.name} holds no rows")
        self._file = file

    def sample(self, fields: InputSettings) -> Sample:
        sample, file, chosen = Sample(), self._file, Filter(fields)
        with naming(self._path), closing(stretches(file, fields, chosen)) as read:
            for rows in read:
                sample.add(0, rows, "row" if file.format == "Parquet" else "line")
                if max(sample.records, sample.events) >= self._limit:
                    sample.share = self._share(sample.records, rows) if next(read, None) else 1
                    break
            if sample.filtered and not chosen.matched:
                raise InputError(chosen.unmatched())
        return sample

    def _share(self, records: int, last: Rows) -> float | None:
        if self._rows:
            return records / self._rows
        return min(last.offset / self._size, 0.999) if self._size else None

    def _parquet_rows(self, file: Opened) -> list[dict[str, Any]]:
        import pyarrow.parquet

        with reading():
            parquet = pyarrow.parquet.ParquetFile(file.source)
            self._rows = parquet.metadata.num_rows
            first = next(parquet.iter_batches(_SURVEYED), None)
            if first is None:
                return []
            rows = first.to_struct_array()
            return list(rows.cast(_in_microseconds(rows.type), safe=False).to_pylist())


class TopicSource:
    """Reads the newest records of each partition, in proportion to its size, and its first few."""

    kind: Literal["file", "topic"] = "topic"

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        registry: RegistrySettings,
        limit: int,
    ) -> None:
        self.name, self.format = topic, "Avro" if registry.urls else "JSON"
        self.found: dict[str, str] = {}
        self._registry = registry
        partitions = cluster.topic(topic).partitions
        start, stop = cluster.start_offsets(partitions), cluster.end_offsets(partitions)
        total = sum(stop[one] - start[one] for one in partitions)

        firsts = {one: min(start[one] + _FIRST_RECORDS, stop[one]) for one in partitions}
        self._oldest, _ = _fetch(cluster, start, firsts)
        sizes = [len(value or b"") for records in self._oldest for value in records.values]
        if sizes:
            limit = min(limit, _MOST_BYTES * len(sizes) // (sum(sizes) + 1) + 1)
        share = min(limit / max(total, 1), 1)
        newest = {p: stop[p] - math.ceil((stop[p] - start[p]) * share) for p in partitions}
        self._newest, covered = _fetch(cluster, newest, stop)
        self._share = covered / max(total, 1)

        values = [value for records in self._newest for value in records.values if value]
        if not values:
            raise InputError(f"topic {topic!r} holds no records yet, or only nulls")
        self.surveyed = self._survey(values[:: len(values) // _SURVEYED | 1])

    def sample(self, fields: InputSettings) -> Sample:
        sample, decoder = Sample(share=self._share), record_decoder(fields, self._registry)
        for records in self._newest:
            decoded = decoder.decode(records.values, records.timestamps)
            bad = {records.offsets[position]: reason for position, reason in decoded.rejected}
            rows = Rows(decoded.meetings, bad, decoded.filtered, decoded.empty)
            sample.add(records.partition.number, rows, f"{records.partition} offset")
            sample.tombstones += decoded.tombstones
            sample.records += decoded.tombstones
        if sample.filtered and not decoder.filter.matched:
            raise InputError(decoder.unmatched())
        for records in self._oldest if self._share < 1 else []:
            sample.oldest += decoder.decode(records.values, records.timestamps).meetings.ts.tolist()
        return sample

    def _survey(self, values: list[bytes]) -> list[dict[str, Any]]:
        reasons: dict[int, str] = {}
        texts = record_decoder(InputSettings(), self._registry).as_json(values, reasons)
        records, reason = _objects([text for text in texts if text])
        avro = sum(value.startswith(MAGIC) for value in values) * (not self._registry.urls)
        if not records or 2 * avro > len(values):
            cause = parse_object(min(values)) if avro else reason or reasons[min(reasons)]
            raise InputError(f"the records of topic {self.name!r} cannot be read: {cause}")
        return records


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Python's times hold no nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct([one.with_type(_in_microseconds(one.type)) for one in kind])
    if is_list(kind):
        return pa.large_list(_in_microseconds(kind.value_type))
    return pa.timestamp("us") if pa.types.is_timestamp(kind) else kind


def _fetch(cluster: Cluster, start: Offsets, stop: Offsets) -> tuple[list[Records], int]:
    """The records between two sets of offsets, and how many offsets those cover.

    It stops early if they are far larger than was foreseen.
    """
    fetched, size = [], 0
    for records in cluster.read(start, stop):
        fetched.append(dataclasses.replace(records, keys=()))
        size += sum(map(len, filter(None, records.values)))
        if size > 2 * _MOST_BYTES:
            return fetched, sum(map(len, fetched))
    return fetched, sum(stop[partition] - start[partition] for partition in start)


def _objects(texts: list[bytes]) -> tuple[list[dict[str, Any]], str | None]:
    """The first of the texts that are JSON objects, and what is wrong with one that is not."""
    ends = np.cumsum(list(map(len, texts[: 2 * _SURVEYED])))
    parsed = list(map(parse_object, texts[: ends.searchsorted(_SURVEYED_BYTES) + 1]))
    reason = next((one for one in parsed if isinstance(one, str)), None)
    return [one for one in parsed if isinstance(one, dict)], reason
