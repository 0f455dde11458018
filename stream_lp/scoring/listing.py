"""Some nodes' lists as any scorer shows them, and the best pairs among them."""

from typing import NamedTuple

import numpy as np

from stream_lp.arrays import Counts, Floats, Hashes, Integers, Nodes, Records


class Listing(NamedTuple):
    """The list of `nodes[i]` is the first `sizes[i]` of `entries[rows[i]]`, best first.

    An entry is a `topk.ENTRY`, and its score is its key times `scale`.
    """

    nodes: Nodes
    rows: Nodes
    sizes: Counts
    entries: Records
    scale: float

    def select(self, places: Integers | slice) -> "Listing":
        columns = self.nodes[places], self.rows[places], self.sizes[places]
        return Listing(*columns, self.entries, self.scale)


def leaders(listing: Listing, ranks: Hashes, k: int) -> Nodes:
    """The nodes, of some with a list each, whose lists hold the k best pairs.

    A list that holds such a pair begins with one, and a pair begins two lists at most.
    """
    heads = listing.entries[:, 0]
    keys, others = heads["key"][listing.rows], heads["node"][listing.rows]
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


def _best(keys: Floats, ranks: Hashes, ends: Nodes, others: Nodes, count: int) -> Integers:
    """The places of the best pairs, by key, then the lower rank, then the higher."""
    least = np.partition(keys, -count)[-count] if len(keys) > count else -np.inf
    places = np.flatnonzero(keys >= least)
    one, other = ranks[ends[places]], ranks[others[places]]
    order = np.lexsort((one, np.maximum(one, other), np.minimum(one, other), -keys[places]))
    return places[order[:count]]
