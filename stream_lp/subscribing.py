"""A node's list as a subscriber reads it."""

import msgspec


class Candidate(msgspec.Struct):
    node: str
    score: float
    known: bool


class NodeList(msgspec.Struct):
    node: str
    frame: int
    as_of: str
    predictions: list[Candidate]
