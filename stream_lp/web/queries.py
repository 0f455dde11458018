"""What a look-up may ask. Ids are parameters, since a path cannot hold one such as `..`."""

from typing import Annotated

from msgspec import Meta, Struct

from stream_lp.settings import ScorerName

MAX_LIMIT = 200
MAX_ID_BYTES = 1024  # as in events.ids, whose imports would keep /healthz waiting

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES, description="A node's id.")]
Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT, description="The most entries to name.")]
Scorer = Annotated[ScorerName, Meta(description="One of the service's scorers.")]


class Query(Struct, forbid_unknown_fields=True):
    pass


class FramesQuery(Query):
    limit: Limit = 100


class SearchQuery(Query):
    prefix: Annotated[str, Meta(max_length=MAX_ID_BYTES, description="The start of an id.")] = ""
    limit: Limit = 10


class ScorerQuery(Query):
    scorer: Scorer
    limit: Limit = 10


class NodeQuery(Query):
    node: Id


class PairQuery(NodeQuery):
    other: Id


class ExplanationQuery(PairQuery):
    scorer: Scorer
    limit: Limit = 20


class NeighbourhoodQuery(NodeQuery):
    scorer: Scorer
    limit: Limit = 20
