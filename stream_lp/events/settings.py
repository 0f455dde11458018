"""Where an event's parts are found in a record or a row."""

import re
from dataclasses import dataclass
from itertools import permutations

from stream_lp.settings import TimeUnit, require, require_choices, setting


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """Fields of an event."""

    src_field: str = setting(
        "src", help="Field or column of one end's id; a.b is a nested field.", metavar="NAME"
    )
    dst_field: str = setting("dst", help="Field or column of the other end's id.", metavar="NAME")
    ts_field: str = setting("ts", help="Field or column of the time.", metavar="NAME")
    time_unit: TimeUnit = setting(
        "auto", help="Unit of times that are numbers; auto judges each by its size."
    )

    def __post_init__(self) -> None:
        require_choices(self)
        named = {name: getattr(self, name) for name in ("src_field", "dst_field", "ts_field")}
        for name, field in named.items():
            usable = isinstance(field, str) and field.isprintable() and not set(field) & {'"'}
            usable = usable and all(part and "\\" not in part for part in split_path(field))
            require(usable, name, field, "a name such as sender, or a path such as sender.id")
        for (name, field), (other_name, other) in permutations(named.items(), 2):
            apart = not f"{field}.".startswith(f"{other}.")
            require(apart, name, field, f"apart from {other_name}, which is {other!r}")

    @property
    def fields(self) -> list[str]:
        return [self.src_field, self.dst_field, self.ts_field]


def split_path(field: str) -> list[str]:
    r"""The keys that lead to a field. A backslash keeps a dot within its key.

    >>> split_path(r"event.source\.ip")
    ['event', 'source.ip']
    """
    return [key.replace(r"\.", ".") for key in re.split(r"(?<!\\)\.", field)]
