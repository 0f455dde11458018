"""A column in which each row holds a list of ids, to all those ids and a size for each row."""

import re
from ast import literal_eval
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_lp.events import arrow

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9]++""")
#: A list as JSON, Python or numpy print it.
BRACKETED = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+\]")


def holds_lists(column: arrow.Column) -> bool:
    if isinstance(column, list):
        return list in set(map(type, column))
    return isinstance(column, pa.Array) and is_list(column.type)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def flatten(column: Any, separator: str | None) -> tuple[arrow.Column, NDArray[np.int64]]:
    """A value that is no list, a null included, stands as a list of itself.

    >>> items, sizes = flatten([["a", 7], "b; c;", None, "", "['d', 'e;f']"], ";")
    >>> items, sizes.tolist()
    (['a', 7, 'b', 'c', None, 'd', 'e;f'], [2, 2, 1, 0, 2])
    """
    import pyarrow.compute as pc

    if separator and isinstance(column, list):
        with suppress(TypeError):
            column = arrow.from_strings(column)
    if isinstance(column, pa.Array) and not column.null_count:
        if is_list(column.type):
            return arrow.as_column(column.flatten()), _lengths(column)
        if separator and arrow.is_text(column.type):
            column = column.cast(arrow.TEXT)
            if not pc.starts_with(column, "[").true_count:
                return _split(column, separator)

    lists = column if isinstance(column, list) else column.to_pylist()
    if set(map(type, lists)) != {list}:
        lists = [as_list(value, separator) for value in lists]
    return list(chain.from_iterable(lists)), arrow.pack_integers(list(map(len, lists)))


def _split(texts: pa.LargeStringArray, separator: str) -> tuple[pa.Array, NDArray[np.int64]]:
    """`as_list` for a whole column without brackets."""
    import pyarrow.compute as pc

    pieces = pc.split_pattern(texts, separator)
    items = pc.ascii_trim(pieces.flatten(), " ")
    filled = np.flatnonzero(arrow.byte_lengths(items))
    rows = np.repeat(np.arange(len(texts)), _lengths(pieces))[filled]
    return arrow.take(items, filled), np.bincount(rows, minlength=len(texts))


def as_list(value: object, separator: str | None) -> list[Any]:
    if isinstance(value, list):
        return value
    if not separator or not isinstance(value, str):
        return [value]
    if value.startswith("["):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value, type=list)
        if BRACKETED.fullmatch(value):
            with suppress(SyntaxError, ValueError):
                return [_unquoted(item) for item in _ITEM.findall(value)]
    return [item for piece in value.split(separator) if (item := piece.strip(" "))]


def _unquoted(item: str) -> Any:
    if "\\" in item:
        return literal_eval(item)
    return item[1:-1] if item[0] in "'\"" else item


def _lengths(lists: pa.Array) -> NDArray[np.int64]:
    import pyarrow.compute as pc

    return arrow.to_numpy(pc.list_value_length(lists)).astype(np.int64)
