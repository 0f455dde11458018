"""A registry's Avro schema, made ready to read the fields that the settings name."""

import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

import fastavro
from fastavro import _read_py
from fastavro.schema import SchemaParseException, UnknownType

from stream_lp.avro.registry import Registry, Schema, Version
from stream_lp.events.paths import EACH
from stream_lp.events.shown import shown

#: The one field of the record in which every schema is wrapped. Wrapping adds no bytes.
ROOT = "value"

_MOST_REFERENCES = 1000


class UnusableSchemaError(Exception):
    """No record of this schema can be read. The text goes on from the schema's name."""


class AvroSchema:
    def __init__(self, schema: Schema, registry: Registry, keys: Collection[str]) -> None:
        """`keys` are the names of all the fields that are read, at any depth."""
        self._named: dict[str, Any] = {}
        try:
            for referred in _referred(schema, registry, set()):
                fastavro.parse_schema(_adapted(json.loads(referred.text), keys), self._named)
            field = {"name": ROOT, "type": _adapted(json.loads(schema.text), keys)}
            wrapped = {"type": "record", "name": "_Root", "fields": [field]}
            self.parsed: Any = fastavro.parse_schema(wrapped, self._named)
            done: dict[str, bool] = {}
            self._recursive = False
            self._takes_bytes(self.parsed, done, set())
        except (SchemaParseException, UnknownType, ValueError, LookupError, TypeError) as error:
            raise UnusableSchemaError(f"is not valid Avro ({shown(str(error))})") from None
        except RecursionError:
            raise UnusableSchemaError("is nested too deeply") from None

    @property
    def read(self) -> Callable[..., Any]:
        """The compiled reader has no limit on recursion, so a deep record would end the process."""
        return _read_py.schemaless_reader if self._recursive else fastavro.schemaless_reader

    def has(self, path: list[str]) -> bool:
        """Whether its records may have a field."""
        return self._has(self.parsed, [ROOT, *path])

    def _has(self, node: Any, path: list[str]) -> bool:
        if not path:
            return True
        if isinstance(node, list):
            return any(self._has(branch, path) for branch in node)
        if isinstance(node, str):
            return node in self._named and self._has(self._named[node], path)
        below = [field["type"] for field in node.get("fields", []) if field["name"] == path[0]]
        below += [node[key]] if (key := "items" if path[0] == EACH else "values") in node else []
        return any(self._has(one, path[1:]) for one in below)

    def _takes_bytes(self, node: Any, done: dict[str, bool], above: set[str]) -> bool:
        """Whether a value takes any. Notes recursion, and refuses what could be endless."""
        if isinstance(node, list):
            for branch in node:
                self._takes_bytes(branch, done, above)
            return True
        if isinstance(node, str):
            self._recursive |= node in above
            if node in done or node in above or node not in self._named:
                return done.get(node, node != "null")
            return self._takes_bytes(self._named[node], done, above)
        if "fields" in node:
            within = above | {node["name"]}
            sizes = [self._takes_bytes(field["type"], done, within) for field in node["fields"]]
            return done.setdefault(node["name"], any(sizes))
        if "items" in node and not self._takes_bytes(node["items"], done, above):
            raise UnusableSchemaError("has an array of empty items, which no size bounds")
        if "values" in node:
            self._takes_bytes(node["values"], done, above)
        return bool(node["type"] != "null" and node.get("size", 1))


def _referred(schema: Schema, registry: Registry, seen: set[Version]) -> Iterator[Schema]:
    """The schemas that one refers to, each after those that it needs itself."""
    for reference in schema.references or []:
        if reference in seen:
            continue
        seen.add(reference)
        if len(seen) > _MOST_REFERENCES:
            raise UnusableSchemaError(f"has more than {_MOST_REFERENCES} references")
        if not (referred := registry.version(reference.subject, reference.version)):
            name = f"{shown(reference.subject)} version {reference.version}"
            raise UnusableSchemaError(f"refers to {name}, which the registry does not have")
        yield from _referred(referred, registry, seen)
        yield referred


def _adapted(node: Any, keys: Collection[str], used: bool = False) -> Any:
    """A schema whose renamed fields go by the names in `keys`.

    Other fields lose their logical types, so that no date or decimal there can spoil a record.
    """
    if isinstance(node, list):
        return [_adapted(branch, keys, used) for branch in node]
    if not isinstance(node, dict):
        return node
    node = {key: value for key, value in node.items() if used or key != "logicalType"}
    for key in {"type", "items", "values"} & node.keys():
        node[key] = _adapted(node[key], keys, used)
    if "fields" in node:
        taken = {field["name"] for field in node["fields"]}
        node["fields"] = [_adapted_field(field, keys, taken) for field in node["fields"]]
    return node


def _adapted_field(field: dict[str, Any], keys: Collection[str], taken: set[str]) -> Any:
    names = [field["name"], *(one for one in field.get("aliases", []) if one not in taken)]
    name = next((one for one in names if one in keys), names[0])
    aliases = [one for one in names if one != name]
    kind = _adapted(field["type"], keys, used=name in keys)
    return field | {"name": name, "aliases": aliases, "type": kind}
