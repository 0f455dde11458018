"""Names of fields within a record: `sender.id`, and `authors[].id` for each item of a list."""

import re
from collections.abc import Iterator
from typing import Any

EACH = "[]"
#: What `look_up` gives for a field that is not there.
ABSENT: Any = object()

_DEEPEST_LISTED = 200


def split_path(field: str) -> list[str]:
    r"""The keys that lead to a field. A backslash keeps a dot within its key.

    >>> split_path(r"event.source\.ip"), split_path("to[].id")
    (['event', 'source.ip'], ['to', '[]', 'id'])
    """
    keys = re.split(r"(?<!\\)\.", field.replace(f"{EACH}.", f".{EACH}."))
    return [key.replace(r"\.", ".") for key in keys]


def is_path(field: object, lists: bool) -> bool:
    """Whether a setting may name a field so. If `lists`, it may go through one."""
    if not isinstance(field, str) or not field.isprintable() or '"' in field:
        return False
    keys = split_path(field)
    fits = keys.count(EACH) <= lists and EACH not in (keys[0], keys[-1])
    return fits and all(key and "\\" not in key for key in keys)


def look_up(record: Any, path: list[str]) -> Any:
    """The value at a path in parsed JSON, or `ABSENT`."""
    for at, key in enumerate(path):
        if key == EACH and isinstance(record, list):
            items = [look_up(item, path[at + 1 :]) for item in record]
            return ABSENT if any(item is ABSENT for item in items) else items
        record = record.get(key, ABSENT) if isinstance(record, dict) else ABSENT
    return record


def field_paths(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """The fields of a record, each as a setting would name it.

    >>> list(field_paths({"by": {"id": 1}, "to": [{"id": 2}], "tags": ["x"]}))
    ['by.id', 'to[].id', 'tags']
    """
    for key, value in record.items():
        path = prefix + key.replace(".", r"\.")
        if isinstance(value, list) and value and isinstance(value[0], dict) and EACH not in path:
            path, value = path + EACH * bool(value[0]), value[0]
        if isinstance(value, dict) and value and path.count(".") < _DEEPEST_LISTED:
            yield from field_paths(value, f"{path}.")
        else:
            yield path
