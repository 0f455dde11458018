"""Tables of text: CSV, TSV and the like.

Arrow parses a block of whole rows at a time. Every cell is read as text, so that ids stay as
they are, and every line yields a row, so that a bad row's line is known.
"""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_lp.events import arrow
from stream_lp.events.columns import sift
from stream_lp.events.settings import InputSettings
from stream_lp.events.shown import shown
from stream_lp.events.times import try_millis
from stream_lp.files.layout import COMMENT, COMMENT_MARKS, SPACES, Layout, find_layout
from stream_lp.files.rows import NOT_DECODED, Rows
from stream_lp.files.text import Block
from stream_lp.settings import TimeUnit

_UNDECODED = re.compile("[\ud800-\udfff]")
_REPLACEMENT = "\ufffd"
_QUOTED = re.compile(r'("(?<!\w")(?:[^"]++|"")*+")')


def read_delimited(blocks: Iterator[Block], settings: InputSettings) -> Iterator[Rows]:
    layout = None
    for first_line, text in blocks:
        if layout is None:
            if not (layout := find_layout(text, settings)):
                continue
            first_line += layout.preamble
            text = text.split("\n", layout.preamble)[-1]
        if text:
            yield _read_block(Block(first_line, text), layout, settings.time_unit)


def _read_block(block: Block, layout: Layout, unit: TimeUnit) -> Rows:
    first_line, text = block
    undecoded = not text.isascii() and _UNDECODED.search(text)
    data = _unpadded(
        (_UNDECODED.sub(_REPLACEMENT, text) if undecoded else text).encode(), layout.separator
    )
    bad: dict[int, str] = {}
    columns, misshapen = _parse(data, layout)
    starts = None
    if b'"' in data and _spans_lines(data, len(columns[0]) + len(misshapen)):
        data, starts, stray = _row_starts(data, layout.separator)
        bad = {first_line + line: reason for line, reason in stray.items()}
        columns, misshapen = _parse(data, layout)

    rows = np.delete(np.arange(len(columns[0]) + len(misshapen)), list(misshapen))
    if len(rows) and not arrow.byte_lengths(columns[2]).all():
        # Some programs leave an empty line after every row.
        filled = np.flatnonzero(sum(map(arrow.byte_lengths, columns)))
        rows, columns = rows[filled], [one.take(arrow.from_numpy(filled)) for one in columns]
    if undecoded:
        nothing = pa.nulls(1, arrow.TEXT)[0]
        columns = [pc.if_else(pc.match_substring(c, _REPLACEMENT), nothing, c) for c in columns]
    events, unusable = sift(columns, layout.names, try_millis(columns[2], unit))
    if not unusable and not misshapen:
        return Rows(events, bad)

    reasons = {int(rows[at]): reason for at, reason in unusable.items()} | misshapen
    for at in unusable:
        if not all(column[at].is_valid for column in columns):
            reasons[int(rows[at])] = NOT_DECODED
    lines = data.decode().split("\n")
    for row, reason in reasons.items():
        line = row if starts is None else starts[row]
        if not _is_filler(lines[line], layout.separator, row in misshapen):
            bad[first_line + line] = reason
    return Rows(events, bad)


def _parse(data: bytes, layout: Layout) -> tuple[list[pa.Array], dict[int, str]]:
    """The src, dst and ts of the rows of the right width, and the reason against the others."""
    misshapen: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misshapen[row.number - 1] = (
            f"{shown(row.text)} has {row.actual_columns} fields, but the table has {layout.width}"
        )
        return "skip"

    names = [str(column) for column in range(layout.width)]
    wanted = [names[column] for column in layout.columns]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, include_columns=wanted, column_types=dict.fromkeys(wanted, arrow.TEXT)
        ),
    )
    return [arrow.as_column(column) for column in table.columns], misshapen


def _unpadded(data: bytes, separator: str) -> bytes:
    """Drop the spaces around cells, as in `a, b, 1` or aligned columns, but none in quotes."""
    if separator == SPACES:
        data = data.replace(b"\t", b" ")
    if b" " not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    space, edge = codes == ord(" "), (codes == ord(separator)) | (codes == ord("\n"))
    if not (space[0] or (space[1:] & edge[:-1]).any() or (space[:-1] & edge[1:]).any()):
        return data

    border = r"\n" if separator == SPACES else rf"[{separator}\n]"
    beside_border = rf"(?<={border} ) *|(?<!  ) *+(?={border})"
    doubled = r"|(?<=  ) *" if separator == SPACES else ""
    padding = re.compile(rf" (?:{beside_border}{doubled})")
    parts = _QUOTED.split(data.decode().lstrip(" "))
    parts[::2] = map(partial(padding.sub, ""), parts[::2])
    return "".join(parts).encode()


def _spans_lines(data: bytes, rows: int) -> bool:
    """Whether some quote is still open at the end of a line."""
    last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
    return rows != data.count(b"\n") or last_line.count(b'"') % 2 == 1


def _row_starts(data: bytes, separator: str) -> tuple[bytes, list[int], dict[int, str]]:
    """The line on which each row starts. A line with a stray quote is emptied, with a reason.

    Arrow would take all the rows up to the next quote for one cell.
    """
    rest = rf"[^{separator}\n]*+"
    cell = rf'(?>"(?:[^"\n]|"")*+"{rest}|"(?:[^"]|"")*+"|(?!"){rest})'
    row_pattern = re.compile(rf"{cell}(?:[{separator}]{cell})*+\n|(?P<stray>.*\n)".encode())
    rows, starts, bad, line = [], [], {}, 0
    for row in row_pattern.finditer(data):
        if row["stray"]:
            bad[line] = f"a quote opens and is not closed in {shown(row[0].decode().rstrip())}"
        rows.append(b"\n" if row["stray"] else row[0])
        starts.append(line)
        line += row[0].count(b"\n")
    return b"".join(rows), starts, bad


def _is_filler(line: str, separator: str, misshapen: bool) -> bool:
    """Empty rows and comments. A row such as `#python,alice,1` is neither."""
    return not line.strip(f'{separator}" \t') or (
        line.startswith(COMMENT_MARKS) and (misshapen or bool(COMMENT.match(line)))
    )
