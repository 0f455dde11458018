"""A text file in blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np

from stream_lp.errors import InputError
from stream_lp.events.records import MAX_RECORD_BYTES
from stream_lp.files.rows import reading

BLOCK_CHARACTERS = 2**20
_MAX_QUOTED_CHARACTERS = 2**20


class Block(NamedTuple):
    first_line: int
    #: Every line ends with "\n". A byte that could not be decoded is a lone surrogate.
    text: str


def read_blocks(stream: BinaryIO, encoding: str) -> Iterator[Block]:
    if codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    file = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
    line = 1
    while text := "".join(parts := _read_rows(file)):
        lines = _count_lines(text)
        if len(parts[-1]) == MAX_RECORD_BYTES and not text.endswith("\n"):
            raise InputError(f"line {line + lines} is longer than {MAX_RECORD_BYTES} characters")
        yield Block(line, text if text.endswith("\n") else text + "\n")
        line += lines
    file.detach()  # the stream is the caller's to close


@reading()
def _read_rows(file: TextIO) -> list[str]:
    parts = [file.read(BLOCK_CHARACTERS), file.readline(MAX_RECORD_BYTES)]
    # A cell in quotes may hold line ends. Stray quotes must not make the block endless.
    quotes = sum(part.count('"') for part in parts if '"' in part)
    added = 0
    while quotes % 2 and parts[-1].endswith("\n") and added < _MAX_QUOTED_CHARACTERS:
        parts.append(file.readline(MAX_RECORD_BYTES))
        quotes += parts[-1].count('"')
        added += len(parts[-1])
    return parts


def _count_lines(text: str) -> int:
    """Several times as fast as `str.count`."""
    codes = np.frombuffer(text.encode(errors="replace"), np.uint8)
    return int(np.count_nonzero(codes == ord("\n")))
