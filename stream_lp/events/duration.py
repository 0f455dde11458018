"""Lengths of time as users write them: `30s`, `5m`, `1mo`."""

import re

from stream_lp.errors import SettingsError

DAY_MS = 86_400_000
UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": DAY_MS, "w": 7 * DAY_MS}
UNIT_MONTHS = {"mo": 1, "y": 12}

_LENGTH = re.compile(r"\s*([0-9]{1,8})\s*([a-z]+)\s*")


def parse_window(text: str) -> tuple[int, str]:
    """Split a frame length into its count and unit.

    >>> parse_window("15m")
    (15, 'm')
    """
    return _split(text, "window", [*UNIT_MS, *UNIT_MONTHS], least=1)


def parse_duration(text: str, name: str) -> int:
    """The milliseconds in a fixed length of time, which may be zero.

    >>> parse_duration("90s", "lateness")
    90000
    """
    count, unit = _split("0s" if text == "0" else text, name, list(UNIT_MS), least=0)
    return count * UNIT_MS[unit]


def _split(text: str, name: str, units: list[str], least: int) -> tuple[int, str]:
    # Only "M" is left as typed, and so refused: it is months to some and minutes to others.
    spelled = str(text) if str(text).rstrip().endswith("M") else str(text).lower()
    match = _LENGTH.fullmatch(spelled)
    if not match or match[2] not in units or int(match[1]) < least:
        raise SettingsError(
            f"{name} is {text!r}, but must be a whole number from {least} and a unit "
            f"({', '.join(units)}), such as 30s or 1d"
        )
    return int(match[1]), match[2]
