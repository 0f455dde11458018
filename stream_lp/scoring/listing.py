"""Some nodes' lists as any scorer shows them, and the best pairs among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_lp.arrays import Counts, Floats, Hashes, Integers, Nodes, Records
from stream_lp.jit import kernel


class Listing(NamedTuple):
    """The list of `nodes[i]` is the first `sizes[i]` of `entries[rows[i]]`, best first.

    An entry is a `topk.ENTRY`, and its score is its key times `scale`.
    """

    nodes: Nodes
    rows: Nodes
    sizes: Counts
    entries: Records
    scale: float

    def select(self, places: slice) -> "Listing":
        columns = self.nodes[places], self.rows[places], self.sizes[places]
        return Listing(*columns, self.entries, self.scale)


def leaders(listing: Listing, ranks: Hashes, k: int) -> Nodes:
    """The nodes, of some with a list each, whose lists hold the k best pairs.

    A list that holds such a pair begins with one, and a pair begins two lists at most.
    """
    keys, others = np.empty(len(listing.rows)), np.empty(len(listing.rows), np.uint32)
    _copy_heads(listing.entries, listing.rows, keys, others)
    return listing.nodes[_best(keys, ranks, listing.nodes, others, 2 * k)]


def best_pairs(listing: Listing, ranks: Hashes, k: int) -> tuple[Nodes, Records]:
    """The k best pairs in some lists, each once: an end, and its entry for the other."""
    lists, places = np.nonzero(np.arange(k) < listing.sizes[:, None])
    nodes, entries = listing.nodes[lists], listing.entries[listing.rows[lists], places]
    best = _best(entries["key"], ranks, nodes, entries["node"], 2 * k)
    ends = np.sort(np.column_stack([nodes[best], entries["node"][best]]), axis=1)
    firsts = np.unique(ends.view(np.uint64), return_index=True)[1]
    best = best[np.sort(firsts)[:k]]
    return nodes[best], entries[best]


def contenders(keys: Floats, count: int, ranks_at: Callable[[Integers], Hashes]) -> Integers:
    """A few places, among which are the `count` greatest keys if low ranks win ties."""
    if len(keys) <= count:
        return np.arange(len(keys))
    least = np.partition(keys, -count)[-count]
    tied = np.flatnonzero(keys == least)
    if len(tied) > count:
        ranks = ranks_at(tied)
        tied = tied[ranks <= np.partition(ranks, count)[count]]
    return np.append(np.flatnonzero(keys > least), tied)


def _best(keys: Floats, ranks: Hashes, ends: Nodes, others: Nodes, count: int) -> Integers:
    """The places of the best pairs, by key, then the lower rank, then the higher."""
    places = contenders(keys, count, lambda at: np.minimum(ranks[ends[at]], ranks[others[at]]))
    one, other = ranks[ends[places]], ranks[others[places]]
    order = np.lexsort((one, np.maximum(one, other), np.minimum(one, other), -keys[places]))
    return places[order[:count]]


@kernel
def _copy_heads(entries: Records, rows: Nodes, keys: Floats, others: Nodes) -> None:
    for at in range(len(rows)):
        head = entries[rows[at], 0]
        keys[at], others[at] = head.key, head.node
