"""Parquet: only the three columns are read, a batch at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet

from stream_lp.events import arrow
from stream_lp.events.columns import sift
from stream_lp.events.settings import InputSettings
from stream_lp.events.times import try_millis
from stream_lp.files.names import find_columns
from stream_lp.files.rows import Rows, reading

_BATCH_ROWS = 2**18


def read_parquet(source: BinaryIO, settings: InputSettings) -> Iterator[Rows]:
    with reading():
        file = pyarrow.parquet.ParquetFile(source)
    leaves = list(_leaves(file.schema_arrow, []))
    names = [".".join(path) for path in leaves]
    found = find_columns(names, settings)
    wanted = [names[at] for at in found]

    first_row = 1
    for batch in _batches(file, wanted):
        columns = [arrow.as_column(_column(batch, leaves[at])) for at in found]
        events, bad = sift(columns, wanted, try_millis(columns[2], settings.time_unit))
        yield Rows(events, {first_row + row: reason for row, reason in bad.items()})
        first_row += len(batch)


def _batches(file: pyarrow.parquet.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
    with reading():
        yield from file.iter_batches(_BATCH_ROWS, columns=columns)


def _leaves(fields: pa.Schema | pa.StructType, above: list[str]) -> Iterator[list[str]]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, [*above, field.name])
        else:
            yield [*above, field.name]


def _column(batch: pa.RecordBatch, path: list[str]) -> pa.Array:
    column = batch.column(path[0])
    for key in path[1:]:
        column = column.flatten()[column.type.get_field_index(key)]  # with the parent's nulls
    return column
