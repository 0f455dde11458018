"""An endpoint is a function, and its signature both checks requests and describes them."""

import inspect
from collections.abc import Callable, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, get_type_hints
from urllib.parse import parse_qsl

import msgspec
from starlette.exceptions import HTTPException

from stream_lp.web.answers import Refusal

_REFUSALS = {
    "400": "A parameter is missing, unknown or unusable.",
    "401": "The token is missing or wrong.",
    "403": "The Host is not loopback's, or the service is off loopback with no token set.",
    "503": "The service is not ready, or is closing a long backlog.",
}


class Endpoint:
    """A function of what it reads and of a `query`, which is a struct of the URL's parameters."""

    def __init__(self, function: Callable[[Any, Any], msgspec.Struct]) -> None:
        self.function = function
        self.path = "/api/" + function.__name__.replace("_", "-")
        hints = get_type_hints(function, localns={"LinkPredictor": Any})
        self.query, self.answer = hints["query"], hints["return"]

    def parse(self, query_string: bytes) -> Any:
        try:
            pairs = parse_qsl(query_string.decode(), keep_blank_values=True, errors="strict")
            if len(given := dict(pairs)) < len(pairs):
                raise ValueError("a parameter is given twice")
            return msgspec.convert(given, self.query, strict=False)
        except ValueError as error:
            names = ", ".join(self.query.__struct_fields__) or "no parameters"
            raise HTTPException(
                HTTPStatus.BAD_REQUEST, f"{error}; {self.path} takes {names}"
            ) from None


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    """The OpenAPI document."""
    answers = [Refusal, *(endpoint.answer for endpoint in endpoints)]
    (refusal, *schemas), components = msgspec.json.schema_components(
        answers, ref_template="#/components/schemas/{name}"
    )
    refusals = {status: _response(text, refusal) for status, text in _REFUSALS.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream_lp look-ups", "version": version("stream-lp")},
        "paths": {
            endpoint.path: {"get": _operation(endpoint, schema, refusals)}
            for endpoint, schema in zip(endpoints, schemas, strict=True)
        },
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }


def _operation(endpoint: Endpoint, answer: object, refusals: dict[str, Any]) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(endpoint.function) or "").partition("\n\n")
    query = msgspec.json.schema(endpoint.query)["$defs"][endpoint.query.__name__]
    return {
        "operationId": endpoint.function.__name__,
        "summary": summary,
        "description": description,
        "parameters": [
            {
                "name": name,
                "in": "query",
                "required": name in query["required"],
                "description": schema.pop("description"),
                "schema": schema,
            }
            for name, schema in query["properties"].items()
        ],
        "responses": {"200": _response(summary, answer), **refusals},
    }


def _response(description: str, schema: object) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
