"""Events from a file or standard input. The format is told by the content, not the name."""

import io
import logging
import re
import sys
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from stream_lp.errors import InputError
from stream_lp.events.batch import EventBatch
from stream_lp.events.settings import InputSettings
from stream_lp.files.delimited import read_delimited
from stream_lp.files.json_lines import read_json_lines
from stream_lp.files.rows import NOT_DECODED, Rows, reading
from stream_lp.files.settings import FileSettings
from stream_lp.files.text import read_blocks

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"

_JSON_OBJECT = re.compile(r'\s*\{\s*["}]|(.*\n){1,10}?\{ *"[^"]+" *:')
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\[\]]")


def read_events(
    path: str | Path,
    fields: InputSettings | None = None,
    settings: FileSettings | None = None,
    progress: Callable[[int], object] = lambda bytes_read: None,
) -> EventBatch:
    """All of a file's events, in the file's order."""
    return EventBatch.concat(list(read_batches(path, fields, settings, progress)))


def read_batches(
    path: str | Path,
    fields: InputSettings | None = None,
    settings: FileSettings | None = None,
    progress: Callable[[int], object] = lambda bytes_read: None,
) -> Generator[EventBatch, None, None]:
    """A file's events in batches of bounded size. `progress` hears how far into it they are."""
    fields, settings = fields or InputSettings(), settings or FileSettings()
    name = "standard input" if path == STANDARD_INPUT else str(path)
    events, skipped, first_bad = 0, 0, ""
    with ExitStack() as stack:
        source: Any = sys.stdin.buffer if path == STANDARD_INPUT else io.FileIO(path)
        raw = stack.enter_context(io.BufferedReader(source))
        stretches = stack.enter_context(closing(_stretches(raw, name, fields, settings.encoding)))
        # A pipe may never answer, and then Ctrl-C would wait for the thread that reads it.
        if raw.seekable():
            stretches = stack.enter_context(closing(_read_ahead(stretches)))
        for place, (batch, bad), position in stretches:
            if bad and not skipped:
                first_bad = f"{place} {min(bad)}: {bad[min(bad)]}"
            if bad and not settings.skip_bad_rows:
                raise InputError(f"{name}, {first_bad}. To leave such rows out: --skip-bad-rows")
            events, skipped = events + len(batch), skipped + len(bad)
            progress(position)
            if len(batch):
                yield batch
    if skipped and not events:
        raise InputError(f"{name}: every row is bad, from {first_bad}")
    if skipped:
        log.warning("Skipped %s bad rows of %s. The first is %s", f"{skipped:,}", name, first_bad)


def _stretches(
    raw: BinaryIO, name: str, fields: InputSettings, encoding: str
) -> Generator[tuple[str, Rows, int], None, None]:
    """Each stretch of rows, what its numbers count, and the bytes of `raw` read so far."""
    try:
        with reading():
            stream: Any = xopen(raw, "rb", threads=0)
            head = stream.peek(4)[:4]
        if head == b"PAR1":
            from stream_lp.files.parquet import read_parquet

            with reading():
                source = raw if stream is raw and raw.seekable() else io.BytesIO(stream.read())
            place, stretches = "row", read_parquet(source, fields)
        elif head == b"PK\x03\x04":
            raise InputError("this is a zip archive or a workbook; unzip it, or save it as CSV")
        else:
            place, stretches = "line", _read_text(stream, fields, encoding)
        for rows in stretches:
            yield place, rows, raw.tell() if raw.seekable() else 0
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read_text(stream: BinaryIO, fields: InputSettings, encoding: str) -> Iterator[Rows]:
    blocks = read_blocks(stream, encoding)
    if first := next(blocks, None):
        if first.text.count("\0", 0, 8) > 1:
            raise InputError(NOT_DECODED)
        if _JSON_ARRAY.match(first.text):
            raise InputError("this is a JSON array; `jq -c '.[]' FILE` makes JSON Lines of it")
        read = read_json_lines if _JSON_OBJECT.match(first.text) else read_delimited
        yield from read(chain([first], blocks), fields)


def _read_ahead(items: Iterator[Any]) -> Generator[Any, None, None]:
    """Make each item on another thread while the one before is in use."""
    with ThreadPoolExecutor(1, "read-ahead") as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
