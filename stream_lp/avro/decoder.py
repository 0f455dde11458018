"""Avro records, turned into the JSON that they stand for, and then read as any other record.

Each record is read with the schema that it names, so producers may change theirs at any time.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from operator import itemgetter
from typing import Any

import msgspec
from fastavro.read import SchemaResolutionError

from stream_lp.avro.registry import Registry, Schema
from stream_lp.avro.schemas import ROOT, AvroSchema, UnusableSchemaError
from stream_lp.errors import RegistryError, RegistryOutageError
from stream_lp.events.paths import split_path
from stream_lp.events.records import (
    HEADER_BYTES,
    MAGIC,
    MAX_RECORD_BYTES,
    TOO_DEEP,
    RecordDecoder,
    beyond_limits,
    excerpt,
)
from stream_lp.events.settings import InputSettings
from stream_lp.events.shown import shown

log = logging.getLogger(__name__)

#: Gives a record's JSON, or the reason why it has none.
_Translator = Callable[[bytes], bytes | str]

_MOST_SCHEMAS = 10_000
_encode = msgspec.json.Encoder(enc_hook=str).encode


class AvroDecoder(RecordDecoder):
    """`decode` raises `RegistryOutageError`, having changed nothing, while it lacks a schema."""

    def __init__(self, settings: InputSettings, registry: Registry) -> None:
        super().__init__(settings)
        self._registry = registry
        self._paths = list(map(split_path, [*settings.roles.values(), *settings.filter_fields]))
        self._keys = {key for path in self._paths for key in path}
        self._translators: dict[bytes, _Translator] = {}

    def as_json(self, values: Sequence[Any], reasons: dict[int, str]) -> Sequence[bytes | None]:
        headers = [None if value is None else value[:HEADER_BYTES] for value in values]
        translators = {one: self._translator(one) for one in set(headers) if one is not None}
        texts: list[Any] = [
            None if header is None else translators[header](value)
            for header, value in zip(headers, values, strict=True)
        ]
        if str in set(map(type, texts)):
            for position, text in enumerate(texts):
                if isinstance(text, str):
                    reasons[position], texts[position] = text, None
        return super().as_json(texts, reasons)

    def _translator(self, header: bytes) -> _Translator:
        if known := self._translators.get(header):
            return known
        if len(header) < HEADER_BYTES or not header.startswith(MAGIC):
            return _unframed
        schema_id = int.from_bytes(header[1:])
        # Ids are signed. That one is missing is not kept in mind, since it may yet be registered.
        if not (schema := schema_id < 2**31 and self._registry.schema(schema_id)):
            return lambda _: f"its schema, {schema_id}, does not exist, says the schema registry"
        try:
            translator = self._for_schema(schema_id, schema)
        except UnusableSchemaError as error:
            reason = f"its schema, {schema_id}, {error}"
            translator = lambda _: reason  # noqa: E731
        if len(self._translators) == _MOST_SCHEMAS:
            self._translators.clear()
        return self._translators.setdefault(header, translator)

    def _for_schema(self, schema_id: int, schema: Schema) -> _Translator:
        if schema.kind == "JSON":
            return itemgetter(slice(HEADER_BYTES, None))
        if schema.kind not in (None, "AVRO"):
            raise UnusableSchemaError(f"is {shown(schema.kind)}, but must be Avro or JSON")
        writer = AvroSchema(schema, self._registry, self._keys)
        try:
            reader = self._successor(schema_id, writer)
        except RegistryOutageError:
            raise
        except RegistryError as error:  # a reader may have the right to schemas, but not subjects
            log.warning("schema %d gets no later version's defaults: %s", schema_id, error)
            reader = None
        return partial(_translate, schema_id, writer, reader)

    def _successor(self, schema_id: int, writer: AvroSchema) -> AvroSchema | None:
        """The newest version, if it has a field that this one lacks, by a default or an alias."""
        if missing := [path for path in self._paths if not writer.has(path)]:
            for subject in self._registry.subjects(schema_id):
                if latest := self._registry.version(subject, "latest"):
                    with suppress(UnusableSchemaError):
                        reader = AvroSchema(latest, self._registry, self._keys)
                        if any(map(reader.has, missing)):
                            return reader
        return None


def _translate(
    schema_id: int, writer: AvroSchema, reader: AvroSchema | None, value: bytes
) -> bytes | str:
    if len(value) > MAX_RECORD_BYTES:
        return beyond_limits(value) or ""
    body = BytesIO(value)
    body.seek(HEADER_BYTES)
    try:
        text = _encode(writer.read(body, writer.parsed, reader and reader.parsed)[ROOT])
    except SchemaResolutionError:
        return _translate(schema_id, writer, None, value)
    except RecursionError:
        return TOO_DEEP
    except EOFError:
        return f"not Avro of schema {schema_id}: it is cut short, or a length in it is wrong"
    except Exception as error:  # the library has no type of its own for bad data
        return f"not Avro of schema {schema_id}: {shown(str(error) or type(error).__name__)}"
    if (rest := len(value) - body.tell()) > 0:
        return f"not Avro of schema {schema_id}: {rest} bytes are left over"
    return text


def _unframed(value: bytes) -> str:
    return (
        "not Avro of a schema registry, which starts with the magic byte 0 and a schema's id: "
        f"{excerpt(value)}"
    )
