"""The quick way through a block of a large table in which nothing needs a second look."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_lp.events import arrow
from stream_lp.files.layout import Layout
from stream_lp.jit import kernel, signed, unsigned

_NEWLINE, _ZERO = ord("\n"), ord("0")
_SRC, _DST, _TIME, _UNUSED = range(4)
_MOST_DIGITS = 18


def plain_columns(data: bytes, lines: int, layout: Layout) -> list[pa.Array] | None:
    """src, dst and ts, if each line is a row of the table's width with a time in digits.

    The data must hold no quote.
    """
    roles = np.full(layout.width, _UNUSED, np.uint8)
    roles[layout.columns] = _SRC, _DST, _TIME
    # Arrow's allocator keeps its pages, where numpy's would ask the system for them each time.
    texts = [pa.allocate_buffer(len(data), resizable=True) for _ in (_SRC, _DST)]
    *ends, times = (pa.allocate_buffer(8 * count) for count in (lines + 1, lines + 1, lines))
    src, dst = (np.frombuffer(text, np.uint8) for text in texts)
    src_ends, dst_ends, numbers = (np.frombuffer(one, np.int64) for one in (*ends, times))
    codes, separator = np.frombuffer(data, np.uint8), ord(layout.separator)
    if not _split(codes, separator, roles, src, dst, src_ends, dst_ends, numbers):
        return None
    for text, used in zip(texts, (src_ends[-1], dst_ends[-1]), strict=True):
        text.resize(used, shrink_to_fit=True)
    ids = (
        pa.Array.from_buffers(arrow.TEXT, lines, [None, *one])
        for one in zip(ends, texts, strict=True)
    )
    return [*ids, arrow.from_numpy(numbers)]


@kernel
def _split(
    codes: NDArray[np.uint8],
    separator: int,
    roles: NDArray[np.uint8],
    src: NDArray[np.uint8],
    dst: NDArray[np.uint8],
    src_ends: NDArray[np.int64],
    dst_ends: NDArray[np.int64],
    times: NDArray[np.int64],
) -> bool:
    """Every loop ends at a line end, of which there is one for each of `times`."""
    at = src_end = dst_end = src_ends[0] = dst_ends[0] = 0
    for row in range(len(times)):
        for column in range(len(roles)):
            role, code = roles[column], codes[unsigned(at)]
            if role == _TIME:
                start, time = at, 0
                while unsigned(signed(code) - _ZERO) < unsigned(10):
                    time = time * 10 + (signed(code) - _ZERO)
                    at += 1
                    code = codes[unsigned(at)]
                if not 0 < at - start <= _MOST_DIGITS:
                    return False
                times[row] = time
            elif role == _SRC:
                while code != separator and code != _NEWLINE:
                    src[unsigned(src_end)] = code
                    at, src_end = at + 1, src_end + 1
                    code = codes[unsigned(at)]
            elif role == _DST:
                while code != separator and code != _NEWLINE:
                    dst[unsigned(dst_end)] = code
                    at, dst_end = at + 1, dst_end + 1
                    code = codes[unsigned(at)]
            else:
                while code != separator and code != _NEWLINE:
                    at += 1
                    code = codes[unsigned(at)]
            if code != (_NEWLINE if column == len(roles) - 1 else separator):
                return False
            at += 1
        src_ends[row + 1], dst_ends[row + 1] = src_end, dst_end
    return True
