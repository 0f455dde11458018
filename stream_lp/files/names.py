"""Which columns hold an event's parts, judged by their names."""

import re
from collections.abc import Sequence

from stream_lp.errors import InputError
from stream_lp.events.settings import InputSettings
from stream_lp.events.shown import shown

ROLES = ("src", "dst", "ts")

_ID = "(node|user|vertex|account)?(id|name)?"
_NUMBERED = "(node|user|vertex|id|author|person)"
_WHEN = "(time|date|datetime|timestamp|ts|epoch)"
#: Patterns for names in lower case with only letters and digits, from the surest down.
_USUAL = {
    "src": ["src", f"(src|source|from|sender|caller|u){_ID}|{_NUMBERED}[1a](id)?"],
    "dst": [
        "dst",
        f"(dst|dest|destination|target|to|receiver|recipient|callee|v){_ID}|{_NUMBERED}[2b](id)?",
    ],
    "ts": [
        "ts",
        "timestamp",
        f"(event|unix|epoch|utc)?{_WHEN}(utc|s|seconds|ms|us|ns)?|t|when|(created|sent)(at|utc)?",
    ],
}
_NAMES_SHOWN = 20


def find_columns(names: Sequence[str], settings: InputSettings) -> list[int]:
    """The positions of src, dst and ts, or an `InputError` that says which to name.

    >>> find_columns(["Time", "Weight", "Target", "Source"], InputSettings())
    [3, 2, 0]
    """
    found = match_columns(names, settings)
    unnamed = [at for at, name in enumerate(names) if name.strip() and at not in found[2]]
    if found[2] and not found[0] and not found[1] and len(unnamed) == 2 and _by_default(settings):
        found[:2] = [unnamed[0]], [unnamed[1]]  # a time and two others, whatever they are called
    for role, field, columns in zip(ROLES, settings.fields, found, strict=True):
        if len(columns) != 1:
            among = [names[at] for at in columns] or names[:_NAMES_SHOWN]
            problem = f"{field} could be any of" if columns else f"there is no {field!r} among"
            raise InputError(
                f"{problem} {', '.join(map(shown, among))}; name the right one with --{role}-field"
            )
    return distinct([columns[0] for columns in found])


def match_columns(names: Sequence[str], settings: InputSettings) -> list[list[int]]:
    """For each of src, dst and ts, the columns that have the best claim to it."""
    plain = [_plain(name) for name in names]
    found = []
    for role, field in zip(ROLES, settings.fields, strict=True):
        patterns = _USUAL[role] if field == role else [re.escape(_plain(field))]
        claims = [
            [at for at, name in enumerate(names) if name == field],
            *([at for at, name in enumerate(plain) if re.fullmatch(one, name)] for one in patterns),
            [at for at in range(len(names)) if str(at + 1) == field],
        ]
        found.append(next(filter(None, claims), []))
    return found


def distinct(columns: list[int]) -> list[int]:
    if len(set(columns)) < len(columns):
        raise InputError(
            "one column would serve twice; give all of --src-field, --dst-field and --ts-field"
        )
    return columns


def _by_default(settings: InputSettings) -> bool:
    return (settings.src_field, settings.dst_field) == ROLES[:2]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold() or name
