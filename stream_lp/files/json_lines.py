"""JSON Lines: each line is read as a Kafka record would be."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from stream_lp.errors import InputError
from stream_lp.events.records import RecordDecoder, field_paths
from stream_lp.events.settings import InputSettings
from stream_lp.files.names import find_columns
from stream_lp.files.rows import NOT_DECODED, Rows
from stream_lp.files.text import Block

_SAMPLE_LINES = 100


def read_json_lines(blocks: Iterator[Block], settings: InputSettings) -> Iterator[Rows]:
    decoder = None
    for first_line, text in blocks:
        lines = text.encode(errors="surrogateescape").split(b"\n")[:-1]
        decoder = decoder or RecordDecoder(_with_usual_names(lines[:_SAMPLE_LINES], settings))
        decoded = decoder.decode(lines)
        bad = {
            first_line + at: NOT_DECODED if reason.startswith("not UTF-8") else reason
            for at, reason in decoded.rejected
            if lines[at].strip()
        }
        yield Rows(decoded.events, bad)


def _with_usual_names(lines: list[bytes], settings: InputSettings) -> InputSettings:
    """Name the fields as the first records do, such as `source` for `src`."""
    seen: dict[str, None] = {}
    for line in lines:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            seen |= dict.fromkeys(field_paths(msgspec.json.decode(line, type=dict)))
    if not seen:
        raise InputError(
            "none of the first lines is a JSON object by itself; "
            "`jq -c . FILE` puts each object on one line"
        )
    names = list(seen)
    src, dst, ts = (names[at] for at in find_columns(names, settings))
    return dataclasses.replace(settings, src_field=src, dst_field=dst, ts_field=ts)
