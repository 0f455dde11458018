"""One pair's score, and what it is the sum of."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_lp.arrays import Floats, Hashes, Nodes
from stream_lp.graph.adjacency import NODE
from stream_lp.graph.census import Census
from stream_lp.graph.links import Links
from stream_lp.scoring.formulas import FORMULAS, key_of
from stream_lp.settings import ModelSettings


class Reasons(NamedTuple):
    """The `link`, the `shares` and the `factors` add up to the score."""

    score: float
    #: Whether the pair is in the graph, and what that adds, if it counts.
    known: bool = False
    link: float | None = None
    #: The common neighbours, and what each adds.
    neighbours: Nodes = np.empty(0, np.uint32)
    shares: Floats = np.empty(0)
    factors: Mapping[str, float] = {}


def reasons_for(
    scorer: str, settings: ModelSettings, census: Census, ranks: Hashes, links: Links, other: int
) -> Reasons:
    """One of the papers' scores, equal to the bit to that in a list, from the two ends' links."""
    formula = FORMULAS[scorer](settings, census, np.zeros(0, NODE), links.slots)
    near, far, values = links.in_graph(0), links.in_graph(1), formula.values
    own = values[near[links.neighbour[near] == other]]
    # Only what a hub shares with the other end is worth sorting.
    near = near[np.isin(links.neighbour[near], links.neighbour[far])]
    far = far[np.isin(links.neighbour[far], links.neighbour[near])]
    near, far = (rows[np.argsort(ranks[links.neighbour[rows]])] for rows in (near, far))
    terms = values[near] - 2 * formula.origin + values[far]
    # One by one in order of rank, as a row does where rounding can occur.
    keys = key_of.py_func(formula, len(terms), np.append(terms, np.cumsum(terms)[-1:].sum()))  # type: ignore[attr-defined]
    key = keys[-1] + formula.own * own.sum()
    link = float(own[0] * formula.scale) if formula.own and len(own) else None
    shares = keys[:-1] * formula.scale
    return Reasons(float(key * formula.scale), len(own) > 0, link, links.neighbour[near], shares)
