"""What the readers of all formats share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from stream_lp.errors import InputError
from stream_lp.events.batch import EventBatch

NOT_DECODED = (
    "the text is in another encoding; save it as UTF-8, "
    "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
)


class Rows(NamedTuple):
    """A stretch of a file."""

    events: EventBatch
    #: The reason against each row that is no event, by its line or row number from 1.
    bad: dict[int, str]


@contextmanager
def reading() -> Iterator[None]:
    """Blame the file for what a library raises while it reads; each has its own error types."""
    try:
        yield
    except UnicodeError:
        raise InputError(NOT_DECODED) from None
    except Exception as error:
        raise InputError(f"the file is damaged or cut short ({error})") from error
