"""Several closings' changes as one.

The learned scorer takes the graph through frames one at a time. With this, the papers' lists can
still follow all those frames in one refresh, and need not start afresh.
"""

from collections.abc import Sequence

import numpy as np

from stream_lp.arrays import Integers, Records
from stream_lp.graph.changes import VISIT, Changes
from stream_lp.scoring.hidden import ends_of, keys_of


def merged(closings: Sequence[Changes]) -> Changes:
    """It takes over the last one's `places`."""
    keys, pairs = map(np.concatenate, zip(*map(_flattened, closings), strict=True))
    order = keys.argsort(kind="stable")
    keys, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    # A pair is as its last change left it, and has only stopped if it had no other change.
    latest = pairs.take(order[firsts + counts - 1]).astype(closings[0].pairs.dtype)
    latest["stopped"] &= counts == 1

    nodes, firsts, counts = np.unique(ends_of(keys)[0], return_index=True, return_counts=True)
    visits, places = np.zeros(len(nodes), VISIT), closings[-1].places
    visits["node"], visits["first"], visits["last"] = nodes, firsts, firsts + counts
    places[nodes] = np.arange(len(nodes))
    return Changes(visits, latest, places)


def _flattened(changes: Changes) -> tuple[Integers, Records]:
    visits = changes.visits
    sizes = visits["last"] - visits["first"]
    rows = np.repeat(visits["first"] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    pairs = changes.pairs.take(rows)
    return keys_of(np.repeat(visits["node"], sizes), pairs["partner"]), pairs
